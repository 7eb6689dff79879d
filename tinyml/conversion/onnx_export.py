"""`tinyml.to_onnx`."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyml import __version__
from tinyml.conversion.chains import ONNX_GATES, PYTORCH_GATES, reordered
from tinyml.conversion.onnx_import.stepwise import ACTIVATIONS
from tinyml.models.layers.dense import Dense, Rescale, Stepwise
from tinyml.models.layers.network import Network
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.signature import BATCH, FEATURES, STEPS, USUAL_AXES, Output, Signature
from tinyml.runtime.arrays import Floats, FloatType, as_floats, float_type
from tinyml.runtime.extras import needs
from tinyml.runtime.replacing import replacing

with needs("convert"):
    from onnx import helper, numpy_helper

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_OPERATORS = {name: operator for operator, (name, _) in ACTIVATIONS.items()}
_OPERATORS |= {"softmax": "Softmax", "log_softmax": "LogSoftmax"}
# Old enough for the runtimes on gateways. Only Gelu needs a newer one.
_OPSET, _GELU_OPSET = 14, 20


def to_onnx(model: Any, path: str | os.PathLike[str], *, dtype: DTypeLike = "float32") -> None:
    """Write a layer, a network or a fitted estimator as an ONNX model for any batch and length.

    Its input is "x", in raw units. A recurrent layer gives "y", "h" and an LSTM "c"; a classifier
    gives "probabilities", with its classes in the metadata; anything else gives "y".
    """
    network, signature = _described(model)
    graph = _Graph(float_type(dtype))
    graph.add_network(network, signature)
    opsets = [helper.make_opsetid("", _GELU_OPSET if graph.has_gelu else _OPSET)]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "tinyml", graph.inputs, graph.outputs, graph.tensors),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="tinyml",
        producer_version=__version__,
    )
    for key, name in (("classes", "classes_"), ("feature_names", "feature_names_in_")):
        if hasattr(model, name):
            text = json.dumps(np.asarray(getattr(model, name)).tolist(), default=str)
            proto.metadata_props.add(key=key, value=text)
    with replacing(path) as file:
        file.write(proto.SerializeToString())


def _described(model: Any) -> tuple[Network, Signature]:
    if isinstance(model, Recurrent):
        network = Network([model], "sequence", batch_first=model.batch_first)
        usual = network.signature
        columns = np.arange(model._state_rows * model.hidden_size)
        parts = zip(
            "hc", columns.reshape(model._state_parts, -1, 1, model.hidden_size), strict=False
        )
        states = [Output(name, True, (FEATURES, BATCH, FEATURES), it) for name, it in parts]
        return network, Signature(usual.input_axes, usual.outputs + states)
    if isinstance(model, Stepwise):
        model = Network([model])
    if isinstance(model, Network):
        return model, model.signature
    if not hasattr(model, "to_network"):
        raise TypeError(
            f"only layers, networks and estimators go to ONNX, not {type(model).__name__}"
        )
    network = model.to_network()
    output = network.signature.outputs[0]
    if hasattr(model, "predict_proba"):
        output = output._replace(name="probabilities")
    elif getattr(model, "_coding", None) and model._coding.is_vector:
        output = output._replace(axes=(BATCH,), columns=output.columns[0])
    return network, Signature(network.signature.input_axes, [output])


class _Graph:
    def __init__(self, dtype: FloatType) -> None:
        self.dtype, self.has_gelu = dtype, False
        self.nodes: list[Any] = []
        self.tensors: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def _name(self, value: str | Floats | list[int] | int | float) -> str:
        """Arrays and floats are weights; whole numbers are axes, sizes and indices."""
        if isinstance(value, str):
            return value
        weights = isinstance(value, np.ndarray | float)
        array = as_floats(value, "a weight", self.dtype) if weights else np.array(value, np.int64)
        self.tensors.append(numpy_helper.from_array(array, f"constant_{len(self.tensors)}"))
        return str(self.tensors[-1].name)

    def several(self, operator: str, count: int, *inputs: Any, **attributes: Any) -> list[str]:
        name = f"{operator}_{len(self.nodes)}"
        outputs = [f"{name}_{number}" for number in range(count)]
        names = [self._name(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, outputs, name, **attributes))
        return outputs

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(operator, 1, *inputs, **attributes)[0]

    def _declared(self, name: str, axes: tuple[str, ...], sizes: Any) -> Any:
        shape = [n if axis == FEATURES else axis for axis, n in zip(axes, sizes, strict=False)]
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(self.dtype), shape
        )

    def _transposed(self, x: str, order: list[int]) -> str:
        return x if order == sorted(order) else self.node("Transpose", x, perm=order)

    def _arranged(self, x: str, axes: tuple[str, ...], wanted: tuple[str, ...]) -> str:
        x = self._transposed(x, [axes.index(axis) for axis in wanted if axis in axes])
        absent = [number for number, axis in enumerate(wanted) if axis not in axes]
        return self.node("Unsqueeze", x, absent) if absent else x

    def add_network(self, network: Network, signature: Signature) -> None:
        taken = {output.name for output in signature.outputs}
        x, axes = "input" if "x" in taken else "x", signature.input_axes
        self.inputs.append(self._declared(x, axes, [network.input_size] * 3))
        recurrent = [n for n, it in enumerate(network.layers) if isinstance(it, Recurrent)]
        cut = max(recurrent, default=-1) + 1
        finals: list[list[str]] = []
        if cut or axes != (BATCH, FEATURES) or network.output == "sequence":
            x, axes = self._arranged(x, axes, (STEPS, BATCH, FEATURES)), (STEPS, BATCH, FEATURES)
            starts = iter(network.initial_state)
            for layer in network.layers[:cut]:
                if isinstance(layer, Recurrent):
                    x = self._recurrent(x, layer, next(starts), finals)
                else:
                    x = self._stepwise(x, layer)
            if network.output == "final" and cut:
                x, axes = self._by_row(finals[-1][0]), (BATCH, FEATURES)
            elif network.output != "sequence":
                x, axes = self.node("Gather", x, -1, axis=0), (BATCH, FEATURES)
        for layer in network.layers[cut:]:
            assert isinstance(layer, Stepwise)
            x = self._stepwise(x, layer)

        result = self._arranged(x, axes, tuple(axis for axis in USUAL_AXES if axis in axes))
        states = ""
        if signature.wants_states:
            parts = [state[n] for n in (0, 1) for state in finals if n < len(state)]
            states = self.node("Concat", *map(self._by_row, parts), axis=1)
        for output in signature.outputs:
            whole = output.is_in_order and output.columns.size == network.output_size
            self._output(
                output, states if output.of_states else result, whole and not output.of_states
            )
        self._drop_unused()

    def _by_row(self, state: str) -> str:
        """(directions, B, H) as (B, directions·H)."""
        return self.node("Reshape", self._transposed(state, [1, 0, 2]), [0, -1])

    def _output(self, output: Output, x: str, whole: bool) -> None:
        if BATCH not in output.axes:
            output = output._replace(axes=(BATCH, *output.axes), columns=output.columns[None])
        if not whole or len(output.inner_shape) != 1:
            x = self.node("Gather", x, output.columns.reshape(output.inner_shape).tolist(), axis=-1)
        x = self._transposed(x, output.order)
        self.nodes.append(helper.make_node("Identity", [x], [output.name]))
        self.outputs.append(self._declared(output.name, output.axes, output.columns.shape))

    def _drop_unused(self) -> None:
        """A runtime then need not keep the sequence of a layer whose state is all it reads."""
        read, kept = {output.name for output in self.outputs}, []
        for node in reversed(self.nodes):
            if read.intersection(node.output):
                node.output[:] = [name if name in read else "" for name in node.output]
                while not node.output[-1]:
                    node.output.pop()
                kept.append(node)
                read.update(node.input)
        self.nodes, self.tensors = kept[::-1], [it for it in self.tensors if it.name in read]

    def _recurrent(self, x: str, layer: Recurrent[Any], start: Any, finals: list[list[str]]) -> str:
        kind, count, parts = layer._kind, 1 + layer.bidirectional, layer._state_parts
        gates = PYTORCH_GATES[kind], ONNX_GATES[kind]
        tensors = [reordered(tensor, *gates) for tensor in layer._tensors().values()]
        for number in range(layer.num_layers):
            own = tensors[4 * count * number :][: 4 * count]
            inputs, weights, *biases = (np.array(own[n::4]) for n in range(4))
            arguments: list[Any] = [x, inputs, weights, np.hstack(biases)]
            if start is not None:
                rows = self.node("Gather", self.node("Shape", x), [1])
                shape = self.node("Concat", [1], rows, [1], axis=0)
                states = np.reshape(start, (parts, layer.num_layers, count, 1, -1))[:, number]
                arguments += ["", *(self.node("Expand", state, shape) for state in states)]
            y, *state = self.several(kind, 1 + parts, *arguments, **_attributes(layer))
            finals.append(state)
            if layer.bidirectional:
                x = self.node("Reshape", self._transposed(y, [0, 2, 1, 3]), [0, 0, -1])
            else:
                x = self.node("Squeeze", y, [1])
        return x

    def _stepwise(self, x: str, layer: Stepwise) -> str:
        if isinstance(layer, Dense):
            x = self.node("Add", self.node("MatMul", x, layer.weight.T), layer.bias)
        elif isinstance(layer, Rescale):
            steps = ("Sub", layer.mean, 0), ("Mul", layer.factor, 1), ("Add", layer.offset, 0)
            for operator, values, neutral in steps:
                x = self.node(operator, x, values) if (values != neutral).any() else x
        match layer.activation:
            case "linear":
                return x
            case "relu6":
                return self.node("Clip", x, 0.0, 6.0)
            case "silu":
                return self.node("Mul", x, self.node("Sigmoid", x))
            case "gelu" | "gelu_tanh":
                self.has_gelu = True
                return self.node("Gelu", x, approximate=layer.activation[5:] or "none")
        return self.node(_OPERATORS[layer.activation], x, alpha=layer.alpha)


def _attributes(layer: Recurrent[Any]) -> dict[str, Any]:
    reset_before, slope, activation = layer.variant
    count = 1 + layer.bidirectional
    attributes: dict[str, Any] = {
        "hidden_size": layer.hidden_size,
        "direction": "bidirectional" if layer.bidirectional else "forward",
    }
    if layer._kind == "GRU":
        attributes["linear_before_reset"] = int(not reset_before)
    if slope or activation != "tanh":
        squash = {"tanh": "Tanh", "relu": "Relu", "linear": "Affine"}[activation]
        names = ["HardSigmoid" if slope else "Sigmoid", *[squash] * layer._state_parts] * count
        lines = {"HardSigmoid": (float(slope), 0.5), "Affine": (1.0, 0.0)}
        attributes["activations"] = names
        if used := [lines[name] for name in names if name in lines]:
            attributes["activation_alpha"], attributes["activation_beta"] = zip(*used, strict=True)
    return attributes
