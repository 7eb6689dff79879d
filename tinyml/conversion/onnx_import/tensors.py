"""Tensors whose batch and steps are symbols."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tinyml.conversion.refusals import ConversionError

Array: TypeAlias = "np.ndarray[Any, Any]"
Extent: TypeAlias = "int | Size"

AXIS_NAMES = {"B": "the batch", "T": "the steps"}


@dataclass(frozen=True)
class Size:
    """factor · (the product of `letters`) + plus, where B and T are whatever the input has."""

    letters: str
    factor: int = 1
    plus: int = 0

    def __mul__(self, other: Any) -> Extent:
        other = other if isinstance(other, Size) else Size("", _whole(other))
        if self.plus or other.plus:
            raise _unprovable()
        letters = "".join(sorted(self.letters + other.letters))
        return Size(letters, self.factor * other.factor) if other.factor else 0

    __rmul__ = __mul__

    def __floordiv__(self, other: Any) -> Extent:
        other = other if isinstance(other, Size) else Size("", _whole(other))
        if self.plus or other.plus or self.factor % other.factor:
            raise _unprovable()
        letters = list(self.letters)
        for letter in other.letters:
            if letter not in letters:
                raise _unprovable()
            letters.remove(letter)
        factor = self.factor // other.factor
        return Size("".join(letters), factor) if letters else factor

    def __add__(self, other: Any) -> Size:
        return Size(self.letters, self.factor, self.plus + _whole(other))

    __radd__ = __add__

    def __sub__(self, other: Any) -> Size:
        return self + -_whole(other)


def _unprovable() -> ConversionError:
    return ConversionError("this use of the batch size or the number of steps is not supported")


def _whole(value: Any) -> int:
    if not isinstance(value, int | float | np.number) or value != int(value):
        raise _unprovable()
    return int(value)


def equal(left: Any, right: Any) -> bool:
    """Whether two extents are equal on every input, if that is the same on every input."""
    if left == right or not (isinstance(left, Size) or isinstance(right, Size)):
        return bool(left == right)
    size, other = (left, right) if isinstance(left, Size) else (right, left)
    if isinstance(other, Size) or size.factor < 0 or other >= size.factor + size.plus:
        raise _unprovable()
    return False


class Tensor(NamedTuple):
    """`axes` has "B", "T" or both for an axis along the batch or the steps, and otherwise "".

    `cells` has a size of 1 along such an axis, since every row and step is treated alike. A
    signal's cells are identities, and any other tensor's are its values.
    """

    cells: Array
    axes: tuple[str, ...]
    signal: bool = False

    def values(self) -> Array:
        """Those of a tensor that is known in full."""
        if self.signal or any(self.axes):
            raise ConversionError("a value that depends on the input stands where a constant must")
        return self.cells

    def numbers(self) -> Array:
        if (values := self.values()).dtype == object:
            raise _unprovable()
        return values

    def extents(self) -> list[Any]:
        return [it if isinstance(it, Size) else _whole(it) for it in self.values().ravel().tolist()]

    def transposed(self, order: Any) -> Tensor:
        axes = tuple(self.axes[axis] for axis in order)
        return Tensor(self.cells.transpose(order), axes, self.signal)

    def require_plain(self, axis: int, action: str) -> None:
        if label := self.axes[axis]:
            raise ConversionError(f"{action} along {AXIS_NAMES[label[0]]} is not supported")


def constant(values: Any) -> Tensor:
    array = np.asarray(values)
    if array.dtype == object and all(isinstance(it, int | float | np.number) for it in array.flat):
        array = np.array(array.tolist())
    return Tensor(array, ("",) * array.ndim)


# The cells of an input that gives each row's length.
LENGTHS = object()
