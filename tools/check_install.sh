#!/bin/bash
# Installs the last commit, in each way that users do, into a bare environment, and runs every command.
# The one wheel then takes the kernel tests with the oldest NumPy, and on each other Python given.
# Usage: check_install.sh [PYTHON...]      Needs Linux and git.
source "$(dirname "$0")/environment.sh"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$python" -m pip install -q build auditwheel patchelf
PATH=$checks/venv/bin:$PATH
git clone -q "$root" "$work/source"
cd "$work"

# install NAME PYTHON REQUIREMENT...
install() {
    echo "== $1"
    "$2" -m venv --without-pip "$1"
    "$python" -m pip --python "$1/bin/python" install -q "${@:3}"
    source/tools/every_command.sh "$PWD/$1/bin/tinyml" bare
    "$1/bin/python" source/tools/both_jobs.py save "models/$1"
    for saved in models/*; do "$1/bin/python" source/tools/both_jobs.py load "$saved"; done
}

install from-git "$python" "git+file://$work/source"

# This is what pip does with a source distribution; the wheel is kept for the steps below.
"$python" -m build -q --sdist -o sdist source
"$python" -m pip wheel -q --no-deps -w built sdist/*.tar.gz
install from-sdist "$python" built/*.whl

auditwheel repair -w wheelhouse built/*.whl
wheel=$(echo "$work"/wheelhouse/*abi3*.whl)
ls -l "$wheel"
[ "$(stat -c %s "$wheel")" -lt 3500000 ]
install from-wheel "$python" "$wheel"

install with-extras "$python" "${wheel}[tables,plot,convert,fleet,plan,mqtt]"
source/tools/every_command.sh "$PWD/with-extras/bin/tinyml"
"$python" -m pip --python from-git/bin/python install -q pandas openpyxl chardet tqdm matplotlib \
    onnx h5py joblib highspy
source/tools/every_command.sh "$PWD/from-git/bin/tinyml"

oldest=$(sed -n 's/^dependencies = \["numpy>=\(.*\)"\]/\1/p' source/pyproject.toml)
install oldest-numpy "$python" "$wheel" "numpy==$oldest" pytest hypothesis
run_tests installed "$work/oldest-numpy/bin/python"
for other; do
    name=$("$other" -c 'import sys; print(sys.implementation.cache_tag)')
    install "$name" "$other" "$wheel" pytest hypothesis
    run_tests installed "$work/$name/bin/python"
done
