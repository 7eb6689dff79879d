"""A caller's `control`, `comfort` and `price`, checked and put on the grid."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tinyml.forecasting.plans import Plan, require_near_log
from tinyml.readings.clock import Integers, duration
from tinyml.readings.grid import Grid
from tinyml.readings.names import match_column
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.sensors import Sensor
from tinyml.runtime.arrays import Floats

MOST_LEVELS = 16


class Choice(NamedTuple):
    """What one control may be set to."""

    sensor: Sensor
    values: Floats
    has_levels: bool
    least_run: int  # In steps.


def choices(grid: Grid, control: Any, min_run: Any) -> list[Choice]:
    if not isinstance(control, Mapping) or not control:
        raise TypeError(
            "control must give a range or levels for a known column, "
            "such as {'power': (0, 2.5)} or {'power': [0, 2.5]}"
        )
    sensors = [_known(grid, name) for name in control]
    if len({sensor.name for sensor in sensors}) < len(sensors):
        raise ValueError(f"control names one column twice: {listed(control)}")
    runs = dict.fromkeys(control, min_run) if not isinstance(min_run, Mapping) else min_run
    steps = {
        _known(grid, name).name: -(-duration(run, "min_run") // grid.step)
        for name, run in runs.items()
        if run is not None
    }
    return [
        Choice(sensor, *_values(sensor, values), steps.get(sensor.name, 1))
        for sensor, values in zip(sensors, control.values(), strict=True)
    ]


def _known(grid: Grid, name: object) -> Sensor:
    known = {sensor.name: sensor for sensor in grid.sensors if sensor.planned}
    if (found := match_column(name, known)) is None:
        has = f"it has {listed(known)}" if known else "it has none"
        raise ValueError(
            f"{quoted(name)} is not one of the forecaster's known columns ({has}); "
            "fit it with known= (--known) naming the control"
        )
    if known[found].categories:
        raise ValueError(
            f"{quoted(found)} is text, so its cost is not known; "
            "log the control as a number, such as its power, or as 0 and 1"
        )
    return known[found]


def _values(sensor: Sensor, given: Any) -> tuple[Floats, bool]:
    name = quoted(sensor.name)
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else []
    has_levels = not (isinstance(given, tuple) and len(items) == 2)
    if not items or not all(isinstance(each, Real) and np.isfinite(float(each)) for each in items):
        raise ValueError(
            f"the control {name} needs a range such as (0, 2.5), or a list of levels; "
            f"got {quoted(repr(given))}"
        )
    values = np.array(items, float)
    if has_levels:
        values = np.unique(values)
    if len(values) > MOST_LEVELS:
        raise ValueError(f"the control {name} has over {MOST_LEVELS} levels; give it a range")
    if values[0] > values[-1]:
        raise ValueError(f"the range of {name} runs backwards, from {values[0]:g} to {values[1]:g}")
    require_near_log(sensor, values)
    return values, has_levels


def comfort_band(
    grid: Grid, comfort: Any, plan: Plan | None, ticks: Integers, report: Report
) -> Floats:
    """(2, leads). An end that is None is no limit."""
    if (
        not isinstance(comfort, tuple | list)
        or len(comfort) != 2
        or all(e is None for e in comfort)
    ):
        raise TypeError("comfort must be (low, high): numbers, or names of columns in future")
    unit = grid.sensors[0].unit
    band = np.array(
        [
            by_lead(grid, limit if end is None else end, "comfort", unit, plan, ticks, report)
            for end, limit in zip(comfort, (-np.inf, np.inf), strict=True)
        ]
    )
    if (empty := (band[0] > band[1]) | (band[0] == np.inf) | (band[1] == -np.inf)).any():
        low, high = band[:, empty.argmax()]
        raise ValueError(
            f"comfort runs backwards, from {low:g} to {high:g}, "
            f"at {grid.spell(ticks[empty.argmax()])}"
        )
    return band


def prices(grid: Grid, price: Any, plan: Plan | None, ticks: Integers, report: Report) -> Floats:
    values = by_lead(grid, price, "price", "", plan, ticks, report)
    if not np.isfinite(values).all():
        raise ValueError("price must be finite")
    return values


def by_lead(
    grid: Grid, given: Any, what: str, unit: str, plan: Plan | None, ticks: Integers, report: Report
) -> Floats:
    """From a number, a number for each lead, or the name of a column in the plan."""
    if isinstance(given, str):
        if plan is None:
            raise ValueError(f"{what} names {quoted(given)}, but there is no future (--future)")
        name = match_column(given, plan.log.columns) or given
        sensor = Sensor(name, unit=unit or plan.log.units.get(name, ""))
        return plan.values(grid, sensor, ticks, None, report)[:, 0]
    values = np.asarray(given)
    if (
        values.dtype.kind not in "iuf"
        or values.shape not in ((), ticks.shape)
        or np.isnan(values).any()
    ):
        raise ValueError(
            f"{what} needs a number, {len(ticks)} numbers, or the name of a column in future; "
            f"got {quoted(repr(given))}"
        )
    return np.broadcast_to(values, ticks.shape).astype(float)
