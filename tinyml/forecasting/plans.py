"""The planned inputs over one horizon, checked and put on the grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyml.readings.clock import Integers, spell_duration
from tinyml.readings.grid import Grid, Readings
from tinyml.readings.report import listed, quoted
from tinyml.readings.sensors import find_cells
from tinyml.runtime.arrays import Floats


def planned_values(grid: Grid, future: Any, ticks: Integers) -> Floats:
    """(leads, planned channels) for the cells at `ticks`.

    `future` is a log, or a dict of columns. A dict's times are under "time"; with none, a column
    has a value for each lead, or is one value for all.
    """
    sensors = [sensor for sensor in grid.sensors if sensor.planned]
    if not sensors:
        if future is not None:
            raise ValueError("this forecaster takes no plan; fit it with known inputs (--known)")
        return np.empty((len(ticks), 0))
    needed = (
        f"every {spell_duration(grid.step)} from {grid.spell(ticks[0])} to {grid.spell(ticks[-1])}"
    )
    if future is None:
        names = listed(sensor.name for sensor in sensors)
        raise ValueError(f"a plan is needed (future, or --future) with {names} {needed}")
    times, columns, held = _columns(grid, future)
    parts = []
    for sensor, cells in zip(sensors, find_cells(sensors, columns), strict=True):
        name, size = quoted(sensor.name), len(ticks if times is None else times)
        if cells is None:
            raise ValueError(f"the plan has no column {name}, which is needed {needed}")
        values = sensor.encode([cells] * size if np.ndim(cells) == 0 else cells)
        if len(values) != size:
            for_what = needed if times is None else "for each of the plan's times"
            raise ValueError(
                f"the plan has {len(values)} values of {name}; {size} are needed, {for_what}"
            )
        if times is not None:
            values = _on_grid(grid, times, values, ticks, held)
        if (missing := np.isnan(values[:, 0])).any():
            raise ValueError(
                f"the plan has no {name} for {grid.spell(ticks[missing.argmax()])}; "
                f"it is needed {needed}"
            )
        parts.append(values)
    return np.hstack(parts)


def _columns(grid: Grid, future: Any) -> tuple[Integers | None, Mapping[str, Any], bool]:
    """A plan's times, its columns, and whether it is a log of changes."""
    if isinstance(future, Mapping):
        columns = {str(name): cells for name, cells in future.items()}
        if "time" not in columns:
            return None, columns, False
        instants = [grid.clock.instant(time, "the plan's time") for time in columns["time"]]
        if not instants or (np.diff(instants) <= 0).any():
            raise ValueError("the plan needs times, each later than the one before")
        return np.array(instants), columns, False
    from tinyml.forecasting.frames import as_frame, as_log

    log = as_log(as_frame(future, "the plan"))
    grid.clock.require_alike(log.clock.zone is not None, "the plan")
    return log.times, log.columns, bool(log.held)


def _on_grid(grid: Grid, times: Integers, values: Floats, ticks: Integers, held: bool) -> Floats:
    """Cells as the log's would be. A plan in longer steps holds each value for its own step."""
    if held:  # Its last state lasts to the end.
        end = max(grid.time_of(ticks[-1]), times[-1] + 1)
        times, values = np.append(times, end), np.vstack([values, values[-1:]])
    given = times[~np.isnan(values[:, 0])]
    pace = int(np.diff(given).min()) // grid.step if len(given) > 1 else 0
    cells = grid.average(Readings(times, values, np.full(values.shape[1], held)))
    read = np.flatnonzero(~np.isnan(cells.values[:, 0]))
    if not len(read):
        return np.full((len(ticks), values.shape[1]), np.nan)
    last = read[np.searchsorted(cells.ticks[read], ticks, "right") - 1]
    age = ticks - cells.ticks[last]
    return np.where(((age >= 0) & (age < max(pace, 1)))[:, None], cells.values[last], np.nan)
