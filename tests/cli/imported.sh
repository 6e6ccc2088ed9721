# mx.import_function.
. "$(dirname "$0")/lib.sh"
cp "$ROOT"/tests/formats/{decode,train,traces,shapeless}.mlxfn "$ROOT"/tests/formats/square_less.onnx .
cat >loop.mlxg <<'END'
decode, train = mx.import_function("decode.mlxfn"), mx.import_function("train.mlxfn")
position = state("position", 0)
cache, x = decode(input("cache", mx.float32, [4096, 4], data=0), position, x=state("x", mx.arange(4.0)))
w, loss = train([input("w", mx.float32, [2], data=0)])
for name, value in {"cache": cache, "position": position + 1, "x": x, "w": w}.items(): output("next." + name, value)
output("loss", loss)
END
gives() {
  echo "output('y', $1)" | run - --format json
  json_is .outputs.y.data "$2"
}

check "exported decoding and training steps loop as in MLX, with the cache updated in place"
run loop.mlxg --steps 5 --expect "$ROOT/tests/formats/steps.expected.json" --report -
json_is '.peak_bytes < 2 * 4096 * 4 * 4' true
run loop.mlxg --export-json loop.json
run loop.json --steps 5 --expect "$ROOT/tests/formats/steps.expected.json"

check "each call chooses its trace, or its shapes"
gives '(lambda f: mx.concatenate(f(mx.ones(2)) + f(mx.ones(3))))(mx.import_function("traces.mlxfn"))' '[2,2,3,3,3]'
gives 'mx.import_function("shapeless.mlxfn")(mx.ones([8, 3]))[0]' '[3]'
for arguments in 'mx.ones(4)' 'mx.ones(2, mx.int32)' '' 'mx.ones(2), extra=mx.ones(2)'; do
  echo "mx.import_function('traces.mlxfn')($arguments)" | refuses "match none of the export's traces" -
done

check "an ONNX model takes its inputs by place or by name"
model='mx.import_function("square_less.onnx")'
gives "$model(mx.array([4.0, 5.0]), mx.ones(2))[0]" '[13,22]'
gives "$model({'b': mx.ones(1), 'a': mx.zeros(1)})[0]" '[-3]'
echo "$model(*[mx.ones(1)] * 3)" | refuses "takes 2 arrays, not 3" -

check "both can be differentiated"
gives "mx.grad(lambda a: $model(a, a)[0].sum())(mx.array([4.0, 5.0]))" '[5,7]'
gives 'mx.grad(lambda w: mx.import_function("train.mlxfn")(w)[1])(mx.zeros(2))' '[-6,-12]'

check "the caller's names do not reach into an export"
printf '%s\n' 'f, x = mx.import_function("traces.mlxfn"), mx.ones(2)' 'mx = frozen = None' 'output("y", f(x)[0])' | run - --format json
json_is .outputs.y.data '[2,2]'

check "the file is one that the graph reads"
echo 'mx.import_function("loop.mlxg")' | refuses "neither an MLX export nor an ONNX model" -
echo "mx.import_function('$ROOT/tests/formats/train.mlxfn')" | refuses "--allow-read" -
refuses "which this run reads" loop.mlxg --export-json train.mlxfn
