"""Nodes that only move elements. Each serves signals and constants alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from operator import mul
from typing import Any

import numpy as np

from tinyml.conversion.onnx_import import steps
from tinyml.conversion.onnx_import.nodes import Node
from tinyml.conversion.onnx_import.tensors import Size, Tensor, constant
from tinyml.conversion.onnx_import.trace import Trace
from tinyml.conversion.refusals import ConversionError


def transpose(node: Node, trace: Trace) -> Tensor:
    return node[0].transposed(node.attribute("perm", range(node[0].cells.ndim)[::-1]))


def squeeze(node: Node, trace: Trace) -> Tensor:
    tensor, shape = node[0], trace.shape(node[0])
    chosen = node.extents("axes", 1) or [axis for axis, size in enumerate(shape) if size == 1]
    for axis in chosen:
        if shape[axis] != 1:
            tensor.require_plain(axis, "squeezing")
        trace.needs_its_length |= tensor.axes[axis] == "T" and trace.sizes["T"] == 1
    gone = {axis % len(shape) for axis in chosen}
    axes = tuple(label for axis, label in enumerate(tensor.axes) if axis not in gone)
    return Tensor(tensor.cells.squeeze(tuple(gone)), axes, tensor.signal)


def unsqueeze(node: Node, trace: Trace) -> Tensor:
    chosen = tuple(node.extents("axes", 1) or ())
    cells, old = np.expand_dims(node[0].cells, chosen), iter(node[0].axes)
    new = {axis % cells.ndim for axis in chosen}
    axes = tuple("" if axis in new else next(old) for axis in range(cells.ndim))
    return Tensor(cells, axes, node[0].signal)


def reshape(node: Node, trace: Trace) -> Tensor:
    old, new = trace.shape(node[0]), node[1].extents()
    if not node.attribute("allowzero", 0):
        new = [old[axis] if size == 0 else size for axis, size in enumerate(new)]
    # As it joins a layer's directions, PyTorch's newer exporter may write the example's length
    # although the input's is open. Such a file is valid at that length alone.
    joins = node[0].axes == ("T", "B", "", "") and new[2:] == [old[2] * old[3]]
    if joins and isinstance(old[0], Size) and isinstance(new[0], int) and new[0] > 1:
        new[0] = old[0]
    trace.needs_its_length |= node[0].signal and trace.sizes["T"] == 1 and not joins
    return _reshaped(node[0], new, trace)


def flatten(node: Node, trace: Trace) -> Tensor:
    shape, axis = trace.shape(node[0]), node.attribute("axis", 1)
    trace.needs_its_length |= node[0].signal and trace.sizes["T"] == 1
    return _reshaped(node[0], [math.prod(shape[:axis]), -1], trace)


def _reshaped(tensor: Tensor, shape: list[Any], trace: Trace) -> Tensor:
    """The batch or the steps survive as the axis of their size that has as much before it."""
    sizes = trace.sizes | {"T": trace.steps_in(tensor)}
    if isinstance(own := sizes["T"], Size):  # Products need a plain symbol, and not T - 2.
        shape, sizes["T"] = [Size("T") if it == own else it for it in shape], Size("T")
    before: dict[str, Any] = {}
    total: Any = 1
    for label, size in zip(tensor.axes, tensor.cells.shape, strict=True):
        for letter in label:
            before[letter], total = total, total * sizes[letter]
        total *= size
    if -1 in shape:
        shape = [total // (math.prod(shape) * -1) if it == -1 else it for it in shape]
    if math.prod(shape) != total:
        trace.fits_one_row = sizes["B"] != 1 and math.prod(shape) * Size("B") == total
        raise ConversionError(f"it cannot reshape {trace.shape(tensor)} to {shape}")
    starts = list(zip(accumulate(shape, mul, initial=1), shape, strict=False))
    axes = [""] * len(shape)
    real = "".join(letter for letter in before if sizes[letter] != 1)
    together = len(real) == 2 and before[real[1]] == before[real[0]] * sizes[real[0]]
    if together and (both := (before[real[0]], sizes["B"] * sizes["T"])) in starts:
        axes[starts.index(both)], real = real, ""
    for letter in real:
        if (place := (before[letter], sizes[letter])) not in starts:
            if letter == "T" and "T" in tensor.axes:
                return _reshaped(steps.spread(tensor, trace, "a reshape"), shape, trace)
            if letter == "T" and "BT" in tensor.axes:
                return _reshaped(_apart(tensor, tensor.axes.index("BT")), shape, trace)
            raise ConversionError("a reshape that mixes rows, steps and features is not supported")
        axes[starts.index(place)] = letter

    # A batch of one, or a single step, may go on any axis of size 1, or on none.
    letters = "" if not tensor.signal else "BT" if trace.is_sequence(tensor) else "B"
    for letter in dict.fromkeys([*before, *letters]):
        free = [n for n, size in enumerate(shape[:-1] or shape) if size == 1 and not axes[n]]
        if sizes[letter] == 1 and free:
            same = [axis for axis in free if starts[axis][0] == before.get(letter)]
            axes[(same or free)[0]] = letter
    cells = tensor.cells.reshape([1 if label else n for label, n in zip(axes, shape, strict=True)])
    return Tensor(cells, tuple(axes), tensor.signal)


def _apart(tensor: Tensor, axis: int) -> Tensor:
    """With the batch and the steps on an axis each."""
    axes = (*tensor.axes[:axis], *tensor.axes[axis], *tensor.axes[axis + 1 :])
    return Tensor(np.expand_dims(tensor.cells, axis), axes, tensor.signal)


def gather(node: Node, trace: Trace) -> Tensor:
    tensor, indices = node[0], node[1].values()
    axis = range(tensor.cells.ndim)[node.attribute("axis", 0)]
    if tensor.axes[axis] and indices.size == 1:
        tensor = steps.one_step(tensor, axis, indices.item(), trace)
        indices = np.zeros(indices.shape, int)
    elif tensor.axes[axis] == "T":
        tensor = steps.spread(tensor, trace, "gathering")
    tensor.require_plain(axis, "gathering")
    shape = tensor.cells.shape
    trace.spend((*shape[:axis], indices.size, *shape[axis + 1 :]))
    axes = (*tensor.axes[:axis], *[""] * indices.ndim, *tensor.axes[axis + 1 :])
    cells = np.asarray(tensor.cells.take(indices, axis), tensor.cells.dtype)
    return Tensor(cells, axes, tensor.signal)


def slice_(node: Node, trace: Trace) -> Tensor:
    tensor, starts = node[0], node.extents("starts", 1) or []
    ends = node.extents("ends", 2) or []
    axes = node.extents("axes", 3) or range(len(starts))
    strides = node.extents("steps", 4) or [1] * len(starts)
    for axis, *bounds in zip(axes, starts, ends, strides, strict=True):
        tensor = _sliced(tensor, axis, *bounds, trace=trace)
    return tensor


def _sliced(tensor: Tensor, axis: int, start: Any, end: Any, step: Any, *, trace: Trace) -> Tensor:
    size, label = trace.shape(tensor)[axis], tensor.axes[axis]
    if not label:
        index = [slice(None)] * tensor.cells.ndim
        # Going backwards from before the start, ONNX takes the first element and Python none.
        index[axis] = slice(max(start, -size), end, step)
        return tensor._replace(cells=tensor.cells[tuple(index)])
    is_open = isinstance(end, int) and end >= steps.TO_THE_END
    to_end = is_open or end == size or (type(end) is type(size) is int and end > size)
    if step == 1 and start == 0 and to_end:
        trace.needs_its_length |= label == "T" and not is_open
        return tensor
    if step == 1 and to_end and start in (-1, size - 1):
        return steps.one_step(tensor, axis, start, trace)
    if step == 1 and isinstance(start, int) and end == start + 1 != 0 and size != 1:
        return steps.one_step(tensor, axis, start, trace)
    if label == "T" and tensor.signal and trace.is_sequence(tensor):
        return steps.sliced(tensor, axis, (start, end, step), trace)
    if size != 1 or not range(1)[max(start, -1) : end : step]:
        tensor.require_plain(axis, "a slice")
    trace.doubts += 1
    return tensor


def split(node: Node, trace: Trace) -> list[Tensor]:
    tensor, axis = node[0], node.attribute("axis", 0)
    size, count = trace.shape(tensor)[axis], node.attribute("num_outputs", node.output_count)
    if tensor.axes[axis] != "T" or not isinstance(size, int):
        tensor.require_plain(axis, "splitting")
    trace.needs_its_length |= tensor.axes[axis] == "T"
    sizes = node.extents("split", 1) or [-(-size // count)] * node.output_count
    cuts = [0, *accumulate(sizes[:-1]), size]
    return [_sliced(tensor, axis, *bounds, 1, trace=trace) for bounds in pairwise(cuts)]


def concat(node: Node, trace: Trace) -> Tensor:
    tensors, axis = node.inputs, node.attribute("axis")
    if len(tensors) == 1:
        return tensors[0]
    if len({it.signal for it in tensors}) > 1:
        raise ConversionError("joining constants to the input's values is not supported")
    if tensors[0].signal:
        tensors = steps.rolled_up(tensors, trace)
        places = {it.axes.index("T") if "T" in it.axes else None for it in tensors}
        single = all(trace.steps_in(it) == 1 for it in tensors)
        if axis % tensors[0].cells.ndim in places or (len(places) > 1 and not single):
            tensors = [steps.spread(it, trace, "joining") for it in tensors]
    first = tensors[0]
    for tensor in tensors:
        for n, (one, other) in enumerate(zip(first.axes, tensor.axes, strict=True)):
            if one != other and not trace.shape(first)[n] == trace.shape(tensor)[n] == 1:
                raise ConversionError("joining rows to steps or features is not supported")
        if trace.shape(tensor)[axis] != 1:
            tensor.require_plain(axis, "joining")
    trace.spend([sum(it.cells.size for it in tensors)])
    joined = first._replace(cells=np.concatenate([it.cells for it in tensors], axis))
    return steps.relabelled(joined, axis, "")


def expand(node: Node, trace: Trace) -> Tensor:
    return expanded(node[0], node[1].extents(), trace)


def expanded(tensor: Tensor, shape: list[Any], trace: Trace) -> Tensor:
    tensor = with_rank(tensor, len(shape))
    shape = [1] * (tensor.cells.ndim - len(shape)) + shape
    pairs = list(zip(trace.shape(tensor), shape, strict=True))
    if any(old != 1 and new not in (1, old) for old, new in pairs):
        raise ConversionError(f"it cannot expand {trace.shape(tensor)} to {shape}")
    return _repeated(tensor, [new if old == 1 else 1 for old, new in pairs], trace)


def tile(node: Node, trace: Trace) -> Tensor:
    return _repeated(node[0], node[1].extents(), trace)


def _repeated(tensor: Tensor, counts: list[Any], trace: Trace) -> Tensor:
    if all(count == 1 for count in counts):
        return tensor
    along = [axis for axis, count in enumerate(counts) if count != 1]
    if tensor.signal and trace.steps_in(tensor) == 1 and len(along) == 1:
        size, label = trace.shape(tensor)[along[0]], tensor.axes[along[0]]
        if size == 1 and tensor.cells.size > 1 and label != "B":
            return steps.repeated(tensor, along[0], counts[along[0]], trace)
    if tensor.signal and any(tensor.axes[axis] == "T" for axis in along):
        tensor = steps.spread(tensor, trace, "repeating")
    axes = list(tensor.axes)
    for axis, count in enumerate(counts):
        if count != 1:
            if trace.shape(tensor)[axis] != 1:
                tensor.require_plain(axis, "repeating")
            axes[axis] = trace.label_of(count)
            if axes[axis] and tensor.signal:
                if axes[axis] == "T" and len(along) == 1 and trace.steps_in(tensor) == 1:
                    return steps.repeated(tensor, axis, count, trace)
                raise ConversionError("repeating the input's values for each row is not supported")
            trace.needs_its_length |= tensor.signal
            if axes[axis] and tensor.cells.shape[axis] != 1:
                raise ConversionError("a constant that differs between rows is not supported")
    counts = [1 if label else count for label, count in zip(axes, counts, strict=True)]
    trace.spend([*counts, tensor.cells.size])
    return Tensor(np.tile(tensor.cells, counts), tuple(axes), tensor.signal)


def with_rank(tensor: Tensor, rank: int) -> Tensor:
    """With axes of size 1 in front, as broadcasting adds them."""
    extra = max(rank - tensor.cells.ndim, 0)
    cells = tensor.cells.reshape((1,) * extra + tensor.cells.shape)
    return Tensor(cells, ("",) * extra + tensor.axes, tensor.signal)


def shape_of(node: Node, trace: Trace) -> Tensor:
    shape = trace.shape(node[0])[node.attribute("start", 0) : node.attribute("end", None)]
    return constant(
        np.array(shape, object if any(isinstance(n, Size) for n in shape) else np.int64)
    )


def dropout(node: Node, trace: Trace) -> Tensor:
    node.attribute("ratio", None), node.attribute("seed", None)
    if (training := node.optional(2)) and training.numbers().any():
        raise ConversionError("training_mode is not supported: export the model in eval mode")
    return node[0]


OPERATIONS: dict[str, Callable[[Node, Trace], Tensor | list[Tensor]]] = {
    "Concat": concat,
    "Dropout": dropout,
    "Expand": expand,
    "Flatten": flatten,
    "Gather": gather,
    "Identity": lambda node, trace: node[0],
    "Reshape": reshape,
    "Shape": shape_of,
    "Slice": slice_,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}
