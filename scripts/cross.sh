#!/usr/bin/env bash
# Checks the crate for the other platforms from x86-64 Linux, and runs its unit tests on an
# emulated Arm processor, which is where the NEON kernels run.
#
# It needs micromamba, and Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
set -euo pipefail
cd "$(dirname "$0")/.."

arm=aarch64-unknown-linux-gnu
targets=("$arm" aarch64-apple-darwin x86_64-pc-windows-msvc)
rust_version=1.94.0
folder=$PWD/target/cross

for program in micromamba qemu-aarch64 aarch64-linux-gnu-gcc; do
  command -v "$program" >/dev/null || { echo "Install $program: see docs/install.md."; exit 1; }
done

# A compiler takes only standard libraries of its own build, so all come from conda-forge.
toolchain=$folder/rust-$rust_version
if [[ ! -d $toolchain ]]; then
  micromamba create --yes --quiet --prefix "$toolchain" --channel conda-forge \
    "rust=$rust_version" "${targets[@]/#/rust-std-}"
fi
export PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=$folder CARGO_INCREMENTAL=0

# The extension uses the stable ABI, so it can be checked without a Python for the target.
for target in "${targets[@]}"; do
  echo "Checking for $target"
  PYO3_NO_PYTHON=1 cargo clippy --locked --quiet --package mlrs --features python \
    --target "$target" -- -D warnings
done

echo "Testing for $arm"
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"
MLRS_EXPECTED_VECTOR_BITS=128 cargo test --locked --quiet --package mlrs --lib --target "$arm"
