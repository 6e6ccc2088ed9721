# --steps and --until.
. "$(dirname "$0")/lib.sh"
cat >fibonacci.mlxg <<'END'
a = input("a", mx.int32, [], data=0)
b = input("b", mx.int32, [], data=1)
output("value", b)
output("large", b > 10)
output("next.a", b)
output("next.b", a + b)
END
values() { jq -c "$1" "$STDOUT" | xargs; }

for device in cpu $(! has_gpu || echo cuda); do
  [ $device = cpu ] || [ -z "$TEST_GPU_ENV" ] || export $TEST_GPU_ENV
  export MLXRUN_DEVICE=$device

  check "each step prints its outputs but for the state, on $device"
  run fibonacci.mlxg --steps 6 --format json
  equal "$(values .outputs.value.data)" "1 1 2 3 5 8"
  stdout_lacks next.

  check "--until stops after the step, and files get the last one, on $device"
  run fibonacci.mlxg --steps 100 --until large -o last.json --report -
  json_is '[.steps, .steps_per_second > 0]' '[7,true]'
  equal "$(jq -c '[.outputs[].data]' last.json)" '[13,true,13,21]'
  run fibonacci.mlxg --until large --only value --format json
  equal "$(values '.outputs[].data')" "1 1 2 3 5 8 13"

  check "random ops draw anew at each step, and alike in each run, on $device"
  echo 'output("r", mx.random.randint(0, 10**9, []))' >random.mlxg
  run random.mlxg --steps 4 --format json
  equal "$(sort -u "$STDOUT" | wc -l)" 4
  cp "$STDOUT" $device.lines
  same_files $device.lines cpu.lines
done
unset MLXRUN_DEVICE

check "checks and timings follow the loop"
run fibonacci.mlxg --steps 7 --expect last.json --verify --bench --profile --report -
json_is .bench.runs 7
printf 'x = input("x", mx.float32, [], data=10)\noutput("next.x", x * x)\n' >grows.mlxg
exits 1 grows.mlxg --steps 9 --check-finite
stderr_has "multiply makes an infinity in step 6"

check "the state must fit its input"
echo 'output("next.x", input("x", mx.int32, [], data=0) + 0.5)' | refuses "is float32[], but the input that it feeds is int32[]" - --steps 2
echo 'output("next.stat", input("state", mx.int32, [], data=0))' | refuses "did you mean 'state'" - --steps 2
refuses "--until: the graph has no value named 'lage'" fibonacci.mlxg --until lage

check "an interrupt keeps the last finished step"
counter_graph >count.mlxg
: >"$STDOUT"
"$MLXRUN" count.mlxg --steps 1000000000 --format json -o kept.json >"$STDOUT" 2>"$STDERR" &
until [ -s "$STDOUT" ] || ! kill -0 $!; do sleep 0.02; done
kill -INT $!
status=0
wait $! || status=$?
equal $status 130
equal "$(jq .outputs.n.data kept.json)" "$(wc -l <"$STDOUT")"

check "even when it also ends the reader of the pipe"
mkfifo pipe
# Asleep on a full pipe, and last in line for the script's core, mlxrun wakes to find both events at once.
(
  taskset -pc "$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)" $BASHPID >/dev/null
  nice -n 19 "$MLXRUN" count.mlxg --steps 1000000000 --format json -o piped.json >pipe 2>"$STDERR" &
  exec 3<pipe
  read -r _ <&3
  while grep -qs '^State:.[RD]' /proc/$!/status; do sleep 0.02; done
  kill -INT $!
  exec 3<&-
  wait $! || :
)
equal "$(jq '.outputs.n.data > 0' piped.json)" true

check "a reader that leaves without an interrupt ends the loop quietly, and no file takes a part of it"
"$MLXRUN" count.mlxg --steps 1000000000 --format json -o cut.json 2>"$STDERR" | head -n 1 >"$STDOUT"
equal "${PIPESTATUS[0]}" 141
stderr_is ""
[ ! -e cut.json ] || fail "cut.json was written"

check "training lowers the loss"
run "$ROOT/examples/train.mlxg" --steps 200 --format json
equal "$(jq -s 'map(.outputs.loss.data) | last < first / 10' "$STDOUT")" true

check "carry hands on every array of a tree, inside tuples too"
printf '%s\n' 'tree = {"pair": (mx.array(0), mx.array(1)), "all": [mx.array(0)], "label": "kept"}' 'carry(f=tree)' \
  'a, b = tree["pair"]' 'tree["pair"], tree["all"][0] = (b, a + b), tree["all"][0] + b' 'then = param("then", 0)' \
  'if then == 1: tree["new"] = a' 'if then == 2: tree["label"] = "changed"' >carry.mlxg
run carry.mlxg --steps 6 -o carried.json
equal "$(jq -c '.outputs | map_values(.data)' carried.json)" '{"next.f.pair.0":8,"next.f.pair.1":13,"next.f.all.0":20}'

check "carry refuses a change that the next step could not see"
refuses "'f.new' is there at only one" carry.mlxg --set then=1
refuses "changes 'f.label' from 'kept' to 'changed'" carry.mlxg --set then=2

check "a carried model and optimizer take the steps of an unrolled loop"
printf '%s\n' 'import mlx.optimizers as optim' 'model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm(3), nn.Linear(3, 1))' \
  'model.apply(lambda p: mx.cos(mx.arange(p.size)).abs().reshape(p.shape))' \
  'optimizer = optim.MultiOptimizer([optim.SGD(0.01, 0.9), optim.Adam(optim.linear_schedule(0.1, 0, 5))], [lambda k, _: "bias" in k])' \
  'optimizer.init(model.trainable_parameters())' 'if param("count") == 1: carry(model=model, optimizer=optimizer)' \
  'x = mx.sin(mx.arange(8.0)).reshape(4, 2)' 'for _ in range(param("count")):' \
  '  loss, gradients = nn.value_and_grad(model, lambda: (model(x) ** 2).mean())()' '  optimizer.update(model, gradients)' \
  'output("y", model.eval()(x))' >fit.mlxg
run fit.mlxg --set count=4 -o unrolled.safetensors
run fit.mlxg --set count=1 --steps 4 --expect unrolled.safetensors
