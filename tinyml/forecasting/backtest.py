"""Errors by lead time on a log, beside the baselines, and what they say in words."""

from typing import NamedTuple

import numpy as np

from tinyml.forecasting.fitted import Fitted
from tinyml.forecasting.timing import TooLittleData
from tinyml.forecasting.windows import Windows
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


class Replay(NamedTuple):
    """(origins, leads) arrays in the target's unit. `truth` is NaN where nothing was read."""

    truth: Floats
    forecasts: dict[str, Floats]
    widths: Floats


def rows_and_origins(
    fitted: Fitted, log: Log, since: int | None, report: Report
) -> tuple[Rows, Indices]:
    """A log on the grid, and where forecasts can start and be scored."""
    grid, reach = fitted.grid, fitted.reach
    rows = fitted.rows(log, report)
    origins = rows.origins(reach.least_history, reach.leads)
    if since is not None:
        origins = origins[grid.time_of(rows.ticks[origins]) >= since]
    if not len(origins):
        history, horizon = (
            spell_duration(n * grid.step) for n in (reach.least_history, reach.leads)
        )
        after = "" if since is None else f" after {grid.clock.spell(since)}"
        raise TooLittleData(
            f"too little data: a backtest needs {history} of history and then {horizon} of "
            f"readings{after}, with no long gap"
        )
    return rows, origins


def replay(fitted: Fitted, rows: Rows, origins: Indices) -> Replay:
    """What `predict` would have given at each origin, with the plans that came true."""
    reach, ensemble, size = fitted.reach, fitted.ensemble, fitted.units.size[0]
    windows = Windows(fitted.grid, rows, reach, fitted.units)
    possible = rows.origins(reach.least_history, reach.leads)
    needed = possible[(possible >= origins[0] - fitted.memory) & (possible <= origins[-1])]
    opinions, chosen = ensemble.members.opinions(windows, needed), np.searchsorted(needed, origins)
    changes, widths = ensemble.blend.apply(windows, opinions)
    alone, _ = ensemble.linear_blend.apply(windows, opinions.linear_alone)
    target, ahead = rows.values[:, 0], windows.ahead(origins)
    last = target[origins, None]

    # Whole days back, as many as it takes to reach what was known at the origin.
    day = max(round(DAY / fitted.grid.step), 1)
    wanted = rows.ticks[ahead] - day * (np.arange(reach.leads) // day + 1)
    earlier = np.searchsorted(rows.ticks, wanted)
    is_known = (rows.ticks[earlier] == wanted) & rows.settled[earlier]
    forecasts = {
        "model": last + size * changes[chosen],
        "last_value": np.broadcast_to(last, ahead.shape),
        "yesterday": np.where(is_known, target[earlier], last),
        "linear": last + size * opinions.changes[0, chosen],
        "without_lstm": last + size * alone[chosen],
    }
    truth = np.where(rows.ages[ahead, 0] == 0, target[ahead], np.nan)
    return Replay(truth, forecasts, size * widths[chosen])


def score(fitted: Fitted, rows: Rows, origins: Indices) -> pd.DataFrame:
    """The table that `Forecaster.backtest` describes."""
    truth, forecasts, widths = replay(fitted, rows, origins)
    errors = {name: np.abs(forecast - truth) for name, forecast in forecasts.items()}
    errors["coverage"] = np.where(np.isnan(truth), np.nan, errors["model"] <= widths)
    counts = (~np.isnan(truth)).sum(axis=0)
    counts = np.where(counts, counts, np.nan)
    grid = fitted.grid
    leads = (np.arange(1, fitted.reach.leads + 1, dtype=np.int64) * grid.step).view(
        "timedelta64[us]"
    )
    means = {name: np.nansum(each, axis=0) / counts for name, each in errors.items()}
    table = pd.DataFrame(means, pd.TimedeltaIndex(leads, name="lead"))
    first, last = (grid.spell(rows.ticks[origins[end]]) for end in (0, -1))
    table.attrs.update(forecasts=len(origins), first=first, last=last, verdict=_verdict(table))
    return table


def lead_names(table: pd.DataFrame) -> list[str]:
    return [spell_duration(lead // pd.Timedelta(microseconds=1)) for lead in table.index]


def _verdict(table: pd.DataFrame) -> str:
    means = table.mean()
    model, best = means["model"], min(BASELINES, key=means.__getitem__)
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
