"""A log: named columns of cells at rising times. Files, DataFrames and dicts all become one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.readings.cells import as_column, is_one_value
from tinyml.readings.clock import DAY, Clock, Integers, instants_of
from tinyml.readings.grid import Readings
from tinyml.readings.labels import Labelled
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.sensors import Sensor, find_names, unit_given

# Readings this far after the one before are taken for a wrong clock, until so many agree.
LONGEST_LEAP, CONFIRMING_ROWS = 31 * DAY, 3


class Log(NamedTuple):
    clock: Clock
    times: Integers
    columns: Mapping[str, Any]
    held: Sequence[str] | None = None  # The columns from a log of changes. None if it does not say.
    units: Mapping[str, str] = {}
    aliases: Mapping[str, str] = {}  # Other names of columns, such as a logger's `Ch_1`.

    @classmethod
    def from_dict(cls, table: Mapping[Any, Any], what: str, clock: Clock | None = None) -> Self:
        """From columns and their "time", in any order of rows. `clock` is the model's, if any."""
        columns = {str(name): cells for name, cells in table.items()}
        key = "time" if "time" in columns else next((n for n in columns if n.lower() == "time"), "")
        if not key or is_one_value(columns[key]) or not len(columns[key]):
            raise ValueError(f'{what} needs a list or an array of times under "time"')
        own_clock, times = instants_of(columns.pop(key), f"{what}'s time", clock)
        for name, cells in columns.items():
            if is_one_value(cells):
                columns[name] = [cells] * len(times)
            elif len(cells) != len(times):
                raise ValueError(
                    f"{what} has {count(len(cells), 'value')} of {quoted(name)}, "
                    f"and {count(len(times), 'time')}"
                )
        if (np.diff(times) <= 0).any():
            distinct, place = np.unique(times, return_inverse=True)
            columns = {n: _merged(cells, place, len(distinct)) for n, cells in columns.items()}
            times = distinct
        return cls(own_clock, times, columns)

    def rows(self, rows: slice) -> Self:
        columns = {name: getattr(c, "iloc", c)[rows] for name, c in self.columns.items()}
        return self._replace(times=self.times[rows], columns=columns)

    def names_of(self, sensors: Sequence[Sensor]) -> list[str | None]:
        names = find_names(sensors, self.columns)
        return [name or self.aliases.get(s.name) for s, name in zip(sensors, names, strict=True)]

    def readings(
        self, sensors: Sequence[Sensor], what: str, report: Report, needed: int | None = None
    ) -> Readings:
        """The sensors' channels in their own units, not yet judged.

        With `needed`, only the first so many must have a column. The others then have no readings.
        """
        names = self.names_of(sensors)
        if absent := [
            s.name for s, name in zip(sensors[:needed], names, strict=False) if name is None
        ]:
            raise ValueError(
                f"{what} lacks {listed(absent)}, which the model needs; "
                f"it has {listed(self.columns, 20)}"
            )
        parts, held = [], []
        for sensor, name in zip(sensors, names, strict=True):
            if name is None:
                parts.append(np.full((len(self.times), sensor.width), np.nan))
            else:
                unit = unit_given(sensor, name, self.units)
                parts.append(sensor.encode(self.columns[name], unit, report))
            held += [sensor.held if self.held is None else name in self.held] * sensor.width
        return Readings(self.times, np.hstack(parts), np.array(held))


def rows_before_leap(times: Integers) -> int:
    """How many rows are left without the last one or two, if their clock has leapt ahead."""
    end = times[-CONFIRMING_ROWS:].tolist()
    for place in range(1, len(end)):
        if end[place] - end[place - 1] > LONGEST_LEAP:
            return len(times) - len(end) + place
    return len(times)


def _merged(cells: Any, place: Integers, size: int) -> Any:
    """A cell for each distinct time. A value beats a missing one, and the later row the earlier."""
    column = as_column(cells)
    if column is None:
        return np.zeros(size, "datetime64[us]")
    is_read = column.codes >= 0 if isinstance(column, Labelled) else ~np.isnan(column)
    order = np.lexsort((is_read, place))
    return column[order[np.searchsorted(place[order], np.arange(size), "right") - 1]]
