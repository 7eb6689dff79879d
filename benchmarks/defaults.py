"""The sequence estimators' accuracy with their default settings, on public data.

Each set is split in time. A regressor's figure is its test MSE over that of scikit-learn's ridge
regression on the same standardised windows; a classifier's is its test accuracy.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import tinyml

SEEDS = range(3)
Split = tuple[Any, Any, Any, Any]


def _numbers(name: str, **options: Any) -> pd.DataFrame:
    table = pd.read_csv(Path(os.environ["TINYML_DATA"]) / name, **options)
    return table.select_dtypes("number").ffill().bfill()


def _windows(table: pd.DataFrame, y: Any, steps: int, lead: int = 0) -> tuple[Any, Any]:
    readings = np.ascontiguousarray(table.to_numpy(float)[: len(table) - lead])
    windows = np.lib.stride_tricks.sliding_window_view(readings, steps, axis=0).swapaxes(1, 2)
    return windows, np.asarray(y)[steps - 1 + lead :]


def _in_time(X: Any, y: Any) -> Split:
    """The first 70%, and then the windows that share no step with them."""
    cut = len(X) * 7 // 10
    return X[:cut], y[:cut], X[cut + X.shape[1] :], y[cut + X.shape[1] :]


def _ahead(table: pd.DataFrame, column: Any, steps: int, lead: int) -> Split:
    return _in_time(*_windows(table, table[column], steps, lead))


def _sml2010(columns: Any) -> pd.DataFrame:
    table = _numbers("sml2010/NEW-DATA-1.T15.txt", sep=r"\s+", header=None, skiprows=1)
    return table.loc[:, columns]


def _occupancy(test: str) -> Split:
    def read(name: str) -> tuple[Any, Any]:
        table = _numbers(f"occupancy/{name}.txt")
        return _windows(table.drop(columns="Occupancy"), table["Occupancy"], 16)

    return *read("datatraining"), *read(test)


def _direction(table: pd.DataFrame, column: Any) -> Split:
    """Whether a reading next falls, holds or rises, by more than it usually moves."""
    change = table[column].diff().shift(-1).fillna(0)
    usual = change.abs().median()
    labels = (change > usual).astype(int) - (change < -usual)
    return _in_time(*_windows(table, labels, 16))


def _chiller() -> pd.DataFrame:
    return _numbers("chiller-energy/HVAC Energy Data.csv")


def _robod() -> pd.DataFrame:
    columns = ["indoor_relative_humidity", "outdoor_relative_humidity", "chilled_water_energy"]
    return _numbers("robod/combined_Room1.csv")[columns]


def _room() -> pd.DataFrame:
    return _numbers("room-occupancy/Occupancy_Estimation.csv")


REGRESSION: dict[str, Callable[[], Split]] = {
    "SML2010, an hour ahead, 22 inputs": lambda: _ahead(_sml2010(slice(None)), 2, 24, 4),
    "SML2010, an hour ahead, 4 inputs": lambda: _ahead(_sml2010([2, 5, 17, 21]), 2, 48, 4),
    "ETTh1, an hour ahead, 7 inputs": lambda: _ahead(_numbers("ett/ETTh1.csv"), "OT", 24, 1),
    "ETTh1, an hour ahead, 1 input": lambda: _ahead(_numbers("ett/ETTh1.csv")[["OT"]], "OT", 96, 1),
    "Chiller energy, an hour ahead": lambda: _ahead(
        _chiller(), "Chiller Energy Consumption (kWh)", 16, 2
    ),
    "Room CO₂, ten minutes ahead": lambda: _ahead(_room(), "S5_CO2", 16, 20),
    "Office temperature, half an hour ahead": lambda: _ahead(
        _numbers("occupancy/datatest2.txt"), "Temperature", 32, 30
    ),
    "ROBOD humidity, an hour ahead": lambda: _ahead(_robod(), "indoor_relative_humidity", 24, 12),
}
CLASSIFICATION: dict[str, Callable[[], Split]] = {
    "Occupancy, `datatest2`": lambda: _occupancy("datatest2"),
    "Occupancy, `datatest`": lambda: _occupancy("datatest"),
    "Chiller load's next move": lambda: _direction(_chiller(), "Building Load (RT)"),
    "SML2010 temperature's next move": lambda: _direction(_sml2010([2, 5, 17, 21]), 2),
}


def _peer(model: Any, X: Any, y: Any) -> Any:
    flatten = FunctionTransformer(lambda X: X.reshape(len(X), -1))
    return make_pipeline(flatten, StandardScaler(), model).fit(X, y)


def _cells(kind: Any, X: Any, y: Any, figure: Callable[[Any], float], form: str) -> str:
    cells = []
    for path in "auto", False:
        found = [figure(kind(linear_path=path, random_state=seed).fit(X, y)) for seed in SEEDS]
        cells.append("–".join(dict.fromkeys(f"{it:{form}}" for it in (min(found), max(found)))))
    return " | ".join(cells)


def _regression_row(X: Any, y: Any, test_X: Any, test_y: Any) -> str:
    def error(model: Any) -> float:
        return float(np.mean((model.predict(test_X) - test_y) ** 2))

    ridge = error(_peer(Ridge(), X, y))
    return _cells(tinyml.SequenceRegressor, X, y, lambda model: error(model) / ridge, ".2f")


def _classification_row(X: Any, y: Any, test_X: Any, test_y: Any) -> str:
    def right(model: Any) -> float:
        return float(100 * model.score(test_X, test_y))

    linear = right(_peer(LogisticRegression(max_iter=2000), X, y))
    return f"{_cells(tinyml.SequenceClassifier, X, y, right, '.1f')} | {linear:.1f}"


def run() -> None:
    print("\n| Squared error over ridge's | Defaults | No linear path |\n|---|--:|--:|")
    for name, split in REGRESSION.items():
        print(f"| {name} | {_regression_row(*split())} |", flush=True)
    print("\n| Accuracy, % | Defaults | No linear path | Logistic regression |\n|---|--:|--:|--:|")
    for name, split in CLASSIFICATION.items():
        print(f"| {name} | {_classification_row(*split())} |", flush=True)
