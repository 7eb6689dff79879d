"""`tinyml.from_keras`."""

from __future__ import annotations

import os
import re
from contextlib import closing
from typing import Any

import numpy as np

from tinyml.conversion.chains import Chain
from tinyml.conversion.keras_import.calls import State, Translation, as_stage
from tinyml.conversion.keras_import.files import open_keras
from tinyml.conversion.keras_import.graphs import LOST, Reader, layers_of, shape_of, tensors_in
from tinyml.conversion.keras_import.settings import class_of, plain
from tinyml.conversion.keras_import.weights import Entry
from tinyml.conversion.refusals import ConversionError, about, listing, read_source, refusal
from tinyml.conversion.stages import Stage, side_by_side
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.predictor import UNKNOWN
from tinyml.models.layers.network.signature import BATCH, FEATURES, STEPS, Output, Signature
from tinyml.runtime.arrays import FLOAT32


def from_keras(path: str | os.PathLike[str]) -> Network:
    """The model in a `.keras` or legacy `.h5` file, for inference. Nothing in it is run as code.

    A layer or a setting that has no equivalent here is refused by name.
    """
    content = read_source(path)
    with about(os.fspath(path)), closing(open_keras(content)) as file:
        translation = Translation(tuple(map(int, re.findall(r"\d+", file.version)[:3])))
        reader, inputs = Reader(translation), _input_shapes(file.config)
        try:
            stages = {name: _input(shape, reader) for name, shape in inputs.items()}
            outputs = reader.model(file.config, file.weights, list(stages.values()))
            if not reader.obstacles:
                if file.unused:
                    raise ConversionError(f"no layer has a use for the weights {min(file.unused)}")
                names = _output_names(file.config, len(outputs))
                return _network(stages, dict(zip(names, outputs, strict=True)), translation)
        except ValueError as error:
            reader.obstacles.append(str(error))
        takes = [str(tuple(shape or ())).replace("None", "?") for shape in inputs.values()]
        contents = listing(f"Keras {file.version}", takes, reader.layers, reader.obstacles)
        raise refusal(reader.obstacles[0], contents)


def _input_shapes(model: Entry) -> dict[str, list[Any] | None]:
    members = layers_of(model)
    if class_of(model) == "Sequential":
        outer = model["config"] if isinstance(model["config"], dict) else {}
        built = outer.get("build_input_shape") or (model.get("build_config") or {}).get(
            "input_shape"
        )
        return {"x": _declared_shape(members[0]) or plain(built)}
    entries = {it["name"]: it for it in members}
    names = (it.layer for it in tensors_in(model["config"]["input_layers"]))
    return {name: _declared_shape(entries[name]) for name in names}


def _declared_shape(entry: Entry) -> Any:
    if class_of(entry) == "Sequential":
        return _input_shapes(entry)["x"]
    return plain(entry["config"].get("batch_shape") or entry["config"].get("batch_input_shape"))


def _input(shape: list[Any] | None, reader: Reader) -> Any:
    if shape and len(shape) in (2, 3) and isinstance(shape[-1], int):
        return Stage(shape[-1], FLOAT32, len(shape) == 3, shape[1] if len(shape) == 3 else None)
    reader.obstacles.append(
        f"the input shape {tuple(shape)} is not supported: it must be (batch, steps, features) or "
        "(batch, features)"
        if shape
        else "the model has no input shape: was it built?"
    )
    return LOST


def _output_names(model: Entry, count: int) -> list[str]:
    if count == 1 or class_of(model) == "Sequential":
        return ["y", *(f"y_{number}" for number in range(1, count))]
    tensors = tensors_in(model["config"]["output_layers"])
    names = [f"{it.layer}_{it.output}" if it.output else it.layer for it in tensors]
    return names if len(set(names)) == count else [f"y_{number}" for number in range(count)]


def _network(
    inputs: dict[str, Stage], outputs: dict[str, Any], translation: Translation
) -> Network:
    results = {name: as_stage(it) for name, it in outputs.items() if not isinstance(it, State)}
    # The network has one result, so several lie side by side in it.
    flatten = len({(it.has_steps, it.steps) for it in results.values()}) > 1
    parts = [it.flattened() if flatten else it for it in results.values()]
    states = [it.stage for it in outputs.values() if isinstance(it, State)]
    end = side_by_side(parts) if parts else max(states, key=lambda it: it.order).last(final=True)
    chain, described, first = Chain(end), [], 0
    for name, value in outputs.items():
        if isinstance(value, State):
            described.append(_state_array(name, value, chain))
            continue
        axes = (BATCH, STEPS, FEATURES) if end.has_steps else (BATCH, FEATURES)
        shape = (1, 1, value.width) if end.has_steps else (1, value.width)
        if flatten and value.has_steps:
            axes, shape = (BATCH, FEATURES, FEATURES), (1, value.steps, value.width)
        columns = first + np.arange(np.prod(shape)).reshape(shape)
        described.append(Output(name, False, axes, columns))
        first += columns.size

    given = []
    for name, stage in inputs.items():
        uses = [state for source, state in translation.given_states if source is stage]
        if (stage is chain.source) + len(uses) != 1 or any(it.width != stage.width for it in uses):
            raise ConversionError(
                f"its input {name!r} {shape_of(stage)} is not supported: a network takes one "
                "input, and the initial states of its layers"
            )
        given += [_state_array(name, state, chain, once=True) for state in uses]

    window = chain.usual_window(bool(states))
    if given or True in translation.stateful:
        window = UNKNOWN if len(translation.stateful) > 1 else None
    network = chain.network(window)
    if given or len(described) > 1 or described[0].of_states:
        takes = (BATCH, STEPS, FEATURES) if chain.source.has_steps else (BATCH, FEATURES)
        network._adopt(Signature(takes, described, given))
    return network


def _state_array(name: str, state: State, chain: Chain, once: bool = False) -> Output:
    places = chain.state_columns(state.stage)
    if not places or (once and len(places) > 1):
        raise ConversionError(f"the state {name!r} is on another branch than the result")
    columns = places[0][state.part].reshape(-1, 1, state.width)[state.direction]
    return Output(name, True, (BATCH, FEATURES), columns)
