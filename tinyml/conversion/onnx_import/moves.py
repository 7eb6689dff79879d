"""Nodes that only move elements. Each serves signals and constants alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np

from tinyml.conversion.onnx_import.nodes import Node
from tinyml.conversion.onnx_import.tensors import Size, Tensor, constant
from tinyml.conversion.onnx_import.trace import FIRST_STEP, LAST_STEP, Trace, at_moment
from tinyml.conversion.refusals import ConversionError

_TO_THE_END = 2**31 - 1


def transpose(node: Node, trace: Trace) -> Tensor:
    cells, axes, signal = node[0]
    order = node.attribute("perm", range(cells.ndim)[::-1])
    return Tensor(cells.transpose(order), tuple(axes[axis] for axis in order), signal)


def squeeze(node: Node, trace: Trace) -> Tensor:
    tensor, shape = node[0], trace.shape(node[0])
    chosen = node.extents("axes", 1) or [axis for axis, size in enumerate(shape) if size == 1]
    for axis in chosen:
        if shape[axis] != 1:
            tensor.require_plain(axis, "squeezing")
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
    if -1 in new:
        new[new.index(-1)] = math.prod(old) // (math.prod(new) * -1)
    return _reshaped(node[0], new, trace)


def flatten(node: Node, trace: Trace) -> Tensor:
    shape, axis = trace.shape(node[0]), node.attribute("axis", 1)
    return _reshaped(node[0], [math.prod(shape[:axis]), math.prod(shape[axis:])], trace)


def _reshaped(tensor: Tensor, shape: list[Any], trace: Trace) -> Tensor:
    """The batch or the steps survive as the axis of their size that has as much before it."""
    before: dict[str, Any] = {}
    total: Any = 1
    for label, size in zip(tensor.axes, tensor.cells.shape, strict=True):
        for letter in label:
            before[letter], total = total, total * trace.sizes[letter]
        total *= size
    if math.prod(shape) != total:
        raise ConversionError(f"it cannot reshape {trace.shape(tensor)} to {shape}")
    starts = list(zip(accumulate(shape, mul, initial=1), shape, strict=False))
    axes, sizes = [""] * len(shape), trace.sizes
    real = "".join(letter for letter in before if sizes[letter] != 1)
    together = len(real) == 2 and before[real[1]] == before[real[0]] * sizes[real[0]]
    if together and (both := (before[real[0]], sizes["B"] * sizes["T"])) in starts:
        axes[starts.index(both)], real = real, ""
    for letter in real:
        if (place := (before[letter], sizes[letter])) not in starts:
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


def _one_step(tensor: Tensor, axis: int, index: Any, trace: Trace) -> Tensor:
    """One place along the batch or the steps, as an ordinary axis of size 1."""
    label, cells = tensor.axes[axis], tensor.cells
    if tensor.signal and label == "T" and index in (0, -1, trace.sizes["T"] - 1):
        first = index == 0 and trace.sizes["T"] != 1
        cells, trace.picks_a_step = at_moment(cells, FIRST_STEP if first else LAST_STEP), True
    elif trace.shape(tensor)[axis] != 1 or index not in (0, -1):
        what = "step but the last" if label == "T" else "row of the batch"
        raise ConversionError(f"picking any {what} is not supported")
    axes = tuple("" if n == axis % cells.ndim else it for n, it in enumerate(tensor.axes))
    return Tensor(cells, axes, tensor.signal)


def gather(node: Node, trace: Trace) -> Tensor:
    tensor, indices = node[0], node[1].values()
    axis = range(tensor.cells.ndim)[node.attribute("axis", 0)]
    if tensor.axes[axis]:
        if indices.size != 1:
            tensor.require_plain(axis, "gathering")
        tensor, indices = (
            _one_step(tensor, axis, indices.item(), trace),
            np.zeros(indices.shape, int),
        )
    shape = tensor.cells.shape
    trace.spend((*shape[:axis], indices.size, *shape[axis + 1 :]))
    axes = (*tensor.axes[:axis], *[""] * indices.ndim, *tensor.axes[axis + 1 :])
    cells = np.asarray(tensor.cells.take(indices, axis), tensor.cells.dtype)
    return Tensor(cells, axes, tensor.signal)


def slice_(node: Node, trace: Trace) -> Tensor:
    tensor, starts = node[0], node.extents("starts", 1) or []
    ends = node.extents("ends", 2) or []
    axes = node.extents("axes", 3) or range(len(starts))
    steps = node.extents("steps", 4) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = trace.shape(tensor)[axis]
        if not tensor.axes[axis]:
            index = [slice(None)] * tensor.cells.ndim
            # Going backwards from before the start, ONNX takes the first element and Python none.
            index[axis] = slice(max(start, -size), end, step)
            tensor = tensor._replace(cells=tensor.cells[tuple(index)])
            continue
        fixed = not isinstance(size, Size)
        to_end = end == size or (isinstance(end, int) and end >= (size if fixed else _TO_THE_END))
        if step == 1 and start == 0 and to_end:
            continue
        if step != 1 or not ((start, end) == (0, 1) or (to_end and start in (-1, size - 1))):
            tensor.require_plain(axis, "a slice other than the last step")
        tensor = _one_step(tensor, axis, start, trace)
    return tensor


def split(node: Node, trace: Trace) -> list[Tensor]:
    tensor, axis = node[0], node.attribute("axis", 0)
    tensor.require_plain(axis, "splitting")
    count = node.attribute("num_outputs", node.output_count)
    sizes = node.extents("split", 1) or [-(-tensor.cells.shape[axis] // count)] * node.output_count
    pieces = np.split(tensor.cells, np.cumsum(sizes[:-1], dtype=int), axis)
    return [tensor._replace(cells=piece) for piece in pieces]


def concat(node: Node, trace: Trace) -> Tensor:
    tensors, axis = node.inputs, node.attribute("axis")
    if len({it.signal for it in tensors}) > 1:
        raise ConversionError("joining constants to the input's values is not supported")
    first = tensors[0]
    for tensor in tensors[1:]:
        for n, (one, other) in enumerate(zip(first.axes, tensor.axes, strict=True)):
            if one != other and not trace.shape(first)[n] == trace.shape(tensor)[n] == 1:
                raise ConversionError("joining rows to steps or features is not supported")
        if trace.shape(tensor)[axis] != 1 or tensor.axes[axis] == "T":
            tensor.require_plain(axis, "joining")
    axes = list(first.axes)
    if len(tensors) > 1 and axes[axis]:
        if axes[axis] != "B" or trace.sizes["B"] != 1:
            first.require_plain(axis, "joining")
        axes[axis] = ""
    trace.spend([sum(it.cells.size for it in tensors)])
    return Tensor(np.concatenate([it.cells for it in tensors], axis), tuple(axes), first.signal)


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
    if tensor.signal:
        raise ConversionError("repeating the input's values is not supported")
    axes = list(tensor.axes)
    for axis, count in enumerate(counts):
        if count != 1:
            tensor.require_plain(axis, "repeating")
            axes[axis] = trace.label_of(count)
            if axes[axis] and tensor.cells.shape[axis] != 1:
                raise ConversionError("a constant that differs between rows is not supported")
    counts = [1 if label else count for label, count in zip(axes, counts, strict=True)]
    trace.spend([*counts, tensor.cells.size])
    return Tensor(np.tile(tensor.cells, counts), tuple(axes))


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
