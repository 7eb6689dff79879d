"""`Residual`, and what may stand in a chain of layers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeAlias

from tinyml.models.layers.dense import Stepwise
from tinyml.models.layers.masking import Masking
from tinyml.models.layers.normalization import LayerNorm
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.reshaping import Select, Sort
from tinyml.models.layers.sequences import SequenceLayer
from tinyml.runtime.model_file.fields import Fields, Savable

Layer: TypeAlias = "Recurrent[Any] | Stepwise | SequenceLayer | Residual"
# These treat each step alone, and so take a vector as well as a sequence.
PerStep: TypeAlias = Stepwise | LayerNorm | Select | Sort


class Residual(Savable):
    """`layers(x) + shortcut(x)`, in a network. Both are chains; an empty shortcut gives `x`."""

    _kind = "Residual"

    def __init__(self, layers: Iterable[Layer], shortcut: Iterable[Layer] = ()) -> None:
        self.layers, self.shortcut = chain_of(layers), chain_of(shortcut)
        if not self.layers:
            raise ValueError("a residual block needs at least one layer")
        if any(isinstance(layer, Masking) for layer in self.layers + self.shortcut):
            raise ValueError("Masking must come before a residual block, not inside it")

    def _to_fields(self) -> dict[str, Any]:
        return {"layers": list(self.layers), "shortcut": list(self.shortcut)}

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        return cls(fields.take("layers", list), fields.take("shortcut", list))

    def __repr__(self) -> str:
        shortcut = f", shortcut={list(self.shortcut)}" if self.shortcut else ""
        return f"Residual({list(self.layers)}{shortcut})"


def chain_of(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    chain = tuple(layers)
    for layer in chain:
        if not isinstance(layer, Recurrent | Stepwise | SequenceLayer | Residual):
            found = f"{type(layer).__module__}.{type(layer).__name__}"
            raise TypeError(f"a layer is tinyml's LSTM, Dense, Conv1D or the like, not {found}")
    return chain


def leaves(layers: Iterable[Layer]) -> Iterator[Recurrent[Any] | Stepwise | SequenceLayer]:
    """In order, with each residual block replaced by its layers and then its shortcut."""
    for layer in layers:
        if isinstance(layer, Residual):
            yield from leaves(layer.layers + layer.shortcut)
        else:
            yield layer
