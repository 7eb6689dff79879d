"""One call of a Keras layer, as the function that translates it sees it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tinyml.conversion.keras_import.settings import Settings
from tinyml.conversion.keras_import.weights import Weights
from tinyml.conversion.refusals import ConversionError
from tinyml.conversion.stages import Stage
from tinyml.models.layers.masking import Masking
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.residual import PerStep
from tinyml.runtime.arrays import Floats


class State(NamedTuple):
    """One direction's h (part 0) or c (part 1) of a recurrent stage."""

    stage: Stage
    part: int
    direction: int

    @property
    def width(self) -> int:
        return int(self.stage.layer.hidden_size)


class Mask(NamedTuple):
    """Where `source` differs from `value`, as some versions of Keras 3 write it out."""

    source: Any
    value: Any


@dataclass
class Translation:
    """What the layers of one model share."""

    version: tuple[int, ...]
    stateful: set[bool] = field(default_factory=set)  # Of each recurrent layer.
    given_states: list[tuple[Stage, State]] = field(default_factory=list)  # Inputs, and their use.
    _mask_ends: set[Stage] = field(default_factory=set)  # Where Keras drops a mask and we do not.

    @property
    def hard_slope(self) -> float:
        return 0.2 if self.version < (3,) else 1 / 6

    def masking_of(self, x: Stage) -> Stage | None:
        """The Masking layer whose marks reach `x` in Keras."""
        marked = _marked_stages(x)
        return None if not marked or self._mask_ends.intersection(marked) else marked[-1]

    def end_mask(self, y: Stage) -> Stage:
        self._mask_ends.add(y)
        return y

    def after_wrapper(self, y: Stage) -> Stage:
        """Recurrent layers and TimeDistributed passed a mask on until Keras 3.16."""
        return self.end_mask(y) if self.version >= (3, 16) else y

    def masked_alike(self, x: Stage) -> Stage:
        """`x`, for a layer that heeds a mask, with marks only if Keras has them."""
        if not _marked_stages(x) or self.masking_of(x):
            return x
        if self.version > (3, 16, 0):
            raise ConversionError(
                "whether the mask reaches it is not known for a Keras later than 3.16.0"
            )
        return x.sliced(None, None)


@dataclass
class Call:
    settings: Settings
    weights: Weights
    arguments: list[Any]  # Stages, states, masks, constants, or lists of them.
    options: dict[str, Any]
    translation: Translation

    def inner(self, entry: dict[str, Any], weights: Weights, *arguments: Any) -> Call:
        return Call(Settings(entry), weights, list(arguments), {}, self.translation)

    @property
    def x(self) -> Stage:
        arguments = flat(self.arguments)
        if len(arguments) != 1:
            raise ConversionError(f"a call with {len(arguments)} inputs is not supported")
        return as_stage(arguments[0])

    def weight(self, role: str, *shapes: tuple[int, ...]) -> Floats:
        weight = self.weights.take(role)
        if shapes and weight.shape not in shapes:
            raise ConversionError(f"a weight has shape {weight.shape}, not {shapes[0]}")
        return weight.astype(self.settings.dtype)

    def bias(self, size: int) -> Floats | None:
        return self.weight("bias", (size,)) if self.settings.take("use_bias", True) else None

    def rescaled(self, x: Stage, **options: Any) -> Stage:
        return x.rescaled(dtype=self.settings.dtype, **options)

    def unmasked(self, x: Stage) -> Stage:
        if self.translation.masking_of(x):
            raise ConversionError("it is not supported after Masking")
        return self.translation.masked_alike(x)

    def require_feature_axis(self, x: Stage, *others: Any) -> None:
        last, axis = 1 + x.has_steps, self.settings.take("axis", -1)
        if axis not in (-1, last, [-1], [last], *others):
            raise ConversionError(f"axis={axis!r} is not supported: only the last is")


def _marked_stages(x: Stage) -> list[Stage]:
    """From `x` back to a Masking layer, if a network would carry its marks so far."""
    stages = []
    for stage in reversed(x.since(None)):
        stages.append(stage)
        if isinstance(stage.layer, Masking):
            return stages
        keeps = isinstance(stage.layer, PerStep | Recurrent | None)
        if not (keeps and stage.has_steps):
            break
    return []


def flat(nest: Any) -> list[Any]:
    return [leaf for it in nest for leaf in flat(it)] if isinstance(nest, list) else [nest]


def as_stage(value: Any) -> Stage:
    if isinstance(value, State):
        if value.part:
            raise ConversionError("a layer that reads the cell state is not supported")
        final, first = value.stage.last(final=True), value.direction * value.width
        return final.selected(range(first, first + value.width))
    if not isinstance(value, Stage):
        raise ConversionError("a constant or a mask as its input is not supported")
    return value
