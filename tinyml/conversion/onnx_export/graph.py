"""An ONNX graph under construction."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tinyml.models.layers.network.signature import BATCH, FEATURES, STEPS
from tinyml.runtime.arrays import FloatType, as_floats
from tinyml.runtime.extras import needs

with needs("convert"):
    from onnx import helper, numpy_helper

# Old enough for the runtimes on gateways. An operator listed here needs a newer one.
_OPSET = 14
_NEWER_OPERATORS = {"LayerNormalization": 17, "Gelu": 20}

BY_STEP, BY_ROW = (STEPS, BATCH, FEATURES), (BATCH, STEPS, FEATURES)
CHANNELS_FIRST, VECTOR = (BATCH, FEATURES, STEPS), (BATCH, FEATURES)


class Value(NamedTuple):
    name: str
    axes: tuple[str, ...]


class Graph:
    def __init__(self, dtype: FloatType) -> None:
        self.dtype, self.float_code = dtype, helper.np_dtype_to_tensor_dtype(dtype)
        self._nodes: list[Any] = []
        self._tensors: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def _name(self, value: Any) -> str:
        """Arrays and floats are weights; whole numbers are axes, sizes and indices."""
        if isinstance(value, str):
            return value
        weights = isinstance(value, np.ndarray | float)
        array = as_floats(value, "a weight", self.dtype) if weights else np.array(value, np.int64)
        self._tensors.append(numpy_helper.from_array(array, f"constant_{len(self._tensors)}"))
        return str(self._tensors[-1].name)

    def several(self, operator: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        name = f"{operator}_{len(self._nodes)}"
        outputs = [f"{name}_{number}" for number in range(count)]
        names = [self._name(value) for value in inputs]
        self._nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return outputs

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(operator, 1, *inputs, **attributes)[0]

    def transposed(self, x: str, order: list[int]) -> str:
        return x if order == sorted(order) else self.node("Transpose", x, perm=order)

    def arranged(self, x: Value, wanted: tuple[str, ...]) -> str:
        name = self.transposed(x.name, [x.axes.index(axis) for axis in wanted if axis in x.axes])
        absent = [number for number, axis in enumerate(wanted) if axis not in x.axes]
        return self.node("Unsqueeze", name, absent) if absent else name

    def size(self, x: Value, axis: str) -> str:
        """As a list of one number."""
        if axis not in x.axes:
            return self._name([1])
        return self.node("Gather", self.node("Shape", x.name), [x.axes.index(axis)])

    def add_input(self, name: str, shape: list[Any]) -> None:
        self._inputs.append(helper.make_tensor_value_info(name, self.float_code, shape))

    def add_output(self, name: str, shape: list[Any], x: str) -> None:
        self._nodes.append(helper.make_node("Identity", [x], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, self.float_code, shape))

    def model(self, **properties: Any) -> Any:
        """Without what no output needs, so that a runtime keeps no sequence that nothing reads."""
        read, nodes = {output.name for output in self._outputs}, []
        for node in reversed(self._nodes):
            if read.intersection(node.output):
                if node.op_type in ("LSTM", "GRU"):
                    node.output[:] = [name if name in read else "" for name in node.output]
                    while not node.output[-1]:
                        node.output.pop()
                nodes.append(node)
                read.update(node.input)
        tensors = [it for it in self._tensors if it.name in read]
        version = max(_NEWER_OPERATORS.get(node.op_type, _OPSET) for node in nodes)
        opsets = [helper.make_opsetid("", version)]
        return helper.make_model(
            helper.make_graph(nodes[::-1], "tinyml", self._inputs, self._outputs, tensors),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
            **properties,
        )
