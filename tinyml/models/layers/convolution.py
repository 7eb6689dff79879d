"""Layers that slide a window along the steps: `Conv1D` and `Pool1D`."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tinyml._native import steps as native
from tinyml.models.layers import quantization
from tinyml.models.layers.dense import Dense
from tinyml.models.layers.sequences import SequenceLayer
from tinyml.models.layers.sliding import Convolver, Padding, Sliding
from tinyml.runtime.arrays import Floats, FloatType, as_floats, one_of, whole_number
from tinyml.runtime.model_file.fields import Fields

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class Conv1D(SequenceLayer):
    """A convolution along the steps, as PyTorch's Conv1d followed by an activation.

    `padding` is "valid", "same", "causal", the steps on each side, or a pair (before, after).
    `padding_mode` fills them with "zeros", or makes them "replicate" the nearest real step.
    """

    _kind = "Conv1D"
    input_size: int
    dtype: FloatType

    def __init__(
        self,
        input_size: int,
        output_size: int,
        kernel_size: int,
        activation: str = "linear",
        *,
        stride: int = 1,
        dilation: int = 1,
        padding: Padding = "valid",
        padding_mode: str = "zeros",
        alpha: float | None = None,
        dtype: DTypeLike = "float64",
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        sliding = _sliding(kernel_size, stride, dilation, padding, padding_mode)
        inputs = sliding.size * whole_number(input_size, "input_size")
        options: dict[str, Any] = {"alpha": alpha, "dtype": dtype, "random_state": random_state}
        self._set_up(Dense(inputs, output_size, activation, **options), sliding)

    def _set_up(self, dense: Dense, sliding: Sliding) -> None:
        """`dense` takes a window's steps side by side, the oldest first."""
        self._dense, self._sliding = dense, sliding
        self.kernel_size, self.stride, self.dilation, self.padding, replicates = sliding
        self.padding_mode = "replicate" if replicates else "zeros"
        self.input_size, self.output_size = dense.input_size // sliding.size, dense.output_size
        self.activation, self.alpha, self.dtype = dense.activation, dense.alpha, dense.dtype
        self.quantization = dense.quantization

    def _with_dense(self, dense: Dense, sliding: Sliding | None = None) -> Self:
        layer = type(self).__new__(type(self))
        layer._set_up(dense, sliding or self._sliding)
        return layer

    @classmethod
    def from_weights(
        cls,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        activation: str = "linear",
        *,
        stride: int = 1,
        dilation: int = 1,
        padding: Padding = "valid",
        padding_mode: str = "zeros",
        alpha: float | None = None,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """A layer from `weight`, (outputs, inputs, kernel_size), whose dtype it takes."""
        kernel = as_floats(weight, "weight")
        if kernel.ndim != 3 or not kernel.size:
            raise ValueError(
                f"weight must have shape (outputs, inputs, kernel_size), got {kernel.shape}"
            )
        matrix = kernel.swapaxes(1, 2).reshape(len(kernel), -1)
        layer = cls.__new__(cls)
        layer._set_up(
            Dense.from_weights(matrix, bias, activation, alpha=alpha, dtype=dtype),
            _sliding(kernel.shape[2], stride, dilation, padding, padding_mode),
        )
        return layer

    @property
    def weight(self) -> Floats:
        return self._dense.weight.reshape(self.output_size, self.kernel_size, -1).swapaxes(1, 2)

    @property
    def bias(self) -> Floats:
        return self._dense.bias

    def _width_after(self, width: int) -> int:
        return self.output_size

    @cached_property
    def _convolver(self) -> Convolver:
        return Convolver([self._dense], self._sliding, False)

    def _apply(self, x: Floats) -> Floats:
        return self._convolver(x)

    def _to_fields(self) -> dict[str, Any]:
        return {"dense": self._dense} | self._sliding._asdict()

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        dense, sizes = fields.take("dense", Dense), ("size", "stride", "dilation")
        size, stride, dilation = (fields.take(name, int) for name in sizes)
        sliding = Sliding.checked(size, stride, dilation, fields.take("padding", tuple | str))
        sliding = sliding._replace(replicates=fields.take("replicates", bool))
        if dense.input_size % size:
            raise ValueError(f"{dense.input_size} inputs are not a window of {size} steps")
        layer = cls.__new__(cls)
        layer._set_up(dense, sliding)
        return layer

    def __repr__(self) -> str:
        options = [str(n) for n in (self.input_size, self.output_size, self.kernel_size)]
        defaults = {"stride": 1, "dilation": 1, "padding": (0, 0), "padding_mode": "zeros"}
        for name, usual in defaults.items():
            if getattr(self, name) != usual:
                options.append(f"{name}={getattr(self, name)!r}")
        suffix = quantization.suffix(self.quantization)
        return f"Conv1D({', '.join(options)}, {self._dense._options()}){suffix}"


def _sliding(size: int, stride: int, dilation: int, padding: Padding, mode: str) -> Sliding:
    replicates = one_of(mode, "padding_mode", ("zeros", "replicate")) == "replicate"
    if replicates and padding == "same" and stride != 1:
        raise ValueError("padding='same' takes a stride or padding_mode='replicate', not both")
    return Sliding.checked(size, stride, dilation, padding)._replace(replicates=replicates)


class Pool1D(SequenceLayer):
    """Each feature's "max" or "average" over windows of `size` steps, or with None over all.

    Pooling over all steps gives a vector. `stride` is `size` unless given. `padding` is as for
    `Conv1D`, but the padded steps do not count.
    """

    _kind = "Pool1D"
    _settings: ClassVar[dict[str, Any]] = {
        "kind": str,
        "size": int | None,
        "stride": int | None,
        "padding": tuple | str,
    }

    def __init__(
        self,
        kind: str = "max",
        size: int | None = None,
        *,
        stride: int | None = None,
        padding: Padding = "valid",
    ) -> None:
        self.kind = one_of(kind, "kind", ("max", "average"))
        self._gives_steps = size is not None
        self._sliding: Sliding | None = None
        if size is not None:
            self._sliding = Sliding.checked(size, size if stride is None else stride, 1, padding)
            size, stride, _, padding, _ = self._sliding
            if not isinstance(padding, str) and max(padding) >= size:
                raise ValueError(f"padding must be less than the size, {size}, got {padding}")
        elif (stride, padding) != (None, "valid"):
            raise ValueError("pooling over all steps takes no stride or padding")
        self.size, self.stride, self.padding = size, stride, padding

    def _apply(self, x: Floats) -> Floats:
        average = self.kind == "average"
        if (sliding := self._sliding) is None:
            return native.pool(x, 0, 1, max(len(x), 1), 1, average)
        return native.pool(x, *sliding.place(len(x)), sliding.size, sliding.stride, average)

    def __repr__(self) -> str:
        if self.size is None:
            return f"Pool1D({self.kind!r})"
        padding = "" if self.padding == (0, 0) else f", padding={self.padding!r}"
        return f"Pool1D({self.kind!r}, {self.size}, stride={self.stride}{padding})"
