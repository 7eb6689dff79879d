"""A stream that runs the whole network on its latest readings, for layers that cannot step."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml._native.steps import is_finite
from tinyml.models.layers.network.plan import Plan
from tinyml.models.layers.network.predictor import Predictor
from tinyml.models.layers.network.stored_states import from_vector, is_vector, to_vector
from tinyml.models.layers.network.stream import streamed_operations
from tinyml.models.layers.sequences import StepsError
from tinyml.models.layers.stream import as_reading, refuse_reading
from tinyml.runtime.arrays import Floats, whole_number


class ReplayStream:
    """Made by a network's `stream()`. `step(x)` takes one reading and gives the output."""

    def __init__(self, network: Predictor, batch_size: int | None, window: int) -> None:
        self.network, self.batch_size, self.window = network, batch_size, window
        self._rows = 1 if batch_size is None else whole_number(batch_size, "batch_size")
        self._reading_shape = (self._rows, network.input_size)[batch_size is None :]
        operations = streamed_operations(network)
        self._gives_steps = operations[-1].gives_steps
        self._plan = Plan(operations, network.dtype, False)
        self._least = window if network._only_steps else 1
        # Twice the window, so that the readings move only once in a window's length.
        self._readings = np.zeros((2 * window, self._rows, network.input_size), network.dtype)
        self._plan.run(self._readings[:window, :0], None, network._starts)  # Is the window enough?
        self._end, self._seen = window, 0

    def step(self, x: Any) -> Floats | None:
        """Take one reading, (D,) or (B, D), and give what `predict` does on the latest ones.

        That is None while they are too few for the layers. A reading that is refused leaves the
        state as it was.
        """
        reading = as_reading(x, self._reading_shape, self.network.dtype)
        if not is_finite(reading):
            refuse_reading(reading, self.network._too_large)
        readings, window = self._readings, self.window
        if self._end == len(readings):
            readings[:window], self._end = readings[window:], window
        readings[self._end] = reading
        end, seen, y = self._end + 1, min(self._seen + 1, window), None
        try:
            if seen >= self._least:
                y = self._plan.run(readings[end - seen : end], None, self.network._starts)[0]
        except StepsError:
            pass
        except (ValueError, FloatingPointError):
            refuse_reading(reading, self.network._too_large)
        self._end, self._seen = end, seen
        if y is None:
            return None
        y = y.swapaxes(0, 1) if self._gives_steps else y[0]
        return (y[0] if self.batch_size is None else y).copy()

    @property
    def state(self) -> Floats:
        """The latest readings, as one vector. Assign it back to continue from it."""
        latest = self._readings[self._end - self.window : self._end]
        return to_vector([latest], self.window, self._rows, self._seen)

    @state.setter
    def state(self, state: Any) -> None:
        if not is_vector(state):
            raise ValueError("state must be the vector that such a stream's `state` gave")
        latest = self._readings[: self.window]
        (latest[...],), seen = from_vector(state, [latest], self.window, self._rows)
        self._end, self._seen = self.window, min(seen, self.window)

    def reset(self) -> None:
        """Forget every reading."""
        self._readings[...] = 0
        self._end, self._seen = self.window, 0

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.network, self.batch_size, self.window
        return ReplayStream, arguments, (None, {"state": self.state})
