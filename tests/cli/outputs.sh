# Results on standard output and in files.
. "$(dirname "$0")/lib.sh"
cat >g.mlxg <<'END'
output("a", mx.array([[1.0, 0.1], [mx.nan, -mx.inf]]))
output("b", mx.array(1 + 2j))
END
echo 'output("y", mx.arange(param("n", 100000)))' >long.mlxg

check "JSON stays valid, with the shortest floats"
run g.mlxg --format json
stdout_is '{"outputs": {"a": {"dtype": "float32", "shape": [2, 2], "data": [[1.0, 0.1], ["nan", "-inf"]]}, "b": {"dtype": "complex64", "shape": [], "data": {"re": 1.0, "im": 2.0}}}}'

check "text aligns columns and elides long arrays"
run g.mlxg
stdout_is 'a: float32[2, 2] =
[[ 1.0,  0.1],
 [ nan, -inf]]
b: complex64[] = 1.0+2.0j'
run long.mlxg
stdout_is 'y: int32[100000] = [0, 1, 2, ..., 99997, 99998, 99999]'

check "files silence standard output, and hold all outputs or the named ones"
run g.mlxg -o all.npz -o b=b.npy -o b=both.json -o a=both.json
stdout_is ""
equal "$(unzip -tqq all.npz && unzip -Z1 all.npz | xargs)" "a.npy b.npy"
equal "$(jq -c '.outputs | keys' both.json)" '["a","b"]'
run --inspect b.npy
stdout_has "complex64[]"
refuses "write --output NAME=all.npy" g.mlxg -o all.npy
refuses "'c' is not among the outputs" g.mlxg -o c=c.npy
refuses "cannot tell the format" g.mlxg -o out.txt
refuses "cannot write 'absent/out.npz'" g.mlxg -o absent/out.npz

check "bfloat16 goes to NumPy as float32, with a note"
echo 'output("h", mx.ones(2, mx.bfloat16))' | run - -o h.npy
stderr_has "'h' is written as float32"
file_has h.npy "'<f4'"

check "a write that fails leaves the earlier file, and nothing else"
mkdir kept
run g.mlxg -o kept/out.safetensors
cp kept/out.safetensors before
(ulimit -f 8 && exits 3 long.mlxg -o kept/out.safetensors)
stderr_has "cannot write 'kept/out.safetensors'"
same_files kept/out.safetensors before
equal "$(ls -A kept)" out.safetensors
STDOUT=/dev/full exits 3 g.mlxg
stderr_has "No space left"

check "a file is replaced through a link"
echo 'output("y", 0)' | run - -o y.npy
ln -s y.npy link.npy
run long.mlxg -o link.npy
[ -L link.npy ] || fail "the link was replaced"
run long.mlxg --expect y.npy

check "a link to a file that is not there yet is followed, and a loop of links refused"
mkdir runs
ln -s runs/latest.json latest.json
ln -s first.json runs/latest.json
refuses "would both write" g.mlxg -o latest.json --report runs/first.json
run g.mlxg -o latest.json
[ -L latest.json ] && [ -L runs/latest.json ] || fail "a link was replaced"
equal "$(jq -c '.outputs | keys' runs/first.json)" '["a","b"]'
ln -s absent/out.npz lost.npz
refuses "cannot write 'lost.npz'" g.mlxg -o lost.npz
ln -s loop.npz loop.npz
refuses "symbolic links" g.mlxg -o loop.npz

check "a file that has only a descriptor gets the report"
seq 10000 >unnamed
exec 4<unnamed
rm unnamed
run g.mlxg --report /dev/fd/4
equal "$(jq .version <&4)" 1
exec 4<&-

check "a closed pipe ends the run quietly"
(trap '' PIPE && "$MLXRUN" long.mlxg --format json 2>"$STDERR" | head -c 1 >/dev/null)
stderr_is ""

check "a name cannot leave its quotes, reach the terminal or climb out of an archive"
printf '%s\n' 'output("../\x1b[2J\"<&\\", mx.arange(1))' >hostile.mlxg
run hostile.mlxg --format json
json_is '.outputs | keys[0]' '"../\u001b[2J\"<&\\"'
run hostile.mlxg
stdout_lacks $'\x1b'
run hostile.mlxg --export-dot
dot -Tsvg "$STDOUT" >picture.svg
file_has picture.svg '[2J&quot;&lt;&amp;\<'
refuses "cannot be a path inside" hostile.mlxg -o hostile.npz
stderr_lacks $'\x1b'

check "an error shows its line and a caret"
printf 'x = mx.zeros(2)\noutput("é",\tx + mx.zeros(3))\n' >bad.mlxg
refuses "bad.mlxg:2:" bad.mlxg
equal "$(tail -n 2 "$STDERR")" '    2 | output("é",    x + mx.zeros(3))
      |                  ^'

check "a fault while running names its place and writes nothing"
echo 'output("y", mx.arange(3)[input("i", mx.int32, [], data=3)])' >fault.mlxg
refuses "fault.mlxg:1:" fault.mlxg -o fault.npz
[ ! -e fault.npz ] || fail "a file was written"

check "a graph too large for the device is refused with its largest arrays"
echo 'output("y", input("huge", mx.float32, [10**7, 10**7], normal=1.0).sum())' | exits 3 -
stderr_has "the graph needs 4000000"
stderr_has "'huge' of line 1, float32[10000000, 10000000] (400 TB)"
