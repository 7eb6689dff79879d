"""`tinyml.load`, and the table of every kind of model that a file may hold."""

import os
from functools import partial
from importlib import import_module
from typing import Any

from tinyml import __version__
from tinyml.migration import upgrade
from tinyml.runtime.model_file import container, values
from tinyml.runtime.model_file.errors import ModelFileError
from tinyml.runtime.model_file.fields import Fields, Savable

# A kind's name never changes; its class may move. Its module must import with NumPy alone.
KINDS = {
    "Conv1D": "models.layers.convolution:Conv1D",
    "Dense": "models.layers.dense:Dense",
    "Flatten": "models.layers.reshaping:Flatten",
    "Fleet": "forecasting.fleet:Fleet",
    "Forecaster": "forecasting.forecaster:Forecaster",
    "GRU": "models.layers.recurrent:GRU",
    "LastStep": "models.layers.reshaping:LastStep",
    "LayerNorm": "models.layers.normalization:LayerNorm",
    "LSTM": "models.layers.recurrent:LSTM",
    "Masking": "models.layers.masking:Masking",
    "Network": "models.layers.network:Network",
    "Pool1D": "models.layers.convolution:Pool1D",
    "Repeat": "models.layers.reshaping:Repeat",
    "Rescale": "models.layers.dense:Rescale",
    "Reshape": "models.layers.reshaping:Reshape",
    "Residual": "models.layers.residual:Residual",
    "Select": "models.layers.reshaping:Select",
    "Sort": "models.layers.reshaping:Sort",
    "SequenceClassifier": "models.estimators.sequence.classifier:SequenceClassifier",
    "SequenceRegressor": "models.estimators.sequence.regressor:SequenceRegressor",
    "Slice1D": "models.layers.reshaping:Slice1D",
    "SoftmaxRegression": "models.estimators.softmax.estimator:SoftmaxRegression",
    "TableClassifier": "classification.classifier:TableClassifier",
}


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote to `path`. Nothing in the file is run as code."""
    header, arrays = container.read(path)
    with container.reporting_damage(path):
        try:
            model = values.decode(header["model"], arrays, partial(_build, header["version"]))
        except values.UnknownName as name:
            raise ModelFileError(
                f"holds {name}, which tinyml {__version__} does not know: it needs a newer tinyml"
            ) from None
        if not isinstance(model, Savable):
            raise ValueError("it holds no model")
        if arrays:
            raise ValueError(f"nothing uses its array {next(iter(arrays))!r}")
    return model


def _build(version: int, kind: str, saved: dict[str, Any]) -> Savable:
    fields = Fields(upgrade(version, kind, saved))
    model = _class_of(kind)._from_fields(fields)
    if unknown := fields.left_over():
        raise values.UnknownName(f"{kind}'s field {unknown[0]!r}")
    return model


def _class_of(kind: str) -> type[Savable]:
    if kind not in KINDS:
        raise values.UnknownName(f"a model of kind {kind!r}")
    module, name = KINDS[kind].split(":")
    found: type[Savable] = getattr(import_module(f"tinyml.{module}"), name)
    return found
