"""Which layer is called on what, in Sequential and functional models."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tinyml.conversion.keras_import import merging, recurrent, sequences, stepwise
from tinyml.conversion.keras_import.calls import Call, Mask, Translation, flat
from tinyml.conversion.keras_import.settings import Settings, class_of, name_of, plain
from tinyml.conversion.keras_import.weights import Entry, Weights
from tinyml.conversion.refusals import ConversionError, about
from tinyml.conversion.stages import MOST_LAYERS, Stage, summed
from tinyml.runtime.arrays import FLOAT32

MODELS = "Sequential", "Functional", "Model"
_LAYERS: dict[str, Callable[[Call], Any]] = {
    **stepwise.LAYERS,
    **sequences.LAYERS,
    **recurrent.LAYERS,
    **merging.LAYERS,
}
# After an obstacle, these can still be checked: their first weight shows their input's width.
_TAKE_ANY_SEQUENCE = {*recurrent.LAYERS, "Activation", "Conv1D", "Dense", "LeakyReLU", "ReLU"}
_SIZES = (
    "units",
    "filters",
    "kernel_size",
    "pool_size",
    "strides",
    "n",
    "target_shape",
    "output_dim",
)
LOST = object()  # The output of a layer that was refused, and whatever is made from it.


class _Tensor(NamedTuple):
    layer: str
    call: int
    output: int


class Reader:
    """Translates layer after layer, and goes on past an obstacle to find the others."""

    def __init__(self, translation: Translation) -> None:
        self._translation = translation
        self.layers: list[str] = []  # A line about each.
        self.obstacles: list[str] = []

    def model(self, entry: Entry, weights: Weights, inputs: list[Any]) -> list[Any]:
        members, config = layers_of(entry), entry["config"]
        if class_of(entry) == "Sequential":
            for number, member in enumerate(members):
                if class_of(member) != "InputLayer":
                    own = weights.of_member("layers", members, number)
                    inputs = self._layer(member, own, inputs, {})
            return inputs

        names = [it.layer for it in tensors_in(config["input_layers"])]
        made = {name: [[value]] for name, value in zip(names, inputs, strict=True)}
        counts = {it["name"]: len(it["inbound_nodes"]) for it in members}

        def value_of(tensor: _Tensor) -> Any:
            # Versions differ on whether a nested model's own making counts as its first call.
            outputs = made[tensor.layer][tensor.call if counts[tensor.layer] > 1 else 0]
            return LOST if LOST in outputs else outputs[tensor.output]

        waiting = [(n, node) for n, it in enumerate(members) for node in it["inbound_nodes"]]
        while waiting:  # A layer that is called twice may wait for one that is listed after it.
            later: list[tuple[int, Any]] = []
            for number, node in waiting:
                member, (arguments, options) = members[number], _call_in(node)
                try:
                    if later and later[-1][0] == number:
                        raise KeyError
                    arguments = _filled(arguments, value_of)
                    options = {name: _filled(it, value_of) for name, it in options.items()}
                except LookupError:
                    later.append((number, node))
                    continue
                if class_of(member) in MODELS and counts[member["name"]] > 1:
                    raise ConversionError(
                        f"calling the model {member['name']!r} twice is not supported"
                    )
                own = weights.of_member("layers", members, number)
                made.setdefault(member["name"], []).append(
                    self._layer(member, own, arguments, options)
                )
            if len(later) == len(waiting):
                raise ConversionError(
                    f"nothing gives the input of {members[later[0][0]]['name']!r}"
                )
            waiting = later
        return [value_of(it) for it in tensors_in(config["output_layers"])]

    def _layer(
        self, entry: Entry, weights: Weights, arguments: list[Any], options: dict[str, Any]
    ) -> list[Any]:
        kind, name = class_of(entry), name_of(entry)
        if len(self.layers) > MOST_LAYERS:
            raise ConversionError(f"it has more than {MOST_LAYERS:,} layers")
        line, shapes = len(self.layers), weights.shapes()
        self.layers.append(_described(entry, name, shapes))
        lost = any(it is LOST for it in flat([arguments, list(options.values())]))
        if lost and kind in _TAKE_ANY_SEQUENCE:
            width = shapes[0][-2] * entry["config"].get("groups", 1) if shapes else 1
            arguments, options = [Stage(width, FLOAT32, True)], {}
        elif lost and kind in (*_LAYERS, "TimeDistributed"):
            return [LOST]
        try:
            with about(f"layer {name!r} ({kind})"):
                outputs = self._call(entry, weights, arguments, options)
        except ConversionError as error:
            self.obstacles.append(str(error))
            return [LOST]
        if not lost and isinstance(y := outputs[0], Stage):
            self.layers[line] += f", gives {shape_of(y)}"
        return [LOST] if lost else outputs

    def _call(
        self, entry: Entry, weights: Weights, arguments: list[Any], options: dict[str, Any]
    ) -> list[Any]:
        kind = class_of(entry)
        if kind not in (*_LAYERS, *MODELS, "TimeDistributed"):
            raise ConversionError(f"{kind} is not supported")
        arguments += [options.pop(it) for it in ("inputs", "sequences") if it in options]
        if isinstance(x := flat(arguments)[0], Stage) and "mask" in options:
            _check_mask(flat(options.pop("mask"))[0], self._translation.masking_of(x), kind)
        if kind in MODELS:
            outputs = self.model(entry, weights, flat(arguments))
        else:
            call = Call(Settings(entry), weights, arguments, options, self._translation)
            translate = self._distributed if kind == "TimeDistributed" else _LAYERS[kind]
            outputs = flat(translate(call))
            call.settings.finish()
        for name, value in options.items():
            if any(it not in (None, False) for it in flat(value)):
                raise ConversionError(f"a call with {name}= is not supported")
        return outputs

    def _distributed(self, call: Call) -> Any:
        """Its layer sees each step as a vector, and must give one."""
        x, inner = call.x, call.settings.take("layer")
        step = Stage(x.width, x.dtype, False)
        (y,) = self._call(inner, call.weights.of_part("layer"), [step], {})
        if y is LOST:
            return y
        stages = y.since(step)
        if not x.has_steps or any(it.has_steps for it in stages):
            raise ConversionError(f"{class_of(inner)} is not supported here")
        return self._translation.after_wrapper(_replayed(stages, x))


def _replayed(stages: list[Stage], x: Stage) -> Stage:
    for stage in stages:
        if stage.branches:
            x = summed(*(_replayed(it.since(stage.parent), x) for it in stage.branches))
        else:
            x = x.then(stage.layer)
    return x


def _check_mask(given: Any, masking: Stage | None, kind: str) -> None:
    """A mask that is written out must be the one that Masking gives here anyway."""
    if given is None and (masking is None or kind not in recurrent.LAYERS):
        return
    if masking is None or given != Mask(masking.parent, masking.layer.value):
        raise ConversionError("a call with mask= is not supported")


def layers_of(model: Entry) -> list[Entry]:
    kind, config = class_of(model), model["config"]
    if kind not in MODELS or not (isinstance(config, list) or "layers" in config):
        raise ConversionError(f"{kind} is not supported: only Sequential and functional models are")
    return list(config if isinstance(config, list) else config["layers"])


def _is_reference(value: Any) -> bool:
    """[layer, call, output], to which Keras 2 adds the call's options."""
    kinds = [type(it) for it in value[:3]] if isinstance(value, list) else []
    return kinds == [str, int, int]


