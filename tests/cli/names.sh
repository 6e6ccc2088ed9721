# Users' text stays text.
. "$(dirname "$0")/lib.sh"
graph=$'ODD"<&\\\e[2J\n#error\n*.mlxg'
cat >"$graph" <<'END'
name = 'ODD*/\n#error "<&\\ \x1b[2J\x9b\u202e%s%n]]>'
ODDé = mx.exp(input(name, mx.float32, [64], normal=1.0) * param("ODD\x1b[2J", 2))
print(name)
output(name, ODDé)
output(name + "sum", mx.log(-ODDé).sum())
END
is_plain() { ! LC_ALL=C grep -q $'\e\\|\xc2\x9b\\|\xe2\x80\xae' "$@" || fail "a control character got through"; }

for options in '' --explain --inspect --export-dot '--export-dot --no-compile' '--profile --verify' '--steps 2' \
  '--export-json -' '--only absent' '-i absent=1' --check-finite; do
  check "nothing reaches the terminal with '$options'"
  "$MLXRUN" "$graph" $options >"$STDOUT" 2>"$STDERR" || [ $? -le 2 ] || fail "it crashed"
  is_plain "$STDOUT" "$STDERR"
done

check "reports, traces, verdicts and pictures keep their structure"
exits 1 "$graph" --check-finite --profile --report report.json --trace trace.json --junit junit.xml \
  --export-dot g.dot -o out.safetensors
jq -e '.profile and .failures' report.json >/dev/null && jq -e .traceEvents trace.json >/dev/null || fail "bad JSON"
file_has junit.xml 'name="ODD&quot;&lt;&amp;\\u001b[2J\u000a#error\u000a*.mlxg"'
dot -Tsvg g.dot >g.svg
file_has g.svg '#error &quot;&lt;&amp;\'
run --inspect out.safetensors
is_plain "$STDOUT" report.json trace.json junit.xml g.dot

check "Graphviz can read the picture of a very long name"
echo 'output("\x01" * 99999, mx.exp(input("&" * 99999, mx.float32, [2])))' | run - --export-dot long.dot
dot -Tsvg long.dot >long.svg || fail "dot refused it"

check "no name is part of a kernel"
run "$graph" --dry-run --dump-kernels kernels
! has_gpu || env $TEST_GPU_ENV "$MLXRUN" "$graph" -d cuda --dump-kernels kernels >/dev/null 2>&1
! grep -rq ODD kernels || fail "$(grep -r ODD kernels)"

check "no name climbs out of an archive"
for name in ../x /x a/../../x '..\\\\x'; do
  echo "output('$name', 1)" | refuses "cannot be a path inside" - -o out.npz
done

check "an export keeps its meaning whatever its inputs and outputs are called"
for name in mx complex causal float32 t constants lambda True 'a b' '<seed>'; do
  cat >named.mlxg <<END
x = input("$name", mx.float32, [1, 1, 2, 2], normal=1.0)
y = x + input("${name}_1", mx.float32, [], data=2) + mx.array([1.0, 2.0]) + mx.array([0.5] * 100).sum()
y[0, 0, 0, 0] = -mx.inf
z = x.astype(mx.complex64)
z[0, 0, 1] = 2j
output("$name", mx.maximum(y, 0) + mx.random.normal([]))
output("z", z + mx.fast.scaled_dot_product_attention(x, x, x, scale=1.0, mask="causal"))
END
  run named.mlxg --export-json named.json -o want.safetensors
  run named.json --expect want.safetensors --rtol 0
done
