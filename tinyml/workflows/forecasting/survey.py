"""What a log decides: its step, its inputs and its look-back, and whether it is enough."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tinyml.runtime.arrays import Floats
from tinyml.workflows.classification.inputs import Column, as_column, reason_to_leave_out
from tinyml.workflows.classification.labels import Labelled
from tinyml.workflows.forecasting.clock import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Clock,
    Integers,
    spell_duration,
)
from tinyml.workflows.forecasting.grid import Grid, Readings, Rows
from tinyml.workflows.forecasting.linear import Linear
from tinyml.workflows.forecasting.sensors import Sensor, per_channel
from tinyml.workflows.forecasting.windows import Reach, Units, Windows, evenly
from tinyml.workflows.tables.names import find_column
from tinyml.workflows.tables.report import Report, count, listed, quoted

MOST_LEADS, MOST_LOOKBACK, MOST_CHANNELS = 1000, 20_000, 200
_MOST_FOUND_INPUTS, _MOST_CATEGORIES = 12, 8
_LEAST_LOOKBACK = 4
_ROUND_STEPS = np.array(
    [size * unit for unit in (SECOND, MINUTE) for size in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [size * HOUR for size in (1, 2, 3, 4, 6, 8, 12, 24)]
)


class Log(NamedTuple):
    clock: Clock
    times: Integers
    columns: Mapping[str, Any]
    held: Sequence[str] | None  # None if the log does not say.


class Wishes(NamedTuple):
    """A forecaster's arguments, checked. Durations are microseconds, and None is for us to find."""

    target: str
    horizon: int
    inputs: list[str] | None
    known: list[str]
    step: int | None
    lookback: int | None
    max_gap: int | None


class TooLittleData(ValueError):
    """The log has too few unbroken rows to learn from."""


def survey(log: Log, wishes: Wishes, report: Report) -> tuple[Grid, Rows, Reach]:
    sensors, named = _sensors(log, wishes, report)
    channels = [sensor.encode(log.columns[sensor.name]) for sensor in sensors]
    read = [log.times[~np.isnan(each[:, 0])] for each in channels]
    step, phase, spacing = _timing(log.clock, read[0], sensors[0].held, wishes)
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
    rows = grid.rows(readings)
    if len(sensors) > named:
        grid, rows = _with_useful_inputs(grid, rows, named, leads, report)
    if rows.values.shape[1] > MOST_CHANNELS:
        raise ValueError(f"a forecaster takes at most {MOST_CHANNELS} inputs; choose fewer")
    reach = _reach(grid, rows, leads, wishes.lookback)
    _describe(grid, rows, reach, report)
    return grid, rows, reach


def _sensors(log: Log, wishes: Wishes, report: Report) -> tuple[list[Sensor], int]:
    """The target, the inputs that the user named and the candidates; and how many are named."""
    target = find_column(wishes.target, log.columns)
    known = [find_column(name, log.columns) for name in wishes.known]
    inputs = [find_column(name, log.columns) for name in wishes.inputs or ()]
    if target in known:
        raise ValueError(f"{quoted(target)} is the target, so it cannot be known in advance")
    named = list(dict.fromkeys([target, *known, *inputs]))
    others = [name for name in log.columns if name not in named] if wishes.inputs is None else []
    sensors, left_out = [], defaultdict(list)
    for name in named + others:
        column = as_column(log.columns[name])
        reason = reason_to_leave_out(name, column)
        if name == target:
            _check_target(name, column, reason, len(log.times))
        elif name in others and reason:
            left_out[reason].append(name)
            continue
        elif reason in ("empty", "times"):
            raise ValueError(f"{quoted(name)} has no readings, so it cannot be an input")
        elif reason == "one value":
            report.caution(f"{quoted(name)} never changes, so its effect cannot be learnt")
        categories = _categories(column, name in known)
        sensors.append(Sensor(name, categories, name in known, name in (log.held or ())))
    for reason, names in left_out.items():
        report.note(f"left out {listed(names)}: {reason}")
    return sensors, len(named)


def _check_target(name: str, column: Column | None, reason: str | None, rows: int) -> None:
    if reason == "empty":
        raise ValueError(f"{quoted(name)} has no readings; the target needs a few days of numbers")
    if column is None or isinstance(column, Labelled):
        raise ValueError(f"{quoted(name)} does not hold numbers, which a target must")
    if (readings := int((~np.isnan(column)).sum())) < 3:
        raise TooLittleData(
            f"too little data: {quoted(name)} has {count(readings, 'reading')} in "
            f"{count(rows, 'row')}, and needs at least a few days of them"
        )
    if reason == "one value":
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


