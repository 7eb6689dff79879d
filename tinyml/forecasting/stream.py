"""Forecasts from readings that arrive one at a time, with NumPy alone."""

from typing import Any

import numpy as np

from tinyml.forecasting.fitted import Fitted, Forecast, HistoryError
from tinyml.readings.grid import Cells, Readings
from tinyml.readings.report import listed
from tinyml.readings.sensors import find_cells, per_channel
from tinyml.runtime.arrays import FLOAT64, Floats, as_floats


class ForecastStream:
    """Gives what `predict` gives on all the readings so far, in memory that does not grow.

    It keeps the finished cells that a forecast can see, and the raw readings of the current one.
    """

    _finished: Cells
    _open: Readings
    waiting: str | None  # Why the last call gave no forecast.

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._grid = fitted, fitted.grid
        self._held = per_channel(self._grid.sensors, "held")
        self.reset()

    def reset(self) -> None:
        """Forget all readings."""
        self.state = np.empty((0, 2 + len(self._held)))

    def update(self, timestamp: Any, readings: Any, future: Any = None) -> Forecast | None:
        """`add`, then `forecast`. If the plan is refused, the readings are still kept."""
        self.add(timestamp, readings)
        return self.forecast(future)

    def add(self, timestamp: Any, readings: Any) -> None:
        """Take a dict of some or all sensors' readings. Times may repeat, but not go back.

        `timestamp` is a datetime, a datetime64, ISO 8601 text or seconds since 1970.
        """
        grid, (times, values, _) = self._grid, self._open
        time = grid.clock.instant(timestamp, "the timestamp")
        row, given = self._encoded(readings)
        if len(times):
            if time < times[-1]:
                raise ValueError(
                    f"the timestamp {grid.clock.spell(time)} is before the last one, "
                    f"{grid.clock.spell(times[-1])}; give readings in order, or call reset()"
                )
            again = time == times[-1]
            lasting = np.where(self._held, ~given, again & np.isnan(row))
            row = np.where(lasting, values[-1], row)
            if again:
                times, values = times[:-1], values[:-1]
        self._open = Readings(np.append(times, time), np.vstack([values, row]), self._held)
        tick = grid.tick_of(time)
        if len(times) and tick > grid.tick_of(times[-1]):
            self._finished = self._cells().within(tick - self._fitted.memory, tick - 1)
            # The row before this one says what the held states were as the cell began.
            self._open = Readings(self._open.times[-2:], self._open.values[-2:], self._held)

    def forecast(self, future: Any = None) -> Forecast | None:
        """The forecast from the readings so far, or None, and then `waiting` says why.

        `future` maps each planned input to a value for each lead, or to one value for all. With a
        "time" entry it may have other times, as a plan for `predict` may.
        """
        if not len(self._open.times):
            return None
        origin = self._grid.last_whole_tick(self._open)
        try:
            forecast = self._fitted.forecast(self._cells(), origin, future)
        except HistoryError as reason:
            self.waiting = str(reason)
            return None
        self.waiting = None
        return forecast

    def _cells(self) -> Cells:
        ticks, values = self._finished
        new = self._grid.average(self._open)
        new = new.within(ticks[-1] + 1 if len(ticks) else -np.inf, np.inf)
        return Cells(np.append(ticks, new.ticks), np.vstack([values, new.values]))

    def _encoded(self, readings: Any) -> tuple[Floats, Any]:
        """One row of channels, and which of them `readings` names."""
        if not hasattr(readings, "items"):
            raise TypeError(
                f"readings must be a dict by sensor name, not {type(readings).__name__}"
            )
        sensors = self._grid.sensors
        found = find_cells(sensors, {str(name): [value] for name, value in readings.items()})
        parts = [
            np.full(sensor.width, np.nan) if cells is None else sensor.encode(cells)[0]
            for sensor, cells in zip(sensors, found, strict=True)
        ]
        given = np.repeat([cells is not None for cells in found], [len(part) for part in parts])
        return np.concatenate(parts), given

    @property
    def state(self) -> Floats:
        """One array to store and assign back. A row is a kind, a time and the channels."""
        (ticks, cells), (times, values, _) = self._finished, self._open
        kinds = np.repeat([0.0, 1.0], [len(ticks), len(times)])
        all_times = np.append(self._grid.time_of(ticks), times)
        return np.column_stack([kinds, all_times, np.vstack([cells, values])])

    @state.setter
    def state(self, state: Any) -> None:
        array, width = as_floats(state, "state", FLOAT64), 2 + len(self._held)
        array = array.reshape(0, width) if array.shape == (0,) else array
        refusal = "this is not the state of a stream with this forecaster's step and inputs"
        names = listed(sensor.name for sensor in self._grid.sensors)
        if array.shape[1:] != (width,) or not (np.abs(array[:, :2]) < 2**60).all():
            raise ValueError(f"{refusal} ({names})")
        cells, rows = array[array[:, 0] == 0], array[array[:, 0] == 1]
        ends, times = cells[:, 1].astype(np.int64), rows[:, 1].astype(np.int64)
        ticks = self._grid.tick_of(ends)
        if (
            len(cells) + len(rows) != len(array)
            or np.isinf(array).any()
            or (self._grid.time_of(ticks) != ends).any()
            or (np.diff(ticks) <= 0).any()
            or (np.diff(times) <= 0).any()
            or (len(ends) and not (len(times) and ends[-1] < times[-1]))
        ):
            raise ValueError(f"{refusal} ({names})")
        self._finished = Cells(ticks, cells[:, 2:])
        self._open = Readings(times, rows[:, 2:], self._held)
        self.waiting = "there has been no forecast yet"
