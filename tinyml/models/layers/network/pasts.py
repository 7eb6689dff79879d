"""The past readings that a causal convolution holds in a stream."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml._native import dense as native
from tinyml._native.steps import slide
from tinyml.models.layers.convolution import Conv1D
from tinyml.runtime.arrays import Floats, as_floats, require_finite


class Past:
    """A causal convolution, and the readings in its window."""

    def __init__(self, layer: Conv1D, run: native.Run, rows: int) -> None:
        self._run, self._dilation = run, layer.dilation
        self._held = np.zeros((rows, layer._sliding.span, layer.input_size), layer.dtype)
        self._spare = self._held.copy()

    def step(self, x: Floats) -> Floats:
        y = self._run.step(slide(self._held, self._spare, x, self._dilation))
        self._held, self._spare = self._spare, self._held
        return y

    def _undo(self) -> None:
        self._held, self._spare = self._spare, self._held

    def _read_state(self) -> Floats:
        return self._held.copy()

    def _write_state(self, state: Floats) -> None:
        self._held[...] = state

    def checked_state(self, given: Any) -> Floats:
        like = self._read_state()
        array = as_floats(given, "state", like.dtype)
        if array.shape != like.shape:
            raise ValueError(
                f"a convolution's state must have shape {like.shape}, got {array.shape}"
            )
        require_finite(array, "state")
        return array

    def reset(self) -> None:
        self._write_state(np.zeros_like(self._read_state()))


class ReplicatingPast(Past):
    """The first reading fills the window. The state ends with a 1 once that has come."""

    _seen = 0

    def step(self, x: Floats) -> Floats:
        if not self._seen:
            self._held[...] = x[..., None, :]
        y = Past.step(self, x)
        self._seen += 1
        return y

    def _undo(self) -> None:
        super()._undo()
        self._seen -= 1

    def _read_state(self) -> Floats:
        state = np.zeros(self._held.size + 1, self._held.dtype)
        if self._seen:
            state[:-1], state[-1] = self._held.ravel(), 1
        return state

    def _write_state(self, state: Floats) -> None:
        self._held[...] = state[:-1].reshape(self._held.shape)
        self._seen = int(state[-1] != 0)
