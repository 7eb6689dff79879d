"""Nodes that compute on a signal one step at a time. Each becomes a Dense or a Rescale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml.conversion.chains import Link
from tinyml.conversion.onnx_import.moves import with_rank
from tinyml.conversion.onnx_import.nodes import Node
from tinyml.conversion.onnx_import.tensors import AXIS_NAMES, Tensor, constant
from tinyml.conversion.onnx_import.trace import Trace
from tinyml.conversion.refusals import ConversionError
from tinyml.models.layers.dense import Dense, Rescale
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


def _rescaled(signal: Tensor, trace: Trace, **options: Any) -> Tensor:
    """`options` are Rescale's, with a tensor for each that must be broadcast."""
    tensors = {name: it for name, it in options.items() if isinstance(it, Tensor)}
    signal = with_rank(signal, max((it.cells.ndim for it in tensors.values()), default=0))
    reading = trace.whole(trace.read(signal))
    options.setdefault("dtype", reading.stage.dtype)
    options |= {name: _for_each_cell(it, signal, trace) for name, it in tensors.items()}
    stage = trace.add(reading, Link(Rescale(signal.cells.size, **options)))
    return signal._replace(cells=stage.identities().reshape(signal.cells.shape))


def _for_each_cell(tensor: Tensor, signal: Tensor, trace: Trace) -> Floats:
    tensor = with_rank(tensor, signal.cells.ndim)
    shapes = zip(trace.shape(tensor), trace.shape(signal), strict=True)
    if tensor.signal or any(own not in (1, wanted) for own, wanted in shapes):
        raise ConversionError("broadcasting the input's values is not supported")
    values = alike_along(tensor, signal.axes)
    return np.broadcast_to(values, signal.cells.shape).ravel()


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
    if left.signal and right.signal:
        return _of_two_signals(node.kind, left, right, trace)
    signal, other = (left, right) if left.signal else (right, left)
    dtype = as_floats(constant(other.cells).numbers(), "a constant").dtype
    if node.kind == "Div":
        if not left.signal or not other.cells.all():
            raise ConversionError("dividing by zero or by the input's values is not supported")
        other = other._replace(cells=np.asarray(1 / other.cells.astype(float)))
    role = {"Add": "offset", "Sub": "mean", "Mul": "factor", "Div": "factor"}[node.kind]
    sign = {"factor": -1.0} if node.kind == "Sub" and right.signal else {}
    return _rescaled(signal, trace, dtype=dtype, **{role: other}, **sign)


def _of_two_signals(kind: str, left: Tensor, right: Tensor, trace: Trace) -> Tensor:
    if left.axes == right.axes and left.cells.shape == right.cells.shape:
        if kind in ("Add", "Sub"):  # As when a bidirectional layer's halves are summed.
            cells = np.stack([left.cells, right.cells], -1)[..., None, :]
            weight = np.array([[1, -1 if kind == "Sub" else 1]], trace.read(left).stage.dtype)
            summed = _product(Tensor(cells, (*left.axes, "", ""), True), weight, trace)
            return left._replace(cells=summed.cells.reshape(left.cells.shape))
        for plain, gate in ((left, right), (right, left)):
            if kind == "Mul" and _is_sigmoid_of(gate, plain, trace):
                return _rescaled(plain, trace, activation="silu")
    raise ConversionError("it joins two branches; only a chain is supported")


def _is_sigmoid_of(gate: Tensor, plain: Tensor, trace: Trace) -> bool:
    outer, inner = trace.read(gate), trace.read(plain)
    layer = outer.stage.layer
    return (
        outer.is_whole
        and inner.is_whole
        and (outer.stage.parent, outer.output) == (inner.stage, inner.output)
        and isinstance(layer, Rescale)
        and layer.activation == "sigmoid"  # An activation's stage does nothing else.
    )


def _product(signal: Tensor, weight: Floats, trace: Trace) -> Tensor:
    """`signal @ weight.T`."""
    if signal.axes[-1] and trace.shape(signal)[-1] != 1:
        signal.require_plain(-1, "a product")
    *outer, _ = signal.cells.shape
    copies = int(np.prod(outer))
    trace.spend((copies, copies, weight.size))
    if copies > 1:
        weight = np.kron(np.eye(copies, dtype=weight.dtype), weight)
    reading = trace.read(signal)
    stage = trace.add(reading, Link(Dense.from_weights(trace.widened(weight, reading))))
    return Tensor(stage.identities().reshape(*outer, -1), (*signal.axes[:-1], ""), True)


def _weights(tensor: Tensor, *ranks: int) -> Floats:
    if tensor.signal or tensor.cells.ndim not in ranks:
        raise ConversionError("only a product of the input's values by a matrix is supported")
    return as_floats(tensor.numbers(), "weights")


def matmul(node: Node, trace: Trace) -> Tensor:
    weight = _weights(node[1], 1, 2)
    cells, axes, _ = result = _product(node[0], np.atleast_2d(weight.T), trace)
    return result if weight.ndim == 2 else Tensor(cells[..., 0], axes[:-1], True)


def gemm(node: Node, trace: Trace) -> Tensor:
    signal, weight = node[0], _weights(node[1], 2)
    if not signal.signal:
        raise ConversionError("a bias that depends on the input is not supported")
    if node.attribute("transA", 0):
        signal = Tensor(signal.cells.T, signal.axes[::-1], True)
    weight = node.attribute("alpha", 1.0) * (weight if node.attribute("transB", 0) else weight.T)
    result, beta = _product(signal, weight, trace), node.attribute("beta", 1.0)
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
    for each in over:
        signal.require_plain(each, "a softmax")
    if np.prod([signal.cells.shape[each] for each in over]) != signal.cells.size:
        raise ConversionError("a softmax over some of the features is not supported")
    return _rescaled(
        signal, trace, activation="softmax" if node.kind == "Softmax" else "log_softmax"
    )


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
    shape = -1, *[1] * (node[0].cells.ndim - 2)
    scale, offset, mean, variance = (node[n].numbers().reshape(shape) for n in range(1, 5))
    factor = scale / np.sqrt(variance.astype(float) + node.attribute("epsilon", 1e-5))
    steps = {"mean": constant(mean), "factor": constant(factor), "offset": constant(offset)}
    return _rescaled(node[0], trace, **steps)


OPERATIONS: dict[str, Callable[[Node, Trace], Tensor]] = {
    **dict.fromkeys(ACTIVATIONS, activation),
    **dict.fromkeys(("Add", "Div", "Mul", "Sub"), arithmetic),
    **dict.fromkeys(("Clip", "Max", "Min"), clip),
    **dict.fromkeys(("LogSoftmax", "Softmax"), softmax),
    "BatchNormalization": batch_normalization,
    "Gelu": gelu,
    "Gemm": gemm,
    "MatMul": matmul,
    "Neg": lambda node, trace: _rescaled(node[0], trace, factor=-1.0),
    "Swish": swish,
}
