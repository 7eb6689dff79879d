"""Nodes that compute on signals one step at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml.conversion.onnx_import import steps
from tinyml.conversion.onnx_import.formulas import formula, recognised
from tinyml.conversion.onnx_import.moves import with_rank
from tinyml.conversion.onnx_import.nodes import Node
from tinyml.conversion.onnx_import.tensors import AXIS_NAMES, Array, Tensor, constant
from tinyml.conversion.onnx_import.trace import Trace, parts_of
from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage, summed
from tinyml.models.layers.dense import Dense
from tinyml.models.layers.normalization import LayerNorm
from tinyml.models.layers.reshaping import Sort
from tinyml.runtime.arrays import Floats, as_floats

# An operator's activation, and its default alpha.
ACTIVATIONS: dict[str, tuple[str, float | None]] = {
    "Elu": ("elu", 1.0),
    "Exp": ("exponential", None),
    "HardSigmoid": ("hard_sigmoid", 0.2),
    "LeakyRelu": ("leaky_relu", 0.01),
    "Relu": ("relu", None),
    "Selu": ("selu", None),
    "Sigmoid": ("sigmoid", None),
    "Softplus": ("softplus", None),
    "Softsign": ("softsign", None),
    "Tanh": ("tanh", None),
}
# A bound is applied as a shifted ReLU, which rounds in proportion to the shift.
_LARGEST_BOUND = 16
# Up to so many products by one matrix are one larger product. More become steps.
_MOST_COPIES = 4
# Arithmetic that is no layer, but may be part of one.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Div": np.divide,
    "Erf": np.vectorize(math.erf),
    "Greater": np.greater,
    "Less": np.less,
    "Log": np.log,
    "Mul": np.multiply,
    "Pow": np.power,
    "Reciprocal": lambda x: 1 / x,
    "Sqrt": np.sqrt,
    "Where": np.where,
}


def _broadcast(tensors: list[Tensor], trace: Trace) -> list[Tensor]:
    """With one rank, and each signal with the axes and the cells' shape of the result."""
    rank = max(it.cells.ndim for it in tensors)
    tensors = [with_rank(it, rank) for it in tensors]
    signals = [it for it in tensors if it.signal]
    sequences = [it for it in signals if trace.steps_in(it) != 1]
    along = {n for it in sequences for n, label in enumerate(it.axes) if "T" in label}
    if len(along) > 1 or any(_varies(it, axis, trace) for it in tensors for axis in along):
        tensors = [steps.spread(it, trace, "arithmetic") if it.signal else it for it in tensors]
        return _broadcast(tensors, trace)
    for axis in along:  # A vector meets each step.
        count = trace.steps_in(sequences[0])
        tensors = [
            steps.repeated(it, axis, count, trace) if it.signal and trace.steps_in(it) == 1 else it
            for it in tensors
        ]
    signals = [it for it in tensors if it.signal]
    axes, shape = list(signals[0].axes), list(signals[0].cells.shape)
    for axis in range(rank):
        sizes = [trace.shape(it)[axis] for it in signals]
        labels = {it.axes[axis] for it, n in zip(signals, sizes, strict=True) if n != 1}
        if len(labels) > 1 or (any(labels) and 1 in sizes):
            raise ConversionError("broadcasting rows against steps or features is not supported")
        if not any(labels):
            if any(it.axes[axis] and trace.shape(it)[axis] != 1 for it in tensors):
                raise ConversionError("broadcasting the input's values is not supported")
            shape[axis] = max(it.cells.shape[axis] for it in tensors)
            axes[axis] = axes[axis] if shape[axis] == 1 else ""
    trace.spend([len(signals), *shape])
    return [
        Tensor(np.broadcast_to(it.cells, shape), tuple(axes), True) if it.signal else it
        for it in tensors
    ]


def _varies(tensor: Tensor, axis: int, trace: Trace) -> bool:
    """Whether it tells apart the steps that another tensor has along this axis."""
    cells = tensor.cells
    return cells.shape[axis] > 1 and (tensor.signal or bool((cells != cells.take([0], axis)).any()))


