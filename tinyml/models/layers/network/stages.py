"""Operations as functions on a batch. Each takes and gives (T, B, ·), with T = 1 for vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from tinyml._native.dense import Run, other_precision
from tinyml._native.recurrent import run_small
from tinyml._native.steps import add, lies_by_row
from tinyml.models.layers.batches import Batch, unpack_state
from tinyml.models.layers.convolution import Conv1D, Pool1D
from tinyml.models.layers.dense import Stepwise, apply, run_of
from tinyml.models.layers.masking import Masking
from tinyml.models.layers.network.operations import Operation, Operations
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.reshaping import LastStep, Repeat
from tinyml.models.layers.residual import Residual
from tinyml.models.layers.sequences import StepsError
from tinyml.models.layers.sliding import Convolver
from tinyml.runtime.arrays import Floats, FloatType, Indices
from tinyml.runtime.threads import SERIAL_MULTIPLY_ADDS

# Where a recurrent layer starts: zeros, a packed state for one row or for each, or the final state
# of the recurrent layer with this number.
Start: TypeAlias = "Floats | int | None"
Marks: TypeAlias = "np.ndarray[Any, np.dtype[np.bool_]]"
# With fewer, no order in memory is worth a copy.
_FEW_NUMBERS = 2**12


class Call:
    """What one call carries from stage to stage, beside the numbers."""

    __slots__ = "finals", "input_lengths", "input_steps", "kept", "lengths", "starts"

    def __init__(self, steps: int, lengths: Indices | None, starts: list[Start]) -> None:
        self.input_steps, self.starts = steps, starts
        self.lengths = self.input_lengths = lengths  # None while all rows are whole.
        self.kept: Marks | None = None  # (T, B), once a Masking layer has marked a step.
        self.finals: list[Any] = []  # Each recurrent layer's state, in its own form.


Stage: TypeAlias = "Callable[[Floats, Call], Floats]"


def grouped(operations: Operations) -> Iterator[tuple[Operation, list[Stepwise], bool]]:
    """Each operation, but that those which make one `Run` come as their first, with their layers.

    The flag says that a convolution is wanted at its last step alone.
    """
    rest = list(operations)
    while rest:
        first = rest.pop(0)
        if not isinstance(first.layer, Stepwise | Conv1D):
            yield first, [], False
            continue
        convolves = isinstance(first.layer, Conv1D)
        if last_only := convolves and bool(rest) and isinstance(rest[0].layer, LastStep):
            rest.pop(0)
        layers = [first.layer._dense if isinstance(first.layer, Conv1D) else first.layer]
        while rest and isinstance(it := rest[0].layer, Stepwise) and it.dtype == layers[0].dtype:
            layers.append(rest.pop(0).layer)
        yield first, layers, last_only


def stages_of(operations: Operations, dtype: FloatType, by_row: bool = False) -> list[Stage]:
    """With `by_row`, the last stage lays out a large result row after row, where it can."""
    groups, stages = list(grouped(operations)), []
    for number, (operation, stepwise, last_only) in enumerate(groups, 1):
        layer = operation.layer
        if isinstance(layer, Residual):
            body, shortcut = (stages_of(it, dtype) for it in (operation.body, operation.shortcut))
            stages.append(_residual(body, shortcut, operation.gives_steps))
        elif layer.dtype is not None and layer.dtype != dtype:
            stages.append(_in_other_precision)
        dtype = dtype_after((operation,), dtype)
        if isinstance(layer, Recurrent):
            stages.append(_recurrent(operation, by_row and number == len(groups)))
        elif isinstance(layer, Conv1D):
            convolver = Convolver(stepwise, layer._sliding, last_only)
            stages.append(_along_steps(convolver, stepwise[-1].output_size, not last_only))
        elif stepwise:
            # A recurrent layer runs fastest step after step; any other takes either order.
            feeds_cells = number < len(groups) and isinstance(groups[number][0].layer, Recurrent)
            stages.append(
                _dense(run_of(stepwise), by_row and number == len(groups), not feeds_cells)
            )
        elif not isinstance(layer, Residual):
            stages.append(_other(operation))
    return stages


def dtype_after(operations: Operations, dtype: FloatType) -> FloatType:
    for operation in operations:
        if isinstance(operation.layer, Residual):
            ends = dtype_after(operation.body, dtype), dtype_after(operation.shortcut, dtype)
            dtype = max(ends, key=lambda it: it.itemsize)
        elif operation.layer.dtype is not None:
            dtype = operation.layer.dtype
    return dtype


def cleared(x: Floats, lengths: Indices | None) -> Floats:
    """With zeros past each row's length."""
    if lengths is None:
        return x
    return np.where((np.arange(len(x))[:, None] < lengths)[..., None], x, 0)


def _in_other_precision(x: Floats, call: Call) -> Floats:
    by_row = x.swapaxes(0, 1)
    if by_row.flags.c_contiguous and not x.flags.c_contiguous:
        return other_precision(by_row).swapaxes(0, 1)
    return other_precision(np.ascontiguousarray(x))


def _room(like: Floats, width: int, by_row: bool) -> Floats:
    steps, rows, _ = like.shape
    if by_row:
        return np.empty((rows, steps, width), like.dtype).swapaxes(0, 1)
    return np.empty((steps, rows, width), like.dtype)


def _dense(run: Run, by_row: bool, keeps_order: bool) -> Stage:
    small_size, step = SERIAL_MULTIPLY_ADDS // run.work * run.inputs, run.step

    def stage(x: Floats, call: Call) -> Floats:
        if call.lengths is None:
            if x.size < small_size and x.flags.c_contiguous:
                return step(x)
            if (keeps_order or x.size < _FEW_NUMBERS) and lies_by_row(x):
                rows = x.swapaxes(0, 1)
                if x.size < small_size and rows.flags.c_contiguous:
                    return step(rows).swapaxes(0, 1)
                return apply(run, rows, _room(rows, run.outputs, False)).swapaxes(0, 1)
        return apply(run, x, _room(x, run.outputs, by_row), call.lengths)

    return stage


