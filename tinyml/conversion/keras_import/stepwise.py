"""The Keras layers that treat each step alone."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tinyml.conversion.keras_import.calls import Call
from tinyml.conversion.keras_import.settings import class_of, numbers
from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage
from tinyml.models.layers.dense import ACTIVATIONS, Dense
from tinyml.models.layers.normalization import LayerNorm
from tinyml.runtime.arrays import Floats

_IDLE_AT_INFERENCE = (
    "ActivityRegularization",
    "AlphaDropout",
    "Dropout",
    "GaussianDropout",
    "GaussianNoise",
    "Identity",
    "SpatialDropout1D",
)
_ALIASES = {"swish": "silu", "softmax_v2": "softmax", None: "linear"}


def dense(call: Call) -> Stage:
    call.settings.require("lora_rank", None)  # Its weights come in another order.
    x, units = call.x, call.settings.take("units")
    kernel = call.weight("kernel", (x.width, units))
    return activated(call, x.then(Dense.from_weights(kernel.T, call.bias(units))))


def activated(call: Call, x: Stage) -> Stage:
    name = call.settings.take("activation")
    if isinstance(name, dict):
        if class_of(name) not in ("ReLU", "LeakyReLU", "ELU", "Softmax", "Activation"):
            label = name["config"] if isinstance(name["config"], str) else class_of(name)
            raise ConversionError(f"the activation {label!r} is not supported")
        inner = call.inner(name, call.weights, x)
        y = LAYERS[class_of(name)](inner)
        inner.settings.finish()
        return y
    name = _ALIASES.get(name, name)
    if name not in ACTIVATIONS or name == "gelu_tanh":  # Keras has none of that name.
        raise ConversionError(f"the activation {name!r} is not supported")
    alpha = {"hard_sigmoid": call.translation.hard_slope, "leaky_relu": 0.2}.get(name)
    return x if name == "linear" else call.rescaled(x, activation=name, alpha=alpha)


def relu(call: Call) -> Stage:
    call.settings.require("threshold", 0)
    if slope := call.settings.take("negative_slope"):
        return call.rescaled(call.x, activation="leaky_relu", alpha=slope)
    if (top := call.settings.take("max_value")) not in (None, 6):
        raise ConversionError(f"max_value={top!r} is not supported")
    return call.rescaled(call.x, activation="relu6" if top else "relu")


def leaky_relu(call: Call) -> Stage:
    slope = call.settings.take("negative_slope", call.settings.take("alpha", 0.3))
    return call.rescaled(call.x, activation="leaky_relu", alpha=slope)


def prelu(call: Call) -> Stage:
    call.settings.take("shared_axes")  # The weight's shape shows them.
    return call.x.with_slopes(numbers(call.weight("alpha")))


def elu(call: Call) -> Stage:
    return call.rescaled(call.x, activation="elu", alpha=call.settings.take("alpha", 1.0))


def softmax(call: Call) -> Stage:
    call.require_feature_axis(x := call.unmasked(call.x))
    return call.rescaled(x, activation="softmax")


def rescaling(call: Call) -> Stage:
    factor, offset = (numbers(call.settings.take(name, 0.0)) for name in ("scale", "offset"))
    return _preprocessed(call, factor=factor, offset=offset)


def normalization(call: Call) -> Stage:
    call.require_feature_axis(x := call.x, None, [])
    mean, variance = call.settings.take("mean"), call.settings.take("variance")
    if mean is None:
        mean, variance = (call.weight(role, (x.width,), ()) for role in ("mean", "variance"))
        call.weight("count", ())  # How many rows it was adapted to.
    mean, deviation = numbers(mean), np.maximum(np.sqrt(numbers(variance)), 1e-7)
    if call.settings.take("invert"):
        return _preprocessed(call, factor=deviation, offset=mean)
    return _preprocessed(call, mean=mean, factor=1 / deviation)


def _preprocessed(call: Call, **options: Floats) -> Stage:
    """In Keras 2, such a layer ends a mask."""
    y = call.rescaled(call.x, **options)
    return call.translation.end_mask(y) if call.translation.version < (3,) else y


def _scale_and_offset(call: Call, x: Stage) -> tuple[Floats, Floats]:
    call.require_feature_axis(x)
    has_scale, has_offset = call.settings.take("scale", True), call.settings.take("center", True)
    scale = call.weight("gamma", (x.width,)) if has_scale else np.ones(x.width)
    return scale, call.weight("beta", (x.width,)) if has_offset else np.zeros(x.width)


def batch_normalization(call: Call) -> Stage:
    scale, offset = _scale_and_offset(call, x := call.x)
    mean, variance = (call.weight(f"moving_{role}", (x.width,)) for role in ("mean", "variance"))
    factor = scale / np.sqrt(variance.astype(float) + call.settings.take("epsilon", 1e-3))
    return call.rescaled(x, mean=mean, factor=factor, offset=offset)


def layer_normalization(call: Call) -> Stage:
    scale, offset = _scale_and_offset(call, x := call.x)
    epsilon, dtype = call.settings.take("epsilon", 1e-3), call.settings.dtype
    return x.then(LayerNorm(x.width, weight=scale, bias=offset, epsilon=epsilon, dtype=dtype))


LAYERS: dict[str, Callable[[Call], Stage]] = {
    **dict.fromkeys(_IDLE_AT_INFERENCE, lambda call: call.x),
    "Activation": lambda call: activated(call, call.x),
    "BatchNormalization": batch_normalization,
    "Dense": dense,
    "ELU": elu,
    "LayerNormalization": layer_normalization,
    "LeakyReLU": leaky_relu,
    "Normalization": normalization,
    "PReLU": prelu,
    "ReLU": relu,
    "Rescaling": rescaling,
    "Softmax": softmax,
}
