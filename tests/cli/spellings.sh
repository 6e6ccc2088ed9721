# Files and values as people save and type them.
. "$(dirname "$0")/lib.sh"
cp "$ROOT"/examples/{first.json,z.npy} .
cat >clean.mlxg <<'END'
def 倍(x):
    return x * 2.5  # größer
output("résultat", 倍(input("données", "f32", [2], data=[1, 2])))
END

as_big_endian() { printf '\376\377' && iconv -f UTF-8 -t UTF-16BE; }

# in_each_form FILE COMMAND...: runs the command with the file's text in `saved`, as editors and shells write it.
in_each_form() {
  for form in 'cat' 'sed 1s/^/\xef\xbb\xbf/' 'sed s/$/\r/' 'unexpand -t 4' 'head -c -1' \
    'iconv -f UTF-8 -t UTF-16' as_big_endian; do
    check "$1 through '$form'"
    $form <"$1" >saved
    "${@:2}"
  done
}

for graph in first.json clean.mlxg; do
  run $graph -o want.json
  in_each_form $graph run saved --expect want.json --rtol 0
done
in_each_form want.json run clean.mlxg --expect saved
{ echo '// by hand' && sed 's/]/,]/' want.json; } >commented.json
in_each_form commented.json run clean.mlxg --expect saved

mkdir shards
echo 'output("données", mx.array([1.0, 2.0]))' | run - -o shards/模型.safetensors
echo '{"weight_map": {"données": "模型.safetensors"}}' >index.json
ln -s ../saved shards/model.safetensors.index.json
in_each_form index.json run clean.mlxg -i shards --expect want.json

check "other JSON is told the form of arrays"
echo '{"données": [1, 2]}' >plain.json
refuses 'have the form {"outputs"' clean.mlxg -i plain.json

check "what only looks like JSON is told why it is not"
{ echo '# mine' && cat first.json; } | refuses "a comment in JSON starts with //" -
sed 's/: /:\xc2\xa0/' first.json | refuses "no-break space" -

check "types have several spellings"
for type in Float16 f16 fp16 mx.float16; do
  echo "output('y', input('x', '$type', [], data=1))" | run -
  stdout_is "y: float16[] = 1.0"
done

check "a literal may be spelt as in Python, but must fit exactly"
echo 'output("y", input("x", param("type", "f32"), [2, 2]))' >literal.mlxg
run literal.mlxg -i 'x=[nan, -inf, .5, -.25e-1]' --format json
json_is .outputs.y.data '[["nan","-inf"],[0.5,-0.025]]'
run literal.mlxg -i x=-inf
run literal.mlxg --set type=bool -i x=True
refuses ragged literal.mlxg -i 'x=[[1, 2, 3], [4]]'
refuses "int32 cannot hold 1.5" literal.mlxg --set type=i32 -i x=1.5

check "NumPy's forms of one array read alike"
echo 'for name, x in mx.load(param("path")).items(): output(name, x.flatten().astype(mx.int32))' >forms.mlxg
run forms.mlxg --set "path=$ROOT/tests/formats/forms.npz" --format json
json_is '[.outputs[].data == [range(24)]]' '[true,true,true,true,true]'
