"""Which columns become inputs when the user names none."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from tinyml.forecasting.members.base import Sample
from tinyml.forecasting.members.linear import Linear
from tinyml.forecasting.timing import can_fit_members
from tinyml.forecasting.windows import Reach, Units, Windows, evenly
from tinyml.readings.clock import DAY
from tinyml.readings.grid import Grid, Rows
from tinyml.readings.report import Report, listed
from tinyml.runtime.arrays import Floats

_MOST_FOUND_INPUTS = 12
_LEAST_PRESENT = 0.5  # Of the rows that have the target.


def with_useful_inputs(
    grid: Grid, rows: Rows, named: int, reach: Reach, report: Report
) -> tuple[Grid, Rows]:
    """Without the candidates that are mostly missing, or that are one too many."""
    owner = np.repeat(np.arange(len(grid.sensors)), [sensor.width for sensor in grid.sensors])
    fresh = rows.fresh[:, np.searchsorted(owner, np.arange(len(grid.sensors)))][rows.fresh[:, 0]]
    ranked, left_out = np.arange(named, len(grid.sensors)), defaultdict(list)
    if not can_fit_members(grid.step, rows, reach):
        report.note(
            f"left out {listed(s.name for s in grid.sensors[named:])}: the log is too short"
        )
        ranked = ranked[:0]
    if len(ranked) > _MOST_FOUND_INPUTS:
        promise = np.zeros(len(grid.sensors))
        np.maximum.at(promise, owner, _promise(grid, rows, reach))
        ranked = ranked[np.argsort(-promise[ranked], kind="stable")]

    kept = list(range(named))
    for place in ranked.tolist():
        name = grid.sensors[place].name
        if len(kept) - named == _MOST_FOUND_INPUTS:
            left_out[f"less promising than {_MOST_FOUND_INPUTS} others"].append(name)
        elif fresh[:, place].mean() < _LEAST_PRESENT:
            left_out["too many gaps"].append(name)
        elif not fresh[-1 - DAY // grid.step :, place].any():
            left_out["a long gap at the end of the log"].append(name)
        else:
            kept.append(place)
    for reason, names in left_out.items():
        report.caution(f"left out {listed(names)}: {reason}")
    sensors = tuple(grid.sensors[place] for place in sorted(kept))
    return replace(grid, sensors=sensors), rows.channels(np.isin(owner, kept))


def _promise(grid: Grid, rows: Rows, reach: Reach) -> Floats:
    """How well each channel's recent change goes with what the target's own past cannot explain."""
    alone, leads = rows.channels([0]), reach.leads
    windows = Windows(grid, alone, reach, Units.of(alone))
    origins = evenly(alone.origins(reach.least_history, leads), 5000)
    sample = Sample(origins, windows.changes(origins), {})
    linear = Linear.fit(windows, sample)
    surprise = (sample.changes - linear.outputs(windows, origins)).mean(axis=1)
    surprise -= surprise.mean()
    moves = np.nan_to_num(rows.values[origins] - rows.values[np.maximum(origins - leads, 0)])
    return np.asarray(np.abs(surprise @ moves) / (np.linalg.norm(moves, axis=0) + 1e-300))
