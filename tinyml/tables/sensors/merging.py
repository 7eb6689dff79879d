"""The series of all sensors on one sorted, unique index."""

from collections import Counter
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.clock import DAY
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.units import convert
from tinyml.tables.cell_units import Numbers, converted
from tinyml.tables.parsing import MAX_CELLS
from tinyml.tables.sensors.series import Series
from tinyml.tables.times.stamps import Micros, is_rising, spell
from tinyml.tables.times.zones import time_index
from tinyml.tables.values import Values, read_categories

_YEAR = 365 * DAY
# Where clocks start when a logger boots without the time.
_BOOT_DAYS = np.array(["1900", "1970", "1980", "2000"], "datetime64[us]").view(np.int64)


def merge(sensors: dict[str, list[Series]], zone: tzinfo | None, report: Report) -> pd.DataFrame:
    arrays = {id(series.times): series.times for members in sensors.values() for series in members}
    times = _chained(list(arrays.values()))
    index, positions = times, np.arange(len(times))
    if not is_rising(times):
        order = np.argsort(times, kind="stable")  # Fast on the sorted runs that logs are made of.
        ordered = times[order]
        is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
        index, positions = ordered[is_new], np.empty_like(order)
        positions[order] = np.cumsum(is_new) - 1
    if len(index) * len(sensors) > MAX_CELLS:
        size = f"{len(sensors):,} sensors at {len(index):,} different times"
        raise report.error(f"{size} are over the limit of {MAX_CELLS:,} cells; export fewer")
    ends = np.cumsum([len(array) for array in arrays.values()])
    places = dict(zip(arrays, np.split(positions, ends[:-1]), strict=True))
    real = _without_strays(index, report)
    columns: dict[str, Values] = {}
    repeats, conflicts, held, units = 0, Counter[str](), [], {}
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
            conflicts[name] = int(np.count_nonzero(column[where] != numbers))
        is_stated = any(series.held for series in members)
        if is_guessed := not is_stated and _logs_changes(index, column):
            report.caution(f"{quoted(name)} seems to be logged on change, so each value holds")
            seen &= all(series.own_rows for series in members) | ~np.isnan(column)
        if is_stated or is_guessed:
            held.append(name)
            changes = np.flatnonzero(np.append(True, seen[1:]))
            column = np.repeat(column[changes], np.diff(changes, append=len(seen)))
        columns[name] = column[real]
        if categories is not None:
            codes = np.nan_to_num(column[real], nan=-1).astype(int)
            columns[name] = pd.Categorical.from_codes(codes, categories)
    if conflicts.total():
        number, most = count(conflicts.total(), "conflict"), quoted(conflicts.most_common(1)[0][0])
        report.caution(f"{number} between readings at one time, most in {most}; the later is kept")
    elif repeats:
        report.note(f"merged {count(repeats, 'repeated reading')}, with no conflict")
    log = pd.DataFrame(columns, time_index(index[real], zone).rename("time"), copy=False)
    log.attrs.update(held=held, units={name: unit for name, unit in units.items() if unit})
    return log


def _logs_changes(times: Micros, column: Numbers) -> bool:
    """Whether a sensor never repeats itself, though one that is read by the clock often would."""
    if (np.diff(column[:100]) == 0).sum() > 3:
        return False
    rows = np.flatnonzero(~np.isnan(column[:100_000]))[:5000]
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


def _joined(members: list[Series], report: Report) -> tuple[Numbers, Any, str]:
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
        return _chained([converted(s.numbers(), s.unit or unit, unit) for s in members]), None, unit
    if len(texts) < len(members):
        report.caution("read as text, since it is text in some of the files")
    labels = read_categories(_chained([np.asarray(s.cells, object) for s in members]), Report())
    return np.where(labels.codes < 0, np.nan, labels.codes), labels.categories, ""


def _without_strays(index: Micros, report: Report) -> slice:
    """The log without rows at either end whose clock was plainly wrong."""
    if index[-1] - index[0] < 5 * _YEAR or np.median(steps := np.diff(index)) > 31 * DAY:
        return slice(None)
    starts = np.flatnonzero(np.append(True, steps > _YEAR))
    sizes = np.diff(starts, append=len(index))
    booted = np.abs(index[starts, None] - _BOOT_DAYS).min(axis=1) <= DAY
    main = index[starts[-1 if booted[sizes.argmax()] else sizes.argmax()]]
    is_far = np.abs(index[starts] - main) > 5 * _YEAR
    kept = np.flatnonzero(~(is_far & (booted | (sizes <= max(3, len(index) // 100)))))
    start, end = starts[kept[0]], starts[kept[-1]] + sizes[kept[-1]]
    if strays := len(index) - (end - start):
        example = spell(index[0] if start else index[-1])
        report.caution(f"left out {count(strays, 'row')} years away from the rest, as at {example}")
    return slice(start, end)
