"""What a log decides: its step, its inputs and its look-back."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tinyml.forecasting.selection import with_useful_inputs
from tinyml.forecasting.timing import TooLittleData, can_fit_members, choose_reach, choose_timing
from tinyml.forecasting.windows import Reach
from tinyml.readings.cells import Column, as_column, holds_numbers, numbers_in
from tinyml.readings.clock import DAY, HOUR, Integers, spell_duration
from tinyml.readings.faults import Hindsight
from tinyml.readings.grid import Grid, Readings, Rows
from tinyml.readings.labels import Labelled
from tinyml.readings.log import Log
from tinyml.readings.names import find_column
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.sensors import Sensor, per_channel
from tinyml.readings.usable import reason_to_leave_out
from tinyml.runtime.arrays import Floats

MOST_CHANNELS = 200
_MOST_CATEGORIES = 8


class Wishes(NamedTuple):
    """A forecaster's arguments, checked. Durations are microseconds, and None is for us to find."""

    target: str
    horizon: int
    inputs: list[str] | None
    known: list[str]
    step: int | None
    lookback: int | None
    max_gap: int | None


def survey(log: Log, wishes: Wishes, report: Report) -> tuple[Grid, Rows, Reach]:
    sensors, channels, named = _sensors(log, wishes, report)
    read = [log.times[~np.isnan(each[:, 0])] for each in channels]
    step, phase, spacing = choose_timing(
        log.clock, read[0], sensors[0].held, wishes.horizon, wishes.step
    )
    leads = -(-wishes.horizon // step)
    short = max(3, min(2 * HOUR // step, 8)) if wishes.max_gap is None else wishes.max_gap // step
    for place, times in enumerate(read):
        # A slow sensor may miss one reading. Inputs may be irregular, too.
        usual = np.quantile(np.diff(times), 0.9 if place else 0.5) if len(times) > 20 else 0
        slow = -(-2 * int(min(usual, 7 * DAY)) // step) - 1 if usual > 1.5 * step else 0
        sensors[place] = replace(sensors[place], patience=max(short, slow))
    grid = Grid(log.clock, step, phase, spacing, tuple(sensors))
    readings = Readings(log.times, np.hstack(channels), per_channel(sensors, "held"))
    del channels
    rows = grid.rows(grid.believed(readings, Hindsight.FULL, faults := Report()))
    if not rows.fresh[:, 0].any():
        raise TooLittleData(
            f"too little data: {quoted(sensors[0].name)} has no believable readings that fill a "
            f"step of {spell_duration(step)}"
        )
    reach = choose_reach(grid, rows, leads, wishes.lookback)
    if len(sensors) > named:
        grid, rows = with_useful_inputs(grid, rows, named, reach, report)
    names = tuple(f"{quoted(sensor.name)}: " for sensor in grid.sensors)
    for caution in faults.cautions:
        if caution.startswith(names):
            report.caution(caution)
    if rows.values.shape[1] > MOST_CHANNELS:
        raise ValueError(f"a forecaster takes at most {MOST_CHANNELS} inputs; choose fewer")
    _describe(grid, rows, reach, report)
    return grid, rows, reach


def _sensors(log: Log, wishes: Wishes, report: Report) -> tuple[list[Sensor], list[Floats], int]:
    """The target, the named inputs and the candidates; their channels; and how many are named."""

    def find(name: str) -> str:
        return find_column(log.aliases.get(name, name), log.columns)

    target = find(wishes.target)
    known, inputs = list(map(find, wishes.known)), list(map(find, wishes.inputs or ()))
    if target in known:
        raise ValueError(f"{quoted(target)} is the target, so it cannot be known in advance")
    named = list(dict.fromkeys([target, *known, *inputs]))
    others = [name for name in log.columns if name not in named] if wishes.inputs is None else []
    sensors, channels, left_out = [], [], defaultdict(list)
    for name in named + others:
        column, unit = as_column(log.columns[name]), log.units.get(name, "")
        if isinstance(column, Labelled) and holds_numbers(column):
            column, unit = numbers_in(name, column, report)
        reason = reason_to_leave_out(name, column)
        if name == target:
            _check_target(name, column, reason, log.times)
        elif name in others and reason:
            left_out[reason].append(name)
            continue
        elif reason in ("empty", "times"):
            raise ValueError(f"{quoted(name)} has no readings, so it cannot be an input")
        elif reason == "one value":
            report.caution(f"{quoted(name)} never changes, so its effect cannot be learnt")
        planned, held = name in known, name in (log.held or ())
        if isinstance(column, np.ndarray):
            sensor, numbers = Sensor.learn(
                name, column, unit, log.times, report, planned=planned, held=held
            )
            channels.append(numbers[:, None])
        else:
            sensor = Sensor(name, _categories(column, planned), planned, held)
            channels.append(sensor.encode(column, "", report))
        sensors.append(sensor)
    for reason, names in left_out.items():
        report.caution(f"left out {listed(names)}: {reason}")
    return sensors, channels, len(named)


def _check_target(name: str, column: Column | None, reason: str | None, times: Integers) -> None:
    if reason == "empty":
        raise ValueError(f"{quoted(name)} has no readings; the target needs at least two numbers")
    if column is None or isinstance(column, Labelled):
        raise ValueError(f"{quoted(name)} does not hold numbers, which a target must")
    if (readings := int(np.isfinite(column).sum())) < 2:
        raise TooLittleData(
            f"too little data: {quoted(name)} has {count(readings, 'reading')} in "
            f"{count(len(times), 'row')}, and needs at least two"
        )
    if reason == "one value" and times[-1] - times[0] > DAY:  # A room may hold still for hours.
        raise ValueError(
            f"{quoted(name)} is constant at {np.nanmax(column):g}, so there is nothing to learn; "
            "a forecast needs a log in which the target changes"
        )


def _categories(column: Column | None, planned: bool) -> tuple[str, ...]:
    if not isinstance(column, Labelled):
        return ()
    counts = column.counts()
    commonest = np.argsort(-counts, kind="stable")[: None if planned else _MOST_CATEGORIES]
    return tuple(column.names[code] for code in commonest if counts[code])


def _describe(grid: Grid, rows: Rows, reach: Reach, report: Report) -> None:
    step, (target, *inputs) = grid.step, grid.sensors
    usable = rows.fresh[:, 0]
    report.note(
        f"forecasting {quoted(target.name)} {spell_duration(reach.leads * step)} ahead in steps "
        f"of {spell_duration(step)}"
    )
    for kind, planned in (("past input", False), ("planned input", True)):
        if names := [sensor.name for sensor in inputs if sensor.planned == planned]:
            report.note(f"{count(len(names), kind)}: {listed(names, 20)}")
    short = int(((rows.ages[:, 0] == 1) & rows.settled).sum())
    long = max(len(np.unique(rows.starts[usable])) - 1, 0)
    report.note(
        f"{count(int(usable.sum()), 'row')} on the grid; bridged {count(short, 'short gap')} of up "
        f"to {spell_duration(target.patience * step)}, and split at {count(long, 'long gap')}"
    )
    carried = ((rows.ages > 0) & rows.fresh)[rows.ages[:, 0] == 0].any(axis=1)
    if carried.any():
        further = count(int(carried.sum()), "further row")
        report.note(f"carried an input's last reading forward in {further}")
    absent = (~rows.fresh[usable]).mean(axis=0)
    for name, share in dict(zip(per_channel(grid.sensors, "name"), absent, strict=True)).items():
        if share >= 0.01:
            report.note(f"{quoted(name)} is missing in {share:.0%} of the rows")
    if not can_fit_members(step, rows, reach):
        report.note(
            "the log is too short to fit to, so the pretrained network forecasts alone; "
            "fit again when there are a week or two of readings"
        )
