"""The layers of docs/architecture.md: imports point down only."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import tinyml

PACKAGE = Path(tinyml.__file__).parent
SUBJECTS = ["forecasting", "classification", "problems", "conversion"]
# From the bottom up. The parts of one rank do not import each other.
RANKS = [
    ["_native"],
    ["runtime"],
    ["readings", "models/layers"],
    ["models/training"],
    ["models/estimators"],
    ["tables", "migration"],
    SUBJECTS,
    ["loading.py", "plots"],
    ["live"],
    ["cli"],
]
PARTS = [part for rank in RANKS for part in rank if (PACKAGE / part).exists()]


def module_of(path):
    name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    return name.removesuffix(".__init__")


MODULES = {module_of(path): path for path in sorted(PACKAGE.rglob("*.py"))}


@cache
def imports_of(module):
    """Each dotted name that a module imports, anywhere in it."""
    names = []
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return names


def is_in(name, part):
    return f"{name}.".startswith(f"tinyml.{part.removesuffix('.py').replace('/', '.')}.")


def imports_in(part):
    return [(m, name) for m in MODULES if is_in(m, part) for name in imports_of(m)]


def test_every_module_has_a_rank():
    unranked = [m for m in MODULES if not any(is_in(m, part) for part in PARTS)]
    assert unranked == ["tinyml", "tinyml.__main__", "tinyml.models"]


@pytest.mark.parametrize("part", PARTS[:-1])
def test_imports_point_down(part):
    rank = next(place for place, parts in enumerate(RANKS) if part in parts)
    forbidden = [other for parts in RANKS[rank:] for other in parts if other != part]
    forbidden += tinyml.__all__
    assert [it for it in imports_in(part) if any(is_in(it[1], other) for other in forbidden)] == []


def test_no_imports_run_in_a_circle():
    def module_named(name):
        return name if name in MODULES else name.rpartition(".")[0]

    # The package's own imports are for type checkers.
    graph = {m: set(map(module_named, imports_of(m))) for m in MODULES if m != "tinyml"}
    assert len(list(TopologicalSorter(graph).static_order())) > len(graph)


@pytest.mark.parametrize("part", [part for part in PARTS[2:] if not part.startswith("models")])
def test_kernels_are_reached_through_models(part):
    used = {name.split(".")[2] for _, name in imports_in(part) if is_in(name, "_native")}
    # Reading digits, judging readings and describing a series are no model's work.
    own = {"problems": {"digits"}, "readings": {"screening"}, "forecasting": {"features"}}
    assert used <= own.get(part, set())


@pytest.mark.parametrize("part", [part for rank in RANKS[:5] for part in rank] + ["migration"])
def test_readings_and_models_need_only_numpy(part):
    packages = {name.split(".")[0] for _, name in imports_in(part)} - sys.stdlib_module_names
    # Each is imported only for its own objects: scikit-learn's tags, pandas' intervals as labels.
    on_request = {"models/estimators": {"sklearn"}, "runtime": {"pandas"}}
    assert packages <= {"numpy", "tinyml"} | on_request.get(part, set())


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
