# What mlxrun must not assume of the machine's libraries and memory.
. "$(dirname "$0")/lib.sh"

check "a serial OpenBLAS, which has no locks, is right on several threads"
cat >inverses.mlxg <<'GRAPH'
a = input("a", mx.float64, [2000, 48, 48], normal=1.0)
output("is_right", mx.abs(mx.linalg.inv(a) @ a - mx.eye(48, dtype=mx.float64)).max() < 1e-6)
GRAPH
for folder in /usr/lib/*/openblas-serial; do
  [ -d "$folder" ] || continue
  LD_LIBRARY_PATH=$folder run inverses.mlxg --threads 4 --format json
  json_is .outputs.is_right.data true
done

free_kb=$(awk '/^(MemAvailable|SwapFree):/ { sum += $2 } END { print sum }' /proc/meminfo)
count=$((free_kb * 2048))
ends='output("y", x[0] + x[-1])'

check "a drawn input that does not fit is refused"
printf '%s\n' "x = input('x', mx.uint8, [$count], uniform=[0, 9])" "$ends" >large.mlxg
exits 3 large.mlxg
stderr_has "out of memory"

check "a mapped input takes no memory"
header=$(printf '%-120s' "{\"x\":{\"dtype\":\"U8\",\"shape\":[$count],\"data_offsets\":[0,$count]}}")
printf '\170\0\0\0\0\0\0\0%s' "$header" >large.safetensors
truncate -s $((128 + count)) large.safetensors
run large.mlxg -i large.safetensors --format json
json_is .outputs.y.data 0
