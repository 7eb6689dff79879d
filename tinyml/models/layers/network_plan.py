"""How a batch goes through a network's layers."""

from __future__ import annotations

from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tinyml._native.dense import Run, other_precision
from tinyml._native.recurrent import run_small
from tinyml.models.layers.batches import Batch
from tinyml.models.layers.dense import Stepwise, apply, run_of
from tinyml.models.layers.recurrent import Recurrent
from tinyml.runtime.arrays import Floats, FloatType
from tinyml.runtime.threads import SERIAL_MULTIPLY_ADDS

Layer: TypeAlias = "Recurrent[Any] | Stepwise"

# A large batch goes through in parts, each with about this many numbers between two layers.
_NUMBERS_BETWEEN_LAYERS = 2**22
NO_STATES: Floats = np.empty((0, 0))


class Stage(NamedTuple):
    """A recurrent layer and its packed initial state, or a run of the layers between two such."""

    dtype: FloatType
    width: int
    layer: Recurrent[Any] | None
    first: Floats | None
    run: Run | None


def _stages(layers: tuple[Layer, ...], firsts: list[Floats | None]) -> list[Stage]:
    stages, remaining = [], iter(firsts)
    group: Any
    for (recurrent, dtype), group in groupby(
        layers, lambda layer: (isinstance(layer, Recurrent), layer.dtype)
    ):
        if recurrent:
            stages += [Stage(dtype, it.output_size, it, next(remaining), None) for it in group]
        else:
            run = run_of(list(group))
            stages.append(Stage(dtype, run.outputs, None, None, run))
    return stages


class Plan:
    """The body works on whole sequences, and the head on what `output` picks from them."""

    def __init__(self, layers: tuple[Layer, ...], firsts: list[Floats | None], output: str) -> None:
        self.stages = _stages(layers, firsts)
        self.recurrent = [stage.layer for stage in self.stages if stage.layer]
        self._whole_sequence = output == "sequence"
        ends = [number + 1 for number, stage in enumerate(self.stages) if stage.layer]
        cut = len(self.stages) if self._whole_sequence else max(ends, default=0)
        self._body, self._head = self.stages[:cut], self.stages[cut:]
        self._two_way = bool(ends) and self.recurrent[-1].bidirectional
        self._ends_in_state = bool(ends) and output in ("final", "" if self._two_way else "last")
        between = self._body[:-1] if self._ends_in_state or self._whole_sequence else self._body
        self._widest = max((stage.width for stage in between), default=0)

        # The most numbers in an input for `small`.
        steps = [layer._small_steps for layer in self.recurrent]
        steps += [SERIAL_MULTIPLY_ADDS // stage.run.work for stage in self.stages if stage.run]
        from_zero = all(first is None for first in firsts)
        self.small_size = min(steps) * layers[0].input_size * from_zero

    def small(self, x: Floats, batch_first: bool) -> Floats | None:
        """The result for a small 3-D array of whole rows, without the set-up of `in_parts`.

        None if a layer has no such shortcut for it, or on any error: `in_parts` explains those.
        """
        try:
            for dtype, _, layer, _, run in self._body:
                if x.dtype != dtype:
                    x = other_precision(x)
                if run:
                    x = run.step(x)
                elif layer:
                    ran = run_small(layer._stack, x, None, batch_first, layer._small_steps)
                    if ran is None:
                        return None
                    x, state = ran
            if self._whole_sequence:
                return x
            if self._ends_in_state:
                return self.head(self._final_output(state[0] if type(state) is tuple else state))
            return self.head(x[:, -1] if batch_first else x[-1])
        except ValueError:
            return None

    def in_parts(self, batch: Batch, with_states: bool) -> tuple[Floats, Floats]:
        """The result, with its axes in the batch's order, and the states' columns if wanted."""
        numbers = self._widest * len(batch.x)
        if numbers * batch.rows <= 2 * _NUMBERS_BETWEEN_LAYERS or not batch.batched:
            return self._forward(batch, with_states)
        # Long sequences still go several at a time, as the kernels and threads need.
        size = max(_NUMBERS_BETWEEN_LAYERS // numbers, 24)
        parts = []
        for start in range(0, batch.rows, size):
            rows = slice(start, start + size)
            x = batch.given[rows] if batch.batch_first else batch.given[:, rows]
            lengths = None if batch.lengths is None else batch.lengths[rows]
            parts.append(
                self._forward(Batch(x, lengths, None, None, batch.batch_first), with_states)
            )
        results, states = zip(*parts, strict=True)
        axis = int(self._whole_sequence and not batch.batch_first)
        return np.concatenate(results, axis), np.concatenate(states)

    def _forward(self, batch: Batch, with_states: bool) -> tuple[Floats, Floats]:
        """Between layers a sequence is (T, B, ·), in which small layers run fastest."""
        x, finals = batch.x, []
        steps, rows, _ = x.shape
        by_row = self._whole_sequence and (batch.batch_first or not batch.batched)
        for stage in self._body:
            dtype, width, layer, first, run = stage
            if x.dtype != dtype:
                x = other_precision(x)
            y, is_last = None, stage is self._body[-1]
            if is_last and by_row:
                y = np.empty((rows, steps, width), dtype).swapaxes(0, 1)
            elif not (is_last and self._ends_in_state):
                y = np.empty((steps, rows, width), dtype)
            if layer:
                batch.x = x
                finals.append(
                    layer._run(batch, first if first is None else first.repeat(rows, 1), y)
                )
            elif run and y is not None:
                apply(run, x, y, batch.lengths)
            x = x if y is None else y

        if self._ends_in_state:
            x = self.head(self._final_output(_parts(self.recurrent[-1], finals[-1])[0]))
        elif not self._whole_sequence:
            x = self.head(_last_step(x, batch))
        elif by_row:
            x = x.swapaxes(0, 1)
        if not with_states:
            return x, NO_STATES
        h, c = zip(*map(_parts, self.recurrent, finals), strict=True)
        return x, np.concatenate([row for part in h + c for row in part], 1)

    def _final_output(self, h: Floats) -> Floats:
        return np.concatenate((h[-2], h[-1]), 1) if self._two_way else h[-1]

    def head(self, x: Floats) -> Floats:
        """A new array, for (B, ·) rows."""
        if not self._head:
            return x.copy()
        for dtype, width, _, _, run in self._head:
            assert run is not None
            if x.dtype != dtype:
                x = other_precision(np.ascontiguousarray(x))
            if len(x) * run.work < SERIAL_MULTIPLY_ADDS and x.flags.c_contiguous:
                x = run.step(x)
            else:
                x = apply(run, x[None], np.empty((1, len(x), width), dtype))[0]
        return x


def _parts(layer: Recurrent[Any], state: Floats) -> tuple[Floats, Floats]:
    """The h and the c of a packed state. A GRU's c is empty."""
    cut = layer._state_rows // layer._state_parts
    return state[:cut], state[cut:]


def _last_step(y: Floats, batch: Batch) -> Floats:
    """Of a (T, B, ·) array. A row with no steps gives zeros."""
    if not len(y):
        return np.zeros(y.shape[1:], y.dtype)
    if batch.lengths is None:
        return np.asarray(y[-1])
    return np.where(batch.lengths[:, None] > 0, y[batch.lengths - 1, np.arange(batch.rows)], 0)
