"""The series of all sensors on one sorted, unique index."""

from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.units import convert
from tinyml.tables.cell_units import converted
from tinyml.tables.sensors.series import Series
from tinyml.tables.sheet import MAX_CELLS
from tinyml.tables.times.stamps import DAY, Micros, is_rising, spell
from tinyml.tables.times.zones import time_index
from tinyml.tables.values import Values, read_categories

# Where clocks start when a logger boots without the time.
_BOOT_DAYS = np.array(["1900", "1970", "1980", "2000"], "datetime64[us]").view(np.int64)


def merge(sensors: dict[str, list[Series]], zone: tzinfo | None, report: Report) -> pd.DataFrame:
    arrays = {id(series.times): series.times for members in sensors.values() for series in members}
    times = _chained(list(arrays.values()))
    if is_rising(times):
        index, positions = times, np.arange(len(times))
    else:
        order = np.argsort(times, kind="stable")  # Fast on the sorted runs that logs are made of.
        ordered = times[order]
        is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
        index, positions = ordered[is_new], np.empty_like(order)
        positions[order] = np.cumsum(is_new) - 1
    if len(index) * len(sensors) > MAX_CELLS:
        raise report.error(
            f"{count(len(sensors), 'sensor')} at {count(len(index), 'different time')} are over "
            f"the limit of {MAX_CELLS:,} cells; export fewer sensors or a shorter period"
        )
    ends = np.cumsum([len(array) for array in arrays.values()])
    places = dict(zip(arrays, np.split(positions, ends[:-1]), strict=True))
    real = _without_strays(index, report)

    columns: dict[str, Values] = {}
    repeats, conflicts, held, units = 0, {}, [], {}
    for name, members in sensors.items():
        numbers, categories, units[name] = _joined(members, report.about(quoted(name)))
        where = _chained([places[id(series.times)] for series in members])
        if index is times and len(where) == len(index) and len(members) == 1:
            column, seen = numbers, np.ones(len(index), bool)
        else:
            column, seen = np.full(len(index), np.nan), np.zeros(len(index), bool)
            seen[where] = True
            repeats += len(where) - int(np.count_nonzero(seen))
            known = ~np.isnan(numbers)
            where, numbers = where[known], numbers[known]
            column[where] = numbers  # Of several for one instant, the last is kept.
            if differing := int(np.count_nonzero(column[where] != numbers)):
                conflicts[name] = differing
        is_held = any(series.held for series in members)
        if not is_held and _logs_changes(index, column):
            report.caution(f"{quoted(name)} seems to be logged on change, so each value holds")
            seen &= all(series.own_rows for series in members) | ~np.isnan(column)
            is_held = True
        if is_held:
            held.append(name)
            changes = np.flatnonzero(np.append(True, seen[1:]))
            column = np.repeat(column[changes], np.diff(changes, append=len(seen)))
        columns[name] = column[real]
        if categories is not None:
            codes = np.nan_to_num(column[real], nan=-1).astype(int)
            columns[name] = pd.Categorical.from_codes(codes, categories)
    if conflicts:
        report.caution(
            f"{count(sum(conflicts.values()), 'conflict')} between readings of one sensor at one "
            f"time, most in {quoted(max(conflicts, key=conflicts.__getitem__))}; "
            "the later row is kept"
        )
    elif repeats:
        report.note(f"merged {count(repeats, 'repeated reading')}, with no conflict")
    log = pd.DataFrame(columns, time_index(index[real], zone).rename("time"), copy=False)
    log.attrs["held"] = held
    log.attrs["units"] = {name: unit for name, unit in units.items() if unit}
    log.attrs["aliases"] = {s.alias: name for name in sensors for s in sensors[name] if s.alias}
    return log


def _logs_changes(times: Micros, column: NDArray[np.float64]) -> bool:
    """Whether a sensor never repeats itself, though one that is read by the clock often would."""
    head = column[:100]
    if (head[1:] == head[:-1]).sum() > 3:
        return False
    rows = np.flatnonzero(~np.isnan(column))[:5000]
    values, gaps = column[rows], np.diff(times[rows])
    uses = np.unique(values, return_counts=True)[1]
    by_chance = (uses * (uses - 1)).sum() / max(1, len(rows))
    if by_chance < 2.5 or (values[1:] == values[:-1]).sum() > 0.05 * by_chance:
        return False
    # A switch on a timetable changes at even steps, but far less often than other sensors are read.
    is_switch = len(uses) <= 3 and rows[-1] - rows[0] > 3 * len(rows)
    return bool(is_switch or (np.abs(gaps - np.median(gaps)) > 0.25 * np.median(gaps)).mean() > 0.3)


def _chained(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _joined(
    members: list[Series], report: Report
) -> tuple[NDArray[np.float64], "pd.Index[Any] | None", str]:
    """One sensor's numbers from all its files and their unit, or its codes and their categories."""
    texts = [series.values for series in members if isinstance(series.values, pd.Categorical)]
    if len(members) == 1 and texts:
        return members[0].numbers(), texts[0].categories, ""
    if not texts:
        unit, *others = dict.fromkeys(s.unit for s in members if s.unit) or [""]
        if any(convert(0.0, other, unit) is None for other in others):
            raise report.error(f"is in {listed([unit, *others])} in different files; rename one")
        if others:
            report.note(f"converted {listed(others)} to {unit!r}")
        parts = [converted(s.numbers(), s.unit or unit, unit) for s in members]
        return _chained(parts), None, unit
    if len(texts) < len(members):
        report.caution("read as text, since it is text in some of the files")
    labels = read_categories(
        np.concatenate([np.asarray(s.cells, object) for s in members]), Report()
    )
    return np.where(labels.codes < 0, np.nan, labels.codes), labels.categories, ""


def _without_strays(index: Micros, report: Report) -> slice:
    """The log without rows at either end whose clock was plainly wrong."""
    if index[-1] - index[0] < 5 * 365 * DAY:
        return slice(None)
    steps = np.diff(index)
    leaps = np.flatnonzero(steps > 365 * DAY) + 1
    if not len(leaps) or np.median(steps) > 31 * DAY:
        return slice(None)
    starts, ends = [0, *leaps], [*leaps, len(index)]
    main = int(np.argmax(np.subtract(ends, starts)))
    if np.abs(index[starts[main]] - _BOOT_DAYS).min() <= DAY:
        main = len(starts) - 1

    def is_stray(part: int) -> bool:
        is_few = ends[part] - starts[part] <= max(3, len(index) // 100)
        is_far = abs(index[starts[part]] - index[starts[main]]) > 5 * 365 * DAY
        booted = np.abs(index[starts[part]] - _BOOT_DAYS).min() <= DAY
        return part != main and bool(is_far and (is_few or booted))

    kept = [part for part in range(len(starts)) if not is_stray(part)]
    start, end = starts[kept[0]], ends[kept[-1]]
    if strays := len(index) - (end - start):
        example = spell(index[0] if start else index[-1])
        report.caution(f"left out {count(strays, 'row')} years away from the rest, as at {example}")
    return slice(start, end)
