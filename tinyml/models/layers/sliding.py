"""Windows that slide along the steps: where they lie, and a dense product on each."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tinyml._native import steps as native
from tinyml.models.layers.dense import Dense, Stepwise, run_of
from tinyml.models.layers.reshaping import MOST_STEPS
from tinyml.models.layers.sequences import StepsError
from tinyml.runtime.arrays import Floats, one_of, whole_number
from tinyml.runtime.model_file.fields import Fields
from tinyml.runtime.threads import run_parts, threads_for

if TYPE_CHECKING:
    from tinyml._native.dense import Run

Padding: TypeAlias = "str | int | tuple[int, int]"

# Windows are gathered so many numbers at a time, which stay in the cache until their product.
_NUMBERS_GATHERED = 2**16
# A narrow layer gives up to so many numbers at once, from several steps, if it has enough to do.
_NARROW, _LEAST_PLACES_TOGETHER = 64, 512


class Sliding(NamedTuple):
    """Where the windows lie. `padding` is the steps before and after, or "same" with a stride.

    Those steps are zeros or, with `replicates`, copies of the nearest real step.
    """

    size: int
    stride: int
    dilation: int
    padding: tuple[int, int] | str
    replicates: bool = False

    @classmethod
    def checked(cls, size: int, stride: int, dilation: int, padding: Padding) -> Sliding:
        size = whole_number(size, "the window's size", most=MOST_STEPS)
        stride = whole_number(stride, "stride", most=MOST_STEPS)
        dilation = whole_number(dilation, "dilation", most=MOST_STEPS // size)
        reach = (size - 1) * dilation
        if isinstance(padding, str):
            named = {"valid": (0, 0), "causal": (reach, 0), "same": (reach // 2, -(-reach // 2))}
            name = one_of(padding, "padding", named)
            if name != "same" or stride == 1:
                return cls(size, stride, dilation, named[name])
            if dilation > 1:
                raise ValueError("padding='same' takes a stride or a dilation, not both")
            return cls(size, stride, dilation, name)
        pair = padding if isinstance(padding, tuple | list) else (padding, padding)
        if len(pair) != 2:
            raise ValueError(f"padding must be a name, a number or a pair, got {padding!r}")
        before, after = (whole_number(it, "padding", 0, MOST_STEPS) for it in pair)
        return cls(size, stride, dilation, (before, after))

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def is_causal(self) -> bool:
        """Whether each step has one window, which ends at that step."""
        return self.stride == 1 and self.padding == (self.span - 1, 0)

    @property
    def keeps_length(self) -> bool:
        padding = self.padding
        return self.stride == 1 and not isinstance(padding, str) and sum(padding) == self.span - 1

    def place(self, steps: int) -> tuple[int, int]:
        """The step at which the first window starts, and how many windows there are."""
        size, stride, dilation, padding, _ = self
        span = (size - 1) * dilation + 1
        if not steps:
            return 0, 0
        if isinstance(padding, str):
            count = -(-steps // stride)
            return -(max((count - 1) * stride + span - steps, 0) // 2), count
        least = span - padding[0] - padding[1]
        if steps < least:
            raise StepsError(f"a layer with a window of {least} steps gets only {steps}")
        return -padding[0], (steps - least) // stride + 1


class Convolver:
    """A convolution, and the stepwise layers after it, on whole rows."""

    def __init__(self, layers: list[Stepwise], sliding: Sliding, last_only: bool) -> None:
        """The first of the layers takes a window's steps side by side."""
        self._layers, self._sliding, self._last_only = layers, sliding, last_only
        self._run = run_of(layers)
        self._together = 1 if last_only else _steps_together(layers, sliding)

    def __call__(self, x: Floats) -> Floats:
        size, stride, dilation, _, replicates = self._sliding
        start, count = self._sliding.place(len(x))
        if self._last_only and count:
            start, count = start + (count - 1) * stride, 1
        if replicates and count:
            end = start + (count - 1) * stride + self._sliding.span
            if start < 0 or end > len(x):
                x, start = x.take(np.arange(start, end), 0, mode="clip"), 0
        together, rows = self._together, x.shape[1]
        if together == 1 or count * rows < _LEAST_PLACES_TOGETHER:
            return _convolved(self._run, x, start, count, size, stride, dilation)
        size, groups = size + (together - 1) * stride, -(-count // together)
        y = _convolved(self._wide_run, x, start, groups, size, together * stride, 1)
        return y.swapaxes(0, 1).reshape(rows, groups * together, -1).swapaxes(0, 1)[:count]

    @cached_property
    def _wide_run(self) -> Run:
        """Gives several steps side by side. Adding products with zero changes no result."""
        first: Any = self._layers[0]
        together, (outputs, inputs) = self._together, first.weight.shape
        shift = self._sliding.stride * inputs // self._sliding.size
        weight = np.zeros((together, outputs, inputs + (together - 1) * shift), first.dtype)
        for step in range(together):
            weight[step, :, step * shift :][:, :inputs] = first.weight
        layers = []
        for layer in self._layers:
            fields = {
                name: np.tile(it, together) if np.ndim(it) == 1 else it
                for name, it in layer._to_fields().items()
            }
            if layer is first:
                fields["weight"] = weight.reshape(together * outputs, -1)
            layers.append(layer._from_fields(Fields(fields)))
        return run_of(layers)


def _steps_together(layers: list[Stepwise], sliding: Sliding) -> int:
    """So few outputs leave the vectors half empty, and moving each step costs more than its sum."""
    first = layers[0]
    if sliding.dilation > 1 or any(isinstance(it, Dense) for it in layers[1:]):
        return 1
    if first._integers or any("softmax" in it.activation for it in layers):
        return 1
    shift = sliding.stride * first.input_size // sliding.size
    return max(min(_NARROW // first.output_size, 1 + (_NARROW // 2 - first.input_size) // shift), 1)


def _convolved(
    run: Run, x: Floats, start: int, count: int, size: int, stride: int, dilation: int
) -> Floats:
    rows, by_row = x.shape[1], native.lies_by_row(x)
    if count * rows * run.inputs <= _NUMBERS_GATHERED:
        windows = native.gather_windows(x, start, count, size, stride, dilation)
        return run.step(windows.swapaxes(0, 1)).swapaxes(0, 1) if by_row else run.step(windows)

    places = max(_NUMBERS_GATHERED // run.inputs, 48)
    if by_row:
        y = np.empty((rows, count, run.outputs), x.dtype).swapaxes(0, 1)
        row_share, step_share = max(places // count, 1), places
    else:
        y = np.empty((count, rows, run.outputs), x.dtype)
        row_share, step_share = places, max(places // rows, 1)
    pieces = [(t, r) for r in range(0, rows, row_share) for t in range(0, count, step_share)]
    threads = threads_for(count * rows * run.work, len(pieces))
    order = (1, 0, 2) if by_row else (0, 1, 2)

    def fill(part: int) -> None:
        for step, row in pieces[part::threads]:
            some = slice(row, row + row_share)
            out, first = y[step : step + step_share, some], start + step * stride
            windows = native.gather_windows(x[:, some], first, len(out), size, stride, dilation)
            run.fill(windows.transpose(order), out.transpose(order), None, 1, 0)

    run_parts(fill, threads)
    return y
