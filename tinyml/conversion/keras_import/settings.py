"""A Keras layer's class and configuration."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from tinyml.conversion.refusals import ConversionError
from tinyml.runtime.arrays import FLOAT32, FLOAT64, Floats, FloatType

# Settings that change only how a layer trains or how fast it runs, or that the weights show.
_HARMLESS = re.compile(
    r".*_(initializer|regularizer|constraint)|name|trainable|(recurrent_)?dropout|seed|unroll"
    r"|implementation|unit_forget_bias|use_cudnn|zero_output_for_mask|(renorm_)?momentum|rate"
    r"|synchronized|noise_shape|stddev|l1|l2|batch_input_shape|input_dim|input_length"
    r"|autocast|input_shape|batch_shape"
)


def class_of(entry: dict[str, Any]) -> str:
    """A user's class may share its name with one of Keras's, but not its module."""
    package = (entry.get("module") or "keras").partition(".")[0]
    own = package in ("keras", "tf_keras", "tensorflow")
    return f"{entry['class_name']}" if own else f"{entry['module']}.{entry['class_name']}"


def name_of(entry: dict[str, Any]) -> str:
    """Early versions of Keras 3 leave it out of an operator's configuration."""
    return str(entry["config"].get("name") or entry.get("name", ""))


def numbers(value: Any) -> Floats:
    """One number or a vector, from however Keras wrote an array."""
    if isinstance(value, dict):
        inner = value["config"] if "config" in value else value["items"]
        value = inner["value"] if isinstance(inner, dict) else inner
    array = np.asarray(value, float)
    if array.ndim > 1 and array.size != array.shape[-1]:
        raise ConversionError("values that differ from step to step are not supported")
    return array.reshape(-1 if array.size > 1 else ())


def plain(value: Any) -> Any:
    """A tuple as a list, however Keras wrote it."""
    if isinstance(value, dict) and value.get("class_name") == "__tuple__":
        value = value["config"] if "config" in value else value["items"]
        return value["value"] if isinstance(value, dict) else value
    return value


class Settings:
    """A layer's configuration. Whatever is switched on and never read is refused."""

    def __init__(self, entry: dict[str, Any]) -> None:
        self.kind, self._unread = class_of(entry), dict(entry["config"])
        policy = self.take("dtype") or "float32"
        policy = policy["config"].get("name") if isinstance(policy, dict) else policy
        if str(policy).removeprefix("mixed_") not in ("float16", "bfloat16", "float32", "float64"):
            raise ConversionError(f"dtype={policy!r} is not supported")
        self.dtype: FloatType = FLOAT64 if policy == "float64" else FLOAT32

    def take(self, name: str, default: Any = None) -> Any:
        return plain(self._unread.pop(name, default))

    def size(self, name: str, default: Any = None) -> Any:
        """A number that a layer of one dimension may have written as a list of one."""
        value = self.take(name, default)
        return value[0] if isinstance(value, list) and len(value) == 1 else value

    def require(self, name: str, *allowed: Any) -> None:
        if (value := self.take(name, allowed[0])) not in allowed:
            raise ConversionError(f"{name}={value!r} is not supported")

    def finish(self) -> None:
        for name in list(self._unread):
            if not _HARMLESS.fullmatch(name):
                self.require(name, None, False)
