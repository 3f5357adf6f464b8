#!/usr/bin/env bash
# usage: cross-wheel.sh PLATFORM SYSTEM PROCESSOR [CMAKE_VARIABLE=VALUE ...]. Leaves the wheel in dist/.
set -euo pipefail
cd "$(dirname "$0")/.."
platform=$1 system=$2 processor=$3
shift 3
builder=build/builder
[ -d $builder ] || python3 -m venv $builder
$builder/bin/pip install --quiet scikit-build-core cython numpy cmake ninja ziglang
settings=(--config-settings "build-dir=build/$platform/cmake")
for define in CMAKE_SYSTEM_NAME="$system" CMAKE_SYSTEM_PROCESSOR="$processor" "$@"; do
    settings+=(--config-settings "cmake.define.$define")
done
rm -f dist/*-"$platform".whl
PATH="$PWD/$builder/bin:$PATH" _PYTHON_HOST_PLATFORM=$platform \
    pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist "${settings[@]}" .
