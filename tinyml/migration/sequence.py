"""The sequence estimators of version 1: one recurrent layer and a linear head, and no window."""

from typing import Any

from tinyml.models.layers.dense import Dense, Rescale
from tinyml.models.layers.network import Network
from tinyml.models.layers.recurrent import Recurrent
from tinyml.runtime.model_file.fields import Fields


def classifier(fields: dict[str, Any]) -> dict[str, Any]:
    old = Fields(fields)
    layer = old.take("layer", Recurrent)
    mean, factor = old.floats("input_scaling", 2, layer.input_size)
    weight = old.floats("head_weight", None, layer.output_size)
    head = Dense.from_weights(weight, old.floats("head_bias", len(weight)), dtype=layer.dtype)
    normalise = Rescale(layer.input_size, mean=mean, factor=factor)
    network = Network([normalise, layer, head], window="unknown")
    return old.unread | {"network": network, "linear_path": None, "one_length": False}


def regressor(fields: dict[str, Any]) -> dict[str, Any]:
    return classifier(fields) | {"quantile_count": None}
