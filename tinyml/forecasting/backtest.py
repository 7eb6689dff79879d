"""Errors by lead time on a log, beside the baselines, and what they say in words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tinyml.forecasting.fitted import Fitted
from tinyml.forecasting.members.base import COVERAGE
from tinyml.forecasting.timing import TooLittleData
from tinyml.readings.clock import DAY, spell_duration
from tinyml.readings.grid import Rows
from tinyml.readings.log import Log
from tinyml.readings.report import Report
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.extras import needs

with needs("tables"):
    import pandas as pd

BASELINES = {
    "last_value": "the last value",
    "yesterday": "the same time yesterday",
    "linear": "the linear model",
}
_COLUMNS = "model", *BASELINES, "without_lstm", "coverage"
_ANSWERS_A_PASS = 200_000  # Origins times leads.
_COVERAGE_TOLERANCE = 0.1


class Replay(NamedTuple):
    """(origins, leads) arrays in the target's unit. `truth` is NaN where nothing was read."""

    truth: Floats
    forecasts: dict[str, Floats]
    lower: Floats
    upper: Floats


def rows_and_origins(
    fitted: Fitted, log: Log, since: int | None, report: Report
) -> tuple[Rows, Indices]:
    """A log on the grid, and where forecasts can start and be scored."""
    grid, reach = fitted.grid, fitted.reach
    rows = fitted.rows(log, report)
    origins = rows.origins(fitted.least_history, reach.leads)
    if since is not None:
        origins = origins[grid.time_of(rows.ticks[origins]) >= since]
    if not len(origins):
        history, horizon = (
            spell_duration(n * grid.step) for n in (fitted.least_history, reach.leads)
        )
        after = "" if since is None else f" after {grid.clock.spell(since)}"
        raise TooLittleData(
            f"too little data: a backtest needs {history} of history and then {horizon} of "
            f"readings{after}, with no long gap"
        )
    return rows, origins


def replay(fitted: Fitted, rows: Rows, origins: Indices) -> Iterator[Replay]:
    """What `predict` would have given at each origin, with the plans that came true. In parts."""
    ensemble, size, leads = fitted.ensemble, fitted.units.size[0], fitted.reach.leads
    windows, possible = fitted.windows(rows), fitted.recorded(rows)
    target, free = rows.values[:, 0], windows.rows.values[:, 0]
    floor = np.where(np.cumsum(target < fitted.floor), -np.inf, fitted.floor)
    for some in np.array_split(origins, -(-len(origins) * leads // _ANSWERS_A_PASS)):
        first, start, end = possible.searchsorted(
            [some[0] - ensemble.adaptation.lags[-1], some[0], some[-1] + 1]
        )
        made = ensemble.predictions(windows, possible[first:start], possible[start:end], COVERAGE)
        record, chosen, ahead = (
            start - first,
            possible[start:end].searchsorted(some),
            windows.ahead(some),
        )
        changes = dict(
            zip(("model", "lower", "upper"), ensemble.forecast(windows, made, record), strict=True)
        )
        changes["without_lstm"] = ensemble.forecast_without_lstm(windows, made, record)[0]
        if "linear" in ensemble.names:
            changes["linear"] = made.changes[ensemble.names.index("linear"), record:]
        level = free[some, None] + (target - free)[ahead]
        forecasts = {
            name: np.maximum(level + size * each[chosen], floor[some, None])
            for name, each in changes.items()
        }
        forecasts["last_value"] = np.broadcast_to(target[some, None], ahead.shape)
        forecasts["yesterday"] = _yesterday(fitted, rows, ahead)
        truth = np.where(rows.ages[ahead, 0] == 0, target[ahead], np.nan)
        yield Replay(truth, forecasts, forecasts.pop("lower"), forecasts.pop("upper"))


def _yesterday(fitted: Fitted, rows: Rows, ahead: Indices) -> Floats:
    """Whole days back, as many as it takes to reach what was known at the origin. Or NaN."""
    day = max(round(DAY / fitted.grid.step), 1)
    wanted = rows.ticks[ahead] - day * (np.arange(ahead.shape[1]) // day + 1)
    earlier = np.searchsorted(rows.ticks, wanted)
    is_known = (rows.ticks[earlier] == wanted) & rows.settled[earlier]
    return np.where(is_known, rows.values[earlier, 0], np.nan)


def score(fitted: Fitted, rows: Rows, origins: Indices) -> pd.DataFrame:
    """The table that `Forecaster.backtest` describes."""
    totals = {name: np.zeros(fitted.reach.leads) for name in _COLUMNS}
    counts, answered = np.zeros(fitted.reach.leads), dict.fromkeys(_COLUMNS, 0)
    for truth, forecasts, lower, upper in replay(fitted, rows, origins):
        counts += (~np.isnan(truth)).sum(axis=0)
        totals["coverage"] += ((lower <= truth) & (truth <= upper)).sum(axis=0)
        for name, forecast in forecasts.items():
            # The last value stands in where a baseline has nothing, as after a gap.
            filled = np.where(np.isnan(forecast), forecasts["last_value"], forecast)
            totals[name] += np.nansum(np.abs(filled - truth), axis=0)
            answered[name] += int((~np.isnan(forecast)).sum())
    for name in BASELINES:
        if 2 * answered[name] < answered["model"]:
            totals[name] *= np.nan
    counts = np.where(counts, counts, np.nan)
    grid = fitted.grid
    leads = (np.arange(1, fitted.reach.leads + 1, dtype=np.int64) * grid.step).view(
        "timedelta64[us]"
    )
    means = {name: total / counts for name, total in totals.items()}
    table = pd.DataFrame(means, pd.TimedeltaIndex(leads, name="lead"))
    first, last = (grid.spell(rows.ticks[origins[end]]) for end in (0, -1))
    table.attrs.update(forecasts=len(origins), first=first, last=last, verdict=_verdict(table))
    return table


def lead_names(table: pd.DataFrame) -> list[str]:
    return [spell_duration(lead // pd.Timedelta(microseconds=1)) for lead in table.index]


def _verdict(table: pd.DataFrame) -> str:
    held = table["coverage"].mean()
    if held < COVERAGE - _COVERAGE_TOLERANCE:
        failure = f"The {COVERAGE:.0%} interval has not held: only {held:.0%} fell inside it."
        return f"{_contest(table)} {failure}"
    return _contest(table)


def _contest(table: pd.DataFrame) -> str:
    means = table.mean()
    model, best = means["model"], str(means[list(BASELINES)].idxmin())
    if means[best] <= model:
        winners = " and ".join(text for name, text in BASELINES.items() if means[name] <= model)
        return (
            f"A baseline wins: {winners} did at least as well as the model "
            f"({means[best]:.3g} against {model:.3g})."
        )
    lost = np.array(lead_names(table))[table[list(BASELINES)].min(axis=1) < table["model"]]
    which = ", ".join(lost) if len(lost) <= 4 else f"{len(lost)} of the {len(table)} leads"
    return (
        f"The model's error is {1 - model / means[best]:.1%} below that of the best baseline, "
        f"{BASELINES[best]}." + f" A baseline wins at {which}." * bool(len(lost))
    )
