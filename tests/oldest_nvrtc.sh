#!/usr/bin/env bash
# oldest_nvrtc.sh [GRAPH [OPTION...]] compiles kernels with NVRTC 12.8, the oldest that mlxrun supports, and needs no
# GPU. Without arguments it takes the benchmark graphs and the golden ones. $ARCH lists the architectures.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
mlxrun=${MLXRUN:-$root/build/mlxrun}
wheel=$root/build-tools/nvrtc-12.8

if [ ! -d "$wheel" ]; then
  python3 -m pip install --quiet --no-deps --target "$wheel" 'nvidia-cuda-nvrtc-cu12==12.8.*'
  # A build for CUDA 13 looks for this name, and calls nothing that 12.8 lacks.
  ln -s libnvrtc.so.12 "$wheel/nvidia/cuda_nvrtc/lib/libnvrtc.so.13"
fi
export MLXRUN_CUDA_LIBRARIES=$wheel/nvidia/cuda_nvrtc/lib

compile() {
  for arch in ${ARCH:-sm_90}; do
    echo "$arch: $*"
    "$mlxrun" "$@" --device cuda --arch "$arch" --dry-run --no-cache
  done
}

if [ $# -gt 0 ]; then
  compile "$@"
else
  cd "$root"
  for graph in bench/graphs/*.mlxg tests/golden/*.mlxg; do compile "$graph"; done
fi
