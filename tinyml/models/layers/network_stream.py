"""A network's state, carried from one reading to the next."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyml._native import dense as native
from tinyml.models.layers.dense import Stepwise
from tinyml.models.layers.stream import Stream, as_reading, refuse_reading
from tinyml.runtime.arrays import Floats, whole_number

if TYPE_CHECKING:
    from tinyml.models.layers.network import Network
    from tinyml.models.layers.network_plan import Layer


class NetworkStream(native.Relay):
    """Made by a network's `stream()`. `step(x)` takes one reading and gives the output."""

    def __init__(self, network: Network, batch_size: int | None = None) -> None:
        self.network, self.batch_size = network, batch_size
        self._rows = 1 if batch_size is None else whole_number(batch_size, "batch_size")
        self._reading_shape = (self._rows, network.input_size)[batch_size is None :]
        self._streams: list[Stream] = []
        # What to put back if a layer overflows after an earlier one has stepped.
        self._before: list[Floats] = []
        self._guarded = _may_overflow_midway(network.layers)
        stages: list[Any] = [self._remember] * self._guarded
        dtype, self._first_change = network.dtype, 0
        for stage in network._plan.stages:
            if stage.dtype != dtype:
                stages.append(native.other_precision)
                dtype = stage.dtype
            if stage.layer:
                self._first_change = self._first_change if self._streams else len(stages)
                self._streams.append(stage.layer.stream(batch_size))
            stages.append(stage.run or self._streams[-1].step)
        super().__init__(stages, np.empty(self._reading_shape, network.dtype))
        self.reset()

    @property
    def state(self) -> tuple[Any, ...]:
        """A copy of each recurrent layer's state. Assign it back to continue from it."""
        return tuple(stream.state for stream in self._streams)

    @state.setter
    def state(self, state: Any) -> None:
        if not hasattr(state, "__len__") or len(state) != len(self._streams):
            count = len(self._streams)
            raise ValueError(f"state must have one entry for each of {count} recurrent layers")
        self._remember(None)
        try:
            for stream, part in zip(self._streams, state, strict=True):
                stream.state = part
        except (ValueError, TypeError):
            self._restore()
            raise

    def reset(self) -> None:
        """Go back to the network's initial state."""
        firsts = (stage.first for stage in self.network._plan.stages if stage.layer)
        for stream, first in zip(self._streams, firsts, strict=True):
            stream.reset() if first is None else stream._write_state(first.repeat(self._rows, 1))

    def _remember(self, reading: Any) -> Any:
        self._before = [stream._read_state() for stream in self._streams]
        return reading

    def _restore(self) -> None:
        for stream, state in zip(self._streams, self._before, strict=True):
            stream._write_state(state)

    def _reading(self, x: Any) -> Floats:
        return as_reading(x, self._reading_shape, self.network.dtype)

    def _refuse(self, reading: Floats, stages_done: int) -> None:
        if self._guarded:
            self._restore()
        elif self._streams and stages_done > self._first_change:
            raise ValueError("the network's weights or state make it overflow: reset the stream")
        refuse_reading(reading)

    def __reduce__(self) -> tuple[Any, ...]:
        return NetworkStream, (self.network, self.batch_size), (None, {"state": self.state})


def _may_overflow_midway(layers: tuple[Layer, ...]) -> bool:
    """Usual cells give values within ±1, so no reading can make the layers after them overflow."""
    return any(
        layer.activation == "exponential"
        if isinstance(layer, Stepwise)
        else layer.variant.activation != "tanh"
        for layer in layers
    )
