#!/usr/bin/env bash
# check.sh NAME runs NAME.mlxg or NAME.json fused, unfused and on the GPU, with the options in NAME.flags if
# there is one. It compares the results with NAME.expected.json, and the picture with NAME.dot if there is one.
set -euo pipefail
cd "$(dirname "$0")"
mlxrun=$BUILD/mlxrun

run_graph() {
  local name=$1 graph=$1.mlxg flags=()
  [ -e "$graph" ] || graph=$name.json
  [ ! -e "$name.flags" ] || read -ra flags <"$name.flags"
  "$mlxrun" "$graph" "${flags[@]}" "${@:2}"
}

check_values() {
  echo "$*"
  run_graph "$@" --format json | "$BUILD/tests/golden/compare" "$1.expected.json"
}

# The simulated device has no cuFFT, cuSOLVER or cuDNN.
check_on_gpu() {
  local log
  log=$(check_values "$1" --device cuda 2>&1) && return
  echo "$log"
  [ "$TEST_GPU" = simulated ] && grep -q 'which did not load' <<<"$log" && echo 'skipped for want of a GPU'
}

if [ "$1" = --rewrite-dot ]; then
  for picture in *.dot; do run_graph "${picture%.dot}" --device cpu --threads 2 --export-dot "$picture"; done
  exit
fi

check_values "$1" --device cpu
check_values "$1" --device cpu --no-compile
if [ "${TEST_GPU:-none}" = none ]; then echo 'skipped for want of a GPU'; else check_on_gpu "$1"; fi
if [ -e "$1.dot" ] && ! run_graph "$1" --device cpu --threads 2 --export-dot | diff -u "$1.dot" -; then
  echo "the picture changed; if that is meant, run: make golden-dot"
  exit 1
fi
