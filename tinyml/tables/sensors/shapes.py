"""A log's sheet as parts with one time in each row, where its times lie beside or across."""

import dataclasses

import numpy as np

from tinyml.readings.report import listed, quoted
from tinyml.tables.layout.sample import CLOCK, kind_of
from tinyml.tables.options import Options
from tinyml.tables.parsing import joined
from tinyml.tables.sheet import Sheet, is_empty
from tinyml.tables.times.columns import TimeColumns, elapsed_column, find_time_columns


def timed_parts(sheet: Sheet, options: Options, by: str | None) -> list[tuple[Sheet, TimeColumns]]:
    if (times := find_time_columns(sheet, options, needed=True)) is None:
        advice = "name the column with --time and its form with --time-format, as in '%d/%m/%Y'"
        if name := elapsed_column(sheet):
            advice += f", or say from when {quoted(name)} counts with --start (start= in Python)"
        raise sheet.report.error(f"found no dates in {listed(sheet.columns)}; {advice}")

    # A row for each day, and a column for each time of day.
    clocks, days = [name for name in sheet.columns if kind_of(name) == CLOCK], len(sheet.lines)
    if len(clocks) > 3 and len(times.used) == 1:
        sheet.report.note(f"each of {listed(clocks, 3)} is a time of day")
        cells, decimal = joined(list(map(sheet.columns.pop, clocks))), sheet.decimals[clocks[0]]
        sheet.keep(np.repeat(np.arange(days), len(clocks)))
        sheet.add("time of day", np.tile([name.encode() for name in clocks], days), decimal)
        sheet.add("value", cells[np.arange(len(cells)).reshape(-1, days).T.ravel()], decimal)
        return [(sheet, times._replace(used=[*times.used, "time of day"]))]

    # Sensors that each have their own times, as `time,a,time,b`.
    names, starts = list(sheet.columns), {*times.used, *times.others}
    width = len(names) // len(starts)
    is_single = options.time or by or len(times.used) > 1 or not times.others
    if is_single or width < 2 or set(names[::width]) != starts:
        return [(sheet, times)]
    parts = []
    for at in range(0, len(names), width):
        part = dataclasses.replace(sheet, columns={n: sheet.columns[n] for n in names[at:][:width]})
        part.keep(~np.all([is_empty(cells) for cells in part.columns.values()], axis=0))
        parts.append((part, TimeColumns([names[at]], [])))
    return parts
