"""A log's rows as one series of readings for each sensor."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tinyml.readings.names import counts_rows, names_identifier, words
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.spellings import known_unit
from tinyml.readings.units import split_unit
from tinyml.tables.cell_units import Numbers, by_unit_column
from tinyml.tables.sensors.keys import UNIT_NAME, Keys, find_keys, value_column
from tinyml.tables.sheet import TITLE, Sheet, is_empty
from tinyml.tables.times.instants import Clock, TimedSheet
from tinyml.tables.times.sequence import refuse_collapse, refuse_half_days
from tinyml.tables.times.stamps import NO_TIME, Micros, is_rising, spell
from tinyml.tables.times.zones import repeated_hour
from tinyml.tables.values import Cells, Values, read_categories, read_values

_CHANGE_NAME = re.compile(r"\b(changed?|updated)\b")


@dataclass
class Series:
    """One sensor's readings from one file, in the file's order."""

    name: str
    path: str
    group: str  # the value of the `by` column
    times: Micros  # one array is shared by the series that come from the same rows
    cells: Cells
    values: Values
    unit: str
    held: bool  # the file says that each state lasts until the next row
    own_rows: bool  # its rows are its own, so an empty cell is a reading that failed
    alias: str | None  # its name in the header, if a key gave it another

    def numbers(self) -> Numbers:
        """The values, or the codes of categories, with NaN where missing."""
        if isinstance(self.values, pd.Categorical):
            return np.where(self.values.codes < 0, np.nan, self.values.codes)
        return self.values


def split_into_series(file: TimedSheet, clock: Clock, by: str | None) -> list[Series]:
    sheet, report = file.sheet, file.sheet.report
    by = by and sheet.find(by)
    names = _reading_columns(file, by)
    keys = find_keys(sheet, names, file.stamps.wall, by)
    times = clock.instants(file, keys.codes)
    names = [name for name in names if name not in keys.labels]
    sensors = [name for name in keys.labels if name != by]
    if TITLE in names:
        report.caution(f"joined the rows under {listed(pd.unique(sheet.cells(TITLE)), 3)}")
        names.remove(TITLE)
    unit_columns = _unit_columns(sheet, names)
    value = value_column(names) or (names[0] if len(names) == 1 else None)
    if sensors:
        report.note(f"each row is a reading of the sensor named in {listed(sensors)}")
        if extra := [n for n in names if n != value and _describes(sheet, n, bool(value), keys)]:
            report.note(f"left out {listed(extra)}")
        names = [name for name in names if name not in extra]
    time_names = words(" ".join(file.columns.used + file.columns.others))
    if held := words(value or "") == "state" and bool(_CHANGE_NAME.search(time_names)):
        report.note("this is a log of changes: each state holds until that sensor's next row")

    found = []
    columns = {name: sheet.cells(name) for name in names}
    aliases = {new: old for old, new in sheet.aliases.items()}
    for rows in keys.rows() if keys.labels else [slice(None)]:
        first, own_times = 0 if isinstance(rows, slice) else rows[0], times[rows]
        labels = {name: column[first] for name, column in keys.labels.items()}
        parts = [str(labels[name]) for name in sensors if isinstance(labels[name], str)]
        if (sensors and not parts) or (by and not isinstance(labels[by], str)):
            report.caution(f"left out {count(len(own_times), 'row')} with no {listed(keys.labels)}")
            continue
        group, members = str(labels[by]) if by else "", []
        about = report.about(group) if group else report
        for name in names:
            cells = columns[name][rows]
            if sensors and name != value and is_empty(cells).all():
                continue
            title = " ".join(parts if sensors and name == value else [*parts, name])
            unit = sheet.units[name] or split_unit(title)[1]
            values, unit = read_values(cells, sheet.decimals[name], unit, title, about)
            if name in unit_columns and not isinstance(values, pd.Categorical):
                own = unit_columns[name][rows]
                values, unit = by_unit_column(values, own, unit, about.about(quoted(title)))
            traits = unit, held, name == value, aliases.get(title)
            members.append(Series(title, sheet.path, group, own_times, cells, values, *traits))
        if members and not is_rising(own_times):
            _check_times(file, clock, members, file.stamps.wall[rows])
        found += members
    return found


def _reading_columns(file: TimedSheet, by: str | None) -> list[str]:
    """Drop the rows and columns that hold no readings, and name the columns that are left."""
    sheet, report, times = file.sheet, file.sheet.report, file.columns
    report.note(f"the time is in {listed(times.used)}")
    if times.others:
        report.note(f"left out further times: {listed(times.others)}")
    names = [name for name in sheet.columns if name not in times.used + times.others]
    for name in [name for name in names if sheet.columns[name].dtype.kind == "f" and name != by]:
        cells, is_first = sheet.columns[name], name == next(iter(sheet.columns)) and len(names) > 1
        leads = is_first and (name == "column 1" or (cells[0] == 1 and len(cells) > 20))
        if (leads or names_identifier(name)) and counts_rows(cells):
            report.note(f"left out the row numbers in {quoted(name)}")
            names.remove(name)
    if not names:
        raise report.error("the file has times but no readings")
    if file.stamps.wall.min() == NO_TIME:
        file.keep(file.stamps.wall != NO_TIME)

    # Loggers note events, such as being stopped, in a column and a row of their own.
    numbers = [sheet.columns[name] for name in names if sheet.columns[name].dtype.kind == "f"]
    filled = {n: ~is_empty(sheet.columns[n]) for n in names if sheet.columns[n].dtype.kind != "f"}
    rare = [name for name, rows in filled.items() if rows.sum() <= max(1, len(rows) // 20)]
    events = [name for name in rare if all(np.isnan(each[filled[name]]).all() for each in numbers)]
    if events and numbers and len(sheet.lines) > 5:
        rows = np.any([filled.pop(name) for name in events], axis=0)
        rows &= ~np.any(list(filled.values()), axis=0)
        report.caution(f"left out the events in {listed(events)}, and {count(rows.sum(), 'row')}")
        file.keep(~rows)
        return [name for name in names if name not in events]
    return names


def _unit_columns(sheet: Sheet, names: list[str]) -> dict[str, pd.Categorical]:
    """Take columns of units out of `names`. Each belongs to the values, or the column before it."""
    found = {}
    for name in [name for name in names if UNIT_NAME.fullmatch(words(name))]:
        labels, value = read_categories(sheet.cells(name), Report()), value_column(names)
        if len(names) > 1 and (value or any(map(known_unit, labels.categories))):
            owner = value or names[names.index(name) - 1]
            found[owner] = labels
            names.remove(name)
    return found


def _describes(sheet: Sheet, name: str, beside_values: bool, keys: Keys) -> bool:
    """Whether a column never varies within a sensor, or else holds identifiers or notes."""
    is_label = names_identifier(name) or words(name) in ("table", "result", "name")
    if not (beside_values or is_label):
        return False
    cells = sheet.columns[name]
    codes = cells if cells.dtype.kind == "f" else pd.factorize(cells)[0]
    typical = np.empty(keys.size)
    typical[keys.codes] = codes
    are_notes = cells.dtype.kind != "f" and codes.max() > max(20, len(codes) / 4)
    is_constant = np.array_equal(typical[keys.codes], codes, equal_nan=True)
    return bool(is_constant or (beside_values and (are_notes or is_label)))


def _check_times(file: TimedSheet, clock: Clock, members: list[Series], wall: Micros) -> None:
    """Refuse times that sorting would shuffle or lose."""
    times, values = members[0].times, [series.numbers() for series in members]
    report = file.sheet.report.about(listed(file.columns.used))
    row = repeated_hour(times, values, not clock.zone) if file.stamps.offsets is None else None
    if row is not None:
        advice = f", but not in {clock.zone}" if clock.zone else ""
        raise report.error(
            f"the hour from {spell(wall[row])[:13]}:00 comes twice, as clocks go back{advice}; "
            "name the log's zone with --timezone (timezone= in Python), as in Europe/Berlin"
        )
    refuse_half_days(wall, report)
    refuse_collapse(times, values, report)
