#!/usr/bin/env bash
# Builds the wheel for 64-bit Arm Linux, and runs the kernels' tests on it under qemu-user.
# Needs Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross, and micromamba for an Arm Python.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/build/linux_aarch64
[ -d "$root/python" ] || micromamba create --yes --quiet --prefix "$root/python" --platform linux-aarch64 \
    --channel conda-forge python=3.11

bash tools/cross-wheel.sh linux_aarch64 Linux aarch64 CMAKE_C_COMPILER=aarch64-linux-gnu-gcc \
    Python_INCLUDE_DIR="$root/python/include/python3.11"
.venv/bin/pip install --quiet --no-compile --upgrade --target "$root/python/lib/python3.11/site-packages" \
    --platform linux_aarch64 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --python-version 3.11 --only-binary :all: dist/*-linux_aarch64.whl pytest pytest-timeout hypothesis
qemu-aarch64 -L /usr/aarch64-linux-gnu "$root/python/bin/python3.11" -m pytest -q -p no:cacheprovider \
    kernels/tests codegen/tests/test_tape.py
