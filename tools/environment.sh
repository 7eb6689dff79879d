# shellcheck shell=bash
# Sourced by each check. All that the checks make stays under build/checks.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
checks=$root/build/checks
python=$checks/venv/bin/python
unset PYTHONPATH PYTHONDONTWRITEBYTECODE TINYML_ISA TINYML_DATA

# No peer is installed here, so the tests that compare with one are skipped.
if [ ! -e "$checks/venv/ready" ]; then
    python3 -m venv "$checks/venv"
    "$python" -m pip install -q "setuptools>=77" Cython numpy pytest hypothesis
    touch "$checks/venv/ready"
fi

# The tests that need only NumPy. TESTS="tests/primitives -x" runs others instead.
kernel_tests=$(echo tests/{primitives,portability,limits,recurrent,training,softmax,networks,quantized,problems,model_file})
read -ra tests <<<"${TESTS:-$kernel_tests}"

# build NAME [build_ext options]: a whole package in build/checks/NAME, apart from the checkout's.
build() {
    "$python" setup.py -q build --build-lib "$checks/$1" --build-temp "$checks/objects/$1" \
        build_ext "${@:2}"
}

# run_tests NAME PYTHON...: from that build's folder, where the checkout cannot shadow it.
run_tests() (
    mkdir -p "$checks/$1" && cd "$checks/$1"
    ln -sfn "$root"/{tests,examples,pyproject.toml} .
    echo "== $1 ${TINYML_ISA:-}"
    PYTHONPATH=$PWD "${@:2}" -m pytest -q -rfE -p no:cacheprovider "${tests[@]}"
)

# zig_compiler TARGET: the path of one. Linking as C proves that no C++ library is needed.
zig_compiler() {
    cat >"$checks/zig-$1" <<END
#!/bin/sh
case " \$* " in *" -c "*) language=c++ ;; *) language=cc ;; esac
# Zig links the C library unasked, and takes no library through -Wl.
for it; do shift; [ "\$it" = -Wl,--no-as-needed,-lc ] || set -- "\$@" "\$it"; done
exec "$(echo "$checks"/venv/lib/*/site-packages/ziglang/zig)" \$language -target $1 "\$@"
END
    chmod +x "$checks/zig-$1"
    echo "$checks/zig-$1"
}

# cross_build NAME PLATFORM COMPILER FLAGS
cross_build() {
    _PYTHON_HOST_PLATFORM=$2 CC=$3 CXX=$3 LDSHARED="$3 -shared" LDCXXSHARED="$3 -shared" \
        CPPFLAGS=$4 build "$1"
}

# both_jobs NAME save|load FOLDER PYTHON...: tools/both_jobs.py on that build.
both_jobs() { PYTHONPATH=$checks/$1 "${@:4}" "$root/tools/both_jobs.py" "$2" "$checks/models/$3"; }