def _recurrent(operation: Operation, by_row: bool) -> Stage:
    layer, number, gives_steps = operation.layer, operation.number, operation.gives_steps
    stack, small_steps, parts = layer._stack, layer._small_steps, layer._state_parts
    masked, two_way = operation.masked, layer.bidirectional

    def stage(x: Floats, call: Call) -> Floats:
        first = call.starts[number]
        if first is not None:
            first = _first_state(first, call, x)
        lengths, kept = call.lengths, call.kept if masked else None
        if kept is not None:
            x, lengths = _kept_first(x, kept), kept.sum(0)
        ran: Any = None
        if lengths is None:
            state = first if first is None else unpack_state(first, parts, True)
            ran = run_small(stack, x, state, False, small_steps)
            if not ran and (ran := run_small(stack, x.swapaxes(0, 1), state, True, small_steps)):
                ran = ran[0].swapaxes(0, 1), ran[1]
        if ran is None:
            y = _room(x, layer.output_size, by_row) if gives_steps else None
            last = layer._run(Batch(x, lengths, None, None, False), first, y)
            ran = y, unpack_state(last, parts, True)
        y, state = ran
        call.finals.append(state)
        if gives_steps:
            return y if kept is None else cleared(_put_back(y, kept, not two_way), call.lengths)
        call.lengths = None
        h: Floats = state[0] if parts == 2 else state
        return np.concatenate((h[-2:-1], h[-1:]), 2) if two_way else h[-1:]

    return stage


def _first_state(start: Floats | int, call: Call, x: Floats) -> Floats:
    if isinstance(start, int):
        state = call.finals[start]
        return np.asarray(np.concatenate(state) if type(state) is tuple else state, x.dtype)
    return start if start.shape[1] == x.shape[1] else start.repeat(x.shape[1], 1)


def _kept_first(x: Floats, kept: Marks) -> Floats:
    """Each row's kept steps, in order, and then its others."""
    return x[(~kept).argsort(0, kind="stable"), np.arange(x.shape[1])]


def _put_back(y: Floats, kept: Marks, hold: bool) -> Floats:
    """Undoes `_kept_first`. A skipped step gets zeros or, with `hold`, the output before it."""
    places = kept.cumsum(0) - 1
    shown = places >= 0 if hold else kept
    return np.where(shown[..., None], y[places, np.arange(y.shape[1])], 0)


def _other(operation: Operation) -> Stage:
    layer = operation.layer

    def stepwise(x: Floats, call: Call) -> Floats:
        return cleared(layer._apply(x), call.lengths)

    def masking(x: Floats, call: Call) -> Floats:
        y, kept = layer._split(x)
        if kept is not None and call.lengths is not None:
            kept &= np.arange(len(x))[:, None] < call.lengths
        call.kept = kept
        return np.asarray(y)

    def last_step(x: Floats, call: Call) -> Any:
        lengths, call.lengths = call.lengths, None
        if lengths is None:
            return layer._apply(x)
        return np.where(lengths[:, None] > 0, x[lengths - 1, np.arange(len(lengths))], 0)[None]

    def repeat_as_input(x: Floats, call: Call) -> Floats:
        call.lengths = call.input_lengths
        return cleared(x.repeat(call.input_steps, 0), call.lengths)

    if operation.is_stepwise:
        return stepwise
    if isinstance(layer, Masking):
        return masking
    if isinstance(layer, LastStep):
        return last_step
    if isinstance(layer, Repeat) and layer.steps is None:
        return repeat_as_input
    whole = _along_steps(layer._apply, operation.outputs, operation.gives_steps)

    def masked_average(x: Floats, call: Call) -> Floats:
        if call.kept is not None:
            x, call.lengths = _kept_first(x, call.kept), call.kept.sum(0)
        return whole(x, call)

    averages_all = isinstance(layer, Pool1D) and (layer.kind, layer.size) == ("average", None)
    return masked_average if averages_all and operation.masked else whole


def _along_steps(function: Callable[[Floats], Floats], width: int, gives_steps: bool) -> Stage:
    """Where a window lies depends on the length, so ragged rows go by groups of one length."""

    def stage(x: Floats, call: Call) -> Floats:
        if (lengths := call.lengths) is None:
            return function(x)
        order = lengths.argsort(kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
        results = [(it, function(x[: lengths[it[0]], it])) for it in groups if lengths[it[0]]]
        y = np.zeros((len(function(x[:, :0])), len(lengths), width), x.dtype)
        after = np.zeros_like(lengths)
        for rows, result in results:
            y[: len(result), rows], after[rows] = result, len(result)
        call.lengths = after if gives_steps else None
        return y

    return stage


def _residual(body: list[Stage], shortcut: list[Stage], gives_steps: bool) -> Stage:
    def stage(x: Floats, call: Call) -> Floats:
        y, lengths = x, call.lengths
        for inner in body:
            y = inner(y, call)
        ends, call.lengths = call.lengths, lengths
        for inner in shortcut:
            x = inner(x, call)
        if len(x) != len(y):
            raise StepsError(
                f"a residual block's layers give {len(y)} steps, but its shortcut gives {len(x)}"
            )
        if gives_steps and ends is not call.lengths:
            one, other = (len(x) if it is None else it for it in (ends, call.lengths))
            if np.any(one != other):
                raise StepsError("a residual block's layers and shortcut give different lengths")
        return add(y, x)

    return stage
