"""Small LSTMs that predict the change at every lead. Each is set a slightly different problem.

A sequence is the look-back in about 15 spans, the latest of one row each, and then the plan in
spans. A lead is read from the state at its own span of the plan, so effects follow their causes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.calendar import weekend
from tinyml.forecasting.linear import Linear
from tinyml.forecasting.windows import Windows, differences, gained_scaling
from tinyml.models.estimators.sequence.model import SequenceModel
from tinyml.models.estimators.sequence.trainer import Examples, Objective, Regularisation, Trainer
from tinyml.models.layers.batches import Batch
from tinyml.models.layers.recurrent import LSTM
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


class _OneThread(SequenceModel):
    """Networks train side by side, which repays threads better than splitting a batch."""

    def threads(self, batch: Batch, rows: int, pieces: int, passes: int = 1) -> int:
        return 1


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
    model: SequenceModel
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
        start = _OneThread.start(layer, y.shape[1], scaling, steps, rng)
        # Each example stops somewhere in the plan, so that every span's state learns to predict.
        lengths = steps - np.arange(pool, dtype=np.intp) % max(len(windows.plan_edges) - 1, 1)
        batch, targets = Batch(x, lengths, None, None, True), (y / size).astype(dtype)
        plenty = min(len(origins), _MOST_ORIGINS) / _USUAL_ORIGINS
        restraint = max(plenty, 1) ** -0.5
        trainer = Trainer(
            start,
            Examples(batch, targets, np.arange(pool, dtype=np.intp)),
            Objective("absolute"),
            Regularisation(weight_decay=restraint**2, input_noise=recipe.noise * restraint),
            int(rng.integers(2**32)),
        )
        updates, per_pass = round(effort * _USUAL_UPDATES * plenty**0.6), max(pool // _BATCH, 1)
        for update in range(updates):
            if update % per_pass == 0:
                # The trainer reads these arrays in place.
                if update and pool < len(origins):
                    x[...], y = examples(draw())
                    targets[...] = y / size
                if batch.lengths is not None:
                    rng.shuffle(batch.lengths)
                order = rng.permutation(pool)
            rows = order[update % per_pass * _BATCH :][:_BATCH]
            trainer.step(rows, _RATE * min((update + 1) / _WARM_UP, 1 - update / updates))
        done = trainer.model
        model = SequenceModel(done.layer, done.weight, done.bias, done.scaling)
        return cls(model, size, liveliness, recipe.corrects)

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
        return self.model.to_fields() | own

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        model = SequenceModel.from_fields(fields)
        numbers = fields.floats("size", model.outputs), fields.take("usual_liveliness", float)
        return cls(model, *numbers, fields.take("corrects", bool))
