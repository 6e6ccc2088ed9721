# Open extents.
. "$(dirname "$0")/lib.sh"
cat >g.mlxg <<'END'
w = input("w", mx.float32, ["N"], data=2)
x = input("x", mx.float32, ["N", None], data=1)
output("y", x * w[:, None])
END
shape_is() {
  run "${@:2}" --format json
  json_is '[.outputs[].shape][0]' "$1"
}

check "the data decides, even for an input that was declared earlier"
shape_is '[3,2]' g.mlxg -i 'x=[[1, 2], [3, 4], [5, 6]]'
json_is '.outputs.y.data[2]' '[10,12]'
echo 'output("x", mx.ones([4, 5]))' | run - -o x.npz
shape_is '[4,5]' g.mlxg -i x.npz
shape_is '[1,2]' g.mlxg -i x.npz -i 'x=[[1, 2]]'

check "else --set does"
shape_is '[6,7]' g.mlxg --set N=6 --set x.1=7
shape_is '[4,5]' g.mlxg --set N=6 -i x.npz
refuses "an extent is a whole number from 0, not 'big'" g.mlxg --set N=big

check "a flat list decides the extent that is left"
shape_is '[2,3]' g.mlxg -i 'w=[1, 2]' -i 'x=[1, 2, 3, 4, 5, 6]'

check "with neither, the error names it"
refuses "the extent 'N' of input 'w' is open" g.mlxg
refuses "--set x.1=SIZE" g.mlxg -i 'w=[1]'

check "a name is equal wherever it appears"
refuses "the extent 'N' is 4 in the data of 'x', but 2 in that of 'w'" g.mlxg -i 'w=[1, 2]' -i x.npz
refuses "has 2 dimensions, but its data has the shape [1, 1, 1]" g.mlxg -i 'x=[[[1]]]'

check "declared data and files decide too, in JSON as in text"
echo 'output("x", mx.ones([4, 5]))' | run - -o x.npy
echo '{"inputs": [{"name": "x", "dtype": "f32", "shape": [null, "M"], "file": "x.npy"}], "outputs": ["x"]}' >g.json
shape_is '[4,5]' g.json
echo 'output("y", input("x", mx.int32, [None], data=[1, 2, 3]))' >data.mlxg
shape_is '[3]' data.mlxg
shape_is '[0]' data.mlxg -i 'x=[]'
