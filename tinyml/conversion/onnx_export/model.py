"""`tinyml.to_onnx`."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyml import __version__
from tinyml.conversion.onnx_export.graph import BY_ROW, BY_STEP, VECTOR, Graph, Value
from tinyml.conversion.onnx_export.layers import OnnxWriter, by_row
from tinyml.conversion.walk import as_network, state_arrays, walk
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.operations import Operation, flattened
from tinyml.models.layers.network.signature import BATCH, FEATURES, STEPS, Output, Signature
from tinyml.models.layers.network.states import state_columns
from tinyml.models.layers.network.stream import carries_on
from tinyml.models.layers.quantization import require_full_precision
from tinyml.models.layers.reshaping import Flatten
from tinyml.models.layers.residual import leaves
from tinyml.runtime.arrays import Indices, float_type
from tinyml.runtime.replacing import replacing

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def to_onnx(
    model: Any, path: str | os.PathLike[str], *, state: bool = False, dtype: DTypeLike = "float32"
) -> None:
    """Write a layer, a network or a fitted estimator as an ONNX model for any batch and length.

    Its input is "x", in raw units. A recurrent layer gives "y", "h" and an LSTM "c"; a classifier
    gives "probabilities", with its classes in the metadata; anything else gives "y". With `state`,
    it also takes "h0" and "c0" and gives "h" and "c", so that a runtime can carry them.
    """
    network, signature = as_network(model, "ONNX")
    for layer in leaves(network.layers):
        require_full_precision(getattr(layer, "quantization", None), "form in ONNX")
    if state:
        signature = _with_states(network, signature)
    graph = Graph(float_type(dtype))
    _Export(graph, network, signature, state).write()
    proto = graph.model(producer_name="tinyml", producer_version=__version__)
    properties = {"window": json.dumps(network._window)}
    for key, name in (("classes", "classes_"), ("feature_names", "feature_names_in_")):
        if hasattr(model, name):
            properties[key] = json.dumps(np.asarray(getattr(model, name)).tolist(), default=str)
    for key, text in properties.items():
        proto.metadata_props.add(key=key, value=text)
    with replacing(path) as file:
        file.write(proto.SerializeToString())


def _with_states(network: Network, signature: Signature) -> Signature:
    if not network._recurrent:
        raise ValueError("state=True needs a recurrent layer, and this model has none")
    for operation in flattened(network._operations):
        if not carries_on(operation, network._starts):
            raise ValueError(f"state=True cannot carry {operation.layer} from one call to the next")
    results = [it for it in signature.outputs if not it.of_states]
    states, firsts = state_arrays(network), state_arrays(network, "0")
    taken = {it.name for it in states + firsts}
    results = [it._replace(name=f"y_{it.name}") if it.name in taken else it for it in results]
    return Signature(signature.input_axes, results + states, firsts, signature.steps)


class _Export:
    """The inputs, the states and the outputs around a network's layers."""

    def __init__(self, graph: Graph, network: Network, signature: Signature, carries: bool) -> None:
        self._graph, self._network, self._signature = graph, network, signature
        self._columns = state_columns(network._recurrent)
        taken = {it.name for it in signature.outputs + signature.state_inputs}
        self._x = Value("input" if "x" in taken else "x", signature.input_axes)
        self._writer = OnnxWriter(graph, self._x, self._first_state, carries)

    def write(self) -> None:
        graph, network, signature, x = self._graph, self._network, self._signature, self._x
        sizes = {BATCH: BATCH, STEPS: self._only_steps() or STEPS, FEATURES: network.input_size}
        graph.add_input(x.name, [sizes[axis] for axis in x.axes])
        for array in signature.state_inputs:
            graph.add_input(array.name, _shape(array, STEPS))
        if len(x.axes) < 3 and not (x.axes == VECTOR and network._takes_rows):
            x = Value(graph.arranged(x, BY_STEP), BY_STEP)
        y = walk(network._operations, self._writer, x)
        result = graph.arranged(y, BY_ROW if STEPS in y.axes else VECTOR)
        keeps_steps = all(it.keeps_steps for it in network._operations)
        for output in signature.outputs:
            if BATCH not in output.axes:
                output = output._replace(axes=(BATCH, *output.axes), columns=output.columns[None])
            if output.of_states:
                name = self._final_states(output)
            else:
                whole = output.is_in_order and output.columns.size == network.output_size
                name = self._columns_of(result, output, whole)
            graph.add_output(output.name, _shape(output, STEPS if keeps_steps else None), name)
        for past in self._writer.pasts:
            graph.add_output(*past)

    def _only_steps(self) -> int | None:
        network = self._network
        if any(isinstance(layer, Flatten) for layer in leaves(network.layers)):
            first = next(it.layer for it in network._operations if not it.keeps_steps)
            return first.steps if isinstance(first, Flatten) else network.window
        return self._signature.steps

    def _columns_of(self, x: str, output: Output, whole: bool) -> str:
        if not whole or len(output.inner_shape) != 1:
            columns = output.columns.reshape(output.inner_shape).tolist()
            x = self._graph.node("Gather", x, columns, axis=-1)
        return self._graph.transposed(x, output.order)

    def _final_states(self, output: Output) -> str:
        graph, finals = self._graph, self._writer.finals
        for stacked, columns in zip(finals, self._columns, strict=True):
            for part, own in enumerate(np.split(columns, len(stacked[0]))):
                if _is_plainly(output, own):
                    return graph.node("Concat", *(state[part] for state in stacked), axis=0)
        parts = [it[n] for n in (0, 1) for stacked in finals for it in stacked if n < len(it)]
        states = graph.node("Concat", *(by_row(graph, part) for part in parts), axis=1)
        return self._columns_of(states, output, False)

    def _first_state(self, operation: Operation, stacked: int) -> list[str]:
        layer, start = operation.layer, self._network._starts[operation.number]
        if isinstance(start, int):
            return self._writer.finals[start][stacked]
        shape = layer._state_parts, layer.num_layers, 1 + layer.bidirectional, layer.hidden_size
        values = np.zeros(shape) if start is None else start.reshape(shape)
        parts = self._columns[operation.number].reshape(shape)
        given = [self._given_state(columns, stacked) for columns in parts]
        if start is None and not any(given):
            return []
        rows = self._graph.node("Concat", [1], self._graph.size(self._x, BATCH), [1], axis=0)
        return [
            name or self._graph.node("Expand", value[stacked][:, None], rows)
            for name, value in zip(given, values, strict=True)
        ]

    def _given_state(self, columns: Indices, stacked: int) -> str:
        """One of a layer's h or c, (layers, directions, H), if the inputs hold it."""
        graph, inputs = self._graph, self._signature.state_inputs
        count, wanted = columns.shape[1], columns[stacked]
        for array in inputs:
            if _is_plainly(array, columns.reshape(-1, columns.shape[2])):
                first = stacked * count
                return graph.node("Slice", array.name, [first], [first + count], [0])
        offered = [column for array in inputs for column in array.columns.ravel().tolist()]
        places = {column: place for place, column in enumerate(offered)}
        if not all(column in places for column in wanted.flat):
            if any(column in places for column in wanted.flat):
                raise ValueError(
                    "only a part of a layer's state is an input, which ONNX cannot say"
                )
            return ""
        rows = []
        for name, _, axes, own in inputs:
            order = sorted(range(len(axes)), key=lambda axis: axes[axis] != BATCH)
            rows.append(graph.node("Reshape", graph.transposed(name, order), [-1, own.size]))
        indices = [[places[column] for column in row] for row in wanted.tolist()]
        chosen = graph.node("Gather", graph.node("Concat", *rows, axis=1), indices, axis=1)
        return graph.transposed(chosen, [1, 0, 2])


def _is_plainly(array: Output, columns: Indices) -> bool:
    """Whether an array is these columns of the states, shaped as PyTorch's."""
    return array.axes == (FEATURES, BATCH, FEATURES) and np.array_equal(
        array.columns[:, 0], columns
    )


def _shape(array: Output, steps: str | None) -> list[Any]:
    sizes = zip(array.axes, array.columns.shape, strict=True)
    return [{BATCH: BATCH, STEPS: steps, FEATURES: size}[axis] for axis, size in sizes]
