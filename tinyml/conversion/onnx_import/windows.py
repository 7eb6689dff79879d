"""Nodes that convolve, pool or pad along the steps, or reduce an axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml.conversion.onnx_import import stepwise
from tinyml.conversion.onnx_import.nodes import Node
from tinyml.conversion.onnx_import.steps import folded, relabelled
from tinyml.conversion.onnx_import.tensors import Tensor
from tinyml.conversion.onnx_import.trace import Trace
from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage, ungrouped
from tinyml.models.layers.convolution import Conv1D, Pool1D
from tinyml.models.layers.reshaping import Reshape
from tinyml.runtime.arrays import as_floats


def _along_steps(node: Node, sizes: list[int], trace: Trace) -> tuple[Tensor, dict[str, Any]]:
    """The input with steps on the one axis along which windows slide, and how they do.

    TensorFlow writes a layer of one dimension as one of two, of which one has size 1.
    """
    x, count = node[0], len(sizes)
    shape = trace.shape(x)
    if not x.signal or len(shape) != 2 + count:
        raise ConversionError("its input is not a sequence made from the graph's")
    strides, dilations = (node.attribute(name, [1] * count) for name in ("strides", "dilations"))
    pads = node.attribute("pads", [0] * 2 * count)
    real = [n for n in range(count) if (shape[2 + n], sizes[n], *pads[n::count]) != (1, 1, 0, 0)]
    if len(real) > 1:
        raise ConversionError("a window of two dimensions is not supported")
    n = real[0] if real else max(range(count), key=lambda n: x.axes[2 + n] == "T")
    if shape[0] != 1 and x.axes[0] != "B":
        raise ConversionError("a window within each step, or across rows, is not supported")
    x = folded(x, 2 + n, trace)
    if x.axes[1] and shape[1] != 1:
        x.require_plain(1, "taking channels")
    padding: Any = node.require("auto_pad", "NOTSET", "VALID", "SAME_UPPER")
    padding = "same" if padding == "SAME_UPPER" else tuple(pads[n::count])
    return x, {"size": sizes[n], "stride": strides[n], "dilation": dilations[n], "padding": padding}


def _channels(stage: Stage, like: Tensor, trace: Trace) -> Tensor:
    cells = trace.identities(stage).reshape(1, -1, *[1] * (like.cells.ndim - 2))
    return relabelled(like._replace(cells=cells), 1, "")


def convolution(node: Node, trace: Trace) -> Tensor:
    weight = as_floats(node[1].numbers(), "W")
    bias = as_floats(node[2].numbers(), "B") if node.optional(2) else None
    sizes = node.require("kernel_shape", list(weight.shape[2:]))
    x, window = _along_steps(node, sizes, trace)
    groups = node.attribute("group", 1)
    trace.spend([weight.size, groups])
    weight = ungrouped(weight.reshape(*weight.shape[:2], window.pop("size")), groups)
    return _channels(trace.whole(x).then(Conv1D.from_weights(weight, bias, **window)), x, trace)


def transposed_convolution(node: Node, trace: Trace) -> Tensor:
    node.require("group", 1)
    weight = as_floats(node[1].numbers(), "W")
    bias = as_floats(node[2].numbers(), "B") if node.optional(2) else None
    x, window = _along_steps(node, node.require("kernel_shape", list(weight.shape[2:])), trace)
    size, stride, dilation, padding = window.values()
    if dilation != 1 or padding == "same":
        raise ConversionError("a dilation or auto_pad is not supported")
    stage, trace.needs_its_length = trace.whole(x), True
    extra = sum(node.attribute("output_padding", [])) - sum(padding)
    steps = (stage.fixed_steps() - 1) * stride + size + extra
    weight = weight.reshape(*weight.shape[:2], size).swapaxes(0, 1)
    return _channels(stage.convolved_backwards(weight, bias, stride, padding[0], steps), x, trace)


def pool(node: Node, trace: Trace) -> Tensor:
    node.require("storage_order", 0)
    x, window = _along_steps(node, node.attribute("kernel_shape"), trace)
    size, stride, dilation, padding = window.values()
    rounds_up, stage = node.attribute("ceil_mode", 0), trace.whole(x)
    if dilation != 1:
        raise ConversionError("a dilated pooling is not supported")
    # An adaptive pooling is written with its example's length.
    trace.needs_its_length |= size == stage.steps
    if node.attribute("count_include_pad", 0) and padding != (0, 0):
        if rounds_up or padding == "same":
            raise ConversionError("count_include_pad is supported only with plain pads")
        stage, padding = stage.padded(*padding), (0, 0)
    if rounds_up and padding != "same":  # The last window must still start on a real step.
        padding = padding[0], min(padding[1] + stride - 1, size - 1)
    kind = "max" if node.kind == "MaxPool" else "average"
    return _channels(stage.then(Pool1D(kind, size, stride=stride, padding=padding)), x, trace)


def pad(node: Node, trace: Trace) -> Tensor:
    mode = "replicate" if node.require("mode", "constant", "edge") == "edge" else "zeros"
    x, pads, filling = node[0], node.extents("pads", 1) or [], node.optional(2)
    if node.attribute("value", 0) or (filling and filling.numbers().any()):
        raise ConversionError("padding with anything but zeros is not supported")
    axes = node.extents("axes", 3) or range(x.cells.ndim)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if before or after:
            x = folded(x, axis, trace)
            x = trace.signal(trace.whole(x).padded(before, after, mode=mode), x)
    return x


def reduce(node: Node, trace: Trace) -> Tensor:
    x, rank = node[0], node[0].cells.ndim
    if node.kind.startswith("Global"):
        axes, keep = list(range(2, rank)), True
    else:
        node.require("noop_with_empty_axes", 0)
        chosen, keep = node.extents("axes", 1) or range(rank), node.attribute("keepdims", 1)
        axes = [range(rank)[axis] for axis in chosen]
    if node.kind == "ReduceSumSquare":
        x = stepwise.by_formula(np.square, [x], trace)
    for axis in axes:
        x = _reduced(x, axis, _REDUCTIONS[node.kind], trace)
    if keep:
        return x
    kept = tuple(label for axis, label in enumerate(x.axes) if axis not in axes)
    return Tensor(x.cells.squeeze(tuple(axes)), kept, True)


def _reduced(x: Tensor, axis: int, kind: str, trace: Trace) -> Tensor:
    size, label = trace.shape(x)[axis], x.axes[axis]
    if size == 1 and label != "T":
        trace.doubts += bool(label)
        return x
    if label != "T":
        x.require_plain(axis, "a reduction")
    if label != "T" and kind != "max":
        order = [*(n for n in range(x.cells.ndim) if n != axis), axis]
        weight = np.full((1, size), 1 / size if kind == "average" else 1, trace.read(x).stage.dtype)
        return stepwise.product(x.transposed(order), weight, trace).transposed(np.argsort(order))
    x = folded(x, axis, trace)
    trace.picks_a_step = True
    stage = trace.whole(x)
    if kind == "sum" and isinstance(size, int) and not isinstance(trace.sizes["T"], int):
        stage = stage.flattened().then(Reshape(size))  # Refuses a slice of too short an input.
    stage = stage.then(Pool1D("max" if kind == "max" else "average")) if stage.has_steps else stage
    if kind == "sum":
        if not isinstance(size, int):
            raise ConversionError("a sum along the steps is not supported if their number is open")
        stage, trace.needs_its_length = stage.rescaled(factor=size), True
    return relabelled(trace.signal(stage, x), axis, "")


_REDUCTIONS = {
    "GlobalAveragePool": "average",
    "GlobalMaxPool": "max",
    "ReduceMax": "max",
    "ReduceMean": "average",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum",
}
OPERATIONS: dict[str, Callable[[Node, Trace], Tensor]] = {
    **dict.fromkeys(_REDUCTIONS, reduce),
    "AveragePool": pool,
    "Conv": convolution,
    "ConvTranspose": transposed_convolution,
    "MaxPool": pool,
    "Pad": pad,
}
