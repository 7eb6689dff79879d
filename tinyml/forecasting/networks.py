"""Small LSTMs that predict the change at every lead. Each is set a slightly different problem.

A sequence is the look-back in about 15 spans, the latest of one row each, and then the plan in
spans. A lead is read from the state at its own span of the plan, so effects follow their causes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.calendar import weekend
from tinyml.forecasting.linear import Linear
from tinyml.forecasting.windows import Windows, differences, gained_scaling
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


class Recipe(NamedTuple):
    level_gain: float  # How much it sees of the readings' levels, beside their changes.
    noise: float
    relative: bool  # The target is measured against how lively the look-back was.
    corrects: bool  # It predicts what the linear model leaves over.


RECIPES = (
    Recipe(level_gain=0.2, noise=0.075, relative=True, corrects=True),
    Recipe(level_gain=0.8, noise=0.0375, relative=False, corrects=False),
    Recipe(level_gain=0.2, noise=0.0375, relative=True, corrects=False),
)

_BATCH, _RATE, _WARM_UP = 64, 0.01, 20
_POOL = 4096  # The most windows that exist at a time.
# With so many origins, training takes so many updates. More data gets more, and weaker restraint.
_USUAL_ORIGINS, _USUAL_UPDATES = 2000, 300
_MOST_ORIGINS = 100_000


class Weights(NamedTuple):
    """A lead's change is `weight[lead] @ h + bias[lead]`, for h on `(x - offset) * factor`."""

    layer: LSTM
    weight: Floats
    bias: Floats
    scaling: Floats  # Offsets, then factors.


def _liveliness(windows: Windows, origins: Indices) -> Floats:
    means = windows.past(origins, windows.lags(0, 24), slice(1))
    return np.asarray(np.abs(differences(means)).mean(axis=1))


def _sequences(windows: Windows, origins: Indices, dtype: FloatType) -> Floats:
    """(origins, steps, features): distances from now, slopes, levels, the calendar and the lead."""
    lags, edges = windows.lags(6, 9), windows.plan_edges
    past = windows.past(origins, lags)
    ahead = np.repeat(past[:, -1:], len(edges) - 1, axis=1)
    ahead[..., windows.planned] = windows.plan(origins)
    levels = np.concatenate([past, ahead], axis=1)
    distances = levels - past[:, -1:]
    offsets, slopes = np.concatenate([-lags[-2::-1], edges[1:]]), np.zeros(distances.shape)
    slopes[:, 1:] = differences(distances) / np.sqrt(offsets[1:] - offsets[:-1])[:, None]
    rows = np.maximum(origins[:, None] + offsets, windows.rows.starts[origins, None])
    lead = np.maximum(offsets, 0)[None, :, None].repeat(len(origins), axis=0)
    waves = windows.waves.take(rows, axis=0)[..., :8]
    parts = distances, slopes, levels, waves, weekend(windows.local[rows]), lead
    return np.concatenate(parts, axis=2, dtype=dtype)


class Sequences(NamedTuple):
    """What all the networks see from some origins."""

    x: Floats
    liveliness: Floats
    channels: int
    read_at: Indices  # The step whose state gives each lead, counted from the end.

    @classmethod
    def of(cls, windows: Windows, origins: Indices, dtype: FloatType) -> Self:
        x, liveliness = _sequences(windows, origins, dtype), _liveliness(windows, origins)
        return cls(x, liveliness, len(windows.planned), windows.plan_seen - len(windows.plan_edges))

    def relative_to(self, usual_liveliness: float) -> tuple[Floats, Floats]:
        """`x` with the target's distances and slopes in a unit for each origin, and those units."""
        if not usual_liveliness:
            return self.x, np.ones((len(self.x), 1))
        x, sizes = self.x.copy(), 0.2 + 0.8 * self.liveliness / usual_liveliness
        x[..., 0] /= sizes
        x[..., self.channels] /= sizes
        return x, sizes


def _gains(windows: Windows, recipe: Recipe) -> Floats:
    changes = np.where(windows.planned, 1.0, 0.5)
    changes[0] = 1
    levels = np.where(windows.planned, 1.0, recipe.level_gain)
    return np.concatenate([changes, changes, levels, np.ones(10)])


