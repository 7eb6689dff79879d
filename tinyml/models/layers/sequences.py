"""What the layers that work along the steps, or only move numbers, have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tinyml.runtime.arrays import (
    Floats,
    FloatType,
    as_floats,
    require_finite,
    with_contiguous_rows,
)
from tinyml.runtime.model_file.fields import Fields, Savable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class StepsError(ValueError):
    """A sequence has a number of steps that a layer cannot take."""


class SequenceLayer(Savable):
    """Inside a network a sequence is (T, B, ·), and a vector is a sequence of one step."""

    # A layer without weights takes any width and either precision.
    input_size: int | None = None
    dtype: FloatType | None = None
    # Whether it takes, and gives, a sequence and not a vector.
    _takes_steps: ClassVar[bool] = True
    _gives_steps: bool = True
    # The constructor's arguments, which are also its attributes and its fields in a file.
    _settings: ClassVar[dict[str, Any]] = {}

    def _width_after(self, width: int) -> int:
        return width

    def _apply(self, x: Floats) -> Floats:
        """The output for whole rows. It may be a view of `x`."""
        raise NotImplementedError

    def __call__(self, x: ArrayLike) -> Floats:
        """The output for (N, T, D), or for (N, D) if the layer takes vectors.

        One row may be given without its first axis.
        """
        given = as_floats(x, "x", self.dtype)
        rank = 3 if self._takes_steps else 2
        if given.ndim not in (rank - 1, rank) or self.input_size not in (None, given.shape[-1]):
            axes = "batch, steps" if self._takes_steps else "batch"
            width = self.input_size or "features"
            raise ValueError(f"x must have shape ({axes}, {width}), got {given.shape}")
        require_finite(given, "x")
        rows = given if given.ndim == rank else given[None]
        self._width_after(rows.shape[-1])
        y = self._apply(with_contiguous_rows(rows.swapaxes(0, 1) if rank == 3 else rows[None]))
        y = y.swapaxes(0, 1) if self._gives_steps else y[0]
        return np.array(y if given.ndim == rank else y[0], order="C")

    def _to_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._settings}

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        return cls(**{name: fields.take(name, kind) for name, kind in cls._settings.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_fields, (Fields(self._to_fields()),)

    def __repr__(self) -> str:
        settings = (f"{name}={getattr(self, name)!r}" for name in self._settings)
        return f"{self._kind}({', '.join(settings)})"
