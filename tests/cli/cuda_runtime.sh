# The CUDA back end's libraries, cache and transfers, on the real or the simulated GPU.
. "$(dirname "$0")/lib.sh"

cat >fused.mlxg <<'GRAPH'
x = input("x", mx.float32, [4], data=[1, 2, 3, 4])
output("y", x * param("scale", 2) + 1)
GRAPH
cat >product.mlxg <<'GRAPH'
x = input("x", mx.float32, [208, 208], data=2)
output("y", (x @ x).max())
GRAPH

check "without the runtime, or a build for it, CUDA is refused and the CPU still works"
mkdir nothing
export MLXRUN_CUDA_LIBRARIES=$PWD/nothing
exits 3 fused.mlxg -d cuda
[ "${TEST_GPU:-none}" = none ] || stderr_has libcudart.so
run fused.mlxg -d cpu
unset MLXRUN_CUDA_LIBRARIES

has_gpu || exit 0
for setting in ${TEST_GPU_ENV:-}; do export "${setting?}"; done

gives_the_result() {
  run fused.mlxg -d cuda --format json "$@"
  json_is .outputs.y.data '[3,5,7,9]'
}
entries() { find "$1" -type f | sort; }

check "a hidden or absent GPU is the machine's failure"
exits 3 fused.mlxg -d cuda:99
stderr_has "no GPU cuda:99"
(
  export CUDA_VISIBLE_DEVICES=
  exits 3 fused.mlxg -d cuda
  stderr_has "no CUDA GPU"
)

check "an unknown architecture lists the known ones"
refuses sm_90 fused.mlxg -d cuda --arch sm_13 --dry-run

check "a long row is shared by as large a cluster as the architecture has"
echo 'output("y", mx.softmax(input("x", mx.bfloat16, [4096, 131072]), -1))' >rows.mlxg
for pair in 87:1 103:8 110:4 121:8; do
  run rows.mlxg -d cuda --arch "sm_${pair%:*}" --dry-run --no-cache --dump-kernels "for${pair%:*}"
  file_has "for${pair%:*}"/000_*.cu "cluster ${pair#*:},"
done

check "the report names the calls that wait for the host"
cat >factors.mlxg <<'GRAPH'
x = input("x", mx.float32, [100, 100], normal=1.0)
output("s", mx.linalg.svd(x, compute_uv=False))
output("q", mx.linalg.qr(x)[0])
GRAPH
run factors.mlxg -d cuda --arch sm_90 --dry-run --no-cache --report -
json_is .host_visits '["SVD"]'

check "--no-cache writes nothing"
gives_the_result --no-cache
[ ! -e "$MLXRUN_CACHE" ] || fail "the cache was made"

check "a kernel is cached privately, and then only read"
gives_the_result
entry=$(entries "$MLXRUN_CACHE")
equal "$(stat -c %a "$MLXRUN_CACHE" "$entry" | xargs)" "700 600"
inode=$(stat -c %i "$entry")
gives_the_result
equal "$(stat -c %i "$entry")" "$inode"

check "an entry that is damaged, or that others could have written, is replaced"
cp "$entry" whole
overwrite() { printf 'damage' | dd of="$1" bs=1 seek=100 conv=notrunc status=none; }
for damage in overwrite "truncate -s 50" "truncate -s 0" "chmod 666"; do
  $damage "$entry"
  gives_the_result
  same_files "$entry" whole
  equal "$(stat -c %a "$entry")" 600
done

check "an entry under another kernel's name is not used"
run fused.mlxg -d cuda --set scale=5 --cache-dir other
cp "$(entries other)" "$entry"
gives_the_result

check "a cache that cannot be written only costs time"
gives_the_result --cache-dir fused.mlxg/cache

check "the cache drops its oldest entries to stay in bounds, and leaves other files alone"
old=$MLXRUN_CACHE/cuda/0123456789abcdef0123456789abcdef
truncate -s 2M "$old" "$MLXRUN_CACHE/cuda/notes"
touch -d 2020-01-01 "$old" "$MLXRUN_CACHE/cuda/notes"
MLXRUN_CACHE_MB=1 run fused.mlxg -d cuda --set scale=7
[ ! -e "$old" ] && [ -e "$entry" ] && [ -e "$MLXRUN_CACHE/cuda/notes" ] || fail "$(entries "$MLXRUN_CACHE")"

check "sixteen processes share one empty cache"
for i in $(seq 16); do "$MLXRUN" fused.mlxg -d cuda --cache-dir shared --format json >"result$i" & done
wait
equal "$(cat result* | jq -c .outputs.y.data | uniq -c | xargs)" "16 [3,5,7,9]"
equal "$(entries shared | wc -l)" 1

