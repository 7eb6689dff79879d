"""`LayerNorm`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyml._native import steps as native
from tinyml.models.layers.dense import Rescale
from tinyml.models.layers.sequences import SequenceLayer
from tinyml.runtime.arrays import Floats, FloatType, real_number
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class LayerNorm(SequenceLayer):
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias`, over each step's features."""

    _kind = "LayerNorm"
    input_size: int
    dtype: FloatType

    def __init__(
        self,
        size: int,
        *,
        weight: ArrayLike = 1.0,
        bias: ArrayLike = 0.0,
        epsilon: float = 1e-5,
        dtype: DTypeLike = "float64",
    ) -> None:
        affine = Rescale(size, factor=weight, offset=bias, dtype=dtype)
        self.weight, self.bias, self.dtype = affine.factor, affine.offset, affine.dtype
        self.input_size = self.output_size = affine.input_size
        self.epsilon = real_number(epsilon, "epsilon", 0)

    def _apply(self, x: Floats) -> Floats:
        return native.layer_norm(x, self.weight, self.bias, self.epsilon)

    def __call__(self, x: ArrayLike) -> Floats:
        """The output for `x`, whose last axis holds the features."""
        return super().__call__(x) if np.ndim(x) > 1 else super().__call__(np.asarray(x)[None])[0]

    def _to_fields(self) -> dict[str, Any]:
        return {"weight": self.weight, "bias": self.bias, "epsilon": self.epsilon}

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        weight = fields.floats("weight", None)
        bias, epsilon = fields.floats("bias", len(weight)), fields.take("epsilon", float)
        return cls(len(weight), weight=weight, bias=bias, epsilon=epsilon, dtype=weight.dtype)

    def __repr__(self) -> str:
        return f"LayerNorm({self.input_size}, epsilon={self.epsilon:g}, dtype='{self.dtype}')"
