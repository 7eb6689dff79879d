"""A ridge regression from recent changes and the calendar to the change at every lead.

It is refitted a few times with weights that make its loss close to absolute error, so that a few
wild days do not steer it. A feature's gain is how freely the fit may use it.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from tinyml.forecasting.calendar import weekday, weekend
from tinyml.forecasting.windows import Windows, differences, evenly, gained_scaling
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

_PENALTY = 60.0
_REFITS = 3
_MOST_ORIGINS = 20_000


@lru_cache
def _doubling_lags(lookback: int) -> Indices:
    return np.unique([0, *np.minimum(2 ** np.arange(lookback.bit_length() + 1), lookback)])


def _groups(windows: Windows, origins: Indices) -> list[tuple[Any, Any]]:
    """Features beside their gains, with the plan last and in order of time."""
    lookback, planned = windows.reach.lookback, windows.planned
    now, waves = windows.values[origins], windows.waves[origins]
    local = windows.local[origins]
    target = differences(windows.past(origins, windows.lags(8, 22), slice(1)))
    inputs = windows.past(origins, _doubling_lags(lookback), slice(1, None))
    # How far a recent rise goes on, or a warm day cools, depends on the time of day.
    earlier = windows.past(origins, np.array([0, 1, min(4, lookback - 1), lookback]), slice(1))
    rises, is_weekend = earlier[:, 2:] - earlier[:, :2], weekend(local)
    free = np.where(planned, 1.0, 0.3)
    return [
        (target[:, :-3], 1.0),
        (target[:, -3:], 2.5),
        (differences(inputs), free[1:]),
        (now, np.where(planned, 1.0, np.where(np.arange(len(planned)), 0.1, 0.3))),
        (waves, 1.0),
        (waves * is_weekend, 0.3),
        (is_weekend, 0.3),
        (weekday(local)[:, None] == np.arange(7), 0.1),
        (rises * waves[:, None, :4], 0.7),
        (windows.plan(origins) - now[:, None, planned], 1.0),
    ]


def _features(windows: Windows, origins: Indices) -> Floats:
    columns = [group.reshape(len(origins), -1) for group, _ in _groups(windows, origins)]
    return np.concatenate(columns, axis=1)


def _gains(windows: Windows, origins: Indices) -> Floats:
    groups = _groups(windows, origins[:1])
    return np.concatenate([np.broadcast_to(gain, group.shape).ravel() for group, gain in groups])


@dataclass(frozen=True)
class Linear:
    limits: Floats  # Features are kept to the range seen in training, except for the plan.
    weight: Floats
    bias: Floats

    @classmethod
    def fit(cls, windows: Windows, origins: Indices) -> Self:
        origins = evenly(origins, _MOST_ORIGINS)
        raw = np.concatenate([_features(windows, chunk) for chunk in windows.chunks(origins)])
        changes = windows.changes(origins)
        offset, factor = gained_scaling(raw, _gains(windows, origins))
        planned = int(windows.planned.sum())
        past = raw.shape[1] - planned * (len(windows.plan_edges) - 1)
        limits = np.array([raw[:, :past].min(axis=0), raw[:, :past].max(axis=0)])
        # The constant is large, so that the penalty barely touches it.
        design = np.column_stack([np.full(len(raw), 10.0), (raw - offset) * factor])
        del raw
        solution, roots = np.zeros((design.shape[1], changes.shape[1])), np.ones((len(design), 1))
        for _ in range(1 + _REFITS):
            weighted = design * roots
            gram = weighted.T @ weighted + _PENALTY * np.eye(design.shape[1])
            moments = weighted.T @ (changes * roots)
            # A lead sees the plan up to its own time only, so that effects follow their causes.
            for spans in np.unique(windows.plan_seen):
                leads, used = windows.plan_seen == spans, 1 + past + planned * spans
                solution[:used, leads] = np.linalg.solve(gram[:used, :used], moments[:used, leads])
            errors = np.abs(design @ solution - changes).mean(axis=1, keepdims=True)
            weights = 1 / np.maximum(errors, 0.3 * errors.mean() + 1e-12)
            roots = np.sqrt(weights / weights.mean())
        weight = solution[1:] * factor[:, None]
        return cls(limits, weight, 10 * solution[0] - offset @ weight)

    def predict(self, windows: Windows, origins: Indices) -> Floats:
        return np.concatenate([self._predict(windows, chunk) for chunk in windows.chunks(origins)])

    def _predict(self, windows: Windows, origins: Indices) -> Floats:
        features = _features(windows, origins)
        past = features[:, : self.limits.shape[1]]
        past.clip(self.limits[0], self.limits[1], out=past)
        return features @ self.weight + self.bias

    def to_fields(self) -> dict[str, Any]:
        return {"limits": self.limits, "weight": self.weight, "bias": self.bias}

    @classmethod
    def from_fields(cls, fields: Fields, leads: int) -> Self:
        limits = fields.floats("limits", 2, None)
        return cls(limits, fields.floats("weight", None, leads), fields.floats("bias", leads))
