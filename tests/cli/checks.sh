# --expect, --verify, --check-finite, baselines and suites, each with a planted fault.
. "$(dirname "$0")/lib.sh"
cat >g.mlxg <<'END'
x = input("x", mx.float32, [2, 3], data=[1, 2, 3, 4, 5, 6])
output("y", x * 10 + param("shift", 0.0) * (x == 6))
END
run g.mlxg -o want.safetensors

check "a wrong value is found, with its place and size"
run g.mlxg --expect want.safetensors
stdout_is ""
exits 1 g.mlxg --set shift=0.5 --expect want.safetensors --report report.json
stderr_has "output 'y' does not match 'want.safetensors': 1 of 6 elements differ; the worst, at [1, 2], is 60.5, expected 60.0"
equal "$(jq '.failures | length' report.json)" 1
run g.mlxg --set shift=0.5 --expect want.safetensors --rtol 0.01
run g.mlxg --set shift=0.5 --expect want.safetensors --rtol 0 --atol 0.5

check "another type, another shape and a missing output all fail"
echo 'output("y", mx.zeros([2, 3], mx.float16))' | exits 1 - --expect want.safetensors
stderr_has "it is float16[2, 3], expected float32[2, 3]"
echo 'output("y", mx.zeros(6))' | exits 1 - --expect want.safetensors
echo 'output("z", mx.zeros(6))' | exits 1 - --expect want.safetensors
stderr_has "expects an output 'y', which the graph lacks"
echo 'for i in range(50): output(f"w{i}", i)' | run - -o other.npz
exits 1 g.mlxg --expect other.npz
stderr_has "expects 40 more outputs that the graph lacks"

check "--verify passes a fused layer, and with a tolerance finds where rounding to 16 bits ruins a result"
run "$ROOT/examples/layer.mlxg" --set T=8 --set D=32 --set dtype=bfloat16 --verify --format none
cat >cancels.mlxg <<'END'
x = input("x", mx.bfloat16, [64], uniform=[0.1, 0.4])
large = mx.sort(x + 256)
small = large - 256
output("y", small)
END
exits 1 cancels.mlxg --verify --rtol 0.03
stderr_has "output 'y' does not match the unfused reference"
stderr_has "cancels.mlxg:3:"
stderr_has "the first value that diverges is 'small' (subtract)"

check "--check-finite names the first op, and passes masks"
cat >finite.mlxg <<'END'
x = input("x", param("dtype", "float32"), [2, 2], data=[1, 2, 3, 400])
masked = mx.where(mx.tri(2) > 0, x, -mx.inf) - 1
weights = mx.softmax(masked, axis=-1) + nn.elu(x)
root = mx.sqrt(x - param("shift", 0))
output("y", weights + root * mx.square(x))
END
run finite.mlxg --check-finite
exits 1 finite.mlxg --check-finite --set shift=2
stderr_has "finite.mlxg:4:"
stderr_has "sqrt makes a NaN ('root', float32[2, 2])"
exits 1 finite.mlxg --check-finite --set dtype=float16
stderr_has "finite.mlxg:5:"
stderr_has "square makes an infinity"
exits 1 finite.mlxg --check-finite -i 'x=[1, 2, NaN, 4]'
stderr_has "input 'x' holds a NaN"

check "a baseline fails a graph with a thousand times the work, and passes the reverse"
printf '%s\n' 'y = input("x", mx.float32, [10000], normal=1.0)' 'for i in range(param("n", 1)): y = mx.sin(y)' \
  'output("y", y)' >timed.mlxg
run timed.mlxg --bench 9 --warmup 1 --report fast.json
exits 1 timed.mlxg --set n=1000 --bench 9 --warmup 1 --baseline fast.json --max-regression 50 --report slow.json
stderr_has "slower than the baseline 'fast.json'"
run timed.mlxg --bench 9 --warmup 1 --baseline slow.json
refuses "has no timing" timed.mlxg --baseline report.json

check "several graphs get a verdict each, from the files beside them"
echo 'output("y", input("x", mx.float32, [2, 3]) * 10)' | tee good.mlxg >'wrong<.mlxg'
echo 'output("y", ' >broken.mlxg
run g.mlxg --save-inputs good.inputs.safetensors -o good.expected.safetensors
run g.mlxg --set shift=1 --save-inputs 'wrong<.inputs.safetensors' -o 'wrong<.expected.safetensors'
exits 2 broken.mlxg 'wrong<.mlxg' good.mlxg --junit junit.xml
stderr_has "ERROR broken.mlxg"
stderr_has "FAIL  wrong<.mlxg"
stderr_has "PASS  good.mlxg"
file_has junit.xml 'tests="3" failures="1" errors="1"'
file_has junit.xml 'name="wrong&lt;.mlxg"'
exits 1 'wrong<.mlxg'
refuses "--output takes one graph" good.mlxg g.mlxg -o out.npz

check "shards share the graphs out"
run good.mlxg 'wrong<.mlxg' g.mlxg --shard 1/2
stderr_has "2 passed, 0 failed"
exits 1 good.mlxg 'wrong<.mlxg' g.mlxg --shard 2/2
stderr_has "0 passed, 1 failed"
refuses "I from 1 to N" good.mlxg --shard 0/2
