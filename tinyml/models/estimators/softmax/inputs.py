"""X as columns of numbers, from an array, a DataFrame or anything like them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from tinyml._native.softmax import Columns
from tinyml.runtime.arrays import FLOAT64, Floats, Indices, as_floats, require_finite

Numbers: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"

_READABLE = frozenset(map(np.dtype, ("float64", "float32", "int64", "int32", "uint8", "bool")))
# pandas takes as long to hand over one column as to copy this many of its rows.
_ROWS_WORTH_NOT_COPYING = 5000


class Features:
    """`X` as kernels read it. NumPy arrays and large DataFrames are not copied."""

    def __init__(self, X: Any) -> None:
        self._source = _frame_source(X) if hasattr(X, "iloc") and X.ndim == 2 else _matrix(X)
        self.columns = Columns(self._source)
        if self.columns.features == 0:
            raise ValueError(
                f"X has 0 feature(s) (shape=({self.columns.rows}, 0)) while a minimum of 1 is "
                "required."
            )

    def every(self, stride: int) -> Columns:
        """One row in `stride`."""
        if isinstance(self._source, list):
            return Columns([column[::stride] for column in self._source])
        return Columns(self._source[::stride])

    def take(self, rows: int | Indices) -> Floats:
        if isinstance(self._source, list):
            return np.array([column[rows] for column in self._source], FLOAT64).T
        return np.ascontiguousarray(self._source[rows], FLOAT64)

    def require_finite(self) -> None:
        """Kernels only notice NaN and infinity. This finds the place."""
        listed = isinstance(self._source, list)
        require_finite(np.transpose(self._source) if listed else np.asarray(self._source), "X")


def _readable(values: Any) -> Numbers:
    if type(values) is np.ndarray and values.dtype in _READABLE and values.flags.aligned:
        return values
    if getattr(getattr(values, "dtype", None), "kind", "") == "c":
        raise ValueError("Complex data not supported: X must hold real numbers")
    return as_floats(values, "X")


def _matrix(X: Any) -> Numbers:
    if hasattr(X, "toarray"):
        raise TypeError("sparse input is not supported: pass X.toarray()")
    matrix = _readable(X)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be rows by features, but has shape {matrix.shape}. Reshape your data: "
            "X.reshape(1, -1) is one row and X.reshape(-1, 1) one feature"
        )
    return matrix


def _frame_source(frame: Any) -> Numbers | list[Numbers]:
    if len(frame) < _ROWS_WORTH_NOT_COPYING or frame.shape[1] == 0:
        values = frame.to_numpy()
        if values.dtype.kind in "biuf" or frame.shape[1] == 0:
            return _readable(values)
    return [_column(name, column) for name, column in frame.items()]


def _column(name: object, column: Any) -> Numbers:
    if column.dtype.kind in "biufO":
        values = column.to_numpy()
        if values.dtype.kind != "O":
            return _readable(values)
        with suppress(TypeError, ValueError):
            return _readable(column.to_numpy(FLOAT64, na_value=np.nan))
    raise ValueError(f"column {name!r} of X holds {column.dtype} values, not numbers")
