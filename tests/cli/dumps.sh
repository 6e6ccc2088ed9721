. "$(dirname "$0")/lib.sh"
cat >g.mlxg <<'END'
x, w = input("x", mx.float32, [32, 64]), input("w", mx.float32, [48, 64])
output("y", mx.softmax(x @ w.T, axis=-1))
END

check "the graph as written has its composites, and nothing is evaluated"
run g.mlxg --dump-after read
stdout_has '%0 = Input -> float32[32, 64]  # x'
stdout_has '= Transpose(%1) order=[1, 0] -> float32[64, 48]'
stdout_has '= Matmul(%0, %2) -> float32[32, 48]'
stdout_has '= Softmax(%3) axes=[1]'
stdout_has 'output y = %4'

check "a later dump shows what the passes did"
run g.mlxg --dump-after expand
stdout_has '= Contraction('
stdout_has '= Exp('
stdout_lacks Softmax

check "bad uses are refused"
refuses "did you mean 'expand'" g.mlxg --dump-after expan
refuses "would both write to standard output" g.mlxg --dump-after read --explain
