"""A trained forecaster's parts, and the forecast from cells, for `predict` and streams."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import asdict, dataclass
from datetime import timedelta
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tinyml.forecasting.ensemble import Ensemble
from tinyml.forecasting.known import EvenRows, fit_response, free_running, hours_of, known_columns
from tinyml.forecasting.members import features
from tinyml.forecasting.members.base import COVERAGE
from tinyml.forecasting.planning.schedule import Goal, Schedule, schedule
from tinyml.forecasting.plans import Plan, planned_values
from tinyml.forecasting.response import Response
from tinyml.forecasting.response.columns import names_temperature
from tinyml.forecasting.response.outlook import Outlook
from tinyml.forecasting.timing import MOST_LEADS, MOST_LOOKBACK
from tinyml.forecasting.training import Advance, Training, fit_ensemble
from tinyml.forecasting.windows import Reach, Units, Windows
from tinyml.readings.clock import LONGEST_DURATION, Clock, Integers, spell_duration
from tinyml.readings.faults import Hindsight
from tinyml.readings.grid import Cells, Grid, Rows
from tinyml.readings.log import Log
from tinyml.readings.names import match_column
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
    floor: float  # No forecast goes below this, unless the history has.
    response: Response | None  # To the known columns.

    @classmethod
    def fit(
        cls,
        grid: Grid,
        rows: Rows,
        reach: Reach,
        training: Training,
        advance: Advance,
        effects: Any = None,
    ) -> Self:
        columns = known_columns(grid, effects)
        response = fit_response(grid, rows, reach.leads, columns) if columns else None
        free = free_running(grid, rows, response)
        units = Units.of(free)
        ensemble = fit_ensemble(Windows(grid, free, reach, units), training, advance)
        period = int(rows.ticks[0]), int(rows.ticks[-1])
        return cls(grid, reach, units, ensemble, period, _floor(grid, rows), response)

    def unseen(self, rows: Rows, origins: Indices) -> Indices:
        """Those of `origins` whose outcome lies wholly outside the training period."""
        (first, last), ticks = self.period, rows.ticks[origins]
        return np.extract((ticks >= last) | (ticks + self.reach.leads < first), origins)

    @property
    def memory(self) -> int:
        """How many cells can affect a forecast: those that it and its record see."""
        # A dead input takes a look-back to fade.
        seen = 2 * self.reach.lookback + int(self.grid.patience.max()) + 1
        if self.ensemble.is_pretrained:
            seen = max(seen, features.memory(self.grid.step))
        acting = self.response.memory if self.response else 0
        return int(self.ensemble.adaptation.lags[-1]) + seen + acting

    @property
    def least_history(self) -> int:
        """How many rows since the last long gap a forecast needs."""
        return 1 if self.ensemble.is_pretrained else self.reach.least_history

    def rows(self, log: Log, report: Report) -> Rows:
        """A whole log on the grid, judged with hindsight."""
        readings = log.readings(self.grid.sensors, "the log", report, needed=1)
        return self.grid.rows(self.grid.believed(readings, Hindsight.FULL, report))

    def windows(self, rows: Rows) -> Windows:
        free = free_running(self.grid, rows, self.response)
        return Windows(self.grid, free, self.reach, self.units)

    def recorded(self, rows: Rows) -> Indices:
        """The origins that can be part of a later forecast's record."""
        return rows.origins(self.least_history, int(self.ensemble.adaptation.leads[-1]) + 1)

    def forecast(
        self,
        cells: Cells,
        origin: int,
        plan: Plan | None,
        report: Report,
        coverage: float = COVERAGE,
        habitual: Collection[str] = (),
    ) -> Forecast:
        """What follows the cell whose tick is `origin`.

        The known columns in `habitual` go on as they usually do, and the plan need not have them.
        """
        rows, ticks = self.recent_rows(cells, origin, report), self.ticks_after(origin)
        names = per_channel(self.grid.sensors, "name")[self.grid.planned].tolist()
        left_out = {match_column(name, set(names)) for name in habitual} if self.response else ()
        usual = [channel for channel, name in enumerate(names) if name in left_out]
        planned = planned_values(self.grid, plan, ticks, rows.values[-1], report, usual)
        if self.response:
            outlook = self.outlook(rows, coverage)
            if usual:
                planned[:, usual] = outlook.habitual()[:, usual]
            bands, warnings = outlook.under(planned)
            for warning in warnings:
                report.caution(warning)
        else:
            bands = self._free_bands(rows, planned, coverage)
        if not (rows.values[:, 0] < self.floor).any():
            bands = np.maximum(bands, self.floor)
        return Forecast(self.grid.time_of(ticks).view("datetime64[us]"), *bands)

    def schedule(
        self,
        cells: Cells,
        origin: int,
        plan: Plan | None,
        goal: Goal,
        report: Report,
        coverage: float = COVERAGE,
    ) -> Schedule:
        """The cheapest comfortable way to go on from the cell whose tick is `origin`."""
        self.required_response()
        outlook = self.outlook(self.recent_rows(cells, origin, report), coverage)
        return schedule(self.grid, outlook, self.ticks_after(origin), plan, goal, report)

    def required_response(self) -> Response:
        if self.response:
            return self.response
        if self.grid.planned.any():
            raise ValueError(
                "this forecaster is from tinyml 0.1, which did not learn what its known columns "
                "do; fit it again"
            )
        raise ValueError(
            "this forecaster has no known columns; fit it again with known= (--known), naming "
            "the power"
        )

    def ticks_after(self, origin: int) -> Integers:
        return origin + np.arange(1, self.reach.leads + 1, dtype=np.int64)

    def recent_rows(self, cells: Cells, origin: int, report: Report) -> Rows:
        """Those that a forecast from `origin` sees. The report is told what they lack."""
        rows = self.grid.bridge(cells.within(origin - self.memory + 1, origin))
        self._require_history(rows, cells, origin)
        if rows.fresh[-1].all():
            return rows
        grid, names = self.grid, per_channel(self.grid.sensors, "name")
        dead = {names[channel]: channel for channel in np.flatnonzero(~rows.fresh[-1]).tolist()}
        wider = ", and its interval is wider" if self.ensemble.blend.widening else ""
        for name, channel in dead.items():
            report.caution(
                f"{quoted(name)} has had no reading {_since(grid, cells, channel, origin)}, "
                f"so the forecast does without it{wider}"
            )
        return rows

    def outlook(self, rows: Rows, coverage: float) -> Outlook:
        """All of the forecast from `recent_rows` that no plan changes."""
        assert self.response
        _, known, hours, _ = EvenRows.of(self.grid, rows)
        ahead = hours_of(self.grid, self.ticks_after(int(rows.ticks[-1])))
        free, z = self._free_bands(rows, None, coverage), NormalDist().inv_cdf((1 + coverage) / 2)
        return Outlook(self.response, known, np.append(hours, ahead), free, z)

    def _free_bands(self, rows: Rows, planned: Floats | None, coverage: float) -> Floats:
        """(3, leads): the members' forecast from the last row, and its interval."""
        now, leads, ensemble = len(rows.ticks) - 1, self.reach.leads, self.ensemble
        record = self.recorded(rows)
        record = record[np.isin(now - record, ensemble.adaptation.lags, kind="table")]
        if self.reach.plan_spans:
            ahead = np.repeat(rows.values[-1:], leads, axis=0)
            ahead[:, self.grid.planned] = planned
            rows = rows.followed_by(ahead)
        try:
            with np.errstate(all="raise", under="ignore"):
                windows = self.windows(rows)
                predictions = ensemble.predictions(windows, record, np.array([now]), coverage)
                bands = ensemble.forecast(windows, predictions, len(record))[:, 0]
        except FloatingPointError:  # Readings are clipped, so only weights can be so large.
            raise ValueError("the forecaster's weights overflow; fit it again") from None
        if age := rows.ages[now, 0]:  # Every lead is that much further from the last reading.
            bands = bands[0] + (bands - bands[0]) * np.sqrt(1 + age / np.arange(1, leads + 1))
        return np.asarray(windows.rows.values[now, 0] + bands * self.units.size[0])

    def _require_history(self, rows: Rows, cells: Cells, origin: int) -> None:
        grid, least = self.grid, self.least_history
        if not (len(rows.ticks) and rows.ticks[-1] == origin and rows.fresh[-1, 0]):
            raise HistoryError(
                f"the history is too stale: {quoted(grid.sensors[0].name)} has had no reading "
                f"{_since(grid, cells, 0, origin)}, and a forecast from {grid.spell(origin)} needs "
                f"one within {spell_duration(int(grid.patience[0]) * grid.step)}"
            )
        if (run := len(rows.ticks) - int(rows.starts[-1])) < least:
            raise HistoryError(
                f"too little history: this forecaster needs {spell_duration(least * grid.step)} of "
                f"readings with no long gap ({least} rows), and there are {run} since "
                f"{grid.spell(origin - run + 1)}. Fitted again, it would need only one"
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
            "floor": self.floor,
            "response": self.response and self.response.to_fields(),
            **self.ensemble.to_fields(),
        }

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        sensors = tuple(Sensor.from_fields(fields.group(s)) for s in fields.items("sensors", dict))
        clock = Clock.from_field(fields.take("zone", str | timedelta | None))
        step, phase, spacing = (fields.take(name, int) for name in ("step", "phase", "spacing"))
        reach = Reach(*(fields.take(name, int) for name in ("lookback", "leads", "plan_spans")))
        first, last = fields.take("period", tuple)
        response = fields.take("response", dict | None)
        fitted = cls(
            Grid(clock, step, phase, spacing, sensors),
            reach,
            Units(*fields.floats("units", 2, sum(sensor.width for sensor in sensors))),
            Ensemble.from_fields(fields, reach.leads),
            (first, last),
            fields.take("floor", float),
            None if response is None else Response.from_fields(fields.group(response)),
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
            and 0 <= reach.plan_spans <= reach.leads
            and self.floor in (0, -math.inf)
            and all(0 <= s.patience * grid.step <= 2 * LONGEST_DURATION for s in grid.sensors)
            and all(type(end) is int for end in self.period)
            and (self.units.size > 0).all()
        ):
            raise ValueError("its grid is impossible")
        for end in self.period:
            grid.spell(end)  # Raises if it is no date.
        blank = self.units.centre[None]
        rows = grid.bridge(Cells(np.array([self.period[0]], np.int64), blank))
        planned = blank[:, grid.planned].repeat(reach.leads, axis=0)
        if self.response:
            self.outlook(rows, COVERAGE).under(planned)
        else:
            self._free_bands(rows, planned, COVERAGE)


def _floor(grid: Grid, rows: Rows) -> float:
    """0 for a target that is never negative. Yet a mild autumn says nothing against a frost."""
    least = np.nanmin(rows.values[:, 0])
    may_freeze = least > 0 and names_temperature(grid.sensors[0].name)
    return 0.0 if least >= 0 and not may_freeze else -math.inf


def _since(grid: Grid, cells: Cells, channel: int, origin: int) -> str:
    read = cells.ticks[~np.isnan(cells.values[:, channel]) & (cells.ticks <= origin)]
    return f"since {grid.spell(read[-1])}" if len(read) else "lately"
