# What has no end is refused, and what is long takes no more memory than it needs.
. "$(dirname "$0")/lib.sh"

# In kilobytes. It fails under a sanitizer, which reserves far more.
limit_memory() { (ulimit -v "$1" && "$MLXRUN" --help) >/dev/null && ulimit -v "$1"; } 2>/dev/null
refuses_graph() { printf '%s\n' "${@:2}" >g && refuses "$1" g; }
limit_memory 2000000 || :

check "endless recursion, loops and growth"
refuses_graph "endless recursion" 'def f(x): return [f(y) for y in [x]]' 'f(1)'
refuses_graph "endless recursion" 'include("g")'
refuses_graph "steps" 'while True:' '  try: 1 / 0' '  except: pass'
(
  limit_memory 2000000 && ulimit -s 4096 # the stack that the manual asks for; a sanitizer needs more
  refuses_graph "limit of 2000" "def f(): return $(printf 'max(%.0s' {1..99})f()$(printf ')%.0s' {1..99})" 'f()'
  refuses_graph "limit of 2000" 'class A: pass' 'A.__init__ = A' 'A()'
)
refuses_graph "steps" 'for i in range(10**12): pass'
refuses_graph "1024 MiB" 'a = [1]' 'for i in a: a.extend(a)'
refuses_graph "1024 MiB" 'a = "x"' 'for i in range(99): a += a'
refuses_graph "steps" 'a = [1]' 'for i in range(99): a = [a, a]' 'mx.array(a)'

check "endless text on a pipe"
yes | refuses "does not end" -

check "100,000 nested brackets"
brackets=$(head -c 100000 /dev/zero | tr '\0' '[')
refuses_graph "deeper than the limit" "x = $brackets"
refuses_graph "deeper than the limit" "{\"outputs\": $brackets"
refuses_graph "deeper than the limit" "{\"nodes\": [{\"name\": \"y\", \"expr\": \"$brackets\"}], \"outputs\": []}"

check "shapes whose size overflows"
refuses_graph "too large" 'input("x", mx.float32, [2**32, 2**32])'
refuses_graph "too large" 'mx.zeros([2**50, 1]) @ mx.zeros([1, 2**50])'

limit_memory 400000 || exit 0

check "--check-finite does not keep every value"
printf '%s\n' 'x = input("x", mx.float32, [250000], data=1)' 'for i in range(500): x = x + i' 'output("y", x)' >chain.mlxg
run chain.mlxg --check-finite --threads 1

check "a long loop does not grow"
counter_graph >count.mlxg
limit_memory 60000
run count.mlxg --steps 20000 --threads 1 --format json
run count.mlxg --steps 1000000 --threads 1 -o last.json
equal "$(jq .outputs.n.data last.json)" 1000000
