"""Layers that only move numbers: between steps and features, or along either."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tinyml.models.layers.sequences import SequenceLayer, StepsError
from tinyml.runtime.arrays import Floats, whole_number

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# In a layer's settings, so that a small file cannot ask for much memory.
MOST_STEPS = 2**20


class Repeat(SequenceLayer):
    """A vector at each of `steps` steps, or with None at as many as the network's input has."""

    _kind, _takes_steps = "Repeat", False
    _settings: ClassVar[dict[str, Any]] = {"steps": int | None}

    def __init__(self, steps: int | None) -> None:
        self.steps = None if steps is None else whole_number(steps, "steps", most=MOST_STEPS)

    def _apply(self, x: Floats) -> Floats:
        if self.steps is None:
            raise ValueError("Repeat(None) works only inside a network")
        return x.repeat(self.steps, 0)


class Flatten(SequenceLayer):
    """A sequence of exactly `steps` steps as one vector, step after step."""

    _kind, _gives_steps = "Flatten", False
    _settings: ClassVar[dict[str, Any]] = {"steps": int}

    def __init__(self, steps: int) -> None:
        self.steps = whole_number(steps, "steps", most=MOST_STEPS)

    def _width_after(self, width: int) -> int:
        return width * self.steps

    def _apply(self, x: Floats) -> Floats:
        steps, rows, width = x.shape
        if steps != self.steps:
            raise StepsError(f"Flatten takes exactly {self.steps} steps, but gets {steps}")
        return np.ascontiguousarray(x.swapaxes(0, 1)).reshape(1, rows, steps * width)


class Reshape(SequenceLayer):
    """A vector cut into `steps` steps of equal width: the inverse of `Flatten`."""

    _kind, _takes_steps = "Reshape", False
    _settings: ClassVar[dict[str, Any]] = {"steps": int}

    def __init__(self, steps: int) -> None:
        self.steps = whole_number(steps, "steps", most=MOST_STEPS)

    def _width_after(self, width: int) -> int:
        if width % self.steps:
            raise ValueError(f"{width} features cannot be cut into {self.steps} equal steps")
        return width // self.steps

    def _apply(self, x: Floats) -> Floats:
        _, rows, width = x.shape
        return x.reshape(rows, self.steps, width // self.steps).swapaxes(0, 1)


class Slice1D(SequenceLayer):
    """The steps `[start:stop:step]`, as in Python. `Slice1D(-3)` is the last three."""

    _kind = "Slice1D"
    _settings: ClassVar[dict[str, Any]] = {"start": int | None, "stop": int | None, "step": int}

    def __init__(self, start: int | None = None, stop: int | None = None, step: int = 1) -> None:
        self.start = None if start is None else _offset(start, "start")
        self.stop = None if stop is None else _offset(stop, "stop")
        self.step = _offset(step, "step")
        if not self.step:
            raise ValueError("step cannot be 0")

    def _steps_after(self, steps: int) -> int:
        return len(range(steps)[self.start : self.stop : self.step])

    def _apply(self, x: Floats) -> Floats:
        y = x[self.start : self.stop : self.step]
        if len(x) and not len(y):
            raise StepsError(f"{self} leaves nothing of {len(x)} steps")
        return y


def _offset(value: int, name: str) -> int:
    return whole_number(value, name, -MOST_STEPS, MOST_STEPS)


class LastStep(SequenceLayer):
    """A sequence's last step, as a vector.

    With `final`, each direction of a bidirectional layer before it gives its own last output.
    """

    _kind, _gives_steps = "LastStep", False
    _settings: ClassVar[dict[str, Any]] = {"final": bool}

    def __init__(self, final: bool = False) -> None:
        self.final = bool(final)

    def _apply(self, x: Floats) -> Floats:
        return x[-1:] if len(x) else np.zeros((1, *x.shape[1:]), x.dtype)


class Select(SequenceLayer):
    """The given `columns` of `input_size` features, in their order, at each step."""

    _kind = "Select"
    _settings: ClassVar[dict[str, Any]] = {"input_size": int, "columns": np.ndarray}
    input_size: int

    def __init__(self, input_size: int, columns: ArrayLike) -> None:
        self.input_size = whole_number(input_size, "input_size", most=2**31 - 1)
        given = np.asarray(columns)
        if given.ndim != 1 or not given.size or given.dtype.kind not in "iu":
            raise ValueError("columns must be a list of whole numbers")
        if not 0 <= given.min() <= given.max() < self.input_size:
            raise ValueError(f"columns must be from 0 to {self.input_size - 1}")
        self.columns = given.astype(np.int32)
        self.columns.flags.writeable = False

    def _width_after(self, width: int) -> int:
        return len(self.columns)

    def _apply(self, x: Floats) -> Floats:
        return x.take(self.columns, -1)

    def __repr__(self) -> str:
        return f"Select({len(self.columns)} of {self.input_size})"


class Sort(SequenceLayer):
    """`input_size` features in rising order, within each run of `group_size` of them."""

    _kind = "Sort"
    _settings: ClassVar[dict[str, Any]] = {"input_size": int, "group_size": int}
    input_size: int

    def __init__(self, input_size: int, group_size: int) -> None:
        self.input_size = whole_number(input_size, "input_size", most=2**31 - 1)
        self.group_size = whole_number(group_size, "group_size")
        if self.input_size % self.group_size:
            raise ValueError(f"{input_size} features cannot be cut into groups of {group_size}")

    def _apply(self, x: Floats) -> Floats:
        return np.sort(x.reshape(-1, self.group_size)).reshape(x.shape)