def _for_each_cell(tensor: Tensor, signal: Tensor) -> Floats:
    return np.broadcast_to(alike_along(tensor, signal.axes), signal.cells.shape).ravel()


def _rescaled(signal: Tensor, trace: Trace, **options: Any) -> Tensor:
    """`options` are Rescale's, with a tensor for each that must be broadcast."""
    names = [name for name, it in options.items() if isinstance(it, Tensor)]
    signal, *tensors = _broadcast([signal, *(options[name] for name in names)], trace)
    options |= {name: _for_each_cell(it, signal) for name, it in zip(names, tensors, strict=True)}
    return trace.signal(trace.whole(signal).rescaled(**options), signal)


def _stages_of(signals: list[Tensor], trace: Trace) -> list[Stage]:
    stages = [trace.whole(signal) for signal in signals]
    return stages if all(it.has_steps for it in stages) else [it.last() for it in stages]


def by_formula(function: Callable[..., Array], operands: list[Tensor], trace: Trace) -> Tensor:
    operands = _broadcast(operands, trace)
    signals = [it for it in operands if it.signal]
    constants = [None if it.signal else _for_each_cell(it, signals[0]) for it in operands]

    def of_signals(*values: Array) -> Array:
        given = iter(values)
        return function(*(next(given) if it is None else it.astype(float) for it in constants))

    return trace.signal(formula(of_signals, _stages_of(signals, trace), trace), signals[0])


def alike_along(tensor: Tensor, axes: tuple[str, ...]) -> Floats:
    """A constant's values for any one row and step. A graph of fixed sizes spells them out."""
    values = constant(tensor.cells).numbers()
    for axis, label in enumerate(axes):
        if label:
            first = values.take([0], axis)
            if (values != first).any():
                where = AXIS_NAMES[label[0]]
                raise ConversionError(f"a constant that varies along {where} is not supported")
            values = first
    return as_floats(values, "a constant")


def arithmetic(node: Node, trace: Trace) -> Tensor:
    left, right = node[0], node[1]
    if right.signal and (node.kind == "Div" or (left.signal and node.kind == "Mul")):
        return by_formula(_FORMULAS[node.kind], [left, right], trace)
    if left.signal and right.signal:
        return _sum(left, right, -1 if node.kind == "Sub" else 1, trace)
    signal, other = (left, right) if left.signal else (right, left)
    dtype = as_floats(constant(other.cells).numbers(), "a constant").dtype
    if node.kind == "Div":
        if not other.cells.all():
            raise ConversionError("dividing by zero is not supported")
        other = other._replace(cells=np.asarray(1 / other.cells.astype(float)))
    role = {"Add": "offset", "Sub": "mean", "Mul": "factor", "Div": "factor"}[node.kind]
    sign = {"factor": -1.0} if node.kind == "Sub" and right.signal else {}
    return _rescaled(signal, trace, dtype=dtype, **{role: other}, **sign)


def _sum(left: Tensor, right: Tensor, sign: int, trace: Trace) -> Tensor:
    left, right = _broadcast([left, right], trace)
    both = Tensor(np.stack([left.cells, right.cells]), ("", *left.axes), True)
    if len(np.unique(parts_of(both.cells)[0])) == 1 and left.cells.size <= 2**10:
        # As when a bidirectional layer's halves are summed.
        identity = np.eye(left.cells.size, dtype=trace.read(left).stage.dtype)
        stage, weight = trace.weighted(np.hstack([identity, sign * identity]), both)
        return trace.signal(stage.then(Dense.from_weights(weight)), left)
    one, other = _stages_of([left, right], trace)
    total = summed(one, other if sign > 0 else other.rescaled(factor=-1.0))
    return trace.signal(recognised(total, trace), left)


