"""The layers that an importer has found so far, each pointing back at its input.

Other programs' models are graphs. Where two branches meet again, they become a residual block on
the stage at which they parted, so whatever is built here is a chain.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from tinyml.conversion.refusals import ConversionError, require_within_limit
from tinyml.models.layers.convolution import Conv1D, Pool1D
from tinyml.models.layers.dense import Dense, Rescale, Stepwise
from tinyml.models.layers.recurrent import MOST_WEIGHTS, Recurrent
from tinyml.models.layers.reshaping import Flatten, LastStep, Repeat, Reshape, Select, Slice1D
from tinyml.models.layers.residual import PerStep
from tinyml.runtime.arrays import Floats, FloatType, Indices

MOST_LAYERS, MOST_NESTING = 20_000, 16
# Up to this many weights, a dense layer picks columns faster than a layer of its own would.
_SMALL_MATRIX = 2**12
_order = count()


@dataclass(eq=False)
class Stage:
    """An input (no parent), a layer, or the sum of two `branches` that part at `parent`."""

    width: int
    dtype: FloatType
    has_steps: bool
    steps: Any = None  # Their number, if it is an int. An importer may keep a symbol here.
    layer: Any = None
    parent: Stage | None = None
    branches: tuple[Stage, Stage] | None = None
    # A recurrent layer's (h and c, directions, H), or the stage whose final state it starts from.
    start: Floats | Stage | None = None
    nesting: int = 0  # Of the blocks in this stage alone.
    obstacle: str = ""  # Why it cannot be part of a network, if it cannot.
    # From the input to here. What two blocks share counts twice, as it is computed twice.
    layer_count: int = 0
    weight_count: int = 0
    order: int = field(default_factory=_order.__next__)  # A parent's is lower.
    _shared: dict[Any, Stage] = field(default_factory=dict)

    def child(self, **changes: Any) -> Stage:
        """Like this one, but for `changes`."""
        fresh: dict[str, Any] = {"layer": None, "branches": None, "start": None, "obstacle": ""}
        fresh |= {"parent": self, "nesting": 0, "order": next(_order), "_shared": {}}
        fresh["layer_count"] = self.layer_count + 1
        stage = replace(self, **fresh | changes)
        if stage.nesting > MOST_NESTING or stage.weight_count > 4 * MOST_WEIGHTS:
            raise ConversionError("its branches are too entangled for a chain with residual blocks")
        if stage.layer_count > MOST_LAYERS:
            raise ConversionError(f"it needs more than {MOST_LAYERS:,} layers")
        return stage

    def then(self, layer: Any, start: Floats | Stage | None = None) -> Stage:
        if layer.input_size not in (None, self.width):
            raise ConversionError(f"it takes {layer.input_size} features, but gets {self.width}")
        stepwise = isinstance(layer, PerStep)
        if not stepwise and self.has_steps != getattr(layer, "_takes_steps", True):
            raise ConversionError(f"its input is {'' if self.has_steps else 'not '}a sequence")
        weighted = isinstance(layer, Stepwise | Recurrent)
        has_steps = self.has_steps if stepwise else getattr(layer, "_gives_steps", True)
        return self.child(
            layer=layer,
            start=start,
            width=layer.output_size if weighted else layer._width_after(self.width),
            dtype=self.dtype if layer.dtype is None else layer.dtype,
            has_steps=has_steps,
            steps=_steps_after(layer, self.steps) if has_steps else None,
            weight_count=self.weight_count + weights_in(layer),
        )

    def _once(self, layer: Any) -> Stage:
        """Readers of the same steps share a stage, so that their branches part after it."""
        if (key := repr(layer)) not in self._shared:
            self._shared[key] = self.then(layer)
        return self._shared[key]

    def last(self, final: bool = False) -> Stage:
        """As a vector. `final` is for a recurrent layer: each direction's own last output."""
        two_way = getattr(self.layer, "bidirectional", False)
        return self._once(LastStep(final and two_way)) if self.has_steps else self

    def sliced(self, start: int | None, stop: int | None, step: int = 1) -> Stage:
        return self._once(Slice1D(start, stop, step))

    def at_step(self, index: int) -> Stage:
        return self.last() if index == -1 else self.sliced(index, index + 1).last()

    def fixed_steps(self) -> int:
        if not isinstance(self.steps, int):
            raise ConversionError("it is not supported on a sequence of open length")
        return self.steps

    def flattened(self) -> Stage:
        return self._once(Flatten(self.fixed_steps())) if self.has_steps else self

    def convolved_backwards(
        self, weight: Floats, bias: Floats | None, stride: int, first: int, steps: int
    ) -> Stage:
        """So many `steps`, from `first` on, of a transposed convolution by (outputs, inputs, size).

        Each of the `stride` steps that one of ours becomes is an ordinary convolution.
        """
        outputs, inputs, size = weight.shape
        taps = -(-size // stride)
        require_within_limit(4 * outputs * inputs * taps * stride, "its weights", 4 * MOST_WEIGHTS)
        weight = np.pad(weight, ((0, 0), (0, 0), (0, taps * stride - size)))
        phases = weight.reshape(outputs, inputs, taps, stride).transpose(3, 0, 1, 2)[..., ::-1]
        biases = None if bias is None else np.tile(bias, stride)
        padding = taps - 1, max(-(-(first + steps) // stride) - self.fixed_steps(), 0)
        layer = Conv1D.from_weights(phases.reshape(-1, inputs, taps), biases, padding=padding)
        stage = self.then(layer)
        stage = stage.flattened().then(Reshape(stage.steps * stride))
        return stage if stage.steps == steps else stage.sliced(first, first + steps)

    def padded(self, before: int, after: int, *, mode: str = "zeros") -> Stage:
        """With more steps, as `Conv1D` pads. A convolution that follows takes them over."""
        if self.width > 2**11:
            raise ConversionError(f"padding {self.width} features is not supported")
        identity = np.eye(self.width, dtype=self.dtype)[..., None]
        return self.then(Conv1D.from_weights(identity, padding=(before, after), padding_mode=mode))

    def rescaled(self, **options: Any) -> Stage:
        options.setdefault("dtype", self.dtype)
        return self.then(Rescale(self.width, **options))

    def selected(self, chosen: Indices | range) -> Stage:
        """These columns, in their order. A column of -1 is zero."""
        columns = np.asarray(chosen)
        if np.array_equal(columns, np.arange(self.width)):
            return self
        if len(columns) * self.width <= _SMALL_MATRIX:
            weight = columns[:, None] == np.arange(self.width)
            return self.then(Dense.from_weights(weight.astype(self.dtype)))
        stage = self.then(Select(self.width, np.maximum(columns, 0)))
        return stage.rescaled(factor=columns >= 0) if columns.min() < 0 else stage

    def with_slopes(self, slopes: Floats) -> Stage:
        """A leaky ReLU with a slope for each feature."""
        if (slopes == slopes.flat[0]).all():
            return self.rescaled(activation="leaky_relu", alpha=float(slopes.flat[0]))
        below = self.rescaled(factor=-1.0, activation="relu").rescaled(factor=-slopes)
        return summed(self.rescaled(activation="relu"), below)

    def after(self, earlier: Stage) -> Stage:
        """This sequence, in a chain that has computed the recurrent stage `earlier` by then."""
        if earlier in within(self.since(None)):
            return self
        zeros = earlier.last(final=True).selected(np.full(self.width, -1))
        return summed(self, zeros.then(Repeat(self.steps if isinstance(self.steps, int) else None)))

    def since(self, ancestor: Stage | None) -> list[Stage]:
        """The stages after `ancestor`, up to this one."""
        stages: list[Stage] = []
        stage: Stage | None = self
        while stage is not None and stage is not ancestor:
            stages.append(stage)
            stage = stage.parent
        return stages[::-1]


def ungrouped(weight: Floats, groups: int) -> Floats:
    """A grouped convolution's (outputs, inputs of a group, size), with zeros for the others."""
    outputs, inputs, size = weight.shape
    require_within_limit(4 * weight.size * groups, "its weights", 4 * MOST_WEIGHTS)
    whole = np.zeros((groups, outputs // groups, groups, inputs, size), weight.dtype)
    whole[range(groups), :, range(groups)] = weight.reshape(groups, -1, inputs, size)
    return whole.reshape(outputs, groups * inputs, size)


def weights_in(layer: Any) -> int:
    if isinstance(layer, Recurrent):
        return layer._size
    return int(layer.weight.size) if isinstance(layer, Dense | Conv1D) else 0


def _steps_after(layer: Any, steps: Any) -> Any:
    if isinstance(layer, Repeat | Reshape):
        return layer.steps
    if isinstance(layer, Slice1D):
        return layer._steps_after(steps) if isinstance(steps, int) else None
    if isinstance(layer, Conv1D | Pool1D) and layer._sliding and not layer._sliding.keeps_length:
        return layer._sliding.place(steps)[1] if isinstance(steps, int) else None
    return steps


def within(stages: Sequence[Stage]) -> list[Stage]:
    """These stages, and those inside their blocks."""
    inner = [it.since(stage.parent) for stage in stages for it in stage.branches or ()]
    return [*stages, *(stage for branch in inner for stage in within(branch))]


def fork_of(one: Stage, other: Stage) -> Stage:
    """The last stage that both come from."""
    while one is not other:
        earlier, later = (one, other) if one.order < other.order else (other, one)
        if later.parent is None:
            raise ConversionError("it joins two inputs; a network takes one, and its states")
        one, other = earlier, later.parent
    return one


def summed(one: Stage, other: Stage) -> Stage:
    known = isinstance(one.steps, int) and isinstance(other.steps, int)
    if (one.width, one.has_steps) != (other.width, other.has_steps) or (
        known and one.steps != other.steps
    ):
        raise ConversionError("joining branches of different shapes is not supported")
    fork = fork_of(one, other)
    body, shortcut = sorted((one, other), key=lambda stage: -stage.layer_count)
    if body is fork:
        return fork.rescaled(factor=2.0)
    return fork.child(
        branches=(body, shortcut),
        width=one.width,
        dtype=np.result_type(one.dtype, other.dtype),
        has_steps=one.has_steps,
        steps=one.steps,
        layer_count=one.layer_count + other.layer_count - fork.layer_count + 1,
        weight_count=one.weight_count + other.weight_count - fork.weight_count,
        nesting=1 + max(it.nesting for it in body.since(fork) + shortcut.since(fork)),
    )


def side_by_side(stages: Sequence[Stage]) -> Stage:
    """Their features in turn. Each half fills its own columns of a sum."""
    if len(stages) == 1:
        return stages[0]
    left, right = side_by_side(stages[: len(stages) // 2]), side_by_side(stages[len(stages) // 2 :])
    columns = np.arange(left.width + right.width)
    return summed(
        left.selected(np.where(columns < left.width, columns, -1)),
        right.selected(np.maximum(columns - left.width, -1)),
    )
