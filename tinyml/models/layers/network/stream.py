"""A stream whose layers each take one step for a reading.

Without a window, each recurrent layer carries one state. With a window of W steps it holds W
states, staggered: each began one reading after the one before. A reading advances them all as one
batch. The oldest has then seen exactly the latest W readings, gives the output, and starts again.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml._native import dense as native
from tinyml._native.steps import add
from tinyml.models.layers.convolution import Conv1D
from tinyml.models.layers.dense import run_of
from tinyml.models.layers.masking import Masking
from tinyml.models.layers.network.operations import Operation, Operations, flattened, operations_of
from tinyml.models.layers.network.pasts import Past, ReplicatingPast
from tinyml.models.layers.network.predictor import Predictor
from tinyml.models.layers.network.stages import Start, dtype_after, grouped
from tinyml.models.layers.network.states import given_starts
from tinyml.models.layers.network.stored_states import (
    LayerStates,
    from_vector,
    is_vector,
    to_vector,
)
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.reshaping import LastStep
from tinyml.models.layers.residual import Residual
from tinyml.models.layers.stream import Stream, as_reading, refuse_reading
from tinyml.runtime.arrays import Floats, FloatType, require_finite, whole_number

# Past this many numbers in its states, a stream keeps the readings and runs them again.
_MOST_STAGGERED_NUMBERS = 2**26


def streamed_operations(network: Predictor) -> Operations:
    """Where the output has a step for each reading, a stream gives only the latest."""
    if network._gives_steps and all(it.keeps_steps for it in network._operations):
        return operations_of(network.layers, "last")
    return network._operations


def steps_singly(network: Predictor, window: int, rows: int) -> bool:
    """Whether a `NetworkStream` can serve this window."""
    if window * rows * network._state_width > _MOST_STAGGERED_NUMBERS:
        return False
    operations = streamed_operations(network)
    return _obstacle(operations, network._starts) is None and _fits_window(operations, window)


def carries_on(operation: Operation, starts: list[Start]) -> bool:
    """Whether a state of its own holds all that it needs of the steps in earlier calls."""
    layer = operation.layer
    if isinstance(layer, Recurrent):
        return not isinstance(starts[operation.number], int)
    if isinstance(layer, Conv1D):
        return layer._sliding.is_causal
    return operation.is_stepwise or isinstance(layer, Masking | LastStep)


def _obstacle(operations: Operations, starts: list[Start]) -> Operation | None:
    """The first operation that needs more than the steps so far and a state."""
    for operation in flattened(operations):
        if not carries_on(operation, starts):
            return operation
        # At a skipped step the output is h, which is zero before the first only from zeros.
        is_recurrent = isinstance(operation.layer, Recurrent)
        if is_recurrent and operation.masked and starts[operation.number] is not None:
            return operation
        if is_recurrent and operation.layer.bidirectional:
            return operation
    return None


def _fits_window(operations: Operations, window: int) -> bool:
    """A convolution keeps past readings, so it must not reach beyond the window's start."""
    inner = [it.layer for it in flattened(operations)]
    spans = [layer._sliding.span for layer in inner if getattr(layer, "kernel_size", 1) > 1]
    if not any(isinstance(layer, Recurrent) for layer in inner):
        return sum(spans) - len(spans) < window
    first = next(it for it in operations if not (it.is_stepwise or isinstance(it.layer, Masking)))
    if isinstance(first.layer, Residual) and not first.gives_steps:
        return _fits_window(first.body, window) and _fits_window(first.shortcut, window)
    return not spans


