"""Small LSTMs that predict the change at every lead. Each is set a slightly different problem.

A sequence is the look-back in about 15 spans, the latest of one row each.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.calendar import weekend
from tinyml.forecasting.members.base import Prediction, Request, Sample
from tinyml.forecasting.windows import Windows, differences, gained_scaling, span_edges, take_edges
from tinyml.models.layers.dense import Rescale
from tinyml.models.layers.recurrent import LSTM
from tinyml.models.training.chain import Chain
from tinyml.models.training.examples import Examples
from tinyml.models.training.initial import lengthen_memories, new_head
from tinyml.models.training.loop import train
from tinyml.models.training.schedules import LinearDecay
from tinyml.models.training.trainer import Loss, Regularisation, Trainer
from tinyml.runtime.arrays import Floats, FloatType, Indices
from tinyml.runtime.model_file.fields import Fields


class Variant(NamedTuple):
    level_gain: float  # How much it sees of the readings' levels, beside their changes.
    noise: float
    relative: bool  # The target is measured against how much it moved in the look-back.
    corrects: str  # The member whose errors it predicts, if any.


VARIANTS = (
    Variant(level_gain=0.2, noise=0.075, relative=True, corrects="linear"),
    Variant(level_gain=0.8, noise=0.0375, relative=False, corrects=""),
    Variant(level_gain=0.2, noise=0.0375, relative=True, corrects=""),
)

_BATCH, _RATE, _WARM_UP = 64, 0.01, 20
_POOL = 4096  # The most windows that exist at a time.
# Updates for a sample of the usual size. A larger one gets more, and weaker regularisation.
_USUAL_ORIGINS, _USUAL_UPDATES = 2000, 300
_HARMONICS = 4


class Sequences(NamedTuple):
    """What all the networks see from some origins."""

    x: Floats
    movement: Floats  # The target's mean change from span to span.
    channels: int

    def relative_to(self, usual_movement: float) -> tuple[Floats, Floats]:
        """`x` with the target's distances and slopes in a unit for each origin, and those units."""
        if not usual_movement:
            return self.x, np.ones((len(self.x), 1))
        x, sizes = self.x.copy(), 0.2 + 0.8 * self.movement / usual_movement
        x[..., 0] /= sizes
        x[..., self.channels] /= sizes
        return x, sizes


class Recipe(NamedTuple):
    """The edges of spans, as rows back: for the sequence, and for the target's movement."""

    lags: Indices
    movement_lags: Indices

    @classmethod
    def for_lookback(cls, lookback: int) -> Self:
        return cls(span_edges(lookback, 6, 9), span_edges(lookback, 0, 24))

    def sequences(self, windows: Windows, origins: Indices, dtype: FloatType) -> Sequences:
        """A step has distances from now, slopes, levels, the calendar and a plan's lead."""
        edges, levels = windows.plan_edges, windows.past(origins, self.lags)
        now = levels[:, -1:]
        if len(edges) > 1:
            ahead = now.repeat(len(edges) - 1, axis=1)
            ahead[..., windows.planned] = windows.plan(origins)
            levels = np.concatenate([levels, ahead], axis=1)
        offsets, slopes = np.concatenate([-self.lags[-2::-1], edges[1:]]), np.zeros(levels.shape)
        slopes[:, 1:] = differences(levels) / np.sqrt(offsets[1:] - offsets[:-1])[:, None]
        rows = np.maximum(origins[:, None] + offsets, windows.rows.starts[origins, None])
        lead = np.maximum(offsets, 0)[None, :, None].repeat(len(origins), axis=0)
        calendar = windows.waves(rows, _HARMONICS), weekend(windows.midway[rows])
        x = np.concatenate([levels - now, slopes, levels, *calendar, lead], axis=2, dtype=dtype)
        moves = np.abs(differences(windows.past(origins, self.movement_lags, slice(1))))
        return Sequences(x, moves.sum(axis=1) / moves.shape[1], levels.shape[2])


class Settings(NamedTuple):
    hidden_size: int
    dtype: FloatType
    effort: float  # Times the usual number of updates.


