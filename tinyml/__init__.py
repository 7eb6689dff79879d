"""Small recurrent networks and softmax regression at the CPU's limit, needing only NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Each name loads on first use, so a gateway pays only for what it calls.
_HOMES = {
    "Conv1D": "models.layers.convolution",
    "Dense": "models.layers.dense",
    "Flatten": "models.layers.reshaping",
    "Forecaster": "forecasting.forecaster",
    "GRU": "models.layers.recurrent",
    "LastStep": "models.layers.reshaping",
    "LayerNorm": "models.layers.normalization",
    "LSTM": "models.layers.recurrent",
    "Masking": "models.layers.masking",
    "Network": "models.layers.network",
    "Pool1D": "models.layers.convolution",
    "Repeat": "models.layers.reshaping",
    "ReadingWarning": "readings.report",
    "Rescale": "models.layers.dense",
    "Reshape": "models.layers.reshaping",
    "Residual": "models.layers.residual",
    "Select": "models.layers.reshaping",
    "Sort": "models.layers.reshaping",
    "SequenceClassifier": "models.estimators.sequence.classifier",
    "SequenceRegressor": "models.estimators.sequence.regressor",
    "Slice1D": "models.layers.reshaping",
    "SoftmaxRegression": "models.estimators.softmax.estimator",
    "TableClassifier": "classification.classifier",
    "fit_many": "forecasting.fleet",
    "from_keras": "conversion.keras_import.model",
    "from_onnx": "conversion.onnx_import.model",
    "get_num_threads": "runtime.threads",
    "load": "loading",
    "read_log": "tables.log",
    "read_table": "tables.table",
    "set_num_threads": "runtime.threads",
    "show_config": "runtime.config",
    "solve_lstm": "problems.lstm",
    "solve_softmax": "problems.softmax",
    "to_c": "conversion.c_export.model",
    "to_onnx": "conversion.onnx_export.model",
}

__all__ = list(_HOMES)

if TYPE_CHECKING:
    from tinyml.classification.classifier import TableClassifier as TableClassifier
    from tinyml.conversion.c_export.model import to_c as to_c
    from tinyml.conversion.keras_import.model import from_keras as from_keras
    from tinyml.conversion.onnx_export.model import to_onnx as to_onnx
    from tinyml.conversion.onnx_import.model import from_onnx as from_onnx
    from tinyml.forecasting.fleet import fit_many as fit_many
    from tinyml.forecasting.forecaster import Forecaster as Forecaster
    from tinyml.loading import load as load
    from tinyml.models.estimators.sequence.classifier import (
        SequenceClassifier as SequenceClassifier,
    )
    from tinyml.models.estimators.sequence.regressor import SequenceRegressor as SequenceRegressor
    from tinyml.models.estimators.softmax.estimator import SoftmaxRegression as SoftmaxRegression
    from tinyml.models.layers.convolution import Conv1D as Conv1D
    from tinyml.models.layers.convolution import Pool1D as Pool1D
    from tinyml.models.layers.dense import Dense as Dense
    from tinyml.models.layers.dense import Rescale as Rescale
    from tinyml.models.layers.masking import Masking as Masking
    from tinyml.models.layers.network import Network as Network
    from tinyml.models.layers.normalization import LayerNorm as LayerNorm
    from tinyml.models.layers.recurrent import GRU as GRU
    from tinyml.models.layers.recurrent import LSTM as LSTM
    from tinyml.models.layers.reshaping import Flatten as Flatten
    from tinyml.models.layers.reshaping import LastStep as LastStep
    from tinyml.models.layers.reshaping import Repeat as Repeat
    from tinyml.models.layers.reshaping import Reshape as Reshape
    from tinyml.models.layers.reshaping import Select as Select
    from tinyml.models.layers.reshaping import Slice1D as Slice1D
    from tinyml.models.layers.reshaping import Sort as Sort
    from tinyml.models.layers.residual import Residual as Residual
    from tinyml.problems.lstm import solve_lstm as solve_lstm
    from tinyml.problems.softmax import solve_softmax as solve_softmax
    from tinyml.readings.report import ReadingWarning as ReadingWarning
    from tinyml.runtime.config import show_config as show_config
    from tinyml.runtime.threads import get_num_threads as get_num_threads
    from tinyml.runtime.threads import set_num_threads as set_num_threads
    from tinyml.tables.log import read_log as read_log
    from tinyml.tables.table import read_table as read_table
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'tinyml' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"tinyml.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
