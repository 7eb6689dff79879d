"""The Keras layers that convolve, pool, mask or move the steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tinyml.conversion.keras_import.calls import Call
from tinyml.conversion.keras_import.stepwise import activated
from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage, ungrouped
from tinyml.models.layers.convolution import Conv1D, Pool1D
from tinyml.models.layers.dense import Dense
from tinyml.models.layers.masking import Masking
from tinyml.models.layers.reshaping import Repeat, Reshape
from tinyml.runtime.arrays import Floats


def _sequence(call: Call) -> Stage:
    call.settings.require("data_format", "channels_last", None)
    if not (x := call.x).has_steps:
        raise ConversionError("its input is not a sequence")
    return x


def _window(call: Call) -> dict[str, Any]:
    return {
        "stride": call.settings.size("strides", 1),
        "dilation": call.settings.size("dilation_rate", 1),
        "padding": call.settings.take("padding", "valid"),
    }


def convolution(call: Call) -> Stage:
    call.settings.require("lora_rank", None)
    x, groups = _sequence(call), call.settings.take("groups", 1)
    size, filters = call.settings.size("kernel_size"), call.settings.take("filters")
    weight = ungrouped(call.weight("kernel", (size, x.width // groups, filters)).T, groups)
    return activated(call, x.then(Conv1D.from_weights(weight, call.bias(filters), **_window(call))))


def _depthwise_kernel(call: Call, x: Stage, role: str) -> Floats:
    call.settings.require("groups", 1)
    size, copies = call.settings.size("kernel_size"), call.settings.take("depth_multiplier", 1)
    return ungrouped(call.weight(role, (size, x.width, copies)).reshape(size, 1, -1).T, x.width)


def depthwise_convolution(call: Call) -> Stage:
    role = "kernel" if call.translation.version >= (3,) else "depthwise_kernel"
    weight = _depthwise_kernel(call, x := _sequence(call), role)
    layer = Conv1D.from_weights(weight, call.bias(len(weight)), **_window(call))
    return activated(call, x.then(layer))


def separable_convolution(call: Call) -> Stage:
    weight = _depthwise_kernel(call, x := _sequence(call), "depthwise_kernel")
    filters = call.settings.take("filters")
    (mixing,) = call.weight("pointwise_kernel", (1, len(weight), filters))
    x = x.then(Conv1D.from_weights(weight, **_window(call)))
    return activated(call, x.then(Dense.from_weights(mixing.T, call.bias(filters))))


def transposed_convolution(call: Call) -> Stage:
    settings, x = call.settings, _sequence(call)
    settings.require("groups", 1)
    settings.require("dilation_rate", [1], 1)
    size, filters, stride = (settings.size(it) for it in ("kernel_size", "filters", "strides"))
    kernel, overlap = call.weight("kernel", (size, filters, x.width)), max(size - stride, 0)
    if (padding := settings.take("padding")) not in ("same", "valid"):
        raise ConversionError(f"padding={padding!r} is not supported")
    first, extra = (overlap // 2, 0) if padding == "same" else (0, overlap)
    weight, bias = kernel.transpose(1, 2, 0), call.bias(filters)
    steps = x.fixed_steps() * stride + extra
    return activated(call, x.convolved_backwards(weight, bias, stride, first, steps))


def pooling(call: Call) -> Stage:
    x, kind = _sequence(call), "max" if "Max" in call.settings.kind else "average"
    if "Global" in call.settings.kind:
        y = (x if kind == "max" else call.translation.masked_alike(x)).then(Pool1D(kind))
        return y.then(Reshape(1)) if call.settings.take("keepdims") else y
    size, stride = call.settings.size("pool_size"), call.settings.size("strides")
    return x.then(Pool1D(kind, size, stride=stride, padding=call.settings.take("padding", "valid")))


def _pair(value: Any) -> list[int]:
    return value if isinstance(value, list) else [value, value]


def zero_padding(call: Call) -> Stage:
    return _sequence(call).padded(*_pair(call.settings.take("padding")))


def cropping(call: Call) -> Stage:
    before, after = _pair(call.settings.take("cropping"))
    return _sequence(call).sliced(before or None, -after or None)


def upsampling(call: Call) -> Stage:
    x, size = _sequence(call), call.settings.take("size")
    steps = x.fixed_steps() * size
    return x.selected(np.arange(x.width * size) % x.width).flattened().then(Reshape(steps))


def flatten(call: Call) -> Stage:
    if (x := call.x).has_steps:
        return _sequence(call).flattened()
    call.settings.take("data_format")
    return x


def reshape(call: Call) -> Stage:
    x, shape = call.x, list(call.settings.take("target_shape"))
    if len(shape) not in (1, 2):
        raise ConversionError(f"target_shape={tuple(shape)} is not supported: it has too many axes")
    vector = x.flattened()
    if -1 in shape:
        shape[shape.index(-1)] = vector.width // -int(np.prod(shape))
    if np.prod(shape) != vector.width:
        raise ConversionError(f"it cannot reshape {vector.width} numbers to {tuple(shape)}")
    return vector if len(shape) == 1 else vector.then(Reshape(shape[0]))


def permute(call: Call) -> Stage:
    x, order = call.x, call.settings.take("dims")
    if order == sorted(order):
        return call.translation.end_mask(x)
    vector = x.flattened()
    columns = np.arange(vector.width).reshape(-1, x.width).T
    return vector.selected(columns.ravel()).then(Reshape(x.width))


def masking(call: Call) -> Stage:
    return _sequence(call).then(Masking(call.settings.take("mask_value", 0.0)))


_POOLS = [f"{scope}{kind}Pooling1D" for scope in ("", "Global") for kind in ("Average", "Max")]
LAYERS: dict[str, Callable[[Call], Stage]] = {
    **dict.fromkeys(_POOLS, pooling),
    "Conv1D": convolution,
    "Conv1DTranspose": transposed_convolution,
    "Cropping1D": cropping,
    "DepthwiseConv1D": depthwise_convolution,
    "Flatten": flatten,
    "Masking": masking,
    "Permute": permute,
    "RepeatVector": lambda call: call.x.then(Repeat(call.settings.take("n"))),
    "Reshape": reshape,
    "SeparableConv1D": separable_convolution,
    "UpSampling1D": upsampling,
    "ZeroPadding1D": zero_padding,
}
