"""From the models' changes to one forecast and its interval.

Weights are fixed on validation; what they leave of 1 goes to the last value. Then each forecast
looks at how the blend did over the look-back. If smaller changes would have done better, as when a
building starts to be run in another way, its changes shrink. Recent errors set its interval too.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.windows import Reach, Windows, evenly
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields

COVERAGE = 0.8

_TRUSTS = np.linspace(0.2, 1, 17)
# What a share of the error must be saved to move weights from their prior, or trust from 1, by 1.
_WEIGHT_PENALTY, _TRUST_PENALTY = 0.25, 0.3
_DISTRUST_COSTS = _TRUST_PENALTY * (1 - _TRUSTS) ** 2
_PRIOR_TOTAL, _LEAST_TOTAL = 0.9, 0.1
# A gain of the networks that is no accident of validation. It halves the weights' penalty.
_CLEAR_GAIN = 0.2
# An interval's width is part constant, part recent error and part the size of the change.
_WIDTH_SHARES = np.array([0.25, 0.5, 0.25])


class Opinions(NamedTuple):
    """The predicted `changes`, (models, origins, leads): linear, then the networks' mean if any."""

    origins: Indices
    changes: Floats

    @property
    def linear_alone(self) -> "Opinions":
        return Opinions(self.origins, self.changes[:1])

    def networks_gain(self, windows: Windows) -> float:
        """The share of the linear model's error that the networks save, if they save any."""
        errors = np.abs(self.changes - windows.changes(self.origins)).mean(axis=(1, 2)) + 1e-12
        return max(float(1 - errors[-1] / errors[0]), 0.0)


def record_lags(reach: Reach) -> Indices:
    """How many rows back the forecasts were made that have come true and make the record."""
    return np.arange(reach.leads, max(reach.lookback, reach.leads) + 1, reach.lookback // 24 or 1)


@dataclass(frozen=True)
class Blend:
    weights: Floats
    usual: Floats  # In validation: the mean absolute error, and the mean absolute change.
    widths: Floats  # Half the interval at each lead, where error and change are usual.

    @classmethod
    def fit(cls, windows: Windows, held_out: Opinions) -> Self:
        truth = windows.changes(held_out.origins)
        some = evenly(np.arange(len(truth)), max(40_000 // truth.shape[1], 500))
        penalty = _WEIGHT_PENALTY / (1 + (held_out.networks_gain(windows) / _CLEAR_GAIN) ** 2)
        weights = _best_weights(held_out.changes[:, some], truth[some], penalty)
        mixed = np.tensordot(weights, held_out.changes, 1)
        usual = np.array([np.abs(mixed - truth).mean(), np.abs(mixed).mean()]) + 1e-12
        changes, scales = cls(weights, usual, np.ones(truth.shape[1])).apply(windows, held_out)
        # Overlapping forecasts are few independent ones, whose quantile needs a margin.
        level = min(COVERAGE * (1 + truth.shape[1] / len(truth)), 0.95)
        return cls(weights, usual, np.quantile(np.abs(changes - truth) / scales, level, axis=0))

    def apply(self, windows: Windows, opinions: Opinions, first: int = 0) -> tuple[Floats, Floats]:
        """The changes from each origin from the `first` on, and half their intervals.

        The origins before each one are its record.
        """
        origins, mixed = opinions.origins, np.einsum("m,mnl->nl", self.weights, opinions.changes)
        errors, totals = np.empty((2, len(origins), len(_TRUSTS)))
        counts, places = np.empty(len(origins)), np.arange(len(origins))
        for part in windows.chunks(places):
            misses = _TRUSTS[:, None] * mixed[part].ravel() - windows.changes(origins[part]).ravel()
            misses = np.abs(misses).reshape(len(_TRUSTS), len(part), -1)
            errors[part] = np.einsum("tnl->nt", misses) / mixed.shape[1]
        for part in windows.chunks(places[first:]):
            wanted = origins[part, None] - record_lags(windows.reach)
            earlier = origins.searchsorted(wanted)
            found = (origins[earlier] == wanted) & (
                wanted >= windows.rows.starts[origins[part], None]
            )
            # Half a forecast of the usual error keeps a short record from saying too much.
            recorded = errors.take(earlier, axis=0)
            totals[part] = np.einsum("nrt,nr->nt", recorded, found) + self.usual[0] / 2
            counts[part] = found.sum(axis=1) + 0.5
        mixed, totals, counts = mixed[first:], totals[first:], counts[first:]
        costs = totals / totals[:, -1:] + _DISTRUST_COSTS
        changes = mixed * _TRUSTS[costs.argmin(axis=1), None]
        constant, (by_error, by_change) = _WIDTH_SHARES[0], _WIDTH_SHARES[1:] / self.usual
        sizes = np.einsum("nl->n", np.abs(changes)) / changes.shape[1]
        scales = constant + by_error * totals[:, -1] / counts + by_change * sizes
        return changes, scales[:, None] * self.widths

    def to_fields(self) -> dict[str, Any]:
        return {"weights": self.weights, "usual": self.usual, "widths": self.widths}

    @classmethod
    def from_fields(cls, fields: Fields, models: int, leads: int) -> Self:
        weights, usual = fields.floats("weights", models), fields.floats("usual", 2)
        widths = fields.floats("widths", leads)
        if min(weights.min(), widths.min()) < 0 or weights.sum() > 1.001 or usual.min() <= 0:
            raise ValueError("its blend is impossible")
        return cls(weights, usual, widths)


def _best_weights(changes: Floats, truth: Floats, penalty: float) -> Floats:
    """Twentieths that sum to at most 1. Validation is noisy, so even shares are favoured."""
    models = len(changes)
    twentieths = np.indices((21,) * models).reshape(models, -1).T
    total = twentieths.sum(axis=1)
    choices = twentieths[(total >= 20 * _LEAST_TOTAL) & (total <= 20)] / 20
    flat, true = changes.reshape(models, -1), truth.ravel()
    errors = np.array([np.abs(weights @ flat - true).mean() for weights in choices]) + 1e-12
    away = choices - _PRIOR_TOTAL / models
    distances = (away**2).sum(axis=1) + away.sum(axis=1) ** 2
    return np.asarray(choices[np.argmin(errors / errors.min() + penalty * distances)])
