"""The one walk over a network, which every export shares. A format supplies a `Writer`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from tinyml.models.layers.dense import Stepwise
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.operations import Operation, Operations
from tinyml.models.layers.network.signature import BATCH, FEATURES, Output, Signature
from tinyml.models.layers.network.states import state_columns
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.residual import Residual
from tinyml.models.layers.sequences import SequenceLayer

Value = TypeVar("Value")


class Writer(ABC, Generic[Value]):
    """A method for each kind of layer. It gets the writer's own handle on the layer's input, such
    as a tensor's or a buffer's name, and gives one on its output.

    An `Operation` has the layer, its widths, whether it takes and gives a sequence or a vector,
    and whether a mask reaches it. `network.initial_state[operation.number]` is where a recurrent
    layer starts.
    """

    @abstractmethod
    def dense(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def rescale(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def layer_norm(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def select(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def sort(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def recurrent(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def convolution(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def pool(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def masking(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def last_step(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def slice_steps(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def repeat(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def flatten(self, operation: Operation, x: Value) -> Value: ...
    @abstractmethod
    def reshape(self, operation: Operation, x: Value) -> Value: ...
    def fork(self, operation: Operation, x: Value) -> Value:
        """The start of a residual block: what both of its branches read."""
        return x

    @abstractmethod
    def add(self, operation: Operation, body: Value, shortcut: Value) -> Value:
        """The end of a residual block. Both branches were walked from the same input."""


_METHODS = {
    "Conv1D": "convolution",
    "Dense": "dense",
    "Flatten": "flatten",
    "GRU": "recurrent",
    "LastStep": "last_step",
    "LayerNorm": "layer_norm",
    "LSTM": "recurrent",
    "Masking": "masking",
    "Pool1D": "pool",
    "Repeat": "repeat",
    "Rescale": "rescale",
    "Reshape": "reshape",
    "Select": "select",
    "Slice1D": "slice_steps",
    "Sort": "sort",
}


def walk(operations: Operations, writer: Writer[Value], x: Value) -> Value:
    """Write `network._operations`. They start from a sequence, even if it has one step."""
    for operation in operations:
        if isinstance(operation.layer, Residual):
            x = writer.fork(operation, x)
            body, shortcut = walk(operation.body, writer, x), walk(operation.shortcut, writer, x)
            x = writer.add(operation, body, shortcut)
        else:
            x = getattr(writer, _METHODS[operation.layer._kind])(operation, x)
    return x


def as_network(model: Any, destination: str) -> tuple[Network, Signature]:
    """A layer, a network or a fitted estimator as a network, with the shapes that it gives."""
    if isinstance(model, Recurrent):
        network = Network([model], "sequence", batch_first=model.batch_first)
        usual = network.signature
        return network, Signature(usual.input_axes, usual.outputs + state_arrays(network))
    if isinstance(model, Stepwise):
        model = Network([model])
    elif isinstance(model, SequenceLayer | Residual):
        model = Network([model], "sequence" if getattr(model, "_gives_steps", True) else "final")
    if isinstance(model, Network):
        return model, model.signature
    if not hasattr(model, "to_network"):
        raise TypeError(
            f"only layers, networks and estimators go to {destination}, not {type(model).__name__}"
        )
    network = model.to_network()
    output = network.signature.outputs[0]
    if hasattr(model, "predict_proba"):
        output = output._replace(name="probabilities")
    elif getattr(model, "_coding", None) and model._coding.is_vector:
        output = output._replace(axes=output.axes[:-1], columns=output.columns[..., 0])
    return network, Signature(network.signature.input_axes, [output])


def state_arrays(network: Network, mark: str = "") -> list[Output]:
    """Each recurrent layer's h and c, shaped as PyTorch's. With several layers, h_1, c_1, h_2…"""
    arrays, layers = [], network._recurrent
    for number, (layer, columns) in enumerate(zip(layers, state_columns(layers), strict=True), 1):
        parts = columns.reshape(layer._state_parts, -1, 1, layer.hidden_size)
        ending = f"_{number}" if len(layers) > 1 else ""
        for letter, part in zip("hc", parts, strict=False):
            arrays.append(Output(letter + mark + ending, True, (FEATURES, BATCH, FEATURES), part))
    return arrays
