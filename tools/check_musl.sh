#!/bin/bash
# Builds the wheel for a musl Python with Zig's Clang, installs it there, and runs its tests.
# Usage: check_musl.sh PYTHON      Needs x86-64 Linux. Debian's musl-gcc can build such a Python.
source "$(dirname "$0")/environment.sh"

musl_python=$1 site=$checks/musl-site
version=$("$musl_python" -c 'import sysconfig; print(sysconfig.get_python_version())')
"$python" -m pip install -q ziglang
"$python" -m pip install -q --upgrade --target "$site" --only-binary :all: --python-version "$version" \
    --platform musllinux_1_2_x86_64 --platform musllinux_1_1_x86_64 setuptools Cython numpy pytest hypothesis

compiler=$(zig_compiler x86_64-linux-musl)
rm -rf "$checks/musl-source" && git clone -q "$root" "$checks/musl-source"
(
    cd "$checks/musl-source"
    PYTHONPATH=$site CC=$compiler CXX=$compiler LDSHARED="$compiler -shared" \
        LDCXXSHARED="$compiler -shared" "$musl_python" setup.py -q bdist_wheel
    "$musl_python" -m zipfile -e dist/*.whl "$site"
)

printf '#!/bin/sh\nPYTHONPATH=%s exec %s "$@"\n' "$site" "$musl_python" >"$checks/musl-python"
printf '#!/bin/sh\nexec %s -m tinyml "$@"\n' "$checks/musl-python" >"$checks/musl-tinyml"
chmod +x "$checks"/musl-{python,tinyml}
tools/every_command.sh "$checks/musl-tinyml" bare
run_tests musl "$checks/musl-python"
