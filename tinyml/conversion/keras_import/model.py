"""`tinyml.from_keras`."""

from __future__ import annotations

import os
from functools import partial
from itertools import pairwise
from typing import Any

from tinyml.conversion.chains import Link, network_of
from tinyml.conversion.keras_import.files import open_keras
from tinyml.conversion.keras_import.layers import Translator
from tinyml.conversion.keras_import.settings import class_of
from tinyml.conversion.refusals import ConversionError, about, read_source
from tinyml.models.layers.network import Network

Entry = dict[str, Any]


def from_keras(path: str | os.PathLike[str]) -> Network:
    """The model in a `.keras` or legacy `.h5` file, for inference. Nothing in it is run as code.

    A layer or a setting that has no equivalent here is refused by name.
    """
    content = read_source(path)
    with about(os.fspath(path)):
        file = open_keras(content)
        entries = _chain(file.config)
        shape = _input_shape(file.config, entries[0])
        translator = Translator(shape[-1], len(shape) == 3, file.version)
        for entry in entries[class_of(entries[0]) == "InputLayer" :]:
            name = entry["config"]["name"]
            with about(f"layer {name!r} ({class_of(entry)})"):
                translator.add(entry, partial(file.weights, entry["class_name"], name))
        if unused := file.unused():
            raise ConversionError(f"no layer has a use for the weights {unused[0]}")
        links = [Link(layer) for layer in translator.layers]
        return network_of(links, "sequence" if translator.has_steps else "final")


def _chain(model: Entry) -> list[Entry]:
    kind, config = class_of(model), model["config"]
    if kind == "Sequential":
        return list(config if isinstance(config, list) else config["layers"])
    if kind not in ("Functional", "Model") or "layers" not in config:
        raise ConversionError(f"{kind} is not supported: only Sequential and functional models are")
    entries: list[Entry] = config["layers"]
    for before, entry in pairwise(entries):
        with about(f"layer {entry['name']!r} ({class_of(entry)})"):
            _require_sole_input(entry["inbound_nodes"], before["name"])
    if _sources(config["output_layers"]) != [(entries[-1]["name"], 0)]:
        raise ConversionError("a model with several outputs is not supported")
    return entries


def _require_sole_input(calls: list[Any], before: str) -> None:
    if len(calls) == 1:
        call = calls[0]
        if isinstance(call, dict):
            options = dict(call["kwargs"])
            tensors = [
                *call["args"],
                *(options.pop(k) for k in ("inputs", "sequences") if k in options),
            ]
        else:  # Keras 2: each input is [layer, call, output, options].
            tensors = call if isinstance(call[0], list) else [call]
            options = tensors[0][3] if len(tensors[0]) > 3 else {}
        for name, value in options.items():
            if value not in (None, False):
                raise ConversionError(f"a call with {name}= is not supported")
        if len(tensors) == 1 and _sources(tensors) == [(before, 0)]:
            return
    raise ConversionError(
        "the model branches or has several inputs here; only a chain is supported"
    )


def _sources(tensors: Any) -> list[tuple[str, int]]:
    """The layer and the output number of each tensor in a nest."""
    if isinstance(tensors, dict):
        return _sources([it for it in tensors.values() if isinstance(it, list | dict)])
    if len(tensors) >= 3 and isinstance(tensors[0], str):
        return [(tensors[0], tensors[2])]
    return [source for it in tensors if isinstance(it, list | dict) for source in _sources(it)]


def _input_shape(model: Entry, first: Entry) -> list[Any]:
    outer = model["config"] if isinstance(model["config"], dict) else {}
    shape = (
        first["config"].get("batch_shape")
        or first["config"].get("batch_input_shape")
        or outer.get("build_input_shape")
        or (model.get("build_config") or {}).get("input_shape")
    )
    if not shape:
        raise ConversionError("the model has no input shape: was it built?")
    shape = list(shape["config"] if isinstance(shape, dict) else shape)
    if len(shape) not in (2, 3) or not isinstance(shape[-1], int):
        raise ConversionError(
            f"the input shape {tuple(shape)} is not supported: it must be (batch, steps, features) "
            "or (batch, features)"
        )
    return shape
