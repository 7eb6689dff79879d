"""`Forecaster`: a sensor log in, a forecast with its interval out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from tinyml.forecasting.fitted import Fitted
from tinyml.forecasting.history import recent_cells
from tinyml.forecasting.logs import loaded, open_log
from tinyml.forecasting.members.base import COVERAGE, checked_coverage
from tinyml.forecasting.planning.schedule import Goal
from tinyml.forecasting.plans import Plan
from tinyml.forecasting.stream import ForecastStream
from tinyml.forecasting.survey import Wishes, survey
from tinyml.forecasting.timing import TooLittleData
from tinyml.forecasting.training import Advance, Training
from tinyml.models.estimators.base import Estimator
from tinyml.readings.clock import duration, spell_duration
from tinyml.readings.log import Log
from tinyml.readings.report import Report
from tinyml.runtime.arrays import float_type, whole_number
from tinyml.runtime.model_file.fields import Fields
from tinyml.runtime.warning import warn

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import DTypeLike

Duration: TypeAlias = "str | timedelta | np.timedelta64"

MOST_NETWORKS = 100
_HELD_OUT = 0.2
_MEMBERS = "pretrained", "linear", "lstm", "last value"


def _unwatched(share: float) -> None:
    pass


class Forecaster(Estimator):
    """Forecasts the column `target` of a log, at every step up to `horizon`, with an interval.

    A log is a DataFrame with a DatetimeIndex, as from `read_log`, a path, or a dict of columns
    with "time". Durations are text such as "3h", or timedeltas.

    inputs: other columns whose past is used. By default up to 12 that vary and are mostly there.
    known: columns whose future is planned too. Each forecast then needs that plan.
    effects: optionally, whether a known column "raises" or "lowers" the target, by its name.
    step: of the grid. By default that of the readings, averaged to 15 minutes if they are finer.
    lookback: how much history the fitted models see. By default a day, or four horizons if longer.
    max_gap: the longest gap that is bridged. By default 2 hours, but from 3 to 8 steps.
    networks, hidden_size, dtype: how many LSTMs are averaged (0 for none), and their kind.

    After `fit`: `inputs_`, `step_`, `lookback_`, `weights_`, and `report_` on what was chosen.
    """

    _kind = "Forecaster"

    def __init__(
        self,
        target: str,
        horizon: Duration = "3h",
        *,
        inputs: Sequence[str] | None = None,
        known: Sequence[str] = (),
        effects: Mapping[str, str] | None = None,
        step: Duration | None = None,
        lookback: Duration | None = None,
        max_gap: Duration | None = None,
        networks: int = 3,
        hidden_size: int = 32,
        dtype: DTypeLike = "float32",
        random_state: int | np.random.Generator | None = 0,
    ) -> None:
        self.target, self.horizon, self.inputs, self.known = target, horizon, inputs, known
        self.effects, self.step, self.lookback, self.max_gap = effects, step, lookback, max_gap
        self.networks, self.hidden_size = networks, hidden_size
        self.dtype, self.random_state = dtype, random_state

    def fit(self, log: Any, *, progress: Advance = _unwatched) -> Self:
        """Learn from the whole log. `progress` is called with each share of the work done."""
        wishes, training, report = self._wishes(), self._training(), Report()
        grid, rows, reach = survey(open_log(log, "the log", report), wishes, report)
        self._adopt(Fitted.fit(grid, rows, reach, training, progress, self.effects))
        response = self._fitted.response
        for contradiction in response.contradictions() if response else ():
            report.caution(contradiction)
        self.report_ = report.lines.copy()
        if len(self._fitted.ensemble.members) > 1:
            self.report_.append(f"weights from rolling validation: {', '.join(self._shares())}")
        if response:
            self.report_ += response.report(self.target_)
        report.warn()
        return self

    def predict(self, history: Any, future: Any = None, *, coverage: float = COVERAGE) -> Any:
        """The `forecast`, `lower` and `upper` at each step after the end of `history`.

        `future` holds the `known` columns over the horizon: a log, or a dict with a value for each
        step. `coverage` is the share of outcomes that the interval should hold.

        The last reading stands in for missing ones up to `max_gap`. Beyond that an input is done
        without, and a missing target is an error.

        The result is a DataFrame. If `history` is a dict, it is a dict of arrays, with "time".
        """
        self._require_fitted()
        fitted, grid, report = self._fitted, self._fitted.grid, Report()
        log, plan = loaded(history, "the history", grid.clock), Plan.of(future, grid, report)
        try:
            cells, origin = recent_cells(grid, log, fitted.memory, plan, report)
            forecast = fitted.forecast(cells, origin, plan, report, checked_coverage(coverage))
        finally:  # What was left out may be the reason for a refusal.
            report.warn()
        if isinstance(history, Mapping):
            return forecast._asdict()
        from tinyml.forecasting.frames import forecast_frame

        return forecast_frame(forecast, grid.clock)

    def response(self, *, coverage: float = COVERAGE) -> pd.DataFrame:
        """By lead: the target's change once a known column has been 1 higher for so long.

        `NAME_lower` and `NAME_upper` are its interval. It is NaN where the log cannot tell.
        """
        from tinyml.forecasting.frames import response_frame

        self._require_fitted()
        z = NormalDist().inv_cdf((1 + checked_coverage(coverage)) / 2)
        return response_frame(self._fitted.required_response(), z, self.step_)

    def plan(
        self,
        history: Any,
        future: Any = None,
        *,
        control: Mapping[str, Any],
        comfort: tuple[Any, Any],
        price: Any = 1,
        min_run: Duration | Mapping[str, Duration] | None = None,
        replan: Duration | None = "1h",
        coverage: float = COVERAGE,
    ) -> Any:
        """The cheapest schedule over the horizon that keeps the target within `comfort`.

        control: for some known columns, a range such as (0, 2.5) or a list of levels.
        comfort, price: (low, high) and the price. Each is a number, or a column of `future`.
        min_run: the least time for which a control keeps a value.
        replan: how soon the plan is made again. The margin for error stops growing then.

        A row's controls hold during the step that ends at its time. `attrs` has the cost and the
        discomfort, and a plain thermostat's. If `history` is a dict, so is the result.
        """
        self._require_fitted()
        fitted, grid, report = self._fitted, self._fitted.grid, Report()
        fitted.required_response()
        log, plan = loaded(history, "the history", grid.clock), Plan.of(future, grid, report)
        goal, coverage = Goal(control, comfort, price, min_run, replan), checked_coverage(coverage)
        try:
            cells, origin = recent_cells(grid, log, fitted.memory, plan, report)
            schedule = fitted.schedule(cells, origin, plan, goal, report, coverage)
        finally:
            report.warn()
        for warning in schedule.warnings:
            warn(warning)
        if isinstance(history, Mapping):
            return schedule.as_dict()
        from tinyml.forecasting.frames import schedule_frame

        return schedule_frame(schedule, grid.clock)

    def backtest(
        self,
        log: Any,
        *,
        start: Any = None,
        other_room: bool = False,
        progress: Advance = _unwatched,
    ) -> pd.DataFrame:
        """The mean absolute error at each lead, in the target's unit, on rows it never learnt from.

        Columns: `model`, the baselines `last_value`, `yesterday` and `linear`, `without_lstm`, and
        the interval's `coverage`. `attrs["verdict"]` says who wins. A baseline that the log is too
        short for is NaN.

        Forecasts start from every possible row outside the training period, from `start` on if it
        is given. If there is none, a copy learns from the log up to `start`, or from its first
        four fifths, and is scored on the rest; `attrs["refitted"]` is then true.
        `other_room` says that it never saw this log, so that the training period is scored too.
        """
        from tinyml.forecasting.backtest import rows_and_origins, score

        self._require_fitted()
        fitted, report = self._fitted, Report()
        log = open_log(log, "the log", report, fitted.grid.clock)
        since = None if start is None else fitted.grid.clock.instant(start, "start")
        rows, origins = rows_and_origins(fitted, log, since, report)
        unseen = origins if other_room else fitted.unseen(rows, origins)
        if refitted := not len(unseen):
            first = origins[int(len(origins) * (1 - _HELD_OUT)) if start is None else 0]
            since = int(fitted.grid.time_of(rows.ticks[first]))
            fitted = self._fit_twin(
                log.rows(slice(log.times.searchsorted(since, "right"))), progress
            )
            rows, unseen = rows_and_origins(fitted, log, since, Report())
        report.warn()
        table = score(fitted, rows, unseen)
        table.attrs["refitted"] = refitted
        return table

    def stream(self) -> ForecastStream:
        """Takes readings one at a time and gives what `predict` gives. It needs NumPy alone."""
        self._require_fitted()
        return ForecastStream(self._fitted)

    def _fit_twin(self, log: Log, progress: Advance) -> Fitted:
        """With this one's step. It chooses its own inputs, or it would know the rows to come."""
        wishes = self._wishes()._replace(step=self._fitted.grid.step)
        try:
            surveyed = survey(log, wishes, Report())
            return Fitted.fit(*surveyed, self._training(), progress, self.effects)
        except ValueError as error:
            raise TooLittleData(
                "no backtest: the forecaster learnt from all of this log, and a copy cannot learn "
                f"from its first part ({error})"
            ) from None

    def _wishes(self) -> Wishes:
        step, lookback, max_gap = (
            None if (value := getattr(self, name)) is None else duration(value, name)
            for name in ("step", "lookback", "max_gap")
        )
        inputs = None if self.inputs is None else _names(self.inputs, "inputs")
        horizon, known = duration(self.horizon, "horizon"), _names(self.known, "known")
        return Wishes(str(self.target), horizon, inputs, known, step, lookback, max_gap)

    def _training(self) -> Training:
        networks = whole_number(self.networks, "networks", 0, MOST_NETWORKS)
        seed = int(np.random.default_rng(self.random_state).integers(2**32))
        hidden_size = whole_number(self.hidden_size, "hidden_size")
        return Training(networks, hidden_size, float_type(self.dtype), seed)

    def _adopt(self, fitted: Fitted) -> None:
        self._fitted, (target, *inputs) = fitted, fitted.grid.sensors
        self.target_, self.inputs_ = target.name, [sensor.name for sensor in inputs]
        self.n_features_in_ = 1 + len(inputs)
        self.step_ = timedelta(microseconds=fitted.grid.step)
        self.lookback_ = fitted.reach.lookback * self.step_
        self.weights_ = dict.fromkeys(_MEMBERS, 0.0) | fitted.ensemble.shares

    def _shares(self) -> list[str]:
        return [f"{name} {share:.0%}" for name, share in self._fitted.ensemble.shares.items()]

    def _to_fields(self) -> dict[str, Any]:
        self._require_fitted()
        wishes, parameters = self._wishes(), self.get_params()
        parameters |= {"inputs": wishes.inputs, "known": tuple(wishes.known)}
        parameters["effects"] = self.effects and {str(k): str(v) for k, v in self.effects.items()}
        parameters["dtype"] = float_type(self.dtype).name
        if not hasattr(self.random_state, "__index__"):
            parameters["random_state"] = None  # A generator is the caller's, not the model's.
        return {"parameters": parameters, "report": self.report_, **self._fitted.to_fields()}

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        model = cls("").set_params(**fields.take("parameters", dict))
        if not isinstance(model.effects, dict | None):
            raise ValueError("its effects are no dict")
        model.report_ = fields.items("report", str)
        model._adopt(Fitted.from_fields(fields))
        return model

    def _summary(self) -> dict[str, object]:
        grid, reach = self._fitted.grid, self._fitted.reach
        return {
            "model": "Forecaster",
            "target": self.target_,
            "inputs": [sensor.name for sensor in grid.sensors[1:] if not sensor.planned] or "none",
            "known": [sensor.name for sensor in grid.sensors if sensor.planned] or "none",
            "ranges": [
                f"{each.name} {each.limits.spell_range()} {each.unit}".rstrip()
                for each in grid.sensors
                if not each.categories
            ],
            "horizon": spell_duration(reach.leads * grid.step),
            "step": spell_duration(grid.step),
            "lookback": spell_duration(reach.lookback * grid.step),
            "zone": grid.clock.zone or "none",
            "trained on": " to ".join(map(grid.spell, self._fitted.period)),
            "weights": self._shares(),
        }


def _names(names: Any, argument: str) -> list[str]:
    if isinstance(names, str):
        return [names]
    if names is not None and not isinstance(names, Iterable):
        raise TypeError(f"{argument} must be a list of column names, not {type(names).__name__}")
    return [] if names is None else [str(name) for name in names]
