#!/usr/bin/env bash
# Builds the Windows wheel into dist/, and tests it under Wine. The arguments are the steps to take.
# Needs Debian's wine and wine64, and micromamba for a Windows Python.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD/build/win_amd64
site=$root/python/Lib/site-packages
# NumPy crashes on Wine's own C runtime, and the Python brings Microsoft's.
export WINEPREFIX="$root/wine" WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml="
export WINEPATH="Z:$root/python;Z:$root/python/Library/bin;Z:$root/gcc/Library/mingw-w64/bin"
export OMP_NUM_THREADS=1

# Wine gives Python no usable standard handles unless they are pipes.
# Zig cannot lock its cache under Wine 8, so there MinGW's GCC builds sim:native.
windows_python() {
    true | CC=gcc wine "$root/python/python.exe" "$@" 2>&1 | cat
}

install() {
    .venv/bin/pip install --quiet --no-compile --upgrade --target "$site" --platform win_amd64 \
        --python-version 3.11 --only-binary :all: "$@"
}

conda_packages() {
    [ -d "$root/$1" ] || micromamba create --yes --quiet --prefix "$root/$1" --platform win-64 \
        --channel conda-forge "$2"
}

prepare() {
    conda_packages python python=3.11
    conda_packages gcc m2w64-gcc
    # pip reads markers for this machine, so what only Windows needs is named here.
    .venv/bin/python tools/requirements.py > "$root/requirements.txt"
    install --requirement "$root/requirements.txt" colorama tzdata pytest pytest-timeout hypothesis
    wine winecfg -v win10
}

wheel() {
    bash tools/cross-wheel.sh win_amd64 Windows AMD64 Python_INCLUDE_DIR="$root/python/include" \
        Python_LIBRARY="$root/python/libs/python311.lib" Python_NumPy_INCLUDE_DIR="$site/numpy/_core/include"
    install --no-deps dist/*-win_amd64.whl
    # Modules built with Rust import ProcessPrng, which Wine 8 lacks.
    cat > "$root/random.c" <<'END'
unsigned char SystemFunction036(void *bytes, unsigned long count);
__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long count) { return SystemFunction036(bytes, count); }
END
    build/builder/bin/python -m ziglang cc -target x86_64-windows-gnu -O1 -shared "$root/random.c" \
        -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
}

# MuJoCo is an extra, and Windows has no mkfifo, so the list leaves out the tests that need them.
check() {
    windows_python -c "import rigloop_kernels as k; assert k.INSTRUCTION_SET == 'avx2'"
    windows_python -m pytest -q -p no:cacheprovider @tools/portable-tests.txt
}

demo() {
    rm -rf "$root/demo"
    windows_python -m rigloop demo build/win_amd64/demo --json | tee "$root/demo.json"
    grep --quiet '"upright": true' "$root/demo.json"
}

# This machine serves a device on a pseudo-terminal, which Wine shows as COM9.
serial() {
    rm -rf "$root/cart" "$root/port"
    windows_python -m rigloop init build/win_amd64/cart --example pendulum
    .venv/bin/python -c "
import pathlib, sys
from rigloop.tasks.sim import sim
sim(sys.argv[1], 'native', announce=pathlib.Path(sys.argv[2]).symlink_to)" "$root/cart" "$root/port" &
    server=$!
    trap 'kill $server' EXIT
    until [ -e "$root/port" ]; do kill -0 $server; sleep 1; done
    wine reg add 'HKLM\Software\Wine\Ports' /v COM9 /d "$root/port" /f
    wineserver --wait # ports are mapped when Wine starts
    windows_python -m rigloop run build/win_amd64/cart --port COM9 --excite multisine --seconds 2 \
        -o build/win_amd64/cart/log.csv
}

mkdir -p "$root"
for step in ${*:-prepare wheel check demo serial}; do
    echo "Windows: $step"
    $step
done
