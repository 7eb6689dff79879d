"""Steps that are only padding."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from tinyml.models.layers.sequences import SequenceLayer
from tinyml.runtime.arrays import Floats


class Masking(SequenceLayer):
    """Marks the steps at which every feature equals `value`, and sets them to zero, as in Keras.

    Recurrent layers skip them: a one-way layer repeats its last output there, and a bidirectional
    one gives zeros. An average over all steps leaves them out. The marks end at the first layer
    that pools, convolves or moves the steps.
    """

    _kind = "Masking"
    _settings: ClassVar[dict[str, Any]] = {"value": float}

    def __init__(self, value: float = 0.0) -> None:
        self.value = float(value)
        if not np.isfinite(self.value):
            raise ValueError(f"value must be finite, got {value}")

    def _split(self, x: Floats) -> tuple[Floats, np.ndarray[Any, Any] | None]:
        """The output, and which steps are kept, or None if all are."""
        equal = x == x.dtype.type(self.value)
        if not equal.any() or (kept := ~equal.all(-1)).all():
            return x, None
        return np.where(kept[..., None], x, 0), kept

    def _apply(self, x: Floats) -> Floats:
        return self._split(x)[0]
