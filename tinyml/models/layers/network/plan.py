"""How a batch goes through a network's stages."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml.models.layers.dense import Stepwise
from tinyml.models.layers.network.operations import Operations, flattened
from tinyml.models.layers.network.stages import Call, Start, cleared, stages_of
from tinyml.models.layers.recurrent import Recurrent
from tinyml.runtime.arrays import Floats, FloatType, Indices
from tinyml.runtime.threads import get_num_threads

# A large batch goes through in parts, each with about this many numbers between two layers.
_NUMBERS_BETWEEN_LAYERS = 2**22
# For each thread, if some layer does so little with a number that it would wait for the memory.
_NUMBERS_IN_CACHE = 2**17


class Plan:
    def __init__(self, operations: Operations, dtype: FloatType, by_row: bool) -> None:
        """With `by_row`, a result of sequences is laid out row after row."""
        self._stages, self._by_row = stages_of(operations, dtype, by_row), by_row
        self._reads_padding = not isinstance(operations[0].layer, Recurrent | Stepwise)
        # Layers that only move numbers may hand the caller's own array through.
        self.may_give_view = all(it.layer.dtype is None for it in flattened(operations))
        between = [
            it for it in flattened(operations) if it.gives_steps and it is not operations[-1]
        ]
        self._widest = max((it.outputs for it in between), default=0)
        self._is_light = any(not isinstance(it.layer, Recurrent | Stepwise) for it in between)
        self._made_steps = max((getattr(it.layer, "steps", 0) or 0 for it in between), default=0)

    def run(
        self, x: Floats, lengths: Indices | None, starts: list[Start]
    ) -> tuple[Floats, list[Any]]:
        """The result for `x`, both (T, B, ·), and each recurrent layer's final state."""
        steps, rows, _ = x.shape
        if rows > 24:
            numbers = self._widest * max(steps, self._made_steps)
            # Long sequences still go several at a time, as the kernels and threads need.
            room = _NUMBERS_BETWEEN_LAYERS
            if self._is_light:
                room = min(room, _NUMBERS_IN_CACHE * get_num_threads())
            size = max(room // max(numbers, 1), 24)
            if rows > 2 * size:
                return self._in_parts(x, lengths, starts, size)
        if lengths is not None and self._reads_padding:
            x = cleared(x, lengths)
        call = Call(steps, lengths, starts)
        for stage in self._stages:
            x = stage(x, call)
        return x, call.finals

    def _in_parts(
        self, x: Floats, lengths: Indices | None, starts: list[Start], size: int
    ) -> tuple[Floats, list[Any]]:
        rows, y, finals = x.shape[1], None, []
        for first in range(0, rows, size):
            some = slice(first, first + size)
            own = [
                it[:, some].copy() if isinstance(it, np.ndarray) and it.shape[1] > 1 else it
                for it in starts
            ]
            part, states = self.run(x[:, some], None if lengths is None else lengths[some], own)
            if y is None:
                shape = (rows, len(part)) if self._by_row else (len(part), rows)
                y = np.empty((*shape, part.shape[2]), part.dtype)
                y = y.swapaxes(0, 1) if self._by_row else y
            y[:, some] = part
            finals.append(states)
        assert y is not None
        joined = [
            (np.concatenate(it, -2), type(it[0]) is tuple) for it in zip(*finals, strict=True)
        ]
        return y, [tuple(state) if is_pair else state for state, is_pair in joined]
