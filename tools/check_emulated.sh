#!/bin/bash
# The kernel tests on emulated CPUs, and models that travel between each of them and this one.
# Usage: check_emulated.sh [nehalem] [haswell] [cortex-a53] [cortex-a76] [cortex-a7]
# Needs Debian 12 on x86-64, with qemu-user, g++-aarch64-linux-gnu and g++-arm-linux-gnueabihf.
# Emulation is too slow for the tests that train at length.
TESTS=${TESTS:-$(echo tests/{primitives,portability,networks,quantized,problems/test_problem_cases.py} \
    tests/recurrent/test_{forward,gradients,lone_rows,streams}.py tests/model_file/test_saved_models.py \
    tests/softmax/test_{fused_pass,prediction,descent}.py)}
source "$(dirname "$0")/environment.sh"
unset OPENBLAS_CORETYPE PYTHONSAFEPATH # An emulated Python finds its own CPU, and its own build.

# launcher NAME QEMU-COMMAND PROGRAM: a Python whose child processes are emulated too.
launcher() {
    mkdir -p "$checks/$1"
    # shellcheck disable=SC2016
    printf '#!/bin/sh\n%s -0 "$0" %s "$@"\n' "$2" "$3" >"$checks/$1/python"
    chmod +x "$checks/$1/python"
}

# arm NAME MACHINE TRIPLE: builds for, and runs in, the Debian folder $system.
arm() {
    cross_build "$2" "linux-$2" "$3-g++" \
        "-I$system/numpy-headers -I$system/usr/include/python3.11 -idirafter $system/usr/include"
    mkdir -p "$checks/$1" && cp -r "$checks/$2/tinyml" "$checks/$1"
    launcher "$1" "PYTHONHOME=$system/usr QEMU_CPU=$1 exec qemu-$2 -L $system \
        -E LD_LIBRARY_PATH=$system/usr/lib/$3/blas:$system/usr/lib/$3/lapack" "$system/usr/bin/python3.11"
}

packages=(libpython3.11-dev libstdc++6 python3-pytest python3-hypothesis)
build native
both_jobs native save native "$python"
[ $# -gt 0 ] || set -- nehalem haswell cortex-a53 cortex-a76 cortex-a7
for cpu; do
    case $cpu in
    nehalem | haswell) # No AVX, and no VNNI. Each is given the whole build, and must choose.
        launcher "$cpu" "PYTHONPATH=$checks/$cpu:$(echo "$checks"/venv/lib/*/site-packages) \
            QEMU_CPU=${cpu^} exec qemu-x86_64" "$(realpath "$python")"
        cp -r "$checks/native/tinyml" "$checks/$cpu"
        ;;
    cortex-a53 | cortex-a76) # Raspberry Pi 3, and 5 with its dot product. With NumPy's own wheel.
        system=$checks/debian-arm64
        tools/debian_root.sh "$system" arm64 "${packages[@]}"
        site=$system/usr/lib/python3/dist-packages
        [ -e "$site/numpy" ] || "$python" -m pip install -q --target "$site" --python-version 3.11 \
            --only-binary :all: --platform manylinux_2_28_aarch64 numpy
        arm "$cpu" aarch64 aarch64-linux-gnu
        for module in "$checks/$cpu"/tinyml/_native/baseline/*.so; do
            count=$(aarch64-linux-gnu-objdump -d "$module" | grep -cE 'fmla\s+v[0-9]+\.(4s|2d)')
            echo "${module##*/}: $count NEON fused multiply-adds"
        done
        ;;
    cortex-a7) # 32-bit Raspberry Pi 2, with Debian's NumPy 1.24.
        system=$checks/debian-armhf
        tools/debian_root.sh "$system" armhf "${packages[@]}" python3-numpy
        # The build needs NumPy 2's headers, with the sizes of a 32-bit machine.
        cp -rT "$("$python" -c 'import numpy; print(numpy.get_include())')" "$system/numpy-headers"
        sed -Ei -e 's/(SIZEOF_(LONG|U?INTP|PY_INTPTR_T|WCHAR_T)) 8/\1 4/' \
            -e 's/(SIZEOF_LONGDOUBLE) 16/\1 8/; s/(SIZEOF_COMPLEX_LONGDOUBLE) 32/\1 16/' \
            "$system/numpy-headers/numpy/_numpyconfig.h"
        arm cortex-a7 arm arm-linux-gnueabihf
        ;;
    *) echo "unknown CPU: $cpu" >&2 && exit 2 ;;
    esac
    emulated=$checks/$cpu/python
    (cd "$checks/$cpu" && "$emulated" -m tinyml info)
    both_jobs "$cpu" load native "$emulated"
    both_jobs "$cpu" save "$cpu" "$emulated"
    both_jobs native load "$cpu" "$python"
    run_tests "$cpu" "$emulated"
done
