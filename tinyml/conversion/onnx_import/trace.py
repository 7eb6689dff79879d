"""The layers found so far, and which of their outputs each identity stands for."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinyml.conversion.chains import Link
from tinyml.conversion.onnx_import.tensors import Array, Extent, Size, Tensor
from tinyml.conversion.refusals import ConversionError, require_within_limit
from tinyml.models.layers.dense import Dense
from tinyml.models.layers.recurrent import Recurrent
from tinyml.runtime.arrays import Floats, FloatType, Indices

# An identity's digits are a stage, one of these moments, and a column of the stage's output.
AS_COMPUTED, LAST_STEP, FIRST_STEP, FINAL_H, FINAL_C = range(5)
_COLUMN_BITS, _MOMENT_BITS = 32, 3


@dataclass(eq=False)
class Stage:
    """A layer, or the graph's input. `output` is as for a Network that ends here."""

    number: int
    link: Link | None
    parent: Stage | None
    output: str
    width: int
    dtype: FloatType

    @property
    def layer(self) -> Any:
        return self.link and self.link.layer

    def identities(self, moment: int = AS_COMPUTED) -> Array:
        first = (self.number << _MOMENT_BITS | moment) << _COLUMN_BITS
        return np.arange(self.width, dtype=np.int64) + first

    def chain(self) -> list[Stage]:
        stages = [self]
        while parent := stages[-1].parent:
            stages.append(parent)
        return stages[::-1]


class Reading(NamedTuple):
    """Columns of one stage: at every step, at the last step, or of its final state."""

    stage: Stage
    output: str
    columns: Indices

    @property
    def is_whole(self) -> bool:
        return np.array_equal(self.columns, np.arange(self.stage.width))


def at_moment(cells: Array, moment: int) -> Array:
    """The identities of a sequence's elements at one step."""
    return cells + (moment << _COLUMN_BITS)


def parts_of(cells: Array) -> tuple[Array, Array, Array]:
    """Each identity's stage, moment and column."""
    upper, columns = np.divmod(cells.ravel(), 1 << _COLUMN_BITS)
    return *np.divmod(upper, 1 << _MOMENT_BITS), columns


class Trace:
    """One run through a graph, under one guess at which of its input's axes is which."""

    def __init__(
        self, sizes: dict[str, Extent], width: int, dtype: FloatType, room: Callable[[], int]
    ) -> None:
        self.sizes, self._room = sizes, room
        self.stages = [Stage(0, None, None, "sequence", width, dtype)]
        self.progress = 0  # Nodes that have run.
        # An axis of size 1 can pass for any other. The best guess needs that least often.
        self.doubts = 0
        self.picks_a_step = False
        self.uses_lengths: set[bool] = set()
        self._bytes_made = 0

    def shape(self, tensor: Tensor) -> list[Any]:
        return [
            math.prod([self.sizes[letter] for letter in label], start=size)
            for label, size in zip(tensor.axes, tensor.cells.shape, strict=True)
        ]

    def label_of(self, extent: Extent) -> str:
        if isinstance(extent, Size) and extent not in (Size("B"), Size("T")):
            raise ConversionError("this use of the batch size or the steps is not supported")
        return extent.letters if isinstance(extent, Size) else ""

    def spend(self, shape: Any) -> None:
        """Call before making an array: a small file can describe huge ones."""
        self._bytes_made += 4 * math.prod(max(int(size), 1) for size in shape)
        require_within_limit(self._bytes_made, "the graph's tensors", self._room())

    def is_sequence(self, signal: Tensor) -> bool:
        stages, moments, _ = parts_of(signal.cells)
        return not moments.any() and all(self.stages[n].output == "sequence" for n in set(stages))

    def in_final_state(self, signal: Tensor) -> Array:
        """Which elements are of a final h. A direction's output at its own end is one."""
        stages, moments, columns = parts_of(signal.cells)
        hidden = np.array([getattr(it.layer, "hidden_size", 0) for it in self.stages])[stages]
        own_end = np.where(columns < hidden, LAST_STEP, FIRST_STEP)
        found: Array = (hidden > 0) & ((moments == FINAL_H) | (moments == own_end))
        return found

    def read(self, signal: Tensor) -> Reading:
        stages, moments, columns = parts_of(signal.cells)
        if len(set(stages)) != 1:
            raise ConversionError(
                "it joins the outputs of several layers; only a chain is supported"
            )
        stage, final = self.stages[stages[0]], self.in_final_state(signal)
        if not moments.any():
            return Reading(stage, stage.output, columns)
        if final.all():
            return Reading(stage, "final", columns)
        forward = columns < getattr(stage.layer, "hidden_size", 0)
        if ((moments == LAST_STEP) | (final & forward)).all():
            return Reading(stage, "last", columns)
        what = "the cell state" if (moments == FINAL_C).any() else "a step other than the last"
        raise ConversionError(f"a layer or an output that reads {what} is not supported")

    def add(self, reading: Reading, link: Link) -> Stage:
        """A layer that takes the whole of the reading's stage."""
        layer = link.layer
        if isinstance(layer, Recurrent):
            self.spend([layer._size])
        self.spend([3 * layer.output_size])
        number, width = len(self.stages), layer.output_size
        self.stages.append(Stage(number, link, reading.stage, reading.output, width, layer.dtype))
        return self.stages[-1]

    def widened(self, weight: Floats, reading: Reading) -> Floats:
        """Weights on the reading's columns, as weights on all of its stage's."""
        if weight.shape[-1] != len(reading.columns):
            raise ConversionError(
                f"its weights take {weight.shape[-1]} features, but get {len(reading.columns)}"
            )
        self.spend(shape := (len(weight), reading.stage.width))
        if reading.is_whole:
            return weight
        wide = np.zeros(shape, weight.dtype)
        np.add.at(wide.T, reading.columns, weight.T)
        return wide

    def whole(self, reading: Reading) -> Reading:
        """The same numbers as all of one stage's output."""
        if reading.is_whole:
            return reading
        count = len(reading.columns)
        self.spend((count, count))
        weight = self.widened(np.eye(count, dtype=reading.stage.dtype), reading)
        stage = self.add(reading, Link(Dense.from_weights(weight)))
        return Reading(stage, reading.output, np.arange(count))
