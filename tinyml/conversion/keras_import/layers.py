"""Each Keras layer that has an equivalent here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml.conversion.chains import CELLS, KERAS_GATES, recurrent_layer
from tinyml.conversion.keras_import.settings import Settings, class_of
from tinyml.conversion.refusals import ConversionError
from tinyml.models.layers.dense import ACTIVATIONS, Dense, Rescale
from tinyml.models.layers.network import Layer
from tinyml.models.layers.recurrent import Variant
from tinyml.runtime.arrays import Floats

_IDLE_AT_INFERENCE = {
    "ActivityRegularization",
    "AlphaDropout",
    "Dropout",
    "GaussianDropout",
    "GaussianNoise",
    "Identity",
    "SpatialDropout1D",
}
_ALIASES = {"swish": "silu", "softmax_v2": "softmax", None: "linear"}


class Translator:
    """Turns layers into ours one by one, and follows the shape between them."""

    def __init__(self, width: int, has_steps: bool, version: str) -> None:
        self.width, self.has_steps = width, has_steps
        self.layers: list[Layer] = []
        self._hard_slope = 0.2 if int(version.partition(".")[0]) < 3 else 1 / 6
        self._fetch: Callable[[], list[Floats]] = list
        self._weights: list[Floats] | None = None

    def add(self, entry: dict[str, Any], fetch: Callable[[], list[Floats]]) -> None:
        self._fetch, self._weights = fetch, None
        self._translate(Settings(entry) if class_of(entry) in _KNOWN else _refuse(entry))
        if self._weights:
            raise ConversionError(f"{len(self._weights)} of its weights have no use")

    def _translate(self, settings: Settings) -> None:
        if settings.kind not in _IDLE_AT_INFERENCE:
            _METHODS[settings.kind](self, settings)
        settings.finish()

    def _weight(self, settings: Settings, *shapes: tuple[int, ...]) -> Floats:
        if self._weights is None:
            self._weights = self._fetch()
        if not self._weights:
            raise ConversionError("its weights are missing: was the model built?")
        weight = self._weights.pop(0)
        if weight.shape not in shapes:
            raise ConversionError(f"a weight has shape {weight.shape}, not {shapes[0]}")
        return weight.astype(settings.dtype)

    def _append(self, layer: Layer) -> None:
        self.layers.append(layer)
        self.width = layer.output_size

    def _rescale(self, settings: Settings, **options: Any) -> None:
        self._append(Rescale(self.width, dtype=settings.dtype, **options))

    def _require_feature_axis(self, settings: Settings, *others: Any) -> None:
        last = 1 + self.has_steps
        axis = settings.take("axis", -1)
        axis = axis["config"] if isinstance(axis, dict) else axis  # A tuple, to Keras 2.13.
        if axis not in (-1, last, [-1], [last], *others):
            raise ConversionError(f"axis={axis!r} is not supported: only the last is")

    def dense(self, settings: Settings) -> None:
        settings.require("lora_rank", None)  # Its weights come in another order.
        units = settings.take("units")
        kernel = self._weight(settings, (self.width, units))
        bias = self._weight(settings, (units,)) if settings.take("use_bias", True) else None
        self._append(Dense.from_weights(kernel.T, bias))
        self.activation(settings)

    def activation(self, settings: Settings) -> None:
        name = settings.take("activation")
        if isinstance(name, dict):
            if class_of(name) not in ("ReLU", "LeakyReLU", "ELU", "Softmax", "Activation"):
                label = name["config"] if isinstance(name["config"], str) else class_of(name)
                raise ConversionError(f"the activation {label!r} is not supported")
            self._translate(Settings(name))
            return
        name = _ALIASES.get(name, name)
        if name not in ACTIVATIONS or name == "gelu_tanh":  # Keras has none of that name.
            raise ConversionError(f"the activation {name!r} is not supported")
        alpha = {"hard_sigmoid": self._hard_slope, "leaky_relu": 0.2}.get(name)
        if name != "linear":
            self._rescale(settings, activation=name, alpha=alpha)

    def relu(self, settings: Settings) -> None:
        settings.require("threshold", 0)
        if slope := settings.take("negative_slope"):
            self._rescale(settings, activation="leaky_relu", alpha=slope)
        elif (top := settings.take("max_value")) in (None, 6):
            self._rescale(settings, activation="relu6" if top else "relu")
        else:
            raise ConversionError(f"max_value={top!r} is not supported")

    def leaky_relu(self, settings: Settings) -> None:
        slope = settings.take("negative_slope", settings.take("alpha", 0.3))
        self._rescale(settings, activation="leaky_relu", alpha=slope)

    def elu(self, settings: Settings) -> None:
        self._rescale(settings, activation="elu", alpha=settings.take("alpha", 1.0))

    def softmax(self, settings: Settings) -> None:
        self._require_feature_axis(settings)
        self._rescale(settings, activation="softmax")

    def rescaling(self, settings: Settings) -> None:
        factor, offset = (_numbers(settings.take(name, 0.0)) for name in ("scale", "offset"))
        self._rescale(settings, factor=factor, offset=offset)

    def normalization(self, settings: Settings) -> None:
        self._require_feature_axis(settings, None, [])
        mean, variance = settings.take("mean"), settings.take("variance")
        if mean is None:
            mean, variance = (self._weight(settings, (self.width,), ()) for _ in range(2))
            self._weight(settings, ())  # How many rows it was adapted to.
        mean, deviation = _numbers(mean), np.maximum(np.sqrt(_numbers(variance)), 1e-7)
        if settings.take("invert"):
            self._rescale(settings, factor=deviation, offset=mean)
        else:
            self._rescale(settings, mean=mean, factor=1 / deviation)

    def batch_normalization(self, settings: Settings) -> None:
        self._require_feature_axis(settings)
        shape = (self.width,)
        scale = self._weight(settings, shape) if settings.take("scale", True) else 1.0
        offset = self._weight(settings, shape) if settings.take("center", True) else 0.0
        mean, variance = self._weight(settings, shape), self._weight(settings, shape)
        factor = scale / np.sqrt(variance.astype(float) + settings.take("epsilon", 1e-3))
        self._rescale(settings, mean=mean, factor=factor, offset=offset)

    def flatten(self, settings: Settings) -> None:
        if self.has_steps:
            raise ConversionError("flattening a sequence is not supported")

    def time_distributed(self, settings: Settings) -> None:
        inner = settings.take("layer")
        if class_of(inner) not in _KNOWN or not self.has_steps:
            _refuse(inner)
        self.has_steps = False
        self._translate(Settings(inner))
        self.has_steps = True

    def recurrent(self, settings: Settings) -> None:
        self._add_recurrent([settings])

    def bidirectional(self, settings: Settings) -> None:
        forward = settings.take("layer")
        # Unless it is given, Keras makes the second from the first.
        backward = settings.take("backward_layer") or forward | {
            "config": forward["config"] | {"go_backwards": True}
        }
        halves = [
            Settings(it) if class_of(it) in CELLS else _refuse(it) for it in (forward, backward)
        ]
        if halves[1].take("go_backwards") is not True:
            raise ConversionError("a backward_layer without go_backwards is not supported")
        mode = settings.take("merge_mode", "concat")
        if mode not in ("concat", "sum", "ave"):
            raise ConversionError(f"merge_mode={mode!r} is not supported")
        self._add_recurrent(halves)
        if mode != "concat":
            half = np.eye(self.width // 2, dtype=halves[0].dtype) / (2 if mode == "ave" else 1)
            self._append(Dense.from_weights(np.hstack([half, half])))

    def _add_recurrent(self, directions: list[Settings]) -> None:
        if not self.has_steps:
            raise ConversionError("its input is not a sequence")
        forms = [self._form(settings) for settings in directions]
        if forms[0] != forms[-1]:
            raise ConversionError("a backward_layer unlike the forward one is not supported")
        cell, units, variant, self.has_steps = forms[0]
        columns, tensors = len(KERAS_GATES[cell]) * units, []
        for settings in directions:
            kernel = self._weight(settings, (self.width, columns))
            recurrent = self._weight(settings, (units, columns))
            biases = np.zeros((2, columns), settings.dtype)
            if settings.take("use_bias", True):
                if cell == "GRU" and not variant.reset_before:
                    biases = self._weight(settings, (2, columns))
                else:
                    biases[0] = self._weight(settings, (columns,))
            tensors.append([kernel.T, recurrent.T, *biases])
            settings.finish()
        self._append(recurrent_layer(cell, KERAS_GATES[cell], tensors, variant))

    def _form(self, settings: Settings) -> tuple[str, int, Variant, bool]:
        for name in ("go_backwards", "stateful", "return_state"):
            settings.require(name, False)
        gate, squash = settings.take("recurrent_activation"), settings.take("activation")
        if gate not in ("sigmoid", "hard_sigmoid"):
            raise ConversionError(f"recurrent_activation={gate!r} is not supported")
        if squash not in ("tanh", "relu", "linear", None):
            raise ConversionError(f"activation={squash!r} is not supported")
        variant = Variant(
            settings.kind == "GRU" and not settings.take("reset_after"),
            self._hard_slope if gate == "hard_sigmoid" else 0.0,
            squash or "linear",
        )
        return (
            settings.kind,
            settings.take("units"),
            variant,
            bool(settings.take("return_sequences")),
        )


def _numbers(value: Any) -> Floats:
    """One number or a vector, from however Keras wrote an array."""
    if isinstance(value, dict):
        inner = value["config"] if "config" in value else value["items"]
        value = inner["value"] if isinstance(inner, dict) else inner
    array = np.asarray(value, float)
    if array.ndim > 1 and array.size != array.shape[-1]:
        raise ConversionError("values that differ from step to step are not supported")
    return array.reshape(-1 if array.size > 1 else ())


def _refuse(entry: dict[str, Any]) -> Any:
    raise ConversionError(f"{class_of(entry)} is not supported")


_METHODS: dict[str, Callable[[Translator, Settings], None]] = {
    "Activation": Translator.activation,
    "BatchNormalization": Translator.batch_normalization,
    "Bidirectional": Translator.bidirectional,
    "Dense": Translator.dense,
    "ELU": Translator.elu,
    "Flatten": Translator.flatten,
    "GRU": Translator.recurrent,
    "LeakyReLU": Translator.leaky_relu,
    "LSTM": Translator.recurrent,
    "Normalization": Translator.normalization,
    "ReLU": Translator.relu,
    "Rescaling": Translator.rescaling,
    "Softmax": Translator.softmax,
    "TimeDistributed": Translator.time_distributed,
}
_KNOWN = _IDLE_AT_INFERENCE | _METHODS.keys()