def product(signal: Tensor, weight: Floats, trace: Trace) -> Tensor:
    """`signal @ weight.T`."""
    if signal.axes[-1] == "T" and trace.shape(signal)[-1] != 1:
        signal = steps.spread(signal, trace, "a product")
    if trace.shape(signal)[-1] != 1:
        signal.require_plain(-1, "a product")
    outer = signal.cells.shape[:-1]
    if math.prod(outer) > _MOST_COPIES and trace.steps_in(signal) == 1:
        signal = steps.folded(signal, int(np.argmax(outer)), trace)
    outer = signal.cells.shape[:-1]
    copies = math.prod(outer)
    trace.spend((copies, copies, weight.size))
    if copies > 1:
        weight = np.kron(np.eye(copies, dtype=weight.dtype), weight)
    stage, weight = trace.weighted(weight, signal)
    cells = trace.identities(stage.then(Dense.from_weights(weight))).reshape(*outer, -1)
    return Tensor(cells, (*signal.axes[:-1], ""), True)


def _weights(tensor: Tensor, *ranks: int) -> Floats:
    if tensor.signal or tensor.cells.ndim not in ranks:
        raise ConversionError("only a product of the input's values by a matrix is supported")
    return as_floats(tensor.numbers(), "weights")


def matmul(node: Node, trace: Trace) -> Tensor:
    weight = _weights(node[1], 1, 2)
    cells, axes, _ = result = product(node[0], np.atleast_2d(weight.T), trace)
    return result if weight.ndim == 2 else Tensor(cells[..., 0], axes[:-1], True)


def gemm(node: Node, trace: Trace) -> Tensor:
    signal, weight = node[0], _weights(node[1], 2)
    if not signal.signal:
        raise ConversionError("a bias that depends on the input is not supported")
    if node.attribute("transA", 0):
        signal = Tensor(signal.cells.T, signal.axes[::-1], True)
    weight = node.attribute("alpha", 1.0) * (weight if node.attribute("transB", 0) else weight.T)
    result, beta = product(signal, weight, trace), node.attribute("beta", 1.0)
    if (bias := node.optional(2)) is None:
        return result
    return _rescaled(result, trace, offset=constant(beta * bias.numbers()))


def activation(node: Node, trace: Trace) -> Tensor:
    name, alpha = ACTIVATIONS[node.kind]
    if node.kind == "HardSigmoid":
        node.require("beta", 0.5)
    if node.kind == "Selu":
        node.require("alpha", float(np.float32(1.6732632423543772)))
        node.require("gamma", float(np.float32(1.0507009873554805)))
    return _rescaled(
        node[0], trace, activation=name, alpha=alpha and node.attribute("alpha", alpha)
    )


def gelu(node: Node, trace: Trace) -> Tensor:
    exact = node.require("approximate", "none", "tanh") == "none"
    return _rescaled(node[0], trace, activation="gelu" if exact else "gelu_tanh")


def swish(node: Node, trace: Trace) -> Tensor:
    node.require("alpha", 1.0)
    return _rescaled(node[0], trace, activation="silu")


def softmax(node: Node, trace: Trace) -> Tensor:
    signal, old = node[0], node.file.opset < 13
    axis = range(signal.cells.ndim)[node.attribute("axis", 1 if old else -1)]
    over = range(axis, signal.cells.ndim if old else axis + 1)  # It once took all later axes too.
    signal = steps.only_along(signal, over, trace, "a softmax")
    name = "softmax" if node.kind == "Softmax" else "log_softmax"
    return _rescaled(signal, trace, activation=name)


def layer_normalization(node: Node, trace: Trace) -> Tensor:
    node.attribute("stash_type", None)
    over = range(node[0].cells.ndim)[node.attribute("axis", -1) :]
    signal = steps.only_along(node[0], over, trace, "a normalisation")
    tensors = {"weight": node[1]} | ({"bias": node[2]} if node.optional(2) else {})
    options = {
        name: _for_each_cell(with_rank(constant(it.numbers()), signal.cells.ndim), signal)
        for name, it in tensors.items()
    }
    epsilon, dtype = node.attribute("epsilon", 1e-5), options["weight"].dtype
    layer = LayerNorm(signal.cells.size, epsilon=epsilon, dtype=dtype, **options)
    return trace.signal(trace.whole(signal).then(layer), signal)


