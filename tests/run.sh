#!/usr/bin/env bash
# Runs the tests whose names match $1, as many at a time as there are cores, and prints the logs of those that
# fail. `make test` builds them first.
#
# Each test gets MLXRUN (the binary), TEST_GPU (real, simulated or none) and TEST_GPU_ENV, the variables under
# which `--device cuda` reaches that GPU. All but the CLI tests already run under them.
set -u
cd "$(dirname "$0")/.." || exit
export BUILD=${BUILD:-$PWD/build}
export MLXRUN=$BUILD/mlxrun MLXRUN_CACHE=$BUILD/test-cache
export MLXRUN_VERIFY_PASSES=1
unset MLXRUN_DEVICE
logs=$BUILD/test-logs
skip_mark='skipped for want of a GPU' # a line in the log of a test, for each part that it left out

choose_gpu() {
  export TEST_GPU=none TEST_GPU_ENV=
  if echo 'output("y", mx.arange(2))' | "$MLXRUN" - --device cuda >/dev/null 2>&1; then
    TEST_GPU=real
  elif [ -n "${SIM_ENV:-}" ]; then
    TEST_GPU=simulated TEST_GPU_ENV=$SIM_ENV
  fi
}

# A line for each test: its name, then its command.
list_tests() {
  shopt -s nullglob
  local file name random=$BUILD/tests/random/random
  echo "random/cpu $random --count 300"
  case $TEST_GPU in
  real) echo "random/cuda $random --device cuda --count 100" ;;
  simulated) echo "random/cuda env $TEST_GPU_ENV $random --device cuda --count 40 --elements 9000" ;;
  none) echo "random/cuda echo $skip_mark" ;;
  esac
  for file in tests/unit/test_*.c; do
    name=$(basename "$file" .c)
    echo "unit/${name#test_} env $TEST_GPU_ENV $BUILD/tests/unit/$name"
  done
  for file in tests/cli/*.sh; do
    [ "$file" = tests/cli/lib.sh ] || echo "cli/$(basename "$file" .sh) bash $file"
  done
  for file in tests/golden/*.expected.json; do
    name=$(basename "$file" .expected.json)
    echo "golden/$name env $TEST_GPU_ENV tests/golden/check.sh $name"
  done
}

run_test() {
  local log=$logs/${1/\//-}
  if timeout 900 "${@:2}" </dev/null >"$log.log" 2>&1; then
    touch "$log.passed"
  else
    printf '\nFAILED %s: %s\n%s\n' "$1" "${*:2}" "$(grep -Ev '^\[ +(RUN|OK) +\]' "$log.log" | tail -n 40)"
  fi
}

choose_gpu
rm -rf "$logs"
mkdir -p "$logs"
tests=$(list_tests | awk -v pattern="${1:-}" '$1 ~ pattern')
if [ -z "$tests" ]; then
  echo "no test matches '${1:-}'" >&2
  exit 2
fi
export logs
export -f run_test
xargs -L 1 -P "$(nproc)" bash -c 'run_test "$@"' - <<<"$tests"

total=$(wc -l <<<"$tests")
passed=$(find "$logs" -name '*.passed' | wc -l)
skipped=$(cat "$logs"/*.log | grep -cF "$skip_mark")
echo "$passed of $total tests passed in $SECONDS s; GPU: $TEST_GPU; logs: $logs"
[ "$skipped" -eq 0 ] || echo "$skipped tests or parts of them were skipped for want of a real GPU"
[ "$passed" -eq "$total" ]