class NetworkStream(native.Relay):
    """Made by a network's `stream()`. `step(x)` takes one reading and gives the output."""

    def __init__(self, network: Predictor, batch_size: int | None, window: int | None) -> None:
        operations = streamed_operations(network)
        if obstacle := _obstacle(operations, network._starts):
            raise ValueError(
                f"{obstacle.layer} needs a whole sequence, so the network cannot stream without a "
                "window: give its number of steps, as in stream(window=24)"
            )
        self.network, self.batch_size, self.window = network, batch_size, window
        self._rows = 1 if batch_size is None else whole_number(batch_size, "batch_size")
        self._shape = () if batch_size is None else (self._rows,)
        self._turn = 0  # Which of the staggered states is the oldest.
        self._streams: list[Stream] = []
        self._pasts: list[Past] = []
        self._stages: list[Any] = []
        self._holders: dict[int, Stream | Past] = {}  # By the stage that steps them.
        self._branches: list[Floats] = []  # What waits while a residual block's other branch runs.
        self._skipped: Any = None  # The rows that a Masking layer has marked, if any.
        self._add_stages(operations, network.dtype, False)
        if network._plan.may_give_view or not self._stages:
            self._stages.append(_checked_copy)
        if window and self._streams:
            self._stages.append(self._restart_oldest)
        self._restarts: list[Any] = list(zip(self._streams, network._starts, strict=True))
        super().__init__(self._stages, np.empty((*self._shape, network.input_size), network.dtype))
        self.reset()

    def _add_stages(self, operations: Operations, dtype: FloatType, staggered: bool) -> None:
        """`staggered` says that the chain's input has a copy of each row for each state."""
        add_stage = self._stages.append
        for operation, stepwise, _ in grouped(operations):
            layer, run = operation.layer, run_of(stepwise) if stepwise else None
            if not isinstance(layer, Residual) and layer.dtype is not None and layer.dtype != dtype:
                add_stage(native.other_precision)
                dtype = layer.dtype
            if self.window and not staggered and _must_stagger(operation):
                add_stage(self._copier(operation.inputs, dtype))
                staggered = True
            if isinstance(layer, Residual):
                add_stage(self._enter_block)
                self._add_stages(operation.body, dtype, staggered)
                add_stage(self._change_branch)
                self._add_stages(operation.shortcut, dtype, staggered)
                add_stage(self._leave_block)
                dtype, staggered = (
                    dtype_after((operation,), dtype),
                    staggered and operation.gives_steps,
                )
            elif isinstance(layer, Recurrent):
                self._add_recurrent(operation)
            elif isinstance(layer, Conv1D) and run and layer.kernel_size > 1:
                kind = ReplicatingPast if layer._sliding.replicates else Past
                self._pasts.append(past := kind(layer, run, self._rows))
                self._holders[len(self._stages)] = past
                add_stage(past.step)
            elif isinstance(layer, Masking):
                add_stage(self._marker(layer))
            elif not isinstance(layer, LastStep):
                add_stage(run or _on_rows(layer))
            if staggered and not operation.gives_steps:
                add_stage(self._oldest)
                staggered = False

    def _add_recurrent(self, operation: Operation) -> None:
        stream = operation.layer.stream(
            self.window * self._rows if self.window else self.batch_size
        )
        self._streams.append(stream)
        self._holders[len(self._stages)] = stream
        self._stages.append(self._skipper(stream) if operation.masked else stream.step)

    def _copier(self, width: int, dtype: FloatType) -> Callable[[Floats], Floats]:
        copies = np.empty((self.window or 1, *self._shape, width), dtype)
        rows = copies.reshape(-1, width)

        def copy(x: Floats) -> Floats:
            copies[...] = x
            return rows

        return copy

    def _oldest(self, y: Floats) -> Floats:
        first = self._turn * self._rows
        return (y[first] if self.batch_size is None else y[first : first + self._rows]).copy()

    def _restart_oldest(self, y: Floats) -> Floats:
        rows, turn = self._rows, self._turn
        for stream, start in self._restarts:
            stream._restart(turn * rows, rows, start)
        self._turn = 0 if turn + 1 == self.window else turn + 1
        return y

    def _enter_block(self, x: Floats) -> Floats:
        self._branches.append(x)
        return x

    def _change_branch(self, y: Floats) -> Floats:
        x, self._branches[-1] = self._branches[-1], y
        return x

    def _leave_block(self, y: Floats) -> Floats:
        return add(self._branches.pop(), y)

    def _marker(self, layer: Masking) -> Callable[[Floats], Floats]:
        def mark(x: Floats) -> Floats:
            y, kept = layer._split(x)
            self._skipped = None if kept is None else ~kept
            return y

        return mark

    def _skipper(self, stream: Stream) -> Callable[[Floats], Floats]:
        def step(x: Floats) -> Floats:
            if self._skipped is None:
                return stream.step(x)
            before, y = stream._read_state(), stream.step(x)
            skipped = np.resize(self._skipped, before.shape[1])[:, None]
            stream._write_state(state := np.where(skipped, before, stream._read_state()))
            return np.reshape(state[stream.layer.num_layers - 1], y.shape)

        return step

    @property
    def state(self) -> Any:
        """A copy, which `numpy.save` takes. Assign it back to continue from it.

        Without a window it has an entry for each recurrent layer, in the layer's own form.
        """
        pasts = [past._read_state() for past in self._pasts]
        if self.window is None:
            return LayerStates([it.state for it in self._streams] + pasts, self._rows)
        arrays = [stream._read_state() for stream in self._streams] + pasts
        return to_vector(arrays, self.window, self._rows, self._turn)

    @state.setter
    def state(self, state: Any) -> None:
        holders: list[Stream | Past] = [*self._streams, *self._pasts]
        if is_vector(state):
            like = [holder._read_state() for holder in holders]
            arrays, seen = from_vector(state, like, self.window, self._rows)
            for holder, array in zip(holders, arrays, strict=True):
                holder._write_state(array)
            self._turn = seen % (self.window or 1)
            return
        count, pasts = len(self._streams), []
        if self._pasts and hasattr(state, "__len__") and len(state) == len(holders):
            state, pasts = state[:count], list(map(Past.checked_state, self._pasts, state[count:]))
        network = self.network
        self._start(given_starts(state, network._recurrent, network._starts, self.batch_size))
        for past, array in zip(self._pasts, pasts, strict=False):
            past._write_state(array)

    def reset(self, state: Any = None) -> None:
        """Go back to the network's initial state, or to `state`, as `predict` takes it."""
        network = self.network
        self._start(
            network._starts if state is None else network._starts_from(state, self.batch_size)
        )

    def _start(self, starts: list[Any]) -> None:
        """With a window, every staggered state starts so: it has no effect after a window."""
        self._turn = 0
        for stream, start in zip(self._streams, starts, strict=True):
            if start is None:
                stream.reset()
            else:
                copies = (self.window or 1) * self._rows // start.shape[1]
                stream._write_state(np.tile(start, (1, copies, 1)))
        for past in self._pasts:
            past.reset()

    def _reading(self, x: Any) -> Floats:
        return as_reading(x, (*self._shape, self.network.input_size), self.network.dtype)

    def _refuse(self, reading: Floats, stages_done: int) -> None:
        self._branches.clear()
        for stage, holder in self._holders.items():
            if stage < stages_done:
                holder._undo()
        refuse_reading(reading, self.network._too_large)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.network, self.batch_size, self.window
        return NetworkStream, arguments, (None, {"state": self.state})


def _must_stagger(operation: Operation) -> bool:
    """In a block that ends the sequence, each branch sees to its own."""
    if isinstance(operation.layer, Residual) and not operation.gives_steps:
        return False
    return any(isinstance(it.layer, Recurrent) for it in flattened((operation,)))


def _on_rows(layer: Any) -> Callable[[Floats], Floats]:
    def stage(x: Floats) -> Floats:
        y: Floats = layer._apply(x.reshape(1, -1, x.shape[-1]))
        return y.reshape(*x.shape[:-1], -1)

    return stage


def _checked_copy(y: Floats) -> Floats:
    require_finite(y, "x")
    return y.copy()
