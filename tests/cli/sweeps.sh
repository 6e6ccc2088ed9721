# --sweep, --table, --plot, and reports and baselines of a set.
. "$(dirname "$0")/lib.sh"
cat >light.mlxg <<'END'
y = input("x", param("t", "float32"), ["N"], normal=1.0)
for i in range(param("depth", 1)): y = mx.sin(y)
output("y", y.sum())
END
sed 's/"depth", 1/"depth", 200/' light.mlxg >'heavy,<1>.mlxg'
# Enough runs that one interruption does not make a baseline too noisy to judge by.
timed=(--bench 31 --warmup 1 --threads 1)

check "each graph runs at each combination, and the ratio is to the first graph"
run light.mlxg heavy* --sweep N=1000,20000 --sweep t=float32,float64 "${timed[@]}" --table t.csv --plot p.svg --report r.json
grep -Eq "±| to [0-9]" "$STDERR" || fail "the ratios have no uncertainty"
equal "$(grep -c mlxg "$STDERR")" 8
equal "$(head -n 1 t.csv | cut -d, -f 1-4)" graph,N,t,median_ms
equal "$(grep ^light t.csv | cut -d, -f 2,3,12 | xargs)" "1000,float32,1 1000,float64,1 20000,float32,1 20000,float64,1"
file_has t.csv '"heavy,<1>.mlxg",20000,float64,'
equal "$(grep heavy t.csv | awk -F, '$13 > 5 && $14 <= $13 && $13 <= $15' | wc -l)" 4
file_has p.svg 'heavy,&lt;1&gt;.mlxg  t=float64'
equal "$(grep -c '<circle' p.svg)" 8
equal "$(jq -c '[.version, (.runs | length), .runs[7].params, .runs[7].input_shapes.x, .runs[7].bench.runs]' r.json)" \
  '[1,8,{"N":"20000","t":"float64"},[20000],31]'

check "without a number to go along, the plot has bars"
run light.mlxg heavy* --set N=10 "${timed[@]}" --table t.md --plot p.svg
file_has t.md '| heavy,\<1\>.mlxg |'
equal "$(grep -c '<rect x' p.svg)" 2

check "a baseline is matched by graph and params"
run "$PWD/light.mlxg" --sweep N=20000,1000 --sweep t=float32 "${timed[@]}" --baseline r.json --max-regression 1e6
stderr_has "to baseline"
exits 1 light.mlxg --set N=20000 --set t=float32 --set depth=200 "${timed[@]}" --baseline r.json
exits 2 light.mlxg --sweep N=1000,7 --set t=float32 "${timed[@]}" --baseline r.json --max-regression 1e6
stderr_has "PASS  light.mlxg N=1000"
stderr_has "the baseline has no timing of 'light.mlxg' with these params"

check "a run that fails leaves the others their rows"
exits 2 light.mlxg --sweep N=4,bad,8 "${timed[@]}" --table t.csv --report -
json_is '[.runs[].failures | length]' '[0,1,0]'
equal "$(wc -l <t.csv)" 3

check "values may hold commas, and without timing each run prints"
echo 'output("y", mx.zeros(param("shape")).size)' >shape.mlxg
run shape.mlxg --sweep 'shape=[2, 3],(4, 5),7' --format json
equal "$(jq .outputs.y.data "$STDOUT" | xargs)" "6 20 7"

check "a name stays text in a spreadsheet"
cp light.mlxg =1+1
run =1+1 --set N=1 "${timed[@]}" --table t.csv
file_has t.csv "'=1+1,"

check "what cannot be swept is refused"
refuses "--output takes one run" light.mlxg --sweep N=1,2 -o out.npz
refuses "also given to --set" light.mlxg --sweep N=1,2 --set N=3
refuses "has an empty value" light.mlxg --sweep N=1,,2
refuses "writes .csv or .md" light.mlxg --table t.xlsx

check "a long sweep shows its progress on a terminal"
TERM=xterm script -qec "$MLXRUN light.mlxg --sweep N=1,2,3,4,5 --bench 3" /dev/null >"$STDOUT"
stdout_has " of 5: timing"