def _parsed(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, dict) and value.get("class_name") == "__keras_tensor__":
        value = plain(value["config"]["keras_history"])
    if _is_reference(value):
        return _Tensor(*value[:3])
    return [_parsed(it) for it in value] if isinstance(value, list) else value


def tensors_in(nest: Any) -> list[_Tensor]:
    """Keras lists the entries of a dict by name."""
    if isinstance(nest := plain(nest), dict):
        nest = [nest[name] for name in sorted(nest)]
    return flat(_parsed(nest))


def _call_in(node: Any) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(node, dict):
        arguments, options = node["args"], node["kwargs"]
    else:
        arguments = node if isinstance(node[0], list) else [node]
        options = arguments[0][3] if len(arguments[0]) > 3 else {}
        # Keras 2's spelling of a constant in first place.
        arguments = [it[2] if it[0] == "_CONSTANT_VALUE" else it for it in arguments]
    return [_parsed(it) for it in arguments], {name: _parsed(it) for name, it in options.items()}


def _filled(value: Any, value_of: Callable[[_Tensor], Any]) -> Any:
    if isinstance(value, _Tensor):
        return value_of(value)
    return [_filled(it, value_of) for it in value] if isinstance(value, list) else value


def shape_of(stage: Stage) -> str:
    steps = f"{stage.steps or 'steps'}, " if stage.has_steps else ""
    return f"(batch, {steps}{stage.width})"


def _described(entry: Entry, name: str, shapes: list[tuple[int, ...]]) -> str:
    kind, config = class_of(entry), entry["config"]
    if isinstance(inner := config.get("layer") or config.get("cell"), dict):
        kind, config = f"{kind} of {class_of(inner)}", inner["config"]
    sizes = [f"{size}={plain(config[size])}" for size in _SIZES if size in config]
    count = sum(map(math.prod, shapes))
    return ", ".join([f"{kind} {name!r}", *sizes, *([f"{count:,} weights"] if count else [])])
