# state(), --checkpoint and --every.
. "$(dirname "$0")/lib.sh"
cat >walk.mlxg <<'END'
mixing = input("mixing", mx.float32, [param("N", 32)] * 2, normal=0.2)
w = state("w", mx.tanh(mixing @ mx.random.normal(mixing.shape)))
scale = state("scale", abs(w).mean())
count = state("count", 0)
output("next.w", mx.tanh(w @ (mixing * scale)) + mx.random.normal(w.shape))
output("next.count", count + 1)
output("sum", w.sum())
output("done", count + 1 == param("last", -1))
END
cat >double.mlxg <<'END'
n = state("n", input("x", mx.int32, [3]).sum())
output("next.n", 2 * n)
output("seen", n)
END
seen() { jq -c .outputs.seen.data "$STDOUT" | xargs; }

check "a large state that no step reads is still replaced"
cat >unread.mlxg <<'END'
x = mx.arange(4000000)
state("unread", x * input("a", mx.int32, [], data=2))
output("next.unread", x + input("b", mx.int32, [], data=1))
output("seen", 7)
END
run unread.mlxg --steps 2 --format json
equal "$(seen)" "7 7"

for device in cpu $(! has_gpu || echo cuda); do
  [ $device = cpu ] || [ -z "$TEST_GPU_ENV" ] || export $TEST_GPU_ENV
  export MLXRUN_DEVICE=$device

  check "a state starts from its computed value, unless it is given, on $device"
  run double.mlxg -i 'x=[1, 2, 3]' --steps 3 --format json --verify
  equal "$(seen)" "6 12 24"
  run double.mlxg -i n=5 --only seen --steps 2 --format json
  equal "$(seen)" "5 10"

  check "a job in parts has the bits of an unbroken one, on $device"
  rm -f part.ckpt
  run walk.mlxg --steps 9 --format json -o whole.safetensors
  cp "$STDOUT" whole.lines
  run walk.mlxg --steps 4 --format json --checkpoint part.ckpt
  cp "$STDOUT" part.lines
  run walk.mlxg --steps 9 --format json --checkpoint part.ckpt -o part.safetensors --verify
  stderr_has "resuming after step 4"
  cat "$STDOUT" >>part.lines
  same_files whole.lines part.lines
  same_files whole.safetensors part.safetensors
done
unset MLXRUN_DEVICE

check "a JSON graph has states too"
run walk.mlxg --steps 9 -o whole.safetensors
run walk.mlxg --export-json walk.json
run walk.json --steps 9 -o json.safetensors
same_files whole.safetensors json.safetensors

check "a job that has ended gives its results again, and takes no further step"
for attempt in first second; do
  run walk.mlxg --set last=9 --until done --checkpoint ended.ckpt -o $attempt.safetensors --format text
done
stdout_is ""
same_files first.safetensors second.safetensors
run walk.mlxg --steps 9 --checkpoint ended.ckpt --expect first.safetensors --bench

check "another job's checkpoint is refused, and so is any other file"
refuses "past --steps 5" walk.mlxg --steps 5 --checkpoint ended.ckpt
refuses "made with --seed 0" walk.mlxg --steps 20 --seed 1 --checkpoint ended.ckpt
refuses "its 'next.w' is float32[32, 32]" walk.mlxg --steps 20 --set N=8 --checkpoint ended.ckpt
refuses "it lacks the state 'n'" double.mlxg -i x=1 --steps 20 --checkpoint ended.ckpt
refuses "not a checkpoint" walk.mlxg --steps 20 --checkpoint whole.safetensors
refuses "needs --steps" walk.mlxg --checkpoint new.ckpt
refuses "needs --checkpoint" walk.mlxg --steps 2 --every 2

check "a job that is killed at random moments ends with the unbroken result"
job=(walk.mlxg --steps 20000 --threads 1)
run "${job[@]}" -o unbroken.safetensors
RANDOM=1
signals=(KILL TERM KILL HUP)
for ((kills = 0; ; kills++)); do
  status=0
  timeout --foreground --preserve-status -s "${signals[kills % 4]}" "$((10 + 4 * kills + RANDOM % 40))e-3" \
    "$MLXRUN" "${job[@]}" --checkpoint job.ckpt --every 100 -o broken.safetensors 2>>attempts.log || status=$?
  [ $status != 0 ] || break
  [ $status -gt 128 ] || fail "status $status: $(tail -n 1 attempts.log)"
done
file_has attempts.log "resuming after step"
same_files unbroken.safetensors broken.safetensors

check "a hang-up keeps the state, and under nohup does nothing"
counter_graph >count.mlxg
hang_up() {
  : >"$STDOUT"
  "${@:2}" "$MLXRUN" count.mlxg --steps "$1" --format json -o kept.json >"$STDOUT" 2>"$STDERR" &
  until [ -s "$STDOUT" ] || ! kill -0 $!; do sleep 0.01; done
  { kill -HUP $! && wait $!; } 2>/dev/null || :
}
hang_up 2000000000 env --default-signal=HUP
equal "$(jq .outputs.n.data kept.json)" "$(wc -l <"$STDOUT")"
hang_up 100000 nohup
equal "$(jq .outputs.n.data kept.json)" 100000