def top_k(node: Node, trace: Trace) -> Tensor:
    """Only as a sort: all the values along the last axis, rising, and not their places."""
    signal, axis = node[0], node.attribute("axis", -1)
    size, last = trace.shape(signal)[-1], signal.cells.ndim - 1
    rises = not node.attribute("largest", 1) and node.attribute("sorted", 1)
    if not rises or axis not in (-1, last) or node.extents("k", 1) != [size]:
        raise ConversionError("only a rising sort of the whole last axis is supported")
    signal.require_plain(-1, "a sort")
    return trace.signal(trace.whole(signal).then(Sort(signal.cells.size, size)), signal)


def prelu(node: Node, trace: Trace) -> Tensor:
    signal, slopes = _broadcast([node[0], constant(node[1].numbers())], trace)
    return trace.signal(trace.whole(signal).with_slopes(_for_each_cell(slopes, signal)), signal)


def clip(node: Node, trace: Trace) -> Tensor:
    if node.kind == "Clip":
        signal, given = node[0], (node.optional(1), node.optional(2))
    elif len(node.inputs) == 2:
        signal, other = sorted(node.inputs, key=lambda tensor: not tensor.signal)
        signal = with_rank(signal, other.cells.ndim)
        given = (other, None) if node.kind == "Max" else (None, other)
    else:
        raise ConversionError("only one constant bound is supported")
    if any(it is not None and it.numbers().size != 1 for it in given):
        raise ConversionError("a bound for each feature is not supported")
    low, high = (
        node.attribute(name, default) if it is None else it.numbers().item()
        for it, name, default in zip(given, ("min", "max"), (-np.inf, np.inf), strict=True)
    )
    if (low, high) == (0, 6):
        return _rescaled(signal, trace, activation="relu6")
    for bound, sign in ((low, 1), (high, -1)):
        if bound * sign > -3e38:
            if abs(bound) > _LARGEST_BOUND:
                raise ConversionError(f"a bound beyond ±{_LARGEST_BOUND} is not supported")
            signal = _rescaled(signal, trace, mean=bound, factor=sign, activation="relu")
            signal = _rescaled(signal, trace, factor=sign, offset=bound)
    return signal


def batch_normalization(node: Node, trace: Trace) -> Tensor:
    node.attribute("momentum", None), node.require("spatial", 1), node.require("training_mode", 0)
    shape, epsilon = (-1, *[1] * (node[0].cells.ndim - 2)), node.attribute("epsilon", 1e-5)
    if node[3].signal:  # TensorFlow normalises a layer so, with the rows in the channels' place.
        more = ("",) * (len(shape) - 1)
        given = [
            Tensor(it.cells.reshape(shape), it.axes + more, it.signal) for it in node.inputs[1:]
        ]
        return by_formula(
            lambda x, scale, offset, mean, variance: (
                (x - mean) / np.sqrt(variance + epsilon) * scale + offset
            ),
            [node[0], *given],
            trace,
        )
    scale, offset, mean, variance = (node[n].numbers().reshape(shape) for n in range(1, 5))
    factor = scale / np.sqrt(variance.astype(float) + epsilon)
    options = {"mean": constant(mean), "factor": constant(factor), "offset": constant(offset)}
    return _rescaled(node[0], trace, **options)


OPERATIONS: dict[str, Callable[[Node, Trace], Tensor]] = {
    **dict.fromkeys(ACTIVATIONS, activation),
    **dict.fromkeys(
        _FORMULAS, lambda node, trace: by_formula(_FORMULAS[node.kind], node.inputs, trace)
    ),
    **dict.fromkeys(("Add", "Div", "Mul", "Sub"), arithmetic),
    **dict.fromkeys(("Clip", "Max", "Min"), clip),
    **dict.fromkeys(("LogSoftmax", "Softmax"), softmax),
    "BatchNormalization": batch_normalization,
    "Gelu": gelu,
    "Gemm": gemm,
    "LayerNormalization": layer_normalization,
    "MatMul": matmul,
    "Neg": lambda node, trace: _rescaled(node[0], trace, factor=-1.0),
    "PRelu": prelu,
    "Swish": swish,
    "TopK": top_k,
}
