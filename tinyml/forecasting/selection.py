"""Which columns become inputs when the user names none."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from tinyml.forecasting.linear import Linear
from tinyml.forecasting.timing import choose_reach
from tinyml.forecasting.windows import Units, Windows, evenly
from tinyml.readings.clock import DAY
from tinyml.readings.grid import Grid, Rows
from tinyml.readings.report import Report, listed
from tinyml.runtime.arrays import Floats

_MOST_FOUND_INPUTS = 12


def with_useful_inputs(
    grid: Grid, rows: Rows, named: int, leads: int, report: Report
) -> tuple[Grid, Rows]:
    """Without the candidates that would cost many rows, or that are one too many."""
    owner = np.repeat(np.arange(len(grid.sensors)), [sensor.width for sensor in grid.sensors])
    fresh = rows.fresh[:, np.searchsorted(owner, np.arange(len(grid.sensors)))]
    base = fresh[:, :named].all(axis=1)
    ranked = np.arange(named, len(grid.sensors))
    if len(ranked) > _MOST_FOUND_INPUTS:
        promise = np.zeros(len(grid.sensors))
        np.maximum.at(promise, owner, _promise(grid, rows, leads))
        ranked = ranked[np.argsort(-promise[ranked], kind="stable")]
    else:
        ranked = ranked[np.argsort(-fresh[:, ranked].sum(axis=0), kind="stable")]

    def long_runs(usable: Any) -> int:
        """Rows at the end of half a day or so without a break."""
        span = min(max(DAY // 2 // grid.step, 2 * leads), len(usable) // 8) + 1
        totals = np.cumsum(usable)
        return int((totals[span:] - totals[:-span] == span).sum())

    kept, usable, left_out = list(range(named)), base, defaultdict(list)
    enough, last = 0.8 * long_runs(base), np.flatnonzero(base)[-1:]
    ending = slice(max(int(last.sum()) - DAY // 2 // grid.step, 0), int(last.sum()) + 1)
    for place in ranked.tolist():
        name = grid.sensors[place].name
        if len(kept) - named == _MOST_FOUND_INPUTS:
            left_out[f"less promising than {_MOST_FOUND_INPUTS} others"].append(name)
        elif long_runs(usable & fresh[:, place]) < enough:
            left_out["too many gaps"].append(name)
        elif ending.start and (base & ~fresh[:, place])[ending].any():
            left_out["a long gap at the end of the log"].append(name)
        else:
            kept, usable = [*kept, place], usable & fresh[:, place]
    for reason, names in left_out.items():
        report.caution(f"left out {listed(names)}: {reason}")
    sensors = tuple(grid.sensors[place] for place in sorted(kept))
    return replace(grid, sensors=sensors), rows.channels(np.isin(owner, kept))


def _promise(grid: Grid, rows: Rows, leads: int) -> Floats:
    """How well each channel's recent change goes with what the target's own past cannot explain."""
    alone = rows.channels([0])
    reach = choose_reach(grid, alone, leads, None)
    windows = Windows(grid, alone, reach, Units.of(alone))
    origins = evenly(alone.origins(reach.least_history, leads), 5000)
    linear = Linear.fit(windows, origins)
    surprise = (windows.changes(origins) - linear.predict(windows, origins)).mean(axis=1)
    surprise -= surprise.mean()
    moves = np.nan_to_num(rows.values[origins] - rows.values[np.maximum(origins - leads, 0)])
    return np.asarray(np.abs(surprise @ moves) / (np.linalg.norm(moves, axis=0) + 1e-300))
