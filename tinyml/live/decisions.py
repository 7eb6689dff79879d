"""A classifier's line at each step: its label, or the reason for holding back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyml.classification.classifier import TableClassifier
from tinyml.classification.recipe import Rows
from tinyml.classification.table import Table
from tinyml.live.runner import Entity, Line, Runner, plain
from tinyml.readings.clock import MINUTE, duration
from tinyml.readings.faults import Hindsight
from tinyml.readings.report import Report

_STEP_WITHOUT_TIMES = 5 * MINUTE
_ROWS_FOR_A_JUMP = 16  # Enough earlier rows to have confirmed one.
_MOST_ROWS = 20_000


class DecisionRunner(Runner):
    """Each step is one row, of each input's latest reading. `settings` are those of `decide`."""

    def __init__(
        self,
        name: str,
        model: TableClassifier,
        settings: Mapping[str, Any],
        room: str,
        step: str | None,
    ) -> None:
        self.name, self._room, self._fitted = name, room, model._fitted
        self._policy = model._policy(settings.get("min_confidence", 0), settings.get("otherwise"))
        recipe, history = self._fitted.recipe, self._fitted.recipe.history
        self._sensors = [each.sensor for each in recipe.inputs]
        self.step = duration(step, "step") if step else recipe.pace or _STEP_WITHOUT_TIMES
        self._uses_clock = bool(history and history.uses_clock)
        self.needs_zone = self._uses_clock and recipe.clock.zone is None
        span = history.reach(recipe.inputs) * history.step if history else 0
        rows = (span + recipe.screen.context) // self.step + _ROWS_FOR_A_JUMP
        self._ages = self.step * np.arange(min(rows, _MOST_ROWS), -1, -1, dtype=np.int64)
        periods = self._fitted.seen.periods
        self._phase = int(periods[-1, 1]) % self.step if len(periods) and not step else 0

    def first_step(self, time: int) -> int:
        """In time with the rows that it learnt from."""
        phase = self._phase - self._offset(time)
        return super().first_step(time - phase) + phase

    def has_readings(self, time: int) -> bool:
        names = self._site.sources(self._sensors, self._room).values()
        return self._site.have_reported(names, time, self.step)

    def line(self, time: int) -> Line:
        line: Line = {"time": self._site.times.spell(time), "target": self._fitted.target}
        if self.name != self._fitted.target:
            line["name"] = self.name
        report = Report()
        try:
            decision = self._decide(time, report)
        except ValueError as error:
            decision = self._policy.otherwise, 0.0, str(error)
        label, confidence, reason = decision
        label = label.item() if isinstance(label, np.generic) else label
        answer = {"label": label, "confidence": plain(confidence), "reason": reason}
        return line | answer | {"warnings": report.cautions}

    def entities(self) -> list[Entity]:
        return [
            Entity("label", ("label",), needs="confidence"),
            Entity("confidence", ("confidence",), ""),
            Entity("status", ("reason",), attributes=("warnings",), otherwise="ok"),
        ]

    def _offset(self, time: int) -> int:
        """From the service's times to those of a model that learnt from local ones."""
        if self._fitted.recipe.clock.zone is not None:
            return 0
        return int(self._site.times.clock.local(np.array([time]))[0]) - time

    def _decide(self, time: int, report: Report) -> tuple[Any, float, str]:
        site, recipe, times = self._site, self._fitted.recipe, time - self._ages
        if self._uses_clock and not site.times.zone:
            recipe.clock.require_alike(bool(site.times.are_zoned), "the input")
        log = site.log_at(site.sources(self._sensors, self._room), times, self.step - 1)
        names = zip(self._sensors, log.names_of(self._sensors), strict=True)
        absent = {sensor.name: np.full(len(times), np.nan) for sensor, name in names if not name}
        own_times = times + self._offset(time)
        table = Table({**log.columns, **absent}, own_times, recipe.clock, units=log.units)
        # What the reading says of earlier rows, earlier lines have said. The reason tells the rest.
        readings = recipe.read(table, Report())
        believed = self.believed(recipe.screen, times, readings, Hindsight.NONE, report)
        predictions = self._fitted.answer(Rows(own_times, believed), readings[-1:], slice(-1, None))
        recipe.report_missing(predictions.missing, report)
        label, confidence, reason = (it[0] for it in self._policy.decide(predictions).values())
        return label, float(confidence), reason
