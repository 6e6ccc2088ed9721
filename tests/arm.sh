#!/usr/bin/env bash
# Cross-compiles for 64-bit Arm in build-arm, and runs the tests whose names match $1 under qemu-user. It needs
# Debian, whose Arm libraries it unpacks there without installing them.
set -euo pipefail
cd "$(dirname "$0")/.."
pattern=${1:-golden/}
build=$PWD/build-arm
root=$build/root
libraries=(libcjson1 libcjson-dev libcgraph6 libcdt5 libgraphviz-dev libnanopb-dev zlib1g zlib1g-dev libcmocka0
  libcmocka-dev libopenblas0-pthread libopenblas-pthread-dev libgfortran5 liblapacke libtmglib3)

unpack_libraries() {
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::Lists="$build/apt" -o Dir::State::Status=/dev/null -o Dir::Cache="$build/apt")
  mkdir -p "$build/apt/partial"
  "${apt[@]}" update
  (cd "$build/apt" && "${apt[@]}" download "${libraries[@]}" libc6)
  # The cross-compiler's C library lacks only the modules of iconv.
  mkdir -p "$root.part"
  dpkg --fsys-tarfile "$build"/apt/libc6_*.deb | tar -x -C "$root.part" ./usr/lib/aarch64-linux-gnu/gconv
  rm "$build"/apt/libc6_*.deb
  for package in "$build"/apt/*.deb; do dpkg -x "$package" "$root.part"; done
  ln -sf ../../../lib/aarch64-linux-gnu/libz.so.1 "$root.part/usr/lib/aarch64-linux-gnu/libz.so"
  mv "$root.part" "$root"
  rm -r "$build/apt"
}

# tests/run.sh finds its programs in a folder of scripts that start the emulator.
emulate() {
  local script=$build/emulated/$1
  mkdir -p "$(dirname "$script")"
  printf '#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=%q -E GCONV_PATH=%q %q "$@"\n' \
    "$folders" "$lib/gconv" "$build/$1" >"$script"
  chmod +x "$script"
}

packaging/install-packages.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
[ -d "$root" ] || unpack_libraries
lib=$root/usr/lib/aarch64-linux-gnu
folders=$lib:$lib/openblas-pthread:$root/lib/aarch64-linux-gnu

programs=(mlxrun tests/golden/compare)
if [[ random/cpu =~ $pattern ]]; then programs+=(tests/random/random); fi
for file in tests/unit/test_*.c; do
  name=$(basename "$file" .c)
  if [[ unit/${name#test_} =~ $pattern ]]; then programs+=("tests/unit/$name"); fi
done

# Only the vector loops are optimised, and only a little, which takes a fraction of the time.
make -s BUILD=build-arm CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar CUDA_HOME=/nonexistent \
  CFLAGS="${CFLAGS:--O0} -idirafter $root/usr/include/aarch64-linux-gnu/openblas-pthread" SIMD_LEVEL="${SIMD_LEVEL:--O1}" \
  LDFLAGS="-L$lib -Wl,-rpath-link,$folders" "${programs[@]/#/build-arm/}"
for program in "${programs[@]}"; do emulate "$program"; done
BUILD=$build/emulated tests/run.sh "$pattern"
