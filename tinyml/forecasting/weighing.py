"""A blend's weights and widths, from predictions of rows that the members did not learn from.

Validation on one log is noisy, so each figure is drawn towards what suits most logs. Those priors,
and the constants here, were chosen on the development series of `benchmarks.forecasting`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tinyml.forecasting.blend import Adaptation, Blend, Predictions
from tinyml.forecasting.members.base import COVERAGE
from tinyml.forecasting.members.features import rows_a_day
from tinyml.forecasting.members.pretrained import interpolation
from tinyml.forecasting.windows import Windows, evenly
from tinyml.runtime.arrays import Floats, Indices

# Each member's weight at the first lead, and a day ahead.
_PRIORS = {"linear": (0.2, 0.0), "lstm": (0.4, 0.0)}
# To move a weight by 1, a lead's error must fall by this, over its number of independent outcomes.
_WEIGHT_PENALTY = 60
_TRUSTS = [(1, each) for each in (1, 0, 0.25, 0.5, 0.75, 1.5)] + [
    (each, each) for each in (0.6, 0.3, 0)
]
_TRUST_COST, _SHRINKING_COST = 0.5, 0.7
_LARGEST_ERROR, _SHARE_BY_RECORD = 4.0, 0.35
_RECORD_DAYS, _RECORD_FORECASTS, _RECORD_LEADS = 2, 10, 6
_USUAL_ERROR = 0.66  # The anchor's, in units of its spread.
_PRIOR_DAYS = 20  # The priors of the widths count for as much as so many days of validation.
_LEAST_WIDENING = 0.1
_MOST_SCORED = 1500


def knots_of(leads: int, count: int) -> Indices:
    """The first lead, the last, and some between, closer together at first. They count from 0."""
    return np.unique(((leads - 1) * np.linspace(0, 1, count) ** 1.5).round().astype(np.intp))


def adaptation_for(step: int, leads: int) -> Adaptation:
    day = rows_a_day(step)
    scored = min(leads, max(round(day / 2), 3))
    span = round(min(_RECORD_DAYS * day, 16 * leads))
    # Errors come back at the same time of day.
    daily = [round(days * day) for days in range(1, _RECORD_DAYS + 1) if days * day <= span]
    in_anchor, in_moves = trusts = np.transpose(_TRUSTS)
    return Adaptation(
        lags=np.union1d(scored + knots_of(span, _RECORD_FORECASTS), np.array(daily, np.intp)),
        leads=np.unique((np.arange(1, _RECORD_LEADS + 1) * scored - 1) // _RECORD_LEADS),
        trusts=trusts,
        trust_costs=_SHRINKING_COST * (1 - in_anchor) ** 2
        + _TRUST_COST * (in_moves - in_anchor) ** 2,
        largest_error=_LARGEST_ERROR,
        width_shares=np.array([1 - _SHARE_BY_RECORD, _SHARE_BY_RECORD, 0]),
    )


def unweighed(leads: int) -> Blend:
    """For the anchor alone, before anything is known of its errors."""
    return Blend(np.zeros((0, leads)), np.array([_USUAL_ERROR, 1]), np.ones((2, leads)), 0.0)


def weigh(
    windows: Windows,
    held_out: Predictions,
    names: Sequence[str],
    knots: Indices,
    adaptation: Adaptation,
) -> Blend:
    """`names` are those of the members after the anchor. `held_out` is right at the `knots`."""
    leads, day = windows.reach.leads, rows_a_day(windows.step)
    between, truth = interpolation(tuple(knots), leads), windows.changes(held_out.origins, knots)
    changes, spread = held_out.changes[..., knots], held_out.spread[..., knots]
    moves = (changes[1:] - changes[0]) * windows.support(held_out.origins)[:, None]
    penalties = _WEIGHT_PENALTY * np.maximum(knots + 1, day / 12) / len(truth)
    priors = _priors(names, knots / day)
    weights = _best_weights(moves, truth - changes[0], priors, penalties, knots)
    alone, blended = (
        np.abs(truth - changes[0] - move) for move in (0, np.einsum("mk,mnk->nk", weights, moves))
    )
    days = len(truth) / max(day, leads)
    certainty = days / (days + _PRIOR_DAYS)
    error = np.minimum(blended / spread[0], adaptation.largest_error).mean()
    usual = np.array([_USUAL_ERROR + certainty * (error - _USUAL_ERROR), 1])
    widening = max(float(alone.mean() / (blended.mean() + 1e-12)) - 1, 0) + _LEAST_WIDENING
    blend = Blend(weights @ between, usual, np.ones((2, leads)), widening * bool(names))

    centre, lower, upper = blend.apply(windows, held_out, adaptation)[..., knots]
    reached = np.array([(centre - truth) / (centre - lower), (truth - centre) / (upper - centre)])
    factors = np.log(np.quantile(reached, (1 + COVERAGE) / 2, axis=1).clip(0.1, 10))
    # One side's excess is often the weather of those days, so the sides mostly share a factor.
    factors = 0.25 * factors + 0.75 * np.log(np.exp(factors).mean(axis=0))
    return replace(blend, widths=np.exp(certainty * factors @ _smoothing(knots)) @ between)


def _priors(names: Sequence[str], days_ahead: Floats) -> Floats:
    """(members, knots)"""
    share = np.sqrt(days_ahead.clip(0, 1))
    ends = np.reshape([_PRIORS[name] for name in names], (-1, 2))
    return np.asarray(ends @ np.array([1 - share, share]))


def _smoothing(knots: Indices) -> Floats:
    """The matrix that averages each knot with those at leads of a like length."""
    lengths = np.log(knots + 1.0)
    closeness = np.exp(-((lengths[:, None] - lengths) ** 2))
    return np.asarray(closeness / closeness.sum(axis=0))


def _best_weights(
    moves: Floats, misses: Floats, priors: Floats, penalties: Floats, knots: Indices
) -> Floats:
    """(members, knots): how much of each of `moves` best makes up the anchor's `misses`."""
    if not len(moves):
        return priors
    twentieths = np.indices((21,) * len(moves)).reshape(len(moves), -1).T
    choices, some = (
        twentieths[twentieths.sum(axis=1) <= 20] / 20,
        evenly(np.arange(len(misses)), _MOST_SCORED),
    )
    errors = np.column_stack(
        [
            np.abs(choices @ moves[:, some, knot] - misses[some, knot]).mean(axis=1) + 1e-12
            for knot in range(len(knots))
        ]
    )
    distances = ((choices[..., None] - priors) ** 2).sum(axis=1)
    costs = (errors / errors.min(axis=0)) @ _smoothing(knots) + penalties * distances
    return np.asarray(choices[costs.argmin(axis=0)].T @ _smoothing(knots))