@dataclass(frozen=True)
class Network:
    model: Weights
    size: Floats  # The unit of each lead's output.
    usual_liveliness: float  # 0 unless the recipe is relative.
    corrects: bool

    @classmethod
    def fit(
        cls,
        windows: Windows,
        origins: Indices,
        linear: Linear,
        recipe: Recipe,
        hidden_size: int,
        dtype: FloatType,
        effort: float,
        rng: np.random.Generator,
    ) -> Self:
        def draw() -> Indices:
            return np.sort(rng.choice(origins, min(len(origins), _POOL), replace=False))

        def examples(chosen: Indices) -> tuple[Floats, Floats]:
            seen = [Sequences.of(windows, chunk, dtype) for chunk in windows.chunks(chosen)]
            x, sizes = zip(*(each.relative_to(liveliness) for each in seen), strict=True)
            y = windows.changes(chosen)
            if recipe.corrects:
                y -= linear.predict(windows, chosen)
            return np.concatenate(x), y / np.concatenate(sizes)

        first = draw()
        liveliness = float(_liveliness(windows, first).mean()) if recipe.relative else 0.0
        x, y = examples(first)
        size = 1.5 * np.abs(y).mean(axis=0) + 1e-9
        pool, steps, width = x.shape
        scaling = gained_scaling(x.reshape(-1, width), _gains(windows, recipe))
        layer = LSTM(width, hidden_size, batch_first=True, dtype=dtype, random_state=rng)
        lengthen_memories(layer, steps, rng)
        normalise = Rescale(width, mean=scaling[0], factor=scaling[1])
        chain = Chain([normalise, layer, new_head(layer, y.shape[1], rng)])
        # Each example stops somewhere in the plan, so that every span's state learns to predict.
        lengths = steps - np.arange(pool, dtype=np.intp) % max(len(windows.plan_edges) - 1, 1)
        whole_batches = max(pool // _BATCH, 1) * _BATCH

        def epochs(x: Floats, y: Floats) -> Iterator[Examples]:
            while True:
                rng.shuffle(lengths)
                shuffled = rng.permutation(pool)[:whole_batches]
                yield Examples(x, (y / size).astype(dtype), lengths).take(shuffled)
                if pool < len(origins):
                    x, y = examples(draw())

        plenty = min(len(origins), _MOST_ORIGINS) / _USUAL_ORIGINS
        restraint = max(plenty, 1) ** -0.5
        restraints = Regularisation(weight_decay=restraint**2, input_noise=recipe.noise * restraint)
        # Networks train side by side, which repays threads better than splitting a batch.
        seed = int(rng.integers(2**32))
        trainer = Trainer(chain, Loss("absolute"), restraints, seed, most_threads=1)
        updates = round(effort * _USUAL_UPDATES * plenty**0.6)
        train(trainer, epochs(x, y), LinearDecay(_RATE, updates, _WARM_UP), _BATCH)
        trained: Any = chain.layers()
        weight, bias = np.ascontiguousarray(trained[2].weight), trained[2].bias
        return cls(Weights(trained[1], weight, bias, scaling), size, liveliness, recipe.corrects)

    @cached_property
    def _on_raw_features(self) -> LSTM:
        """The layer with the scaling in its weights, which spares a forecast two passes."""
        (offset, factor), weights = self.model.scaling, self.model.layer.state_dict()
        weights["weight_ih_l0"] = scaled = weights["weight_ih_l0"] * factor
        weights["bias_ih_l0"] = weights["bias_ih_l0"] - np.einsum("gf,f->g", scaled, offset)
        return LSTM.from_state_dict(weights, batch_first=True, dtype=self.model.layer.dtype)

    def predict(self, sequences: Sequences, linear: Floats) -> Floats:
        """The changes, given the linear model's."""
        model, (x, sizes) = self.model, sequences.relative_to(self.usual_liveliness)
        states = self._on_raw_features(x)[0].take(sequences.read_at, axis=1)
        changes = (np.einsum("nlh,lh->nl", states, model.weight) + model.bias) * self.size * sizes
        return np.asarray(changes + linear if self.corrects else changes)

    def to_fields(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("size", "usual_liveliness", "corrects")}
        names = "layer", "head_weight", "head_bias", "input_scaling"
        return dict(zip(names, self.model, strict=True)) | own

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        layer = fields.take("layer", LSTM)
        weight = fields.floats("head_weight", None, layer.output_size)
        bias = fields.floats("head_bias", len(weight))
        model = Weights(layer, weight, bias, fields.floats("input_scaling", 2, layer.input_size))
        numbers = fields.floats("size", len(weight)), fields.take("usual_liveliness", float)
        return cls(model, *numbers, fields.take("corrects", bool))
