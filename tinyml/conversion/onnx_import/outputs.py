"""From a finished trace and the graph's outputs to a Network."""

from __future__ import annotations

import numpy as np

from tinyml.conversion.chains import network_of
from tinyml.conversion.onnx_import.tensors import Tensor
from tinyml.conversion.onnx_import.trace import FINAL_C, Reading, Stage, Trace, parts_of
from tinyml.conversion.refusals import ConversionError, about
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.signature import BATCH, FEATURES, STEPS, Output, Signature
from tinyml.models.layers.recurrent import Recurrent
from tinyml.runtime.arrays import Indices

_NAMES = {"B": BATCH, "T": STEPS, "": FEATURES}


def assemble(trace: Trace, input_axes: tuple[str, ...], outputs: dict[str, Tensor]) -> Network:
    if True in trace.uses_lengths and (False in trace.uses_lengths or trace.picks_a_step):
        raise ConversionError("sequence_lens is not supported beside nodes that read the padding")
    for name, tensor in outputs.items():
        if not tensor.signal:
            raise ConversionError(f"the output {name!r} does not depend on the input")
        if set(tensor.axes) - set(_NAMES):
            raise ConversionError(f"the output {name!r} has the batch and the steps on one axis")
    readings = _readings(trace, outputs)
    if len({reading[:2] for reading in readings.values()}) > 1:
        raise _branching(outputs)
    if readings:
        end, output, _ = next(iter(readings.values()))
    else:
        end = trace.stages[max(parts_of(tensor.cells)[0].max() for tensor in outputs.values())]
        output = "final"
    chain = end.chain()
    described = []
    for name, tensor in outputs.items():
        columns = readings[name].columns if name in readings else _state(trace, tensor, chain)
        if columns is None:
            raise _branching(outputs)
        axes = tuple(_NAMES[label] for label in tensor.axes)
        described.append(
            Output(name, name not in readings, axes, columns.reshape(tensor.cells.shape))
        )
    signature = Signature(tuple(_NAMES[label] for label in input_axes), described)
    network = network_of([it.link for it in chain if it.link], output, signature.batch_first)
    if _form(signature) != _form(network.signature):
        network._adopt(signature)
    return network


def _branching(outputs: dict[str, Tensor]) -> ConversionError:
    return ConversionError(
        f"the outputs {', '.join(map(repr, outputs))} are on different branches: choose among them "
        "with outputs= (--outputs)"
    )


def _readings(trace: Trace, outputs: dict[str, Tensor]) -> dict[str, Reading]:
    """Those of the outputs that are not simply final states."""
    readings = {}
    for name, tensor in outputs.items():
        stages, moments, _ = parts_of(tensor.cells)
        final = trace.in_final_state(tensor)
        sole_result = len(outputs) == len(set(stages)) == 1 and final.all()
        if sole_result or not (final | (moments == FINAL_C)).all():
            with about(f"the output {name!r}"):
                reading = trace.read(tensor)
            if reading.output == "sequence" and "T" not in tensor.axes:
                reading = reading._replace(output="last")  # Of sequences that have one step.
            readings[name] = reading
    if len(readings) == 1:  # So that a stream gives this output's columns.
        return {name: trace.whole(reading) for name, reading in readings.items()}
    return readings


def _state(trace: Trace, tensor: Tensor, chain: list[Stage]) -> Indices | None:
    """A tensor's columns among the chain's states, or None if it reads another chain's."""
    stages, moments, columns = parts_of(tensor.cells)
    starts, position = np.full((2, len(trace.stages)), -1), 0
    for part in (0, 1):
        for stage in chain:
            if isinstance(stage.layer, Recurrent) and part < stage.layer._state_parts:
                starts[part, stage.number], position = position, position + stage.width
    found: Indices = starts[(moments == FINAL_C).astype(int), stages]
    return None if (found < 0).any() else found + columns


def _form(signature: Signature) -> object:
    return signature.input_axes, [(it.of_states, it.axes) for it in signature.outputs]
