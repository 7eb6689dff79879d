"""The planned inputs over one horizon, checked and put on the grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tinyml.forecasting.logs import open_log
from tinyml.readings.clock import Integers, spell_duration
from tinyml.readings.grid import Grid, Readings
from tinyml.readings.learning import margin
from tinyml.readings.log import Log
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.sensors import Sensor, unit_given
from tinyml.runtime.arrays import Floats


class Plan(NamedTuple):
    """A caller's `future`: a log, or a dict with one value for all leads or one for each."""

    log: Log  # With no times if it is such a dict.

    @classmethod
    def of(cls, future: Any, grid: Grid, report: Report) -> Self | None:
        if future is None:
            return None
        if isinstance(future, Mapping) and "time" not in future:
            columns = {str(name): cells for name, cells in future.items()}
            return cls(Log(grid.clock, np.empty(0, np.int64), columns))
        return cls(open_log(future, "the plan", report, grid.clock))

    @property
    def end(self) -> int | None:
        return int(self.log.times[-1]) if len(self.log.times) else None

    def values(
        self, grid: Grid, sensor: Sensor, ticks: Integers, now: Floats | None, report: Report
    ) -> Floats:
        """(leads, width) for the cells at `ticks`. `now` is the cell before those, if logged."""
        log, title, needed = self.log, quoted(sensor.name), _needed(grid, ticks)
        name = log.names_of([sensor, *(s for s in grid.sensors if s is not sensor)])[0]
        if name is None:
            raise ValueError(f"the plan has no column {title}, which is needed {needed}")
        cells = log.columns[name]
        if self.end is None and np.ndim(cells) == 0:
            cells = [cells] * len(ticks)
        values = sensor.encode(cells, unit_given(sensor, name, log.units), report)
        if self.end is not None:
            values = _on_grid(grid, Readings(log.times, values, self._held(sensor)), ticks, now)
        elif len(values) != len(ticks):
            raise ValueError(
                f"the plan has {len(values)} values of {title}; {len(ticks)} are needed, {needed}"
            )
        if (missing := np.isnan(values[:, 0])).any():
            raise ValueError(
                f"the plan has no {title} for {grid.spell(ticks[missing.argmax()])}; "
                f"it is needed {needed}"
            )
        require_near_log(sensor, values)
        return values

    def _held(self, sensor: Sensor) -> Any:
        return np.full(sensor.width, bool(self.log.held))


def planned_values(
    grid: Grid,
    plan: Plan | None,
    ticks: Integers,
    now: Floats,
    report: Report,
    chosen: Sequence[int] = (),
) -> Floats:
    """(leads, planned channels) for the cells at `ticks`. `now` is the row of cells before them.

    The channels in `chosen` are for a planner to fill, and are left at 0.
    """
    sensors = [sensor for sensor in grid.sensors if sensor.planned]
    if not sensors and plan is not None:
        raise ValueError("this forecaster takes no plan; fit it with known inputs (--known)")
    edges = np.cumsum([0, *(sensor.width for sensor in sensors)]).tolist()
    given = {first: s for first, s in zip(edges, sensors, strict=False) if first not in chosen}
    values, latest = np.zeros((len(ticks), edges[-1])), now[grid.planned]
    for first, sensor in given.items():
        if plan is None:
            names = listed(sensor.name for sensor in given.values())
            raise ValueError(
                f"a plan is needed (future, or --future) with {names} {_needed(grid, ticks)}"
            )
        channels = slice(first, first + sensor.width)
        values[:, channels] = plan.values(grid, sensor, ticks, latest[channels], report)
    return values


def require_near_log(sensor: Sensor, values: Floats) -> None:
    """Nothing that was learnt holds so far out, and the usual cause is another unit."""
    least, most = sensor.limits.least, sensor.limits.most
    if least == most:  # Its effect was not learnt, and the fit has said so.
        return
    room = margin(least, most)
    if (far := (values < least - room) | (values > most + room)).any():
        unit = f" {sensor.unit}" if sensor.unit else ""
        raise ValueError(
            f"the plan's {quoted(sensor.name)} of {values[far][0]:g} is far outside the log's "
            f"{sensor.limits.spell_range()}{unit}; is it in another unit?"
        )


def _needed(grid: Grid, ticks: Integers) -> str:
    return (
        f"every {spell_duration(grid.step)} from {grid.spell(ticks[0])} to {grid.spell(ticks[-1])}"
    )


def _on_grid(grid: Grid, plan: Readings, ticks: Integers, now: Floats | None) -> Floats:
    """Cells as the log's would be. In a coarser plan, a value holds from its own time on."""
    times, values, held = plan
    if held.any():  # Its last state lasts to the end.
        end = max(grid.time_of(ticks[-1]), times[-1] + 1)
        times, values = np.append(times, end), np.vstack([values, values[-1:]])
    is_given = ~np.isnan(values[:, 0])
    if not is_given.any():
        return np.full((len(ticks), values.shape[1]), np.nan)
    pace = int(np.diff(times[is_given]).min()) if is_given.sum() > 1 else 0
    if held.any() or pace < 2 * grid.step:
        cells = grid.average(Readings(times, values, held))
        place = np.minimum(cells.ticks.searchsorted(ticks), len(cells.ticks) - 1)
        return np.where((cells.ticks[place] == ticks)[:, None], cells.values[place], np.nan)
    # Each cell takes the value that holds at its middle.
    times, values = times[is_given], values[is_given]
    middles = grid.time_of(ticks) - grid.step // 2
    row = times.searchsorted(middles, "right") - 1
    covered = (row >= 0) & (middles - times[row] < pace)
    result = np.where(covered[:, None], values[row], np.nan)
    if row[0] < 0 and times[0] <= grid.time_of(ticks[0]):  # The plan begins as this cell ends.
        result[0] = values[0] if now is None else now
    return result