def _timing(clock: Clock, times: Integers, held: bool, wishes: Wishes) -> tuple[int, int, int]:
    """The grid's step, phase and spacing, from the times of the target's readings."""
    horizon, gaps = wishes.horizon, np.diff(times)
    # A state is known at all times, as finely as its changes are stamped.
    spacing = int(np.gcd.reduce(gaps) if held else np.quantile(gaps, 0.5, method="lower"))
    nearest = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / spacing)).argmin()])
    regular = held or (np.abs(gaps - spacing) <= spacing // 50).mean() > 0.5
    if abs(nearest - spacing) <= spacing // 20 or (not regular and SECOND < spacing < DAY):
        spacing = nearest
    step = wishes.step or spacing
    if wishes.step is None:
        # A dozen leads tell as much as a hundred, and a mean is steadier than one reading.
        wanted = max(min(horizon // 12, 15 * MINUTE), horizon // 200)
        fits = _ROUND_STEPS[(wanted >= _ROUND_STEPS) & (spacing <= _ROUND_STEPS)]
        even = fits[(fits % spacing == 0) | (fits >= 4 * spacing) | (not regular)]
        step = int(even[-1]) if len(even) else spacing
    if horizon < step:
        raise ValueError(
            f"the horizon, {spell_duration(horizon)}, is shorter than the step between readings; "
            f"it must be at least {spell_duration(step)}"
        )
    if horizon > MOST_LEADS * step:
        raise ValueError(
            f"a horizon of {spell_duration(horizon)} is over the limit of {MOST_LEADS:,} steps of "
            f"{spell_duration(step)}; choose a longer step or a shorter horizon"
        )
    spacing = min(max(spacing, step // 15 if held else 1), step)
    # Cells end on the local clock's round times, or just after readings that keep their own beat.
    offset = int(clock.local(times[-1:])[0] - times[-1])
    recent = times[-2000:] + offset
    beat = int(recent[-1] % spacing)
    lateness = (recent - beat + spacing // 2) % spacing - spacing // 2
    early, late = np.quantile(lateness, [0.05, 0.95], method="higher")
    keeps_beat = late - early <= spacing // 5 and spacing >= max(step // 4, SECOND)
    shift = -(-(beat + int(late)) // SECOND) * SECOND % spacing if keeps_beat else 0
    return step, (shift - offset) % step, spacing


def _with_useful_inputs(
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
        report.note(f"left out {listed(names)}: {reason}")
    sensors = tuple(grid.sensors[place] for place in sorted(kept))
    return replace(grid, sensors=sensors), rows.channels(np.isin(owner, kept))


def _promise(grid: Grid, rows: Rows, leads: int) -> Floats:
    """How well each channel's recent change goes with what the target's own past cannot explain."""
    alone = rows.channels([0])
    reach = _reach(grid, alone, leads, None)
    windows = Windows(grid, alone, reach, Units.of(alone))
    origins = evenly(alone.origins(reach.least_history, leads), 5000)
    linear = Linear.fit(windows, origins)
    surprise = (windows.changes(origins) - linear.predict(windows, origins)).mean(axis=1)
    surprise -= surprise.mean()
    moves = np.nan_to_num(rows.values[origins] - rows.values[np.maximum(origins - leads, 0)])
    return np.asarray(np.abs(surprise @ moves) / (np.linalg.norm(moves, axis=0) + 1e-300))


def _reach(grid: Grid, rows: Rows, leads: int, lookback: int | None) -> Reach:
    def origins(reach: Reach) -> int:
        return len(rows.origins(reach.least_history, leads))

    needed, shortest = max(40, 4 * leads), Reach(_LEAST_LOOKBACK, leads)
    if lookback is None:
        reach = Reach(max(min(DAY // grid.step, 1440), 4 * leads, 16), leads)
        # A short or broken log gets a shorter look-back, to keep most of its examples.
        enough = max(needed, 0.6 * origins(shortest))
        while origins(reach) < enough and reach != shortest:
            reach = Reach(max(reach.lookback // 2, _LEAST_LOOKBACK), leads)
    else:
        reach = Reach(-(-lookback // grid.step), leads)
        if not _LEAST_LOOKBACK <= reach.lookback <= MOST_LOOKBACK:
            raise ValueError(
                f"lookback must be from {_LEAST_LOOKBACK} to {MOST_LOOKBACK:,} steps of "
                f"{spell_duration(grid.step)}, not {reach.lookback:,}"
            )
    if origins(reach) < needed:
        least = needed + reach.least_history + leads - 1
        longest = int((np.arange(len(rows.ticks)) + 1 - rows.starts).max(initial=0))
        covered = rows.fresh.sum(axis=0)
        names = per_channel(grid.sensors, "name")
        sparse = f"; {quoted(names[covered.argmin()])} is often missing"
        raise TooLittleData(
            f"too little data: a horizon of {spell_duration(leads * grid.step)} needs at least "
            f"{spell_duration(least * grid.step)} of readings with no long gap ({least:,} rows "
            f"of {spell_duration(grid.step)}), and two weeks are better; the longest run here is "
            f"{count(longest, 'row')}{sparse if covered.min() < 0.8 * covered[0] else ''}"
        )
    return reach


def _describe(grid: Grid, rows: Rows, reach: Reach, report: Report) -> None:
    step, (target, *inputs) = grid.step, grid.sensors
    usable = rows.fresh.all(axis=1)
    report.note(
        f"forecasting {quoted(target.name)} {spell_duration(reach.leads * step)} ahead in steps "
        f"of {spell_duration(step)}, from the last {spell_duration(reach.lookback * step)}"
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
    if carried := int(((rows.ages[:, 1:] > 0).any(axis=1) & usable & (rows.ages[:, 0] == 0)).sum()):
        report.note(f"carried an input's last reading forward in {count(carried, 'further row')}")
    if usable.sum() * step < 7 * DAY and reach.leads * step >= HOUR:
        report.note("with less than a week of readings, the forecast and its interval are rough")
