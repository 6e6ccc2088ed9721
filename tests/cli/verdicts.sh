# A verdict is the one that a careful engineer would give, and what goes unchecked is named.
. "$(dirname "$0")/lib.sh"

check "masks, few or many, do not loosen the test of the rest"
cat >masked.mlxg <<'END'
s = input("s", mx.float32, [32, 32], normal=1.0) * param("scale", 1.0)
hidden = mx.tri(32, k=param("k", 0)) == 0
output("y", s + hidden * param("mask", -1e9) if param("adds", False) else mx.where(hidden, param("mask", -1e9), s))
END
for settings in k=0 "k=30 --set mask=-3e38" "k=-28 --set mask=-1e4" "adds=True --set mask=-1e4" mask=-100; do
  run masked.mlxg --set $settings -o want.npz
  run masked.mlxg --set $settings --set scale=1.000001 --expect want.npz
  exits 1 masked.mlxg --set $settings --set scale=1.002 --expect want.npz
done
run masked.mlxg --set scale=0 -o want.npz
exits 1 masked.mlxg --set scale=0.001 --expect want.npz

check "the rounding of a deep 16-bit model passes with a note, and an error above it fails"
cat >deep.mlxg <<'END'
h = input("x", mx.bfloat16, [32, 64], normal=1.0)
for i in range(32):
    h = h + nn.silu(mx.fast.rms_norm(h, None, 1e-5) @ input(f"w{i}", mx.bfloat16, [64, 64], normal=0.25))
output("y", h.astype(mx.float32) * param("gain", 1.0) + param("spike", 0.0) * (mx.arange(32 * 64).reshape(32, 64) == 77))
END
run deep.mlxg --verify --format none
stderr_has "within this graph's rounding"
exits 1 deep.mlxg --verify --format none --rtol 1e-4
run deep.mlxg --no-compile -o want.safetensors
run deep.mlxg --expect want.safetensors
exits 1 deep.mlxg --expect want.safetensors --set gain=1.25
stderr_has "this graph's rounding is"
exits 1 deep.mlxg --expect want.safetensors --set spike=30.0

check "so it is with a gradient whose true value is zero, in each type"
cat >zero.mlxg <<'END'
t = param("t", "float32")
q, k = input("q", t, [16, 32], normal=1.0), input("k", t, [16, 32], normal=1.0)
loss = lambda b: (mx.softmax(q @ (k + b).T / 4, axis=-1) @ k).square().mean()
output("db", mx.grad(loss)(input("b", t, [32], normal=0.1)) + param("error", 0.0))
END
for pair in float32:1e-4 float64:1e-12 bfloat16:0.05; do
  run zero.mlxg --set t=${pair%:*} --verify --format none
  run zero.mlxg --set t=${pair%:*} --no-compile -o want.safetensors
  run zero.mlxg --set t=${pair%:*} --expect want.safetensors
  exits 1 zero.mlxg --set t=${pair%:*} --expect want.safetensors --set error=${pair#*:}
done

check "a mismatch stays one where there is no memory to measure the rounding"
cat >large.mlxg <<'END'
a, b = input("a", mx.float32, [2**20, 1], data=1), input("b", mx.float32, [2**20], data=1)
output("y", (a * b)[0, :2] * param("k", 1))
END
run large.mlxg -o want.npz
exits 1 large.mlxg --set k=2 --expect want.npz
stderr_has "rounding could not be measured: out of memory"

check "outputs, expected arrays and files that go unchecked are named"
printf '%s\n' 'x = input("x", mx.float32, [4], normal=1.0)' 'output("twice", 2 * x)' 'output("root", abs(x) ** 0.5)' >pair.mlxg
run pair.mlxg --only twice -o part.npz
run pair.mlxg --expect part.npz
stderr_has "no expected value, so not checked: 'root'"
run pair.mlxg -o pair.expected.safetensors
run pair.mlxg --only twice
stderr_has "not computed, so not checked: 'root'"
run pair.mlxg --seed 1
stderr_has "not using 'pair.expected.safetensors'"

check "so are a misspelt weight and the default that it leaves"
echo 'output("x", mx.ones([4])); output("ln.gamma", mx.ones([4]))' | run - -o weights.npz
echo 'output("y", input("x", mx.float32, [4]) * input("ln.weight", mx.float32, [4], data=1))' | run - -i weights.npz
stderr_has "as the graph declares: 'ln.weight'"
stderr_has "not inputs of the graph: 'ln.gamma'"

check "a file's value that the type cannot hold is refused, but an infinity is kept"
for triple in float32:float16:7e4 float64:float32:1e39 float32:bfloat16:3.4e38 bfloat16:float16:1e5; do
  IFS=: read -r from to value <<<$triple
  echo "output('x', input('x', '$from', [2], data=[-math.inf, param('v')]))" >writer.mlxg
  echo "output('x', input('x', '$to', [2]))" >reader.mlxg
  run writer.mlxg --set v=$value -o x.safetensors
  refuses "cannot hold" reader.mlxg -i x.safetensors
  run writer.mlxg --set v=6e4 -o x.safetensors
  run reader.mlxg -i x.safetensors
done

check "a baseline of other shapes is refused, and one of 0.1.0 by its bytes"
echo 'output("y", mx.sin(input("x", mx.float32, [param("n", 100)], normal=1.0)).sum())' >timed.mlxg
run timed.mlxg --set n=10000 --bench 5 --report base.json
refuses "the input 'x' is [100], and was [10000]" timed.mlxg --baseline base.json
jq 'del(.input_shapes, .output_shapes)' base.json >old.json
refuses "the baseline timed other shapes" timed.mlxg --baseline old.json

check "a slowdown that noise leaves in doubt takes more samples, and is no pass"
jq '.bench = {median_ms: 1e-6, samples_ms: [1e-6, 1e-6, 1e6]}' base.json >noisy.json
exits 3 timed.mlxg --set n=10000 --bench 5 --baseline noisy.json --report -
stderr_has "too noisy to be sure"
json_is '.bench.runs > 20' true

check "a loop whose steps do no work has no timing"
refuses "the loop's steps do no work" timed.mlxg --steps 5 --bench

check "an interrupted run is an error in JUnit, as are those that it kept from running"
counter_graph >count.mlxg
: >"$STDOUT"
"$MLXRUN" count.mlxg timed.mlxg --steps 2000000000 --format json --junit cut.xml >"$STDOUT" 2>"$STDERR" &
until [ -s "$STDOUT" ] || ! kill -0 $!; do sleep 0.02; done
kill -TERM $!
wait $! || :
file_has cut.xml 'tests="2" failures="0" errors="2"'
file_has cut.xml '">interrupted after step'

check "a run that is killed does not leave an earlier pass"
run count.mlxg --junit cut.xml
: >"$STDOUT"
"$MLXRUN" count.mlxg --steps 2000000000 --format json --junit cut.xml >"$STDOUT" 2>"$STDERR" &
until [ -s "$STDOUT" ] || ! kill -0 $!; do sleep 0.02; done
kill -KILL $!
wait $! 2>"$STDERR" || :
file_has cut.xml 'errors="1"'
