"""Forecasts from readings that arrive one at a time, with NumPy alone."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from tinyml.forecasting.fitted import Fitted, Forecast, HistoryError
from tinyml.forecasting.members.base import COVERAGE, checked_coverage
from tinyml.forecasting.planning.schedule import Goal
from tinyml.forecasting.plans import Plan
from tinyml.migration.forecaster import stream_state
from tinyml.readings.feed import Feed
from tinyml.readings.report import Report
from tinyml.runtime.arrays import Floats
from tinyml.runtime.warning import warn

Answer = TypeVar("Answer")


class ForecastStream:
    """Gives what `predict` gives on all the readings so far, in memory that does not grow."""

    waiting: str | None  # Why the last call gave no forecast.

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._feed = fitted, Feed(fitted.grid, fitted.memory)
        self.reset()

    def reset(self) -> None:
        """Forget all readings."""
        self._feed.reset()
        self.waiting = "there has been no forecast yet"

    def update(
        self, timestamp: Any, readings: Any, future: Any = None, *, coverage: float = COVERAGE
    ) -> Forecast | None:
        """`add`, then `forecast`. If the plan is refused, the readings are still kept."""
        self.add(timestamp, readings)
        return self.forecast(future, coverage=coverage)

    def add(self, timestamp: Any, readings: Any) -> None:
        """Take a dict of some or all sensors' readings. Times may repeat, or be a little late.

        `timestamp` is a datetime, a datetime64, ISO 8601 text or seconds since 1970.
        """
        self._feed.add(timestamp, readings, report := Report())
        report.warn()

    def forecast(self, future: Any = None, *, coverage: float = COVERAGE) -> Forecast | None:
        """The forecast from the readings so far, or None, and then `waiting` says why.

        `future` maps each planned input to a value for each lead, or to one value for all. With a
        "time" entry it may have other times, as a plan for `predict` may.
        """
        coverage = checked_coverage(coverage)
        return self._answer(partial(self._fitted.forecast, coverage=coverage), future)

    def plan(
        self, future: Any = None, *, coverage: float = COVERAGE, **goal: Any
    ) -> dict[str, Any] | None:
        """What `Forecaster.plan` gives for a dict, or None, and then `waiting` says why."""
        ask = partial(self._fitted.schedule, goal=Goal(**goal), coverage=checked_coverage(coverage))
        if (schedule := self._answer(ask, future)) is None:
            return None
        for warning in schedule.warnings:
            warn(warning)
        return schedule.as_dict()

    def _answer(self, ask: Callable[..., Answer], future: Any) -> Answer | None:
        if reason := self._feed.held_back():
            self.waiting = reason
            return None
        if (so_far := self._feed.cells()) is None:
            return None
        plan = Plan.of(future, self._fitted.grid, report := Report())
        try:
            answer = ask(*so_far, plan, report=report)
        except HistoryError as error:
            self.waiting = str(error)
            return None
        self.waiting = None
        report.warn()
        return answer

    @property
    def state(self) -> Floats:
        """One array, to store and to assign back after a restart."""
        return self._feed.state()

    @state.setter
    def state(self, state: Any) -> None:
        self._feed.restore(stream_state(state, self._feed))
        self.waiting = "there has been no forecast yet"
