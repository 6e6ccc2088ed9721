# Text graphs against Python, and the files that other programs write.
. "$(dirname "$0")/lib.sh"
formats=$ROOT/tests/formats

for program in "$ROOT"/tests/language/*.mlxg; do
  check "the assertions of $(basename "$program") hold"
  printf 'include(param("path"))\noutput("done", 1)\n' >main.mlxg
  run main.mlxg --set "path=$program"
done

for export in "$formats"/mixture-*.mlxfn; do
  check "$(basename "$export") gives MLX's results, also as a JSON graph"
  given=(-i 'arg0=[0,1,2,3,4,5]' -i 'ids=[2,0]' --expect "${export%.mlxfn}.expected.json")
  run "$export" "${given[@]}"
  run "$export" --export-json copy.json
  run copy.json "${given[@]}"
done

for export in "$formats"/divisions-*.mlxfn; do
  check "$(basename "$export") divides as its release did, also as a JSON graph"
  given=(-i 'arg0=[-7,7,7,-7,-6]' --expect "${export%.mlxfn}.expected.json")
  run "$export" "${given[@]}"
  run "$export" --export-json copy.json
  run copy.json "${given[@]}"
done

# save FILE EXPRESSION: the value as the input of an export.
save() { echo "output('arg0', $2)" | "$MLXRUN" - -o "$1"; }

check "a shapeless export takes the shapes of its inputs"
save rows.safetensors 'mx.arange(12.0).reshape(4, 3)'
run "$formats/shapeless.mlxfn" -i rows.safetensors --format json
json_is .outputs.out0.data '[16.5]'
save wide.safetensors 'mx.ones([2, 5])'
refuses "with other input shapes" "$formats/shapeless.mlxfn" -i wide.safetensors

check "the inputs choose the trace"
save three.safetensors 'mx.full([3], 0.5)'
run "$formats/traces.mlxfn" -i three.safetensors --format json
json_is .outputs.out0.data '[1.5,1.5,1.5]'
refuses "(arg0: float32[2]); (arg0: float32[3])" "$formats/traces.mlxfn" -i rows.safetensors

check "GGUF tensors decode to the gguf package's values"
cat >gguf.mlxg <<'END'
tensors, metadata = ext.load_gguf(param("path"))
assert metadata == {"general.architecture": "test", "offset": -3, "tokens": ["a", "é"]}
if not param("all", False):
    tensors.pop("iq1_s")
for name, tensor in tensors.items():
    output(name, tensor if name in ("plain", "iq1_s") else tensor[:, ::11])
END
run gguf.mlxg --set "path=$formats/weights.gguf" --expect "$formats/weights.expected.json" --rtol 1e-6
refuses "unsupported ggml type iq1_s" gguf.mlxg --set "path=$formats/weights.gguf" --set all=True

check "a truncated GGUF file is refused"
for size in 5 30 200 1500; do
  head -c $size "$formats/weights.gguf" >cut.gguf
  refuses "truncated" gguf.mlxg --set path=cut.gguf
done

check "any part of a split GGUF file stands for the whole"
cp "$formats"/split-*.gguf .
cat >split.mlxg <<'END'
tensors, metadata = ext.load_gguf(param("path"))
assert metadata["general.architecture"] == "test"
output("y", tensors["a"] + tensors["b"])
END
for part in split-*.gguf; do
  run split.mlxg --set "path=$part" --format json
  json_is .outputs.y.data '[3,3]'
done
mv split-00002-of-00002.gguf renamed.gguf
refuses "split-00002-of-00002.gguf" split.mlxg --set path=split-00001-of-00002.gguf
refuses "this is part 2 of 2" split.mlxg --set path=renamed.gguf

check "an array of an unknown type is an error only where it is used"
cp "$formats/mixed.npz" .
header='{"labels":{"dtype":"F4","shape":[2],"data_offsets":[0,1]},"x":{"dtype":"U8","shape":[2],"data_offsets":[1,3]}}'
printf '\170\0\0\0\0\0\0\0%-120s\0\1\1' "$header" >mixed.safetensors
echo 'name = param("name"); output(name, input(name, mx.float32, [None]))' >bound.mlxg
echo 'output("y", mx.load(param("path"))[param("name")] + 1)' >loaded.mlxg
for file in mixed.npz mixed.safetensors; do
  run bound.mlxg --set name=x -i $file --format json
  json_is .outputs.x.data '[1,1]'
  run loaded.mlxg --set path=$file --set name=x
  run $file --inspect
  stdout_has "is not supported"
  refuses "is not supported" bound.mlxg --set name=labels -i $file
  refuses "is not supported" bound.mlxg --set name=labels -i labels=$file
  refuses "is not supported" bound.mlxg --set name=labels -i 'labels=[1]' --expect $file
  refuses "is not supported" loaded.mlxg --set path=$file --set name=labels
done

check "paths are relative to the graph, and only the tensors in use are inputs"
mkdir model
echo "output('w', mx.array([1.5, 2.5])); output('unused', 0)" | "$MLXRUN" - -o model/weights.safetensors
echo '{"scale": 3, "name": null}' >model/config.json
echo 'def layer(w): return w * load_json("config.json")["scale"]' >model/layers.mlxg
printf 'include("layers.mlxg")\noutput("y", layer(mx.load("weights.safetensors")["w"]))\n' >model/main.mlxg
run model/main.mlxg --format json --save-inputs used.json
json_is .outputs.y.data '[4.5,7.5]'
equal "$(jq -c '.outputs | keys' used.json)" '["w"]'

check "an exported graph carries its loaded tensors"
run model/main.mlxg --export-json moved.json
rm -r model
run moved.json --format json
json_is .outputs.y.data '[4.5,7.5]'

check "print writes to standard error, without control characters"
printf 'print("a\\x1b[2J", [1.0], sep="|")\noutput("y", 1)\n' >print.mlxg
run print.mlxg
stderr_is 'a\u001b[2J|[1.0]'

check "vmap and jvp go into a JSON graph, and a custom gradient is refused there"
printf '%s\n' 'x = input("x", "f32", [2, 3], normal=1)' 'f = mx.custom_function(mx.sin).vjp(lambda x, c, y: c)' \
  'output("y", mx.vmap(lambda row: mx.jvp(mx.softmax, [row], [row])[1][0])(x) + f(x))' \
  'if param("slope", False): output("slope", mx.grad(lambda x: f(2 * x).sum())(x))' >mapped.mlxg
run mapped.mlxg --export-json mapped.json -o mapped.safetensors
run mapped.json --expect mapped.safetensors
refuses "has no form in a JSON graph" mapped.mlxg --set slope=True --export-json slope.json

check "mx.load gives the metadata of a safetensors file"
header='{"__metadata__":{"format":"mlx"},"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
printf "\\x$(printf %x ${#header})\0\0\0\0\0\0\0%s\7" "$header" >noted.safetensors
printf '%s\n' 'arrays, metadata = mx.load(param("file"), return_metadata=True)' 'print(list(arrays), metadata)' 'output("y", 1)' >noted.mlxg
run noted.mlxg --set file=noted.safetensors
stderr_is "['a'] {'format': 'mlx'}"
run noted.mlxg --set file=mapped.safetensors
stderr_is "['y'] {}"
refuses "needs one .safetensors file" noted.mlxg --set file="$formats/forms.npz"
