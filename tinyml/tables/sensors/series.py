"""A log's rows as one series of readings for each sensor."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import counts_rows, names_identifier, words
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.units import split_unit
from tinyml.tables.cell_units import by_unit_column
from tinyml.tables.sensors.keys import UNIT_NAME, Keys, find_keys, is_sensor_name, value_column
from tinyml.tables.sheet import Sheet, is_empty
from tinyml.tables.times.instants import Clock, TimedSheet
from tinyml.tables.times.sequence import refuse_senseless
from tinyml.tables.times.stamps import DAY, HOUR, NO_TIME, Micros, is_rising, spell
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

    def numbers(self) -> NDArray[np.float64]:
        """The values, or the codes of categories, with NaN where missing."""
        if isinstance(self.values, pd.Categorical):
            return np.where(self.values.codes < 0, np.nan, self.values.codes)
        return self.values


def split_into_series(file: TimedSheet, clock: Clock, by: str | None) -> list[Series]:
    sheet, report = file.sheet, file.sheet.report
    by = by and sheet.find(by)
    names = _reading_columns(file, by)
    keys = find_keys(sheet, names, file.stamps.wall, by)
    _refuse_clock_as_key(file, keys)
    times = clock.instants(file, keys.codes)
    names = [name for name in names if name not in keys.labels]
    sensors = [name for name in keys.labels if name != by]

    value = value_column(names) or (names[0] if len(names) == 1 else None)
    unit_name = next((name for name in names if UNIT_NAME.fullmatch(words(name))), None)
    if unit_name and len(names) == 2 and sheet.columns[unit_name].dtype.kind == "O":
        value = names[1 - names.index(unit_name)]
    row_units = None
    if value and unit_name not in (None, value):
        row_units = read_categories(sheet.cells(str(unit_name)), Report())
        names = [name for name in names if name != unit_name]
    if sensors:
        report.note(f"each row is a reading of the sensor named in {listed(sensors)}")
        names = _without_descriptions(sheet, names, value, keys)
    held = words(value or "") == "state" and any(
        _CHANGE_NAME.search(words(name)) for name in file.columns.used + file.columns.others
    )
    if held:
        report.note("this is a log of changes: each state holds until that sensor's next row")

    found = []
    columns = {name: sheet.cells(name) for name in names}
    aliases = {new: old for old, new in sheet.aliases.items()}
    for rows in keys.rows() if keys.labels else [slice(None)]:
        first = 0 if isinstance(rows, slice) else rows[0]
        labels = {name: column[first] for name, column in keys.labels.items()}
        parts = [str(labels[name]) for name in sensors if isinstance(labels[name], str)]
        if (sensors and not parts) or (by and not isinstance(labels[by], str)):
            lost = count(len(times[rows]), "row")
            report.caution(f"left out {lost} with no name in {listed(keys.labels)}")
            continue
        group, own_times = str(labels[by]) if by else "", times[rows]
        members = []
        for name in names:
            cells = columns[name][rows]
            if sensors and name != value and is_empty(cells).all():
                continue
            title = " ".join(filter(None, parts if sensors and name == value else [*parts, name]))
            about = report.about(group) if group else report
            unit = sheet.units[name] or split_unit(title)[1]
            values, unit = read_values(cells, sheet.decimals[name], unit, title, about)
            if row_units is not None and name == value and not isinstance(values, pd.Categorical):
                values, unit = by_unit_column(values, row_units[rows], unit, title, about)
            traits = unit, held, name == value, aliases.get(title)
            members.append(
                Series(title or name, sheet.path, group, own_times, cells, values, *traits)
            )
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
    numeric = [name for name in names if sheet.columns[name].dtype.kind == "f"]
    for name in numeric[:]:
        cells = sheet.columns[name]
        leads = (
            name == next(iter(sheet.columns))
            and (name == "column 1" or (cells[0] == 1 and len(cells) > 20))
            and len(names) > 1
        )
        if name != by and (leads or names_identifier(name)) and counts_rows(cells):
            report.note(f"left out the row numbers in {quoted(name)}")
            names.remove(name)
            numeric.remove(name)
    if not names:
        raise report.error("the file has times but no readings")

    timeless = file.stamps.wall == NO_TIME
    if timeless.any():
        report.caution(
            f"left out {count(int(timeless.sum()), 'row')} with no readable time, "
            f"the first on line {sheet.lines[timeless.argmax()]}"
        )
        file.keep(~timeless)

    # Loggers note events, such as being stopped, in a column and a row of their own.
    filled = {name: ~is_empty(sheet.columns[name]) for name in names if name not in numeric}
    rare = [name for name, rows in filled.items() if rows.sum() <= max(1, len(rows) // 20)]
    if rare and numeric:
        unread = np.all([np.isnan(sheet.columns[name]) for name in numeric], axis=0)
        events = [name for name in rare if unread[filled[name]].all() and len(unread) > 5]
        if events:
            names = [name for name in names if name not in events]
            others = np.any([filled[name] for name in filled if name not in events], axis=0)
            rows = np.any([filled[name] for name in events], axis=0) & ~others
            report.note(
                f"left out {listed(events)}: events in {count(rows.sum(), 'row')} with no reading"
            )
            file.keep(~rows)
    return names


def _without_descriptions(
    sheet: Sheet, names: list[str], value: str | None, keys: Keys
) -> list[str]:
    """Beside the values, what never varies within a sensor only describes it."""
    kept = []
    for name in names:
        cells = sheet.columns[name]
        if name != value and (value or names_identifier(name) or words(name) == "table"):
            codes = cells if cells.dtype.kind == "f" else pd.factorize(cells)[0]
            typical = np.empty(keys.size)
            typical[keys.codes] = codes
            is_constant = np.array_equal(typical[keys.codes], codes, equal_nan=True)
            is_note = cells.dtype.kind != "f" and codes.max() > max(20, len(codes) / 4)
            if is_constant or (value and (is_note or names_identifier(name))):
                continue
        kept.append(name)
    if len(kept) < len(names):
        sheet.report.note(f"left out {listed(name for name in names if name not in kept)}")
    return kept


def _refuse_clock_as_key(file: TimedSheet, keys: Keys) -> None:
    """Beside dates alone, a count that runs through each day is the time, and names no sensor."""
    for name, labels in keys.labels.items():
        cells = file.sheet.columns.get(name)
        if cells is None or cells.dtype.kind != "f" or is_sensor_name(name):
            continue
        if (
            len(labels.categories) in (23, 24, 25, 48, 50, 96, 100)
            and not (file.stamps.wall % DAY).any()
        ):
            advice = "name it with --time" if cells.max() <= 25 else "write it as a time of day"
            raise file.sheet.report.error(
                f"{quoted(name)} seems to count each day's periods; {advice}"
            )


def _check_times(file: TimedSheet, clock: Clock, members: list[Series], wall: Micros) -> None:
    """Of times that do not simply rise."""
    times, values = members[0].times, [series.numbers() for series in members]
    if (
        file.stamps.offsets is None
        and (row := repeated_hour(times, values, not clock.zone)) is not None
    ):
        hour = spell(wall[row] // HOUR * HOUR)[:16]
        advice = f", but not in {clock.zone}" if clock.zone else ""
        raise file.sheet.report.error(
            f"the hour from {hour} comes twice, as when clocks go back{advice}; "
            "name the log's zone with --timezone (timezone= in Python), as in Europe/Berlin"
        )
    refuse_senseless(times, wall, values, listed(file.columns.used), file.sheet.report)
