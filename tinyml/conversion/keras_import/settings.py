"""A Keras layer's class and configuration."""

from __future__ import annotations

import re
from typing import Any

from tinyml.conversion.refusals import ConversionError
from tinyml.runtime.arrays import FLOAT32, FLOAT64, FloatType

# Settings that change only how a layer trains or how fast it runs, or that the weights show.
_HARMLESS = re.compile(
    r".*_(initializer|regularizer|constraint)|name|trainable|(recurrent_)?dropout|seed|unroll"
    r"|implementation|unit_forget_bias|use_cudnn|zero_output_for_mask|(renorm_)?momentum|rate"
    r"|synchronized|noise_shape|stddev|l1|l2|batch_input_shape|input_dim|input_length|data_format"
    r"|autocast"
)


def class_of(entry: dict[str, Any]) -> str:
    """A user's class may share its name with one of Keras's, but not its module."""
    package = (entry.get("module") or "keras").partition(".")[0]
    own = package in ("keras", "tf_keras", "tensorflow")
    return f"{entry['class_name']}" if own else f"{entry['module']}.{entry['class_name']}"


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
        return self._unread.pop(name, default)

    def require(self, name: str, *allowed: Any) -> None:
        if (value := self.take(name, allowed[0])) not in allowed:
            raise ConversionError(f"{name}={value!r} is not supported")

    def finish(self) -> None:
        for name in list(self._unread):
            if not _HARMLESS.fullmatch(name):
                self.require(name, None, False)
