"""A stream's state as one vector of float64, which `numpy.save` takes whatever the layers' widths.

The vector is the format's number, the window (0 for none), the rows, the readings seen so far, and
then each array that the stream holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from tinyml.runtime.arrays import FLOAT64, Floats, as_floats, require_finite

_FORMAT = 2
_HEADER = 4


class LayerStates(tuple[Any, ...]):
    """One entry for each layer that holds a state. As an array, it is the one vector."""

    _rows: int

    def __new__(cls, entries: Iterable[Any], rows: int) -> Self:
        self = super().__new__(cls, entries)
        self._rows = rows
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.asarray(to_vector(self, None, self._rows, 0), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def is_vector(state: Any) -> bool:
    if isinstance(state, list):  # As from JSON.
        return bool(state) and isinstance(state[0], int | float)
    return (
        isinstance(state, np.ndarray)
        and state.ndim == 1
        and state.dtype != object
        and state.size > 0
    )


def to_vector(arrays: Iterable[Any], window: int | None, rows: int, seen: int) -> Floats:
    header = np.array([_FORMAT, window or 0, rows, seen], FLOAT64)
    return np.concatenate([header, *map(np.ravel, arrays)])


def from_vector(
    state: Any, like: Sequence[Floats], window: int | None, rows: int
) -> tuple[list[Floats], int]:
    """Arrays with the shapes and types of those in `like`, and the readings seen."""
    vector = as_floats(state, "state", FLOAT64)
    require_finite(vector, "state")
    if len(vector) < _HEADER or vector[0] != _FORMAT or not 0 <= vector[3] < 2**53:
        raise ValueError("state is not one that a network's stream gave")
    if vector[1] != (window or 0):
        raise ValueError(
            f"state is of a stream with window={int(vector[1]) or None}, but this one has "
            f"window={window}"
        )
    ends = np.cumsum([_HEADER, *(array.size for array in like)])
    if vector[2] != rows or len(vector) != ends[-1]:
        raise ValueError("state is of a stream with other layers or another batch size")
    arrays = [
        as_floats(part, "state", array.dtype).reshape(array.shape).copy()
        for part, array in zip(np.split(vector, ends)[1:], like, strict=False)
    ]
    return arrays, int(vector[3])
