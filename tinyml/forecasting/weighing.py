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
_CLEAR_GAIN = 0.1  # Over the priors. So much is no accident, and halves that penalty.
# Factors for the anchor's change and for the others' moves. The last choice is the last value.
_TRUSTS = (1, 1), (1, 0), (1, 0.25), (1, 0.5), (1, 0.75), (1, 1.5), (0, 0)
_TRUST_COST, _STANDSTILL_COST = 0.5, 0.3
_LARGEST_ERROR, _SHARE_BY_RECORD = 4.0, 0.35
_RECORD_DAYS, _RECORD_HORIZONS = 2, 8  # It reaches back over the shorter of these.
_RECORD_FORECASTS, _RECORD_LEADS = 10, 6
_USUAL_ERROR = 0.66  # The anchor's, in units of its spread.
_PRIOR_DAYS = 20  # The priors of the widths count for as much as so many days of validation.
# A sensor that froze for weeks makes any interval look too wide. Only the record narrows it more.
_LEAST_WIDTH = 0.95
_LEAST_WIDENING = 0.1
_MOST_SCORED = 1500


def knots_of(leads: int, count: int) -> Indices:
    """The first lead, the last, and some between, closer together at first. They count from 0."""
    return np.unique(((leads - 1) * np.linspace(0, 1, count) ** 1.5).round().astype(np.intp))


def adaptation_for(step: int, leads: int) -> Adaptation:
    day = rows_a_day(step)
    scored = min(leads, max(round(day / 2), 3))
    span = round(min(_RECORD_DAYS * day, _RECORD_HORIZONS * leads))
    # Errors come back at the same time of day.
    daily = [round(days * day) for days in range(1, _RECORD_DAYS + 1) if days * day <= span]
    in_anchor, in_moves = trusts = np.transpose(_TRUSTS)
    return Adaptation(
        lags=np.union1d(scored + knots_of(span, _RECORD_FORECASTS), np.array(daily, np.intp)),
        leads=np.unique((np.arange(1, _RECORD_LEADS + 1) * scored - 1) // _RECORD_LEADS),
        trusts=trusts,
        trust_costs=_STANDSTILL_COST * (1 - in_anchor) + _TRUST_COST * (in_moves - in_anchor) ** 2,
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
    changes = held_out.changes[..., knots]
    moves = (changes[1:] - changes[0]) * windows.support(held_out.origins)[:, None]
    penalties = _WEIGHT_PENALTY * np.maximum(knots + 1, day / 12) / len(truth)
    priors = _priors(names, knots / day)
    weights = _best_weights(moves, truth - changes[0], priors, penalties, knots)
    alone, blended = (
        np.abs(truth - changes[0] - move) for move in (0, np.einsum("mk,mnk->nk", weights, moves))
    )
    widening = max(float(alone.mean() / (blended.mean() + 1e-12)) - 1, 0) + _LEAST_WIDENING
    blend = replace(unweighed(leads), weights=weights @ between, widening=widening * bool(names))

    centre, lower, upper = blend.apply(windows, held_out, adaptation)[..., knots]
    reached = np.array([(centre - truth) / (centre - lower), (truth - centre) / (upper - centre)])
    factors = np.log(np.quantile(reached, (1 + COVERAGE) / 2, axis=1).clip(0.1, 10))
    # One side's excess is often the weather of those days, so the sides mostly share a factor.
    factors = 0.25 * factors + 0.75 * np.log(np.exp(factors).mean(axis=0))
    days = len(truth) / max(day, leads)
    widths = np.exp(days / (days + _PRIOR_DAYS) * factors @ _smoothing(knots))
    return replace(blend, widths=widths.clip(_LEAST_WIDTH) @ between)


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
    ratios = (errors / errors.min(axis=0)) @ _smoothing(knots)
    gains = ratios[distances.argmin(axis=0), np.arange(len(knots))] - ratios.min(axis=0)
    costs = ratios + penalties / (1 + (gains / _CLEAR_GAIN) ** 2) * distances
    return np.asarray(choices[costs.argmin(axis=0)].T @ _smoothing(knots))
