"""A trained forecaster's parts, and the forecast from cells, for `predict` and streams."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.blend import record_lags
from tinyml.forecasting.ensemble import Ensemble, Training
from tinyml.forecasting.plans import Plan, planned_values
from tinyml.forecasting.timing import MOST_LEADS, MOST_LOOKBACK
from tinyml.forecasting.windows import Reach, Units, Windows
from tinyml.readings.clock import LONGEST_DURATION, Clock, spell_duration
from tinyml.readings.faults import Hindsight
from tinyml.readings.grid import Cells, Grid, Rows
from tinyml.readings.log import Log
from tinyml.readings.report import Report, quoted
from tinyml.readings.sensors import Sensor, per_channel
from tinyml.runtime.arrays import Floats, Indices
from tinyml.runtime.model_file.fields import Fields


class Forecast(NamedTuple):
    """A value for each lead. `time` is in UTC if the forecaster has a zone."""

    time: NDArray[np.datetime64]
    forecast: Floats
    lower: Floats
    upper: Floats


class HistoryError(ValueError):
    """The latest readings are too few, or too old, to forecast from."""


@dataclass(frozen=True)
class Fitted:
    grid: Grid
    reach: Reach
    units: Units
    ensemble: Ensemble
    period: tuple[int, int]  # The ticks of the first and the last cell that it learnt from.

    @classmethod
    def fit(
        cls,
        grid: Grid,
        rows: Rows,
        reach: Reach,
        training: Training,
        advance: Callable[[float], object],
    ) -> Self:
        units, origins = Units.of(rows), rows.origins(reach.least_history, reach.leads)
        ensemble = Ensemble.fit(Windows(grid, rows, reach, units), origins, training, advance)
        return cls(grid, reach, units, ensemble, (int(rows.ticks[0]), int(rows.ticks[-1])))

    def unseen(self, rows: Rows, origins: Indices) -> Indices:
        """Those of `origins` whose outcome lies wholly outside the training period."""
        (first, last), ticks = self.period, rows.ticks[origins]
        return np.extract((ticks >= last) | (ticks + self.reach.leads < first), origins)

    @property
    def memory(self) -> int:
        """How many cells can affect a forecast: its window, and those of its record."""
        lookback = self.reach.lookback
        return lookback + max(lookback, self.reach.leads) + int(self.grid.patience.max()) + 1

    def rows(self, log: Log, report: Report) -> Rows:
        """A whole log on the grid, judged with hindsight."""
        readings = log.readings(self.grid.sensors, "the log", report)
        return self.grid.rows(self.grid.believed(readings, Hindsight.FULL, report))

    def forecast(self, cells: Cells, origin: int, plan: Plan | None, report: Report) -> Forecast:
        """What follows the cell whose tick is `origin`."""
        grid, leads = self.grid, self.reach.leads
        recent = cells.within(origin - self.memory + 1, origin)
        rows = grid.bridge(recent)
        self._require_history(rows, cells, origin)
        now, ticks = len(rows.ticks) - 1, origin + np.arange(1, leads + 1, dtype=np.int64)
        ahead = np.repeat(rows.values[-1:], leads, axis=0)
        ahead[:, grid.planned] = planned_values(grid, plan, ticks, rows.values[-1], report)
        windows = Windows(grid, rows.followed_by(ahead), self.reach, self.units)
        record = np.intersect1d(
            now - record_lags(self.reach),
            rows.origins(self.reach.least_history, leads),
            assume_unique=True,
        )
        changes, widths = self._changes(windows, np.append(record, now))
        # If the last reading is some steps old, every lead is that much further from it.
        staleness = np.sqrt(1 + rows.ages[-1, 0] / np.arange(1, leads + 1))
        centre = rows.values[-1, 0] + changes[-1] * self.units.size[0]
        width = widths[-1] * staleness * self.units.size[0]
        times = grid.time_of(ticks).view("datetime64[us]")
        return Forecast(times, centre, centre - width, centre + width)

    def _changes(self, windows: Windows, origins: Indices) -> tuple[Floats, Floats]:
        """From the last of `origins`, in one row each. The others are its record."""
        try:
            with np.errstate(all="raise", under="ignore"):
                opinions = self.ensemble.members.opinions(windows, origins)
                return self.ensemble.blend.apply(windows, opinions, first=-1)
        except FloatingPointError:  # Readings are clipped, so only weights can be so large.
            raise ValueError("the forecaster's weights overflow; fit it again") from None

    def _require_history(self, rows: Rows, cells: Cells, origin: int) -> None:
        grid, least = self.grid, self.reach.least_history
        reaches = len(rows.ticks) > 0 and rows.ticks[-1] == origin
        if reaches and not rows.fresh[-1].all():
            channel = int(rows.fresh[-1].argmin())
            name = quoted(per_channel(grid.sensors, "name")[channel])
            read = cells.ticks[~np.isnan(cells.values[:, channel]) & (cells.ticks <= origin)]
            since = f"since {grid.spell(read[-1])}" if len(read) else "lately"
            raise HistoryError(
                f"the history is too stale: {name} has had no reading {since}, and a forecast "
                f"from {grid.spell(origin)} needs one within "
                f"{spell_duration(int(grid.patience[channel]) * grid.step)}"
            )
        run = len(rows.ticks) - int(rows.starts[-1]) if reaches else 0
        if run < least:
            raise HistoryError(
                f"too little history: a forecast needs {spell_duration(least * grid.step)} of "
                f"readings with no long gap ({least} rows), and there are {run} since "
                f"{grid.spell(origin - max(run - 1, 0))}"
            )

    def to_fields(self) -> dict[str, Any]:
        grid = self.grid
        return {
            "zone": grid.clock.to_field(),
            "step": grid.step,
            "phase": grid.phase,
            "spacing": grid.spacing,
            "sensors": [sensor.to_fields() for sensor in grid.sensors],
            **asdict(self.reach),
            "units": np.array([self.units.centre, self.units.size]),
            "period": self.period,
            **self.ensemble.to_fields(),
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        sensors = tuple(Sensor.from_fields(fields.group(s)) for s in fields.items("sensors", dict))
        clock = Clock.from_field(fields.take("zone", str | timedelta | None))
        step, phase, spacing = (fields.take(name, int) for name in ("step", "phase", "spacing"))
        reach = Reach(fields.take("lookback", int), fields.take("leads", int))
        units = Units(*fields.floats("units", 2, sum(sensor.width for sensor in sensors)))
        first, last = fields.take("period", tuple)
        ensemble = Ensemble.from_fields(fields, reach.leads)
        fitted = cls(
            Grid(clock, step, phase, spacing, sensors), reach, units, ensemble, (first, last)
        )
        fitted._require_consistent()
        return fitted

    def _require_consistent(self) -> None:
        """A file's parts must fit together, which one trial forecast shows."""
        grid, reach = self.grid, self.reach
        if not (
            0 < grid.spacing <= grid.step
            and 0 <= grid.phase < grid.step
            and grid.step * reach.leads <= 2 * LONGEST_DURATION
            and 0 < reach.lookback <= MOST_LOOKBACK
            and 0 < reach.leads <= MOST_LEADS
            and all(0 <= s.patience * grid.step <= 2 * LONGEST_DURATION for s in grid.sensors)
            and all(type(end) is int for end in self.period)
            and (self.units.size > 0).all()
        ):
            raise ValueError("its grid is impossible")
        for end in self.period:
            grid.spell(end)  # Raises if it is no date.
        level = np.tile(self.units.centre, (1 + reach.leads, 1))
        rows = grid.bridge(Cells(self.period[0] + np.arange(len(level), dtype=np.int64), level))
        self._changes(Windows(grid, rows, reach, self.units), np.array([0]))
