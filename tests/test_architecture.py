"""The layers of docs/architecture.md: imports point down only."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tinyml

PACKAGE = Path(tinyml.__file__).parent
LAYERS = ["_native", "runtime", "models/layers", "models/estimators", "tables", "cli"]
# Subjects reach kernels through models. Turning digits into numbers is no model's work.
ALLOWED_EXTENSIONS = {"problems": {"digits"}, "forecasting": set(), "cli": set()}


def imports_in(layer):
    """Each dotted name that a layer's files import, anywhere in them."""
    files = sorted((PACKAGE / layer).rglob("*.py"))
    assert files
    for path in files:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_down(layer):
    above = [name.replace("/", ".") for name in LAYERS[LAYERS.index(layer) + 1 :]]
    forbidden = tuple(f"tinyml.{name}" for name in [*above, *tinyml.__all__])
    assert [found for found in imports_in(layer) if found[1].startswith(forbidden)] == []


@pytest.mark.parametrize("layer", ALLOWED_EXTENSIONS)
def test_upper_layers_touch_no_kernel(layer):
    used = {
        name.split(".")[2] for _, name in imports_in(layer) if name.startswith("tinyml._native.")
    }
    assert used <= ALLOWED_EXTENSIONS[layer]


@pytest.mark.parametrize("layer", LAYERS[:4])
def test_models_need_only_numpy(layer):
    packages = {name.split(".")[0] for _, name in imports_in(layer)} - sys.stdlib_module_names
    # Each is imported only for its own objects: scikit-learn's tags, pandas' intervals as labels.
    on_request = {"models/estimators": {"sklearn"}, "runtime": {"pandas"}}
    assert packages <= {"numpy", "tinyml"} | on_request.get(layer, set())


def test_using_the_models_loads_nothing_but_numpy():
    program = """
import sys
before = set(sys.modules)
import numpy as np, tinyml
tinyml.LSTM(1, 2)(np.ones((3, 1)))
tinyml.SoftmaxRegression().fit([[0], [1]], [0, 1]).predict([[2]])
tinyml.SequenceRegressor(max_epochs=1).fit(np.ones((2, 3, 1)), [0, 1])
new = [sys.modules[name] for name in set(sys.modules) - before if "." not in name]
print(*sorted({m.__name__ for m in new if hasattr(m, "__path__")} - sys.stdlib_module_names))
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert loaded.split() == ["numpy", "tinyml"]
