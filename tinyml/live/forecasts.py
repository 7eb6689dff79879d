"""A forecaster's line at each step: its forecast, its schedule and its recent error."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tinyml.forecasting.fitted import Fitted
from tinyml.forecasting.forecaster import Forecaster
from tinyml.forecasting.planning.schedule import Goal
from tinyml.forecasting.plans import Plan
from tinyml.live.refits import Refits
from tinyml.live.runner import Entity, Line, Runner, plain
from tinyml.live.scoreboard import RECENT, Scoreboard
from tinyml.live.site import Site
from tinyml.live.store import Store
from tinyml.readings.clock import DAY, Clock, spell_duration
from tinyml.readings.faults import Hindsight
from tinyml.readings.grid import Cells, Grid
from tinyml.readings.names import match_column
from tinyml.readings.report import Report, quoted
from tinyml.readings.units import split_unit


class ForecastRunner(Runner):
    """Runs a saved `source` as it is, or the model that its `Refits` keep."""

    def __init__(
        self,
        name: str,
        target: str,
        source: Forecaster | Refits,
        goal: Mapping[str, Any],
        room: str = "",
    ) -> None:
        self.name, self.target, self._source, self.room = name, target, source, room
        self._goal = Goal(**goal) if goal else None
        self.step = source.step if isinstance(source, Refits) else source._fitted.grid.step
        self.needs_zone = isinstance(source, Forecaster) and not source._fitted.grid.clock.zone
        self._zoned: Fitted | None = None

    def start(self, site: Site, store: Store, say: Callable[[str], None]) -> None:
        super().start(site, store, say)
        self._scoreboard = Scoreboard(self.name, site.errors)
        if isinstance(self._source, Refits):
            self._source.start(site, store, say)

    def facts(self) -> dict[str, Any]:
        return self._source.facts() if isinstance(self._source, Refits) else {}

    def first_step(self, time: int) -> int:
        if (fitted := self._fitted(time)) is None:
            return super().first_step(time)
        return int(fitted.grid.time_of(fitted.grid.tick_of(time)))

    def has_readings(self, time: int) -> bool:
        fitted, site = self._fitted(time), self._site
        names = site.sources(fitted.grid.sensors, self.room).values() if fitted else [self.target]
        return site.have_reported(names, time, self.step)

    def line(self, time: int) -> Line:
        line: Line = {"time": self._site.times.spell(time), "target": self.target}
        if self.name != self.target:
            line["name"] = self.name
        report = Report()
        try:
            if isinstance(self._source, Refits):
                self._source.update(time)
            line |= self._answer(time, report)
        except ValueError as error:
            line |= {"forecast": None, "reason": str(error)}
        if recent := self._scoreboard.recent(time):
            model, last_value, steps = recent
            line["recent_error"] = {"model": plain(model), "last_value": plain(last_value)}
            if last_value < model and steps * self.step >= DAY:
                report.caution(
                    f"repeating the last value has done better than the model over the last "
                    f"{spell_duration(min(steps * self.step, RECENT))}"
                )
        return line | {"warnings": report.cautions}

    def entities(self) -> list[Entity]:
        unit = self._unit_of(self.target)
        entities = [
            Entity("forecast", ("forecast", -1, "value"), unit, attributes=("forecast",)),
            Entity("lower", ("forecast", -1, "lower"), unit),
            Entity("upper", ("forecast", -1, "upper"), unit),
            Entity("error", ("recent_error", "model"), unit, is_difference=True),
            Entity("last value error", ("recent_error", "last_value"), unit, is_difference=True),
            Entity("status", ("reason",), attributes=("warnings",), otherwise="ok"),
        ]
        if self._goal:
            first = "schedule", 0
            entities.append(
                Entity("advised set point", (*first, "set_point"), unit, attributes=("schedule",))
            )
            for name in self._goal.control:
                entities.append(Entity(f"advised {name}", (*first, name), self._unit_of(name)))
        return entities

    def _model(self) -> Forecaster | None:
        return self._source.model if isinstance(self._source, Refits) else self._source

    def _unit_of(self, name: str) -> str:
        sensors = model._fitted.grid.sensors if (model := self._model()) else ()
        units = {sensor.name: sensor.unit for sensor in sensors}
        own = units.get(match_column(name, units) or "")
        return own or self._site.units.get(name) or split_unit(name)[1]

    def _fitted(self, time: int) -> Fitted | None:
        """A model that learnt from local times with no zone is given the service's."""
        if (model := self._model()) is None:
            return None
        fitted, zone = model._fitted, self._site.times.zone
        if zone is None or fitted.grid.clock.zone is not None:
            return fitted
        if self._zoned is None:
            grid, clock = fitted.grid, Clock(zone)
            offset = int(clock.local(np.array([time]))[0]) - time
            zoned = replace(grid, clock=clock, phase=(grid.phase - offset) % grid.step)
            self._zoned = replace(fitted, grid=zoned)
        return self._zoned

    def _answer(self, time: int, report: Report) -> Line:
        fitted = self._fitted(time)
        assert fitted is not None
        grid = fitted.grid
        origin = int(grid.tick_of(time + 1)) - 1
        cells = self._cells(fitted, time, report)
        read = np.flatnonzero(~np.isnan(cells.values[:, 0]) & (cells.ticks <= origin))
        last_value = float(cells.values[read[-1], 0]) if len(read) else math.nan
        if len(read) and cells.ticks[read[-1]] == origin:
            self._scoreboard.settle(int(grid.time_of(origin)), last_value)

        ends = grid.time_of(fitted.ticks_after(origin))
        plan, answer = self._plan(grid, ends, report), {}
        columns: Mapping[str, Any] = {}
        if self._goal:
            try:
                schedule = fitted.schedule(cells, origin, plan, self._goal, report)
            except ValueError as refusal:
                report.caution(f"no schedule: {refusal}")
            else:
                columns = schedule.columns
                answer = self._schedule(grid, ends, columns, schedule.totals)
                for warning in schedule.warnings:
                    report.caution(warning)
        if not columns:
            habitual = list(self._goal.control) if self._goal else []
            plan = plan if grid.planned.any() else None
            columns = fitted.forecast(cells, origin, plan, report, habitual=habitual)._asdict()
        self._scoreboard.issue(ends.tolist(), columns["forecast"].tolist(), last_value)
        curve = {"value": columns["forecast"], "lower": columns["lower"], "upper": columns["upper"]}
        return {"forecast": self._rows(ends, curve), **answer}

    def _cells(self, fitted: Fitted, time: int, report: Report) -> Cells:
        grid, site = fitted.grid, self._site
        grid.clock.require_alike(bool(site.times.are_zoned), "the input")
        span = grid.span_behind(fitted.memory)
        log = site.log(site.sources(grid.sensors, self.room), time - span, time)
        if log.names_of(grid.sensors)[0] is None:
            raise ValueError(f"there has been no reading of {quoted(self.target)} yet")
        readings = log.readings(grid.sensors, "the input", report, needed=1)
        values = self.believed(grid.screen, log.times, readings.values, Hindsight.JUMPS, report)
        return grid.average(readings._replace(values=values))

    def _plan(self, grid: Grid, ends: Any, report: Report) -> Plan | None:
        """Each cell takes what is expected at its middle."""
        wanted = [sensor.name for sensor in grid.sensors if sensor.planned]
        if self._goal:
            named = *self._goal.comfort, self._goal.price
            wanted += [name for name in named if isinstance(name, str)]
        expected = self._site.expected
        names = filter(None, (match_column(name, expected.courses) for name in wanted))
        future = {name: expected.at(name, ends - grid.step // 2) for name in names}
        return Plan.of(future, grid, report) if wanted else None

    def _schedule(
        self, grid: Grid, ends: Any, columns: Mapping[str, Any], totals: Mapping[str, float]
    ) -> Line:
        """A row's time is when to switch to it, so the first row is for now."""
        assert self._goal is not None
        advice = {name: columns[match_column(name, columns) or name] for name in self._goal.control}
        rows = self._rows(ends - grid.step, advice | {"set_point": columns["set_point"]})
        return {"schedule": rows, **{name: plain(total) for name, total in totals.items()}}

    def _rows(self, times: Any, columns: Mapping[str, Any]) -> list[Line]:
        texts = map(self._site.times.spell, times.tolist())
        values = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [
            {"time": text, **dict(zip(columns, map(plain, row), strict=True))}
            for text, row in zip(texts, values, strict=True)
        ]
