#!/bin/bash
# Cross-compiles the kernels with Zig's Clang. The Windows build then takes its tests under Wine.
# Usage: check_zig.sh [musl] [windows]      Needs x86-64 Linux; Windows needs micromamba and wine.
source "$(dirname "$0")/environment.sh"

"$python" -m pip install -q ziglang

# with_zig TARGET PLATFORM FLAGS
with_zig() {
    cross_build "$1" "$2" "$(zig_compiler "$1")" "$3"
    echo "== $1: built $(find "$checks/$1" -name '*.so' | wc -l) modules"
}

windows() {
    local system=$checks/windows-python name=x86_64-windows-gnu
    if [ ! -e "$system/Lib/site-packages/numpy" ]; then
        micromamba create -qy -p "$system" --platform win-64 -c conda-forge python=3.11
        local pip=("$python" -m pip install -q --only-binary :all: --platform win_amd64 --python-version 3.11)
        "${pip[@]}" --target "$system/for-headers" numpy
        # Wine 8 lacks functions that NumPy 2 calls.
        "${pip[@]}" --target "$system/Lib/site-packages" "numpy<2" pytest hypothesis colorama
    fi
    LDFLAGS=$system/libs/python3.lib with_zig $name mingw_x86_64 \
        "-DMS_WIN64 -I$system/include -I$system/for-headers/numpy/_core/include"
    find "$checks/$name" -name '*.abi3.so' | while read -r it; do cp "$it" "${it%.abi3.so}.pyd"; done

    export WINEPREFIX=$checks/wine WINEDEBUG=-all WINEPATH=$system/Library/bin
    build native
    both_jobs native save native "$python"
    # Wine cannot start Python on a terminal or a file, only on pipes.
    {
        both_jobs $name load native wine "$system/python.exe"
        both_jobs $name save windows wine "$system/python.exe"
        run_tests $name wine "$system/python.exe"
    } < <(:) 2>&1 | cat
    both_jobs native load windows "$python"
}

[ $# -gt 0 ] || set -- musl windows
for target; do
    case $target in
    musl) for machine in x86_64 aarch64; do with_zig $machine-linux-musl linux-$machine ""; done ;;
    windows) windows ;;
    *) echo "unknown target: $target" >&2 && exit 2 ;;
    esac
done
