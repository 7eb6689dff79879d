"""A forecaster that the service fits itself: from its first readings, and then again each day."""

import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any

import numpy as np

from tinyml.forecasting.fitted import Fitted
from tinyml.forecasting.forecaster import Forecaster
from tinyml.forecasting.plans import Plan
from tinyml.live.site import Site
from tinyml.live.store import Store
from tinyml.loading import load
from tinyml.readings.clock import DAY, HOUR, duration
from tinyml.readings.faults import Hindsight
from tinyml.readings.log import Log
from tinyml.readings.names import match_column
from tinyml.readings.report import Report, quoted

_MOST_TRIALS = 24
_FEWEST_READINGS = 3  # Of two that disagree, either could be the fault.


class Refits:
    """`settings` are a `Forecaster`'s. Columns in `others` are other rooms, and no inputs.

    With `waits`, a refit is taken up at a fixed time of the readings, however long it takes. That
    makes a replay repeatable. Without, it is taken up when it is ready.
    """

    def __init__(
        self, settings: Mapping[str, Any], others: list[str], worker: Executor, waits: bool
    ) -> None:
        self._settings, self._others, self._worker, self._waits = settings, others, worker, waits
        self.horizon = duration(settings["horizon"], "horizon")
        self.step = duration(settings["step"], "step")
        # Other settings make another model.
        self._key = f"forecaster-{zlib.crc32(ascii(sorted(settings.items())).encode()):08x}"
        self._trial: Future[Forecaster | None] | None = None
        self.model: Forecaster | None = None

    def start(self, site: Site, store: Store, say: Callable[[str], None]) -> None:
        self._site, self._say, self._path = site, say, store.folder / f"{self._key}.tinyml"
        # When the last refit began, on how long a history, and whether it has been settled.
        self._began, self._age, self._is_settled = store.fact(self._key, (0, 0, True))
        self._is_saved = True
        if self._path.exists():
            try:
                self.model = load(self._path)
            except ValueError as error:
                say(f"fitting anew: {error}")

    def facts(self) -> dict[str, Any]:
        return {self._key: (self._began, self._age, self._is_settled)}

    def update(self, time: int) -> Forecaster:
        """The model for this step. If there can be none yet, a ValueError says why."""
        if self.model is None:
            log = self._log(time)
            target = self._settings["target"]
            read = log.columns[match_column(target, log.columns) or target]
            if isinstance(read, np.ndarray) and np.isfinite(read).sum() < _FEWEST_READINGS:
                raise ValueError(f"{quoted(target)} has yet to have {_FEWEST_READINGS} readings")
            self._adopt(Forecaster(**self._settings).fit(log))
            self._began, self._age, self._is_settled = time, time - int(log.times[0]), True
        elif not self._is_settled:
            self._settle(time)
        # While the history is short, it is refitted each time that it has doubled.
        elif not 0 <= time - self._began < min(max(self._age, HOUR), DAY):
            self._began, self._is_settled = time, False
            self._begin()
        if not self._is_saved:
            self._save()
        assert self.model is not None
        return self.model

    def _log(self, time: int) -> Log:
        names, settings = self._site.readings.names, self._settings
        if match_column(settings["target"], names) is None:
            raise ValueError(f"there has been no reading of {quoted(settings['target'])} yet")
        named = [settings["target"], *settings.get("known", ()), *settings.get("inputs", ())]
        chosen = {match_column(name, names) for name in named}
        if "inputs" not in settings:
            chosen |= names.keys() - {match_column(name, names) for name in self._others}
        return self._site.log({name: name for name in sorted(filter(None, chosen))}, -(2**62), time)

    def _begin(self) -> None:
        assert self.model is not None
        try:
            log = self._log(self._began)
        except ValueError:  # The target has been gone for as long as the history.
            self._is_settled = True
            return
        self._age = self._began - int(log.times[0])
        self._trial = self._worker.submit(self._challenger, log, self.model._fitted, self._age)

    def _settle(self, time: int) -> None:
        if self._trial is None:  # It was cut short by a restart.
            self._begin()
        is_due = not 0 <= time - self._began < min(self._age // 8, HOUR)
        if self._trial is None or not (is_due if self._waits else self._trial.done()):
            return
        trial, self._trial, self._is_settled = self._trial, None, True
        title = quoted(self._settings["target"])
        try:
            if challenger := trial.result():
                self._adopt(challenger)
            else:
                self._say(f"{title}: kept its model, since a new one did worse on recent readings")
        except ValueError as error:
            self._say(f"{title}: kept its model, since no new one could be fitted: {error}")

    def _challenger(self, log: Log, incumbent: Fitted, age: int) -> Forecaster | None:
        """A new model, unless it does worse on the latest readings, which neither learnt from."""
        end = int(log.times[-1])
        held_out = min(DAY + self.horizon, age // 3)
        cut = max(end - held_out, min(int(incumbent.grid.time_of(incumbent.period[1])), end))
        origins = np.arange(cut, end - self.horizon + 1, self.step)
        if not len(origins):  # Too little to judge by, so more readings can only help.
            return Forecaster(**self._settings).fit(log)
        earlier = log.rows(slice(log.times.searchsorted(cut, "right")))
        challenger = Forecaster(**self._settings).fit(earlier)
        trials = origins[:: -(-len(origins) // _MOST_TRIALS)].tolist()
        new, old = (_errors(fitted, log, trials) for fitted in (challenger._fitted, incumbent))
        both = ~np.isnan(new + old)
        answers_as_often = np.isnan(new).sum() <= np.isnan(old).sum()
        return challenger if answers_as_often and new[both].sum() <= old[both].sum() else None

    def _adopt(self, model: Forecaster) -> None:
        self.model, self._is_saved = model, False

    def _save(self) -> None:
        assert self.model is not None
        with suppress(OSError):  # The store reports a full disk, and the next step tries again.
            self.model.save(self._path)
            self._is_saved = True


def _errors(fitted: Fitted, log: Log, origins: list[int]) -> Any:
    """The mean absolute error from each origin, with the plan that came true. NaN if refused."""
    grid, report, errors = fitted.grid, Report(), np.full(len(origins), np.nan)
    with suppress(ValueError):
        readings = log.readings(grid.sensors, "the history", report)
        cells = grid.average(grid.believed(readings, Hindsight.JUMPS, report))
        plan = Plan(log) if grid.planned.any() else None
        for place, time in enumerate(origins):
            origin = grid.tick_of(time + 1) - 1
            with suppress(ValueError):
                forecast = fitted.forecast(cells, origin, plan, report).forecast
                ticks, truth = cells.within(origin + 1, origin + len(forecast))
                misses = np.abs(forecast[ticks - origin - 1] - truth[:, 0])
                if not np.isnan(misses).all():
                    errors[place] = np.nanmean(misses)
    return errors
