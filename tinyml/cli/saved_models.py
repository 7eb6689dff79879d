"""Which module serves `predict` and `evaluate` for each kind of saved model."""

from importlib import import_module
from types import ModuleType
from typing import Any

# Each module here has `predict(model, arguments)` and `evaluate(model, arguments)`.
_MODULES = {
    "Fleet": "saved_fleets",
    "Forecaster": "saved_forecasters",
    "Network": "saved_networks",
    "SequenceClassifier": "saved_networks",
    "SequenceRegressor": "saved_networks",
    "SoftmaxRegression": "saved_classifiers",
    "TableClassifier": "saved_classifiers",
}


def load_for_tables(path: str) -> tuple[Any, ModuleType]:
    if path.lower().endswith((".keras", ".h5", ".hdf5", ".onnx")):
        from tinyml.conversion.files import open_model

        model = open_model(path)
    else:
        from tinyml.loading import load

        model = load(path)
    kind = type(model).__name__
    if kind not in _MODULES:
        raise ValueError(
            f"{path} holds a model of kind {kind}, which takes arrays and not tables; "
            "use it from Python, through tinyml.load"
        )
    return model, import_module(f"tinyml.cli.{_MODULES[kind]}")
