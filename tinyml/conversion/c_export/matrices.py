"""Weights, laid out as include/matrix.h and include/integer_matrix.h read them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tinyml.conversion.c_export.header import Header
from tinyml.conversion.c_export.spelling import float_literal
from tinyml.runtime.arrays import Floats, Indices

_PANEL_WIDTHS = 16, 4, 1
_INTEGER_RUN = 64


def in_panels(weight: Floats) -> Floats:
    """From (outputs, inputs)."""
    parts, inputs = [], weight.shape[1]
    for width in _PANEL_WIDTHS:
        whole, weight = np.split(weight, [len(weight) // width * width])
        parts.append(whole.reshape(-1, width, inputs).swapaxes(1, 2).ravel())
    return np.concatenate(parts)


def float_matrix(header: Header, name: str, weight: Floats) -> str:
    """The C expression of a `tinyml_matrix`, as are the others here."""
    outputs, inputs = weight.shape
    return f"tinyml_floats({header.constant(name, in_panels(weight))}, {inputs}, {outputs})"


def layer_matrix(
    header: Header, name: str, layer: Any, key: str, weight: Floats, rows: Indices | slice
) -> str:
    """Some `rows` of the `weight` that a layer's `state_dict` calls `key`."""
    quantization = getattr(layer, "quantization", None)
    if not quantization or key not in quantization.matrices:
        return float_matrix(header, name, weight[rows])
    matrix = quantization.matrices[key]
    integers = matrix.integers[rows]
    outputs, inputs = integers.shape
    runs = np.add.reduceat(np.abs(integers, dtype=np.int64), range(0, inputs, _INTEGER_RUN), axis=1)
    if runs.max() * matrix.input_limit >= 2**31:
        raise ValueError("the integer weights could overflow a sum in C: quantise the model again")
    arguments = [
        f"tinyml_{integers.dtype.name}_product",
        header.constant(name, integers),
        f"{inputs}, {outputs}",
        header.constant(f"{name}_scales", matrix.scales[rows]),
        str(matrix.input_limit),
        float_literal(matrix.largest_input),
    ]
    return f"tinyml_integers({', '.join(arguments)})"
