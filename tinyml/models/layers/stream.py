"""A layer's state, carried from one reading to the next."""

from __future__ import annotations

from typing import Any, ClassVar, Protocol

import numpy as np

from tinyml._native import recurrent as native
from tinyml.models.layers.batches import pack_state, unpack_state
from tinyml.models.layers.quantization import Quantization, too_large
from tinyml.runtime.arrays import Floats, FloatType, as_floats, require_finite, whole_number


class Streamable(Protocol):
    """What a stream needs of a recurrent layer."""

    input_size: int
    hidden_size: int
    num_layers: int
    dtype: FloatType
    quantization: Quantization | None
    _stack: native.Stack
    _state_rows: int
    _state_parts: ClassVar[int]


class Stream(native.Stepper):
    """Made by a layer's `stream()`. `step(x)` takes one reading and gives the layer's output."""

    def __init__(self, layer: Streamable, batch_size: int | None = None) -> None:
        self.layer, self.batch_size = layer, batch_size
        self._batched = batch_size is not None
        rows = 1 if batch_size is None else whole_number(batch_size, "batch_size", most=2**31 - 1)
        self._state_shape = layer._state_rows, rows, layer.hidden_size
        self._reading_shape = (rows, layer.input_size)[not self._batched :]
        super().__init__(layer._stack, rows, self._batched)

    @property
    def state(self) -> Any:
        """A copy of the state, in the layer's own form. Assign one to continue from it."""
        return unpack_state(self._read_state(), self.layer._state_parts, self._batched)

    @state.setter
    def state(self, state: Any) -> None:
        parts, dtype = self.layer._state_parts, self.layer.dtype
        self._write_state(
            pack_state(state, "state", parts, self._state_shape, self._batched, dtype)
        )

    def reset(self) -> None:
        """Go back to the zero state."""
        self._write_state(np.zeros(self._state_shape, self.layer.dtype))

    def _reading(self, x: Any) -> Floats:
        return as_reading(x, self._reading_shape, self.layer.dtype)

    def _refuse(self, reading: Floats) -> None:
        refuse_reading(reading, too_large(self.layer.quantization))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self.layer, self.batch_size), (None, {"state": self.state})


def as_reading(x: Any, shape: tuple[int, ...], dtype: FloatType) -> Floats:
    reading = as_floats(x, "x", dtype)
    if reading.shape != shape:
        raise ValueError(f"x must have shape {shape}, got {reading.shape}")
    return np.ascontiguousarray(reading)


def refuse_reading(reading: Floats, reason: str | None) -> None:
    """`reason` is a quantised layer's own, to refuse a finite reading."""
    try:
        require_finite(reading, "x")
        raise ValueError(reason or "x is so large that the layer's sums overflow")
    except ValueError as error:
        raise ValueError(f"{error}; the state is unchanged") from None
