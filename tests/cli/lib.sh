# Helpers for the command-line tests. A test starts with
#   . "$(dirname "$0")/lib.sh"
# and then runs in an empty folder of its own, with $ROOT naming the checkout and $MLXRUN the program
# (build/mlxrun unless set). The first check that fails ends it with status 1.
#
#   check "what the next lines show"
#   run graph.json --format json      # expects status 0; `exits 2 graph.json` expects another
#   stdout_has '"data": [1.0]'        # also stderr_has, stdout_lacks, stderr_lacks, stdout_is, stderr_is
#   json_is '.outputs.y.data' '[1,2]' # a jq filter over standard output
set -eu

ROOT=$(cd "$(dirname "$0")/../.." && pwd)
MLXRUN=$(realpath "${MLXRUN:-$ROOT/build/mlxrun}")
test_name=$(basename "$0")
current_check=
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/work"
cd "$scratch/work"

export MLXRUN_CACHE="$scratch/cache" MLXRUN_VERIFY_PASSES=1
unset MLXRUN_DEVICE MLX_ENABLE_TF32 NO_COLOR
# A sanitizer's finding must not pass for a failed comparison, whose status is 1.
# The leak check can crash on its own guess at where a loaded library's thread-local storage lies.
export ASAN_OPTIONS="exitcode=99:intercept_tls_get_addr=0:${ASAN_OPTIONS:-}"
export UBSAN_OPTIONS="exitcode=99:${UBSAN_OPTIONS:-}"
export LSAN_OPTIONS="suppressions=$ROOT/tests/cli/leaks.supp:print_suppressions=0:${LSAN_OPTIONS:-}"
# What the last run wrote.
STDOUT=$scratch/stdout
STDERR=$scratch/stderr
: >"$STDOUT"
: >"$STDERR"

# Whether `make test` found a GPU, real or simulated. If not, it counts what is left out.
has_gpu() { [ "${TEST_GPU:-none}" != none ] || ! echo 'skipped for want of a GPU' >&2; }

check() { current_check=$1; }

fail() {
  {
    printf 'FAIL %s: %s\n  %s\n' "$test_name" "$current_check" "$1"
    head -n 20 "$STDOUT" | cut -c 1-300 | sed 's/^/  stdout: /'
    head -n 40 "$STDERR" | cut -c 1-300 | sed 's/^/  stderr: /'
  } >&2
  exit 1
}

exits() {
  wanted=$1
  shift
  status=0
  "$MLXRUN" "$@" >"$STDOUT" 2>"$STDERR" || status=$?
  [ "$status" = "$wanted" ] || fail "mlxrun $*: status $status, not $wanted"
}

run() { exits 0 "$@"; }

# refuses MESSAGE ARGUMENT...: status 2, with the message on standard error.
refuses() {
  message=$1
  shift
  exits 2 "$@"
  stderr_has "$message"
}

# A loop whose output n is the number of its step.
counter_graph() { printf '%s\n' 'n = input("n", mx.int32, [], data=0) + 1' 'output("n", n)' 'output("next.n", n)'; }

equal() { [ "$1" = "$2" ] || fail "got '$1', expected '$2'"; }
file_has() { grep -qF -e "$2" "$1" || fail "$(basename "$1") lacks '$2'"; }
file_lacks() { ! grep -qF -e "$2" "$1" || fail "$(basename "$1") has '$2'"; }
same_files() { cmp -s "$1" "$2" || fail "$1 and $2 differ"; }
stdout_has() { file_has "$STDOUT" "$1"; }
stderr_has() { file_has "$STDERR" "$1"; }
stdout_lacks() { file_lacks "$STDOUT" "$1"; }
stderr_lacks() { file_lacks "$STDERR" "$1"; }
stdout_is() { equal "$(cat "$STDOUT")" "$1"; }
stderr_is() { equal "$(cat "$STDERR")" "$1"; }
json_is() { equal "$(jq -c "$1" "$STDOUT")" "$2"; }
