"""The stages found so far, and which of their outputs each identity stands for."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tinyml.conversion.onnx_import.tensors import Array, Extent, Size, Tensor
from tinyml.conversion.refusals import ConversionError, require_within_limit
from tinyml.conversion.stages import Stage, side_by_side, weights_in
from tinyml.models.layers.reshaping import Repeat, Slice1D
from tinyml.runtime.arrays import Floats, FloatType, Indices

# An identity's digits are a stage, one of these moments, and a column of the stage's output.
AS_COMPUTED, LAST_STEP, FIRST_STEP, FINAL_H, FINAL_C = range(5)
_COLUMN_BITS, _MOMENT_BITS = 32, 3


class Reading(NamedTuple):
    """Columns of one stage."""

    stage: Stage
    columns: Indices


class GivenState(NamedTuple):
    """The columns of a further input from which a recurrent stage's h (0) or c (1) starts."""

    source: Reading
    stage: Stage
    part: int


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
        self.source = Stage(width, dtype, True, sizes["T"])
        self.stages: list[Stage] = []
        self.progress = 0  # Nodes that have run.
        self.node = ""  # The running one's description.
        # An axis of size 1 can pass for any other, and the steps for features if their number is
        # fixed. The best guess needs that least often.
        self.doubts = 0
        # Whether a number in the graph may stand for the length of its example.
        self.needs_its_length = False
        # PyTorch's newer exporter may leave the batch open, and yet write its example's one row.
        self.fits_one_row = False
        self.picks_a_step = False
        self.uses_lengths: set[bool] = set()
        self.given_states: list[GivenState] = []
        self.formulas: dict[Stage, tuple[Callable[..., Array], list[Stage]]] = {}
        self._numbers: dict[Stage, int] = {}
        self._wholes: dict[bytes, Stage] = {}
        self._joins: dict[tuple[Stage, ...], Stage] = {}
        self._bytes_made = 0

    def identities(self, stage: Stage, moment: int = AS_COMPUTED) -> Array:
        if stage not in self._numbers:
            self.spend([weights_in(stage.layer) + 3 * stage.width])
            self._numbers[stage] = len(self.stages)
            self.stages.append(stage)
            self._steps_of(stage)
        first = (self._numbers[stage] << _MOMENT_BITS | moment) << _COLUMN_BITS
        return np.arange(stage.width, dtype=np.int64) + first

    def signal(self, stage: Stage, like: Tensor) -> Tensor:
        """A stage's whole output, arranged as `like`."""
        return Tensor(self.identities(stage).reshape(like.cells.shape), like.axes, True)

    def _steps_of(self, stage: Stage) -> Any:
        """Gives a symbol to a number of steps that is not known."""
        if stage.steps is None and stage.has_steps and stage.parent:
            before = self._steps_of(stage.branches[0] if stage.branches else stage.parent)
            stage.steps = self._open_steps(
                stage.layer, before, Size(chr(256 + stage.order % 50_000))
            )
        return stage.steps

    def _open_steps(self, layer: Any, before: Any, unrelated: Size) -> Any:
        if isinstance(layer, Repeat):
            return self.sizes["T"]
        if isinstance(layer, Slice1D):
            start, stop = layer.start or 0, layer.stop or 0
            if layer.step != 1:
                return before if (start, stop, layer.step) == (0, 0, -1) else unrelated
            if start >= 0 >= stop:
                return before - start + stop
            # The sequence is taken to be long enough. A layer that needs it to be will check.
            return stop - start if (start >= 0) == (stop > 0) else unrelated
        if (sliding := getattr(layer, "_sliding", None)) is None:
            return before
        return (
            before + sum(sliding.padding) - sliding.span + 1 if sliding.stride == 1 else unrelated
        )

    def steps_in(self, tensor: Tensor) -> Any:
        """The size of its axis of steps, if it has one."""
        if not (tensor.signal and tensor.cells.size):
            return self.sizes["T"]
        (number,), (moment,), _ = parts_of(tensor.cells.flat[:1])
        stage = self.stages[number]
        return stage.steps if stage.has_steps and moment == AS_COMPUTED else 1

    def shape(self, tensor: Tensor) -> list[Any]:
        sizes = self.sizes | {"T": self.steps_in(tensor)}
        return [
            sizes.get(label, size) if len(label) < 2 else sizes["B"] * sizes["T"]
            for label, size in zip(tensor.axes, tensor.cells.shape, strict=True)
        ]

    def label_of(self, extent: Extent) -> str:
        if not isinstance(extent, Size):
            return ""
        for label in ("B", "T", "BT"):
            if extent == math.prod(self.sizes[letter] for letter in label):
                return label
        if (label := extent.letters) == "B" and not extent.plus:  # Times a layer's own steps.
            return "BT"
        raise ConversionError("this use of the batch size or the steps is not supported")

    def spend(self, shape: Any) -> None:
        """Call before making an array: a small file can describe huge ones."""
        self._bytes_made += 4 * math.prod(max(int(size), 1) for size in shape)
        require_within_limit(self._bytes_made, "the graph's tensors", self._room())

    def is_sequence(self, signal: Tensor) -> bool:
        stages, moments, _ = parts_of(signal.cells)
        return not moments.any() and all(self.stages[n].has_steps for n in np.unique(stages))

    def in_final_state(self, signal: Tensor) -> Array:
        """Which elements are of a final h. A direction's output at its own end is one."""
        stages, moments, columns = parts_of(signal.cells)
        numbers, places = np.unique(stages, return_inverse=True)
        hidden = np.array([getattr(self.stages[n].layer, "hidden_size", 0) for n in numbers])[
            places
        ]
        own_end = np.where(columns < hidden, LAST_STEP, FIRST_STEP)
        found: Array = (hidden > 0) & ((moments == FINAL_H) | (moments == own_end))
        return found

    def read(self, signal: Tensor) -> Reading:
        """If its elements come from several stages, from one in which those lie side by side."""
        if not (signal.signal and signal.cells.size):
            raise ConversionError("its input is empty, or does not depend on the graph's")
        numbers, moments, columns = parts_of(signal.cells)
        if (moments == FINAL_C).any():
            raise ConversionError("a layer or an output that reads the cell state is not supported")
        final, is_sequence = self.in_final_state(signal), self.is_sequence(signal)
        sources: dict[Stage, Array] = {}
        for number in np.unique(numbers):
            stage, own = self.stages[number], numbers == number
            picked = own & (moments != AS_COMPUTED)
            forward = columns < getattr(stage.layer, "hidden_size", 0)
            at_last = picked & ((moments == LAST_STEP) | (final & forward))
            parts = [(stage if is_sequence else stage.last(), own & ~picked)]
            if picked.any() and final[picked].all():
                parts.append((stage.last(final=True), picked))
            elif picked.any():
                parts += [(stage.last(), at_last), (stage.at_step(0), picked & ~at_last)]
                self.needs_its_length |= bool((picked & ~at_last & ~final).any())
            for source, chosen in parts:
                if chosen.any():
                    sources[source] = sources.get(source, False) | chosen
        if len(sources) == 1:
            return Reading(next(iter(sources)), columns)
        first = 0
        for source, chosen in sources.items():
            columns, first = columns + first * chosen, first + source.width
        if (key := tuple(sources)) not in self._joins:
            self.spend([len(key), 8 * first])
            self._joins[key] = side_by_side(key)
        return Reading(self._joins[key], columns)

    def whole(self, signal: Tensor) -> Stage:
        """A stage whose output is the signal's elements, in order."""
        if (key := signal.cells.tobytes()) not in self._wholes:
            stage, columns = self.read(signal)
            self.spend([4, len(columns)])
            self._wholes[key] = stage.selected(columns)
        return self._wholes[key]

    def weighted(self, weight: Floats, signal: Tensor) -> tuple[Stage, Floats]:
        """The stage that weights on the signal's elements should read, and those for it."""
        stage, columns = self.read(signal)
        if weight.shape[-1] != len(columns):
            raise ConversionError(
                f"its weights take {weight.shape[-1]} features, but get {len(columns)}"
            )
        if stage.width > 4 * len(columns) + 64:
            return self.whole(signal), weight
        self.spend(shape := (len(weight), stage.width))
        if np.array_equal(columns, np.arange(stage.width)):
            return stage, weight
        wide = np.zeros(shape, weight.dtype)
        np.add.at(wide.T, columns, weight.T)
        return stage, wide
