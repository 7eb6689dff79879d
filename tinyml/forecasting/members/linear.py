"""A ridge regression from recent changes and the calendar to the change at every lead.

It is refitted a few times with weights that make its loss close to absolute error, so that a few
wild days do not steer it. A feature's gain is how freely the fit may use it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.calendar import weekday, weekend
from tinyml.forecasting.members.base import Prediction, Request, Sample
from tinyml.forecasting.windows import Windows, differences, gained_scaling, span_edges, take_edges
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

_PENALTY = 60.0
_REFITS = 3
_MOST_HARMONICS = 100


class Recipe(NamedTuple):
    """The edges of the spans whose means are features, as rows back; and the day's harmonics."""

    target_lags: Indices
    input_lags: Indices
    rise_lags: Indices
    harmonics: int

    @classmethod
    def for_lookback(cls, lookback: int) -> Self:
        doubling = np.minimum(2 ** np.arange(lookback.bit_length() + 1), lookback)
        rises = np.array([0, 1, min(4, lookback - 1), lookback])
        return cls(span_edges(lookback, 8, 22), np.unique([0, *doubling]), rises, 10)

    def groups(self, windows: Windows, origins: Indices) -> list[tuple[Any, Any]]:
        """Features beside their gains."""
        now, waves = windows.values[origins], windows.waves(origins, self.harmonics)
        local = windows.midway[origins]
        target = differences(windows.past(origins, self.target_lags, slice(1)))
        inputs = windows.past(origins, self.input_lags, slice(1, None))
        # How far a recent rise goes on, or a warm day cools, depends on the time of day.
        earlier = windows.past(origins, self.rise_lags, slice(1))
        rises, is_weekend = earlier[:, 2:] - earlier[:, :2], weekend(local)
        return [
            (target[:, :-3], 1.0),
            (target[:, -3:], 2.5),
            (differences(inputs), 0.3),
            (now[:, :1], 0.3),
            (now[:, 1:], 0.1),
            (waves, 1.0),
            (waves * is_weekend, 0.3),
            (is_weekend, 0.3),
            (weekday(local)[:, None] == np.arange(7), 0.1),
            (rises * waves[:, None, :4], 0.7),
            (windows.plan(origins) - now[:, None, windows.planned], 1.0),
        ]

    def features(self, windows: Windows, origins: Indices) -> Floats:
        columns = [group.reshape(len(origins), -1) for group, _ in self.groups(windows, origins)]
        return np.concatenate(columns, axis=1)

    def gains(self, windows: Windows, origins: Indices) -> Floats:
        groups = self.groups(windows, origins[:1])
        return np.concatenate([np.full(group.size, gain) for group, gain in groups])


@dataclass(frozen=True)
class Linear:
    recipe: Recipe
    limits: Floats  # Features are kept to the range seen in training, except for a plan's.
    weight: Floats
    bias: Floats

    name = "linear"

    @classmethod
    def fit(cls, windows: Windows, sample: Sample) -> Self:
        recipe, changes = Recipe.for_lookback(windows.reach.lookback), sample.changes
        raw = np.concatenate([recipe.features(windows, o) for o in windows.chunks(sample.origins)])
        offset, factor = gained_scaling(raw, recipe.gains(windows, sample.origins))
        limits = np.array([raw.min(axis=0), raw.max(axis=0)])
        # The constant is large, so that the penalty barely touches it.
        design = np.column_stack([np.full(len(raw), 10.0), (raw - offset) * factor])
        del raw
        roots = np.ones((len(design), 1))
        for _ in range(1 + _REFITS):
            weighted = design * roots
            gram = weighted.T @ weighted + _PENALTY * np.eye(design.shape[1])
            solution = np.linalg.solve(gram, weighted.T @ (changes * roots))
            errors = np.abs(design @ solution - changes).mean(axis=1, keepdims=True)
            weights = 1 / np.maximum(errors, 0.3 * errors.mean() + 1e-12)
            roots = np.sqrt(weights / weights.mean())
        weight = solution[1:] * factor[:, None]
        return cls(recipe, limits, weight, 10 * solution[0] - offset @ weight)

    def predict(
        self, windows: Windows, request: Request, earlier: Mapping[str, Floats]
    ) -> Prediction:
        return Prediction(self.outputs(windows, request.origins))

    def outputs(self, windows: Windows, origins: Indices) -> Floats:
        parts = []
        for chunk in windows.chunks(origins):
            features = self.recipe.features(windows, chunk)
            past = features[:, : self.limits.shape[1]]
            past.clip(self.limits[0], self.limits[1], out=past)
            parts.append(features @ self.weight + self.bias)
        return np.concatenate(parts)

    def to_fields(self) -> dict[str, Any]:
        fields = vars(self) | self.recipe._asdict()
        del fields["recipe"]
        return fields

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        target, inputs, rises = (take_edges(fields, name) for name in Recipe._fields[:3])
        if not 2 <= (harmonics := fields.take("harmonics", int)) <= _MOST_HARMONICS:
            raise ValueError("its harmonics are impossible")
        weight = fields.floats("weight", None, None)
        return cls(
            Recipe(target, inputs, rises, harmonics),
            fields.floats("limits", 2, None),
            weight,
            fields.floats("bias", weight.shape[1]),
        )
