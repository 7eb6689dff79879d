"""Checks that turn what users pass into the arrays and numbers that kernels take."""

from __future__ import annotations

import sys
from contextlib import suppress
from operator import index
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Collection

    from numpy.typing import DTypeLike

Floats: TypeAlias = "np.ndarray[Any, np.dtype[np.floating[Any]]]"
Indices: TypeAlias = "np.ndarray[Any, np.dtype[np.intp]]"
FloatType: TypeAlias = "np.dtype[np.floating[Any]]"

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def float_type(dtype: DTypeLike) -> FloatType:
    with suppress(TypeError, ValueError, SyntaxError):  # NumPy's ways to refuse a name.
        for known in (FLOAT64, FLOAT32):
            if np.dtype(dtype) == known:
                return known
    raise ValueError(f"dtype must be 'float64' or 'float32', got {dtype!r}")


def whole_number(value: Any, name: str, least: int = 1, most: int = sys.maxsize) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    number = index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, got {number}")
    if number > most:
        raise ValueError(f"{name} is {number:,}; the limit is {most:,}")
    return number


def real_number(value: Any, name: str, least: float, below: float = np.inf) -> float:
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not least <= value < below:
        upper = "finite" if below == np.inf else f"below {below:g}"
        raise ValueError(f"{name} must be at least {least:g} and {upper}, got {value}")
    return float(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {value!r}")
    return value.lower()


def as_floats(values: Any, name: str, dtype: FloatType | None = None) -> Floats:
    """`values` as aligned floats, copied only if they must be.

    With no `dtype`, float32 stays so and all else becomes float64.
    """
    if type(values) is not np.ndarray:
        values = _as_array(values, name)
    if dtype is None:
        dtype = FLOAT32 if values.dtype == FLOAT32 else FLOAT64
    array: Floats = values
    if array.dtype == dtype and array.flags.aligned:
        return array
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype.name}")
    try:
        with np.errstate(over="raise"):
            return array.astype(dtype)
    except (FloatingPointError, OverflowError):
        raise ValueError(f"{name} holds a number too large for {dtype}") from None
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must hold real numbers: {error}") from None


def _as_array(values: Any, name: str) -> np.ndarray[Any, Any]:
    if values is None:
        raise TypeError(f"{name} must be an array of numbers, not None")
    if hasattr(values, "detach"):  # A PyTorch tensor, which may track gradients.
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16.
            values = values.float()
        values = values.numpy()
    if hasattr(values, "_mask") and np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.result_type(values, FLOAT32)), np.nan)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def with_contiguous_rows(array: Floats) -> Floats:
    """Kernels take any strides but along the last axis, so overlapping windows are not copied."""
    if array.strides[-1] == array.itemsize or array.shape[-1] == 1:
        return array
    return np.ascontiguousarray(array)


def require_finite(array: Floats, name: str) -> None:
    """Raise a ValueError that locates the first NaN or infinity."""
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        where = np.unravel_index(np.argmin(np.isfinite(array)), array.shape)
        found = "NaN" if np.isnan(array[where]) else "infinity"
        raise ValueError(f"{name} contains {found} at index {tuple(map(int, where))}")
