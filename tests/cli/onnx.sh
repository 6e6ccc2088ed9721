# ONNX models. tests/onnx/write_models.py made them, with onnxruntime's results.
. "$(dirname "$0")/lib.sh"
cp -R "$ROOT"/tests/onnx/. .

check "each model gives onnxruntime's results, fused or not"
for flags in '' --no-compile; do
  run ./*.onnx $flags
  stderr_has '11 passed, 0 failed'
  stderr_lacks 'no expected outputs'
done

check "and so does its export as JSON"
for model in *.onnx; do
  run "$model" --export-json exported.json
  run exported.json --input "${model%.onnx}.inputs.safetensors" --expect "${model%.onnx}.expected.safetensors"
  rm -f exported.*
done

if has_gpu; then
  check "a GPU gives them too"
  for setting in ${TEST_GPU_ENV:-}; do export "${setting?}"; done
  run image_network.onnx encoder.onnx grouped_queries.onnx --device cuda
fi

# count_ops MODEL OP: how often the graph as read has the op.
count_ops() {
  run "$1" --export-json ops.json
  jq --arg op "$2" '[.nodes[] | select(.op == $op)] | length' ops.json
  rm -f ops.*
}

check "a convolutional network is channels-last from its input on, with its batch norms in its filters"
equal "$(count_ops image_network.onnx transpose)" 1
equal "$(count_ops image_network.onnx conv_general)" 4
equal "$(count_ops image_network.onnx sqrt)" 0
equal "$(count_ops image_network.onnx subtract)" 1

check "spelled-out norms, GELU and attention are recognised, and shape arithmetic leaves nothing"
for op in fast.layer_norm nn.gelu nn.gelu_approx; do
  equal "$op $(count_ops encoder.onnx $op) $(count_ops near_misses.onnx $op)" "$op 1 0"
done
equal "$(count_ops encoder.onnx fast.rms_norm)" 1
equal "$(count_ops encoder.onnx concatenate)" 0
run encoder.onnx --export-dot
stdout_has ScaledDotProductAttention

check "constants are folded"
run constants.onnx --export-json folded.json
equal "$(jq -c '[.nodes[].op // empty] | unique' folded.json)" '["add","broadcast_to","reshape"]'

check "every data set beside a model is run, and a wrong one fails"
run layout/model.onnx
stderr_has 'PASS  layout/model.onnx test_data_set_1'
stderr_has '2 passed'
cp -R layout wrong
cp wrong/test_data_set_1/input_0.pb wrong/test_data_set_1/output_0.pb
exits 1 wrong/model.onnx
stderr_has 'FAIL  wrong/model.onnx test_data_set_1'
run wrong/model.onnx --bench 2
stderr_has "using 'wrong/test_data_set_0'"

check "a .pb tensor is an input or an expected output, under its own name or a given one"
set=layout/test_data_set
run layout/model.onnx -i ${set}_1/input_0.pb -i ${set}_1/input_1.pb --expect ${set}_1/output_1.pb
run layout/model.onnx -i x=${set}_0/input_0.pb -i y=${set}_0/input_1.pb --expect sum=${set}_0/output_0.pb
refuses 'names no input' layout/model.onnx -i ${set}_0/input_0.pb --set batch=3 --set T=2

check "symbolic dimensions come from the data or --set, and an initializer is an input's default"
cp layout/model.onnx open.onnx
run open.onnx -i 'x=[[1, 2]]' -i 'y=[10, 20]' --format json
json_is .outputs.sum.data '[[11,22]]'
run open.onnx -i 'x=[[1, 2]]' -i 'y=[10, 20]' -i scale=3 --format json
json_is .outputs.sum.data '[[13,26]]'
run open.onnx --random-inputs --set batch=4 --set T=3 --format json
json_is .outputs.sum.shape '[4,3]'
refuses '--set batch=SIZE --set T=SIZE' open.onnx --random-inputs
run open.onnx --inspect
stdout_has 'float32[batch, T]'
run open.onnx --inspect --set batch=4 --set T=3
stdout_has 'float32[4, 3]'
refuses "the extent 'T' is 3 in the data of 'y'" open.onnx -i 'x=[[1, 2]]' -i 'y=[1, 2, 3]'

check "an input that decides a shape is read while building, and a condition that does not stays an input"
run refused/reshape.onnx -i x=1 -i 'shape=[3, -1]' --format json
json_is .outputs.y.shape '[3,2]'
refuses "the input 'shape' decides a size" refused/reshape.onnx --random-inputs
printf '%s\n' 'shape = input("shape", mx.int64, [2])' 'output("next.shape", shape[::-1])' \
  'output("y", mx.import_function("refused/reshape.onnx")(mx.ones([6]), shape)[0])' >loop.mlxg
refuses "'next.shape' cannot change it" loop.mlxg -i 'shape=[3, 2]' --steps 2
run control.onnx -i x=2 -i flag=false -i trips=0 --format json
json_is '.outputs | [.chosen.data[0], .sized.shape, .sums.shape]' '[[-2,-2],[3,2],[0]]'

check "an index out of range matters only in the branch that is taken"
run refused/guarded_index.onnx -i x=1 -i at=9 -i is_read=false --format json
json_is .outputs.y.data '[6]'
run refused/guarded_index.onnx -i 'x=[0, 1, 2, 3, 4, 5]' -i at=4 -i is_read=true --format json
json_is .outputs.y.data '[4]'
refuses "node 'lookup'" refused/guarded_index.onnx -i x=1 -i at=9 -i is_read=true

check "errors, profiles and pictures name nodes"
refuses "shapes.onnx: error: node '/fc/MatMul': MatMul: float32[2, 3] and float32[2, 3]" refused/shapes.onnx -i x=1
refuses "node 'lookup': Gather:" refused/index.onnx -i x=1 -i at=6
run layout/model.onnx --profile
stderr_has /block/Add
run layout/model.onnx --export-dot
stdout_has /block/Add
run open.onnx --inspect --set batch=1 --set T=2
stdout_has twice

check "one message lists all that is lacking"
refuses "NonZero, whose size only the data decides (node 'where')" refused/lacking.onnx
stderr_has "Unique, whose size only the data decides (node 'once')"
stderr_has "the attribute 'slope' of Relu"
stderr_has "other.Spin (node 'b' and 1 more)"
refuses "node 'where': NonZero: only the data decides" refused/sized_by_data.onnx -i x=1
refuses 'opset 6' refused/opset.onnx

check "an inconsistent or truncated model is refused"
refuses 'depends on its own result' refused/cycle.onnx
refuses "nothing defines the value 'z'" refused/undefined.onnx -i x=1
refuses 'declared as int64' refused/output_type.onnx -i x=1
for size in 2 40 $(($(wc -c <encoder.onnx) - 1)); do
  head -c "$size" encoder.onnx >cut.onnx
  refuses truncated cut.onnx
done

check "external data must be whole, and lie where a graph may read"
mkdir short linked "$scratch/elsewhere"
cp external.onnx short
cp external.onnx linked
refuses 'external.data' short/external.onnx -i x=1
head -c 60 external.data >short/external.data
refuses "'external.data' is truncated" short/external.onnx -i x=1
cp external.data "$scratch/elsewhere"
ln -s "$scratch/elsewhere/external.data" linked
refuses --allow-read linked/external.onnx -i x=1
run linked/external.onnx -i x=1 --allow-read "$scratch/elsewhere"

check "other frameworks' files are named, with the way in"
mkdir archive
printf '\x80\x02}.' | tee legacy.pt >archive/data.pkl
zip -q0 model.pt archive/data.pkl
refuses torch.onnx.export model.pt
refuses torch.onnx.export legacy.pt
refuses ext.load_gguf "$ROOT/tests/formats/weights.gguf"
printf '\n\x10\n\x01x\x12\x0bPlaceholder' >frozen.pb
refuses 'TensorFlow model' frozen.pb
printf '\x1c\0\0\0TFL3' >model.tflite
refuses 'TensorFlow Lite' model.tflite
printf '\x89HDF\r\n\x1a\n' >model.h5
refuses Keras model.h5
