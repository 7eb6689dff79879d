"""Nodes whose inputs are all known: the arithmetic on shapes and weights left by exporters."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tinyml.conversion.onnx_import.moves import expanded
from tinyml.conversion.onnx_import.nodes import Node, numpy_type
from tinyml.conversion.onnx_import.tensors import Array, Tensor, constant, equal
from tinyml.conversion.onnx_import.trace import Trace
from tinyml.conversion.refusals import ConversionError


def _divide(left: Array, right: Array) -> Any:
    if left.dtype.kind == "f":
        return left / right
    if left.dtype == object:
        return left // right
    return np.sign(left) * np.sign(right) * (abs(left) // abs(right))  # Towards zero.


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Div": _divide,
    "Ceil": np.ceil,
    "Equal": np.vectorize(equal, [bool]),
    "Floor": np.floor,
    "Greater": np.greater,
    "Less": np.less,
    "Max": lambda *arrays: reduce(np.maximum, arrays),
    "Min": lambda *arrays: reduce(np.minimum, arrays),
    "Mod": np.mod,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Pow": lambda base, power: np.power(base, power).astype(base.dtype),
    "Reciprocal": np.reciprocal,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Where": np.where,
}


def elementwise(node: Node, trace: Trace) -> Tensor:
    symbolic = node.kind in ("Add", "Div", "Equal", "Mul", "Sub", "Where")
    arrays = [it.values() if symbolic else it.numbers() for it in node.inputs]
    trace.spend(np.broadcast_shapes(*(array.shape for array in arrays)))
    return constant(_ELEMENTWISE[node.kind](*arrays))


def stored(node: Node, trace: Trace) -> Tensor:
    if "value" in node.unread:
        return constant(node.file.array(node.attribute("value")))
    for name in ("value_int", "value_ints", "value_float", "value_floats"):
        if name in node.unread:
            return constant(np.array(node.attribute(name), "f4" if "float" in name else "i8"))
    raise ConversionError(f"{', '.join(node.unread)} is not supported")


def filled(node: Node, trace: Trace) -> Tensor:
    value = node.attribute("value", None)
    filling = np.zeros((), np.float32) if value is None else node.file.array(value).reshape(())
    return expanded(constant(filling), node[0].extents(), trace)


def cast(node: Node, trace: Trace) -> Tensor:
    node.attribute("saturate", None), node.attribute("round_mode", None)  # For 8-bit floats.
    tensor = node[0]
    if node.kind == "Cast":
        dtype = numpy_type(node.attribute("to"))
    elif node[1].signal:
        dtype = trace.read(node[1]).stage.dtype
    else:
        dtype = node[1].cells.dtype
    if not (tensor.signal or tensor.cells.dtype == object):
        return tensor._replace(cells=tensor.cells.astype(dtype))
    # A size fits any of these. A signal takes the precision of the next weights that it meets.
    if dtype.kind != "f" and (tensor.signal or dtype.itemsize < 4):
        raise ConversionError(f"a cast to {dtype} is not supported")
    return tensor


def product(node: Node, trace: Trace) -> Tensor:
    axes, keep = node.extents("axes", 1), bool(node.attribute("keepdims", 1))
    node.require("noop_with_empty_axes", 0)
    return constant(node[0].values().prod(tuple(axes) if axes else None, keepdims=keep))


def count_up(node: Node, trace: Trace) -> Tensor:
    start, stop, step = (it.numbers().item() for it in node.inputs)
    trace.spend([2, (stop - start) / step])
    return constant(np.arange(start, stop, step, dtype=node[0].cells.dtype))


def matrix_product(node: Node, trace: Trace) -> Tensor:
    if any(node[0].axes):  # A first state, by recurrent weights.
        raise ConversionError(
            "a recurrent layer that is unrolled into its steps is not supported: export with "
            "dynamo=False, or convert the Keras file itself"
        )
    left, right = node[0].numbers(), node[1].numbers()
    trace.spend([left.size // left.shape[-1], right.size])
    return constant(left @ right)


def norm(node: Node, trace: Trace) -> Tensor:
    """PyTorch's weight normalisation divides by one."""
    axes, keep = node.extents("axes", 1), bool(node.attribute("keepdims", 1))
    node.require("noop_with_empty_axes", 0)
    squares = np.square(node[0].numbers())
    return constant(np.sqrt(squares.sum(tuple(axes) if axes else None, keepdims=keep)))


OPERATIONS: dict[str, Callable[[Node, Trace], Tensor]] = {
    **dict.fromkeys(_ELEMENTWISE, elementwise),
    "Constant": stored,
    "ConstantOfShape": filled,
    "MatMul": matrix_product,
    "Range": count_up,
    "ReduceL2": norm,
    "ReduceProd": product,
}
