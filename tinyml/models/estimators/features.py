"""X as a matrix of numbers, and the names of a DataFrame's columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml.models.estimators.targets import Labels
from tinyml.runtime.arrays import Floats, as_floats


def as_matrix(X: Any) -> Floats:
    """`X` as rows by features, in float32 if it is so and else in float64. NaN is not sought."""
    if type(X) is not np.ndarray:
        if hasattr(X, "toarray"):
            raise TypeError("sparse input is not supported: pass X.toarray()")
        if hasattr(X, "iloc") and X.ndim == 2:
            X = _frame_values(X)
    if getattr(getattr(X, "dtype", None), "kind", "") == "c":
        raise ValueError("Complex data not supported: X must hold real numbers")
    matrix = as_floats(X, "X")
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be rows by features, but has shape {matrix.shape}. Reshape your data: "
            "X.reshape(1, -1) is one row and X.reshape(-1, 1) one feature"
        )
    if matrix.shape[1] == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    return matrix


def _frame_values(frame: Any) -> Any:
    """Left to NumPy, a frame of mixed types would become Python objects first."""
    dtypes = frame.dtypes.tolist()
    if all(dtype == np.float32 for dtype in set(dtypes)):
        return frame.to_numpy()
    for place, dtype in enumerate(dtypes):
        if dtype.kind not in "biuf" and not _holds_numbers(frame.iloc[:, place]):
            raise ValueError(f"column {frame.columns[place]!r} of X holds {dtype}, not numbers")
    if all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in dtypes):
        return frame.to_numpy(np.float64)
    return frame.astype(np.float64).to_numpy()


def _holds_numbers(column: Any) -> bool:
    try:
        column.astype(np.float64)
    except (TypeError, ValueError):
        return False
    return bool(column.dtype.kind == "O")


def feature_names(X: Any) -> Labels | None:
    """A DataFrame's column names, if they are all text."""
    columns = getattr(X, "columns", None)
    if columns is None:
        return None
    names = np.array(columns, dtype=object)
    return names if all(isinstance(name, str) for name in names) else None


def require_same_names(fitted: Labels | None, X: Any) -> None:
    """Refuse columns that differ from the fitted ones. The wording is scikit-learn's."""
    if fitted is None or not hasattr(X, "columns"):
        return
    known, given = list(fitted), np.asarray(X.columns, dtype=object).tolist()
    if given == known or not any(isinstance(name, str) for name in given):
        return
    lines = ["The feature names should match those that were passed during fit."]
    for heading, names in (
        ("Feature names unseen at fit time:", set(given) - set(known)),
        ("Feature names seen at fit time, yet now missing:", set(known) - set(given)),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in sorted(names, key=str)[:5])]
            lines += ["- ..."] * (len(names) > 5)
    if len(lines) == 1:
        lines.append("Feature names must be in the same order as they were in fit.")
    raise ValueError("\n".join(lines) + "\n")
