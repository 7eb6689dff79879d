"""Changes to a signal's axis of steps.

Where a node treats the steps as it would features, they are `spread` out into features. Where it
needs steps along an ordinary axis, that axis is `folded` into them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml.conversion.onnx_import.tensors import AXIS_NAMES, Size, Tensor
from tinyml.conversion.onnx_import.trace import (
    FINAL_H,
    FIRST_STEP,
    LAST_STEP,
    Trace,
    at_moment,
    parts_of,
)
from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage
from tinyml.models.layers.dense import Stepwise
from tinyml.models.layers.reshaping import Flatten, LastStep, Repeat, Reshape, Slice1D

TO_THE_END = 2**31 - 1


def relabelled(tensor: Tensor, axis: int, label: str) -> Tensor:
    axes = list(tensor.axes)
    axes[axis] = label
    return tensor._replace(axes=tuple(axes))


def _columns_of(stage: Stage, columns: Any, like: Tensor, trace: Trace) -> Tensor:
    return like._replace(cells=trace.identities(stage)[columns].reshape(like.cells.shape))


def spread(signal: Tensor, trace: Trace, action: str) -> Tensor:
    """With an ordinary axis in place of its steps, if it has any."""
    axis = next((n for n, label in enumerate(signal.axes) if "T" in label), None)
    if axis is None:
        return signal
    steps = trace.steps_in(signal)
    if not (signal.signal and signal.axes[axis] == "T" and isinstance(steps, int)):
        open_length = "" if isinstance(steps, int) else " if their number is open"
        raise ConversionError(f"{action} along the steps is not supported{open_length}")
    trace.spend([2, steps, signal.cells.size])
    stage, columns = trace.read(signal)
    trace.needs_its_length, trace.doubts = True, trace.doubts + 1
    starts = np.arange(steps).reshape(-1, *[1] * (signal.cells.ndim - axis - 1)) * stage.width
    cells = trace.identities(stage.flattened())[columns.reshape(signal.cells.shape) + starts]
    return relabelled(signal._replace(cells=cells), axis, "")


def folded(signal: Tensor, axis: int, trace: Trace) -> Tensor:
    """With its steps along this axis."""
    if signal.axes[axis] == "T":
        return signal
    if trace.shape(signal)[axis] == 1 and trace.steps_in(signal) == 1:
        trace.doubts += 1
        if trace.is_sequence(signal):
            axes = tuple(label.replace("T", "") for label in signal.axes)
            return relabelled(signal._replace(axes=axes), axis, "T")
    elif label := signal.axes[axis]:
        trace.progress = -1  # Almost surely the guess is wrong, and not the graph.
        raise ConversionError(f"a layer that runs along {AXIS_NAMES[label[0]]} is not supported")
    if "T" in "".join(signal.axes):
        signal, trace.doubts = spread(signal, trace, "taking features"), trace.doubts + 10
    cells = np.moveaxis(signal.cells, axis, 0)
    one = relabelled(signal._replace(cells=np.moveaxis(cells[:1], 0, axis)), axis, "T")
    rows = Tensor(cells.reshape(len(cells), -1), ("", ""), True)
    if found := unflattened(rows, trace):
        return _columns_of(*found, one, trace)
    if (rows.cells == rows.cells[0]).all():
        return trace.signal(trace.whole(one).last().then(Repeat(len(cells))), one)
    return trace.signal(trace.whole(rows).last().then(Reshape(len(cells))), one)


def unflattened(rows: Tensor, trace: Trace) -> tuple[Stage, Any] | None:
    """The sequence, and its columns, of which each row is one of consecutive steps, if any."""
    numbers, _, columns = parts_of(rows.cells)
    flat = trace.stages[numbers[0]]
    if not (isinstance(flat.layer, Flatten) and flat.parent and (numbers == numbers[0]).all()):
        return None
    steps, columns = np.divmod(columns.reshape(rows.cells.shape), flat.parent.width)
    first, count = int(steps[0, 0]), len(steps)
    if (steps != first + np.arange(count)[:, None]).any() or (columns != columns[0]).any():
        return None
    whole = count == flat.parent.steps
    return flat.parent if whole else flat.parent.sliced(first, first + count), columns[0]


def only_along(signal: Tensor, axes: range, trace: Trace, action: str) -> Tensor:
    """With these axes as its features, for a layer that takes all features together."""
    if any("T" in signal.axes[axis] for axis in axes):
        signal = spread(signal, trace, action)
    for axis in axes:
        signal.require_plain(axis, action)
    others = [n for n, size in enumerate(signal.cells.shape) if size > 1 and n not in axes]
    if len(others) > 1 or (others and trace.steps_in(signal) != 1):
        raise ConversionError(f"{action} over some of the features is not supported")
    return folded(signal, others[0], trace) if others else signal


def repeated(signal: Tensor, axis: int, count: Any, trace: Trace) -> Tensor:
    """A vector at each of so many steps, along an axis of size 1."""
    if isinstance(count, Size) and count != trace.sizes["T"]:
        raise ConversionError("this use of the batch size or the steps is not supported")
    trace.needs_its_length |= count == trace.sizes["T"]
    layer = Repeat(None if isinstance(count, Size) else count)
    axes = tuple(label.replace("T", "") for label in signal.axes)
    like = relabelled(signal._replace(axes=axes), axis, "T")
    return trace.signal(trace.whole(signal).last().then(layer), like)


def one_step(tensor: Tensor, axis: int, index: Any, trace: Trace) -> Tensor:
    """One place along the batch or the steps, as an ordinary axis of size 1."""
    label, size = tensor.axes[axis], trace.shape(tensor)[axis]
    if tensor.signal and label == "T" and trace.is_sequence(tensor):
        trace.picks_a_step = True
        trace.needs_its_length |= size == 1 and index != -1
        moment = LAST_STEP if index in (-1, size - 1) else FIRST_STEP
        if moment == FIRST_STEP and index != 0:
            if isinstance(index, Size) or (isinstance(size, int) and not -size <= index < size):
                raise ConversionError("picking this step is not supported")
            tensor, moment = sliced(tensor, axis, (index, index + 1, 1), trace), LAST_STEP
        tensor = tensor._replace(cells=at_moment(tensor.cells, moment))
    elif (size != 1 and (tensor.signal or label != "T")) or (size == 1 and index not in (0, -1)):
        raise ConversionError(
            f"picking any {'step' if label == 'T' else 'row of the batch'} is not supported"
        )
    return relabelled(tensor, axis, "")


def sliced(signal: Tensor, axis: int, bounds: tuple[Any, Any, Any], trace: Trace) -> Tensor:
    """ONNX's start, end and step, along the signal's steps."""
    size, step = trace.steps_in(signal), bounds[2]
    start, stop = (_from_an_end(bound, size) for bound in bounds[:2])
    # A place counted from the start may have been counted from the example's end.
    trace.needs_its_length |= any(it is not None and it > 0 for it in (start, stop))
    if step > 0:
        start = start or None
    elif start == -1:
        start = None
    if (start is None and bounds[0] * step > 0 and abs(bounds[0]) > 1) or (
        stop is None and bounds[1] != size and bounds[1] * step < 0
    ):
        raise ConversionError("an empty slice is not supported")
    stage, columns = trace.read(signal)
    return _columns_of(stage.sliced(start, stop, step), columns, signal, trace)


def _from_an_end(bound: Any, size: Any) -> int | None:
    if not isinstance(bound, Size):
        return None if abs(bound) >= TO_THE_END else int(bound)
    offset = bound.plus - size.plus if isinstance(size, Size) else 1
    if offset > 0 or bound - offset != size:
        raise ConversionError("this use of the batch size or the steps is not supported")
    return offset or None


def rolled_up(signals: list[Tensor], trace: Trace) -> list[Tensor]:
    """Where the same layers were applied to step after step, with those applied to the sequence.

    Keras 3 writes TimeDistributed so. Each signal then has its own step's columns of one stage.
    """
    moments = np.concatenate([parts_of(it.cells)[1] for it in signals])
    if moments.max() >= FINAL_H or (len(signals) < 3 and moments.any()):
        return signals
    if any(len(set(parts_of(it.cells)[0])) != 1 or trace.is_sequence(it) for it in signals):
        return signals
    readings = [trace.read(signal) for signal in signals]
    origins = [_origin(reading.stage) for reading in readings]
    sequence, _, layers = origins[0]
    if not (sequence and isinstance(sequence.steps, int)) or len(signals) < min(sequence.steps, 3):
        return signals
    if any(it[0] is not sequence or not _alike(it[2], layers) for it in origins):
        return signals
    for layer in layers:
        sequence = sequence.then(layer)
    trace.needs_its_length = True
    flat, steps, width = sequence.flattened(), sequence.steps, sequence.width
    return [
        _columns_of(flat, step % steps * width + reading.columns, signal, trace)
        for signal, reading, (_, step, _) in zip(signals, readings, origins, strict=True)
    ]


def _origin(stage: Stage) -> tuple[Stage | None, int, list[Stepwise]]:
    """The sequence, the step of it and the layers from which a vector is made."""
    layers: list[Stepwise] = []
    while isinstance(stage.layer, Stepwise) and stage.parent:
        layers, stage = [stage.layer, *layers], stage.parent
    if not (isinstance(stage.layer, LastStep) and stage.parent) or stage.layer.final:
        return None, 0, []
    cut = stage.parent.layer
    if isinstance(cut, Slice1D) and (cut.stop, cut.step) == ((cut.start or 0) + 1, 1):
        return stage.parent.parent, cut.start or 0, layers
    return stage.parent, -1, layers


def _alike(some: list[Stepwise], others: list[Stepwise]) -> bool:
    return len(some) == len(others) and all(
        (type(one), one.activation, one.alpha) == (type(other), other.activation, other.alpha)
        and np.array_equal(one._table, other._table)
        for one, other in zip(some, others, strict=True)
    )