@dataclass(frozen=True)
class Network:
    """A lead's change is `head_weight[lead] @ h + head_bias[lead]`, in the unit `size[lead]`."""

    layer: LSTM
    head_weight: Floats
    head_bias: Floats
    input_scaling: Floats  # The layer reads `(x - offset) * factor`.
    size: Floats
    usual_movement: float  # 0 unless the variant is relative.
    corrects: str

    @classmethod
    def fit(
        cls,
        windows: Windows,
        sample: Sample,
        variant: Variant,
        settings: Settings,
        rng: np.random.Generator,
    ) -> Self:
        recipe, (hidden_size, dtype, effort) = Recipe.for_lookback(windows.reach.lookback), settings
        errors, pool = sample.left_by(variant.corrects), min(len(sample.origins), _POOL)

        def draw() -> tuple[Sequences, Floats]:
            chosen = np.sort(rng.choice(len(errors), pool, replace=False))
            chunks = windows.chunks(sample.origins[chosen])
            x, movement, channels = zip(
                *(recipe.sequences(windows, chunk, dtype) for chunk in chunks), strict=True
            )
            return Sequences(np.concatenate(x), np.concatenate(movement), channels[0]), errors[
                chosen
            ]

        first, first_errors = draw()
        usual_movement = float(first.movement.mean()) if variant.relative else 0.0
        x, sizes = first.relative_to(usual_movement)
        size = 1.5 * np.abs(first_errors / sizes).mean(axis=0) + 1e-9
        _, steps, width = x.shape
        scaling = gained_scaling(x.reshape(-1, width), _gains(first.channels, variant))
        layer = LSTM(width, hidden_size, batch_first=True, dtype=dtype, random_state=rng)
        lengthen_memories(layer, steps, rng)
        normalise = Rescale(width, mean=scaling[0], factor=scaling[1])
        chain = Chain([normalise, layer, new_head(layer, len(size), rng)])

        def epochs(sequences: Sequences, y: Floats) -> Iterator[Examples]:
            while True:
                x, sizes = sequences.relative_to(usual_movement)
                examples = Examples(x, (y / sizes / size).astype(dtype))
                yield examples.take(rng.permutation(pool)[: max(pool // _BATCH, 1) * _BATCH])
                if pool < len(errors):
                    sequences, y = draw()

        plenty = len(errors) / _USUAL_ORIGINS
        restraint = max(plenty, 1) ** -0.5
        restraints = Regularisation(restraint**2, input_noise=variant.noise * restraint)
        # Networks train side by side, which repays threads better than splitting a batch.
        seed = int(rng.integers(2**32))
        trainer = Trainer(chain, Loss("absolute"), restraints, seed, most_threads=1)
        updates = round(effort * _USUAL_UPDATES * plenty**0.6)
        train(trainer, epochs(first, first_errors), LinearDecay(_RATE, updates, _WARM_UP), _BATCH)
        trained: Any = chain.layers()
        head = np.ascontiguousarray(trained[2].weight), trained[2].bias
        return cls(trained[1], *head, scaling, size, usual_movement, variant.corrects)

    @cached_property
    def _on_raw_features(self) -> LSTM:
        """The layer with the scaling in its weights, which spares a forecast two passes."""
        (offset, factor), weights = self.input_scaling, self.layer.state_dict()
        weights["weight_ih_l0"] = scaled = weights["weight_ih_l0"] * factor
        weights["bias_ih_l0"] = weights["bias_ih_l0"] - np.einsum("gf,f->g", scaled, offset)
        return LSTM.from_state_dict(weights, batch_first=True, dtype=self.layer.dtype)

    def outputs(self, sequences: Sequences, read_at: Indices | None) -> Floats:
        """`read_at` is the step whose state gives each lead, where that is not the last."""
        x, sizes = sequences.relative_to(self.usual_movement)
        states = self._on_raw_features(x)[0]
        if read_at is None:
            outputs = states[:, -1].astype(float) @ self.head_weight.T
        else:
            outputs = np.einsum("nlh,lh->nl", states.take(read_at, axis=1), self.head_weight)
        return np.asarray((outputs + self.head_bias) * self.size * sizes)

    def to_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        layer = fields.take("layer", LSTM)
        weight = fields.floats("head_weight", None, layer.output_size)
        return cls(
            layer,
            weight,
            fields.floats("head_bias", len(weight)),
            fields.floats("input_scaling", 2, layer.input_size),
            fields.floats("size", len(weight)),
            fields.take("usual_movement", float),
            fields.take("corrects", str),
        )


def _gains(channels: int, variant: Variant) -> Floats:
    changes = np.where(np.arange(channels), 0.5, 1.0)
    levels = np.full(channels, variant.level_gain)
    return np.concatenate([changes, changes, levels, np.ones(2 * _HARMONICS + 2)])


@dataclass(frozen=True)
class Networks:
    """The member is the networks' mean."""

    recipe: Recipe
    networks: list[Network]

    name = "lstm"

    def predict(
        self, windows: Windows, request: Request, earlier: Mapping[str, Floats]
    ) -> Prediction:
        parts, dtype = [], self.networks[0].layer.dtype
        for chunk in windows.chunks(request.origins):
            sequences = self.recipe.sequences(windows, chunk, dtype)
            parts.append(sum(each.outputs(sequences, windows.plan_step) for each in self.networks))
        corrected = sum(earlier[each.corrects] for each in self.networks if each.corrects)
        return Prediction((np.concatenate(parts) + corrected) / len(self.networks))

    def to_fields(self) -> dict[str, Any]:
        return self.recipe._asdict() | {"networks": [each.to_fields() for each in self.networks]}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        recipe = Recipe(*(take_edges(fields, name) for name in Recipe._fields))
        networks = [Network.from_fields(fields.group(n)) for n in fields.items("networks", dict)]
        if not networks:
            raise ValueError("its list of networks is empty")
        return cls(recipe, networks)