check "a long loop does not grow"
counter_graph >count.mlxg
steps=$([ "$TEST_GPU" = real ] && echo 1000000 || echo 50000)
# The loop stands still while nothing reads its lines.
exec 3< <(exec "$MLXRUN" count.mlxg -d cuda --steps $((2 * steps)) --format json)
loop=$!
resident_kb_after() { head -n "$1" <&3 | wc -l >lines && awk '/^VmRSS/ { print $2 }' "/proc/$loop/status"; }
early=$(resident_kb_after 10000)
late=$(resident_kb_after "$steps")
exec 3<&-
equal "$(cat lines)" "$steps"
[ $((late - early)) -lt 256 ] || fail "it grew from $early to $late kB"

check "--tune keeps its choices: of a kernel, and of the library's algorithm"
run product.mlxg -d cuda --cache-dir tuned --tune --dry-run
before=$(entries tuned | wc -l)
run product.mlxg -d cuda --cache-dir tuned --tune --format json
json_is .outputs.y.data 832
equal "$(entries tuned | wc -l)" $((before + 2))

check "an array larger than the pinned ring goes up and comes back"
echo 'output("x", input("x", mx.uint32, [9000001], uniform=[0, 4000000000]))' >large.mlxg
run large.mlxg -d cpu -o cpu.safetensors
run large.mlxg -d cuda -o cuda.safetensors
same_files cpu.safetensors cuda.safetensors

if [ "$TEST_GPU" = simulated ]; then
  check "an older NVRTC is used if it can be, and named if not"
  MLXRUN_SIM_NVRTC=1208 gives_the_result --no-cache
  MLXRUN_SIM_NVRTC=1201 exits 3 fused.mlxg -d cuda --no-cache
  stderr_has "NVRTC 12.1"
  stderr_has "too old"

  check "helper processes compile several kernels, and those that die are stood in for"
  echo 'x = input("x", mx.float32, [3], data=2)
output("a", x + 1)
output("b", input("y", mx.int32, [50], data=1).sum())' >two.mlxg
  for failing in main helpers; do
    MLXRUN_SIM_NVRTC_FAILS_IN=$failing run two.mlxg -d cuda --no-cache --threads 2 --format json </dev/null
    json_is '[.outputs.a.data, .outputs.b.data]' '[[3,3,3],50]'
  done
  MLXRUN_SIM_NVRTC=1201 exits 3 two.mlxg -d cuda --no-cache --threads 2
  stderr_has "too old"

  check "the page cache is free memory for a GPU that shares the host's"
  MLXRUN_SIM_MEMORY=own exits 3 large.mlxg -d cuda --format none
  stderr_has "out of memory"
  MLXRUN_SIM_MEMORY=shared run large.mlxg -d cuda --format none
fi

check "a missing library is named, and only by a graph that needs it"
run --devices
mkdir some
for library in libcudart libnvrtc; do
  name=$(sed -n "s/^ *\($library[^:]*\): .*/\1/p" "$STDOUT")
  ln -s "$(sed -n "s/^ *$name: //p" "$STDOUT")" "some/$name"
done
export MLXRUN_CUDA_LIBRARIES=$PWD/some
gives_the_result
exits 3 product.mlxg -d cuda
stderr_has libcublasLt.so

check "a library that lacks a function is refused"
ln -s "$(ldd "$MLXRUN" | awk '/libm\.so/ { print $3 }')" "some/libcublasLt.so.${name##*.}"
exits 3 product.mlxg -d cuda
stderr_has cublasLtCreate

check "cuDNN is not started where it would abort for want of a library"
run --devices
[ "$TEST_GPU" = simulated ] && grep -q libcudnn "$STDOUT" || exit 0
major=${name##*.}
cat >convolution.mlxg <<'GRAPH'
x = input("x", mx.float16, [8, 64, 64, 64], normal=1.0)
output("y", mx.conv2d(x, input("w", mx.float16, [64, 3, 3, 64], normal=1.0)))
GRAPH
# stand_in FILE CUDA_MAJOR: a cuDNN that only tells its versions and that it was started.
stand_in() {
  {
    echo "long cudnnGetVersion(void) { return 99900; } long cudnnGetCudartVersion(void) { return ${2}000; }"
    echo 'int puts(const char *); int cudnnCreate(void) { puts("started"); return 1; }'
    printf 'void cudnn%s(void) {}\n' GetErrorString Destroy SetStream \
      Backend{CreateDescriptor,DestroyDescriptor,SetAttribute,GetAttribute,Finalize,Execute}
  } | cc -shared -fPIC -xc - -o "some/$1"
}
starts_cudnn() {
  run convolution.mlxg -d cuda --dry-run
  equal "$(grep -c started "$STDOUT")" "$1"
}
ln -sf "$(realpath "some/$name")" "some/libcublasLt.so.$major"
stand_in libcudnn.so.9 "$major"
starts_cudnn 0
stand_in libcudnn_graph.so.9 $((major - 1))
starts_cudnn 0
stand_in libcudnn_graph.so.9 "$major"
starts_cudnn 1
rm "some/libcublasLt.so.$major"
starts_cudnn 0
