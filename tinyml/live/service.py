"""Takes messages, asks each model for its line at each of its steps, and keeps the state."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from tinyml.live.config import Config
from tinyml.live.expected import Expected
from tinyml.live.history import History
from tinyml.live.runner import Line, Runner
from tinyml.live.site import Site
from tinyml.live.store import Store
from tinyml.live.timeline import Message, Timeline
from tinyml.live.times import Times
from tinyml.readings.clock import DAY, MINUTE
from tinyml.readings.log import LONGEST_LEAP

KEPT_DAYS = 35
_MOST_BUCKETS = 60_000


class Service:
    """`give` gets each line, and `say` each remark for the operator."""

    def __init__(
        self,
        runners: Sequence[Runner],
        store: Store,
        config: Config,
        give: Callable[[Runner, Line], None],
        say: Callable[[str], None],
    ) -> None:
        self.runners, self.store, self._give, self._say = runners, store, give, say
        self.further_facts: dict[str, Any] = {}
        step = min(runner.step for runner in runners)
        self._bucket = min(MINUTE, step)
        times = Times(config.zone, bool(config.broker) or store.fact("zoned", None))
        histories = History(self._bucket), History(1)
        expected, units = store.fact("expected", {}), store.fact("units", {}) | config.units
        lifetimes = config.lifetimes if config.broker else None
        self.site = Site(times, *histories, Expected(expected), units, lifetimes)
        now = resume_at = None
        for batch in store.batches():
            self.site.readings.restore(batch["readings"])
            self.site.errors.restore(batch["errors"])
            now, resume_at = batch["now"], batch["due"]
        self.timeline = Timeline(self.site, step, now, say)
        for runner in runners:
            runner.start(self.site, store, say)
        self._due: list[int] = []  # Each runner's next step.
        self._next_due = 0
        self._resume_at, self._trimmed_day = resume_at, math.nan
        self._kept: tuple[int, int] | None = None  # A span to which the store is yet to be cut.
        self._cannot_save = False
        self._told_of: set[str | None] = set()

    def receive(self, message: Message) -> None:
        for admitted in self.timeline.admit(message):
            self._take(admitted)

    def skip_missed_steps(self) -> None:
        """Give no lines for the time in which the service was down."""
        self._resume_at = None

    def seed(self, readings: Iterable[tuple[str, int, Any]]) -> None:
        """Take older readings, with no lines for them. A sensor's own history comes first."""
        history = self.site.readings
        firsts = {name: history.span_of(name) for name in history.names}
        for name, time, value in readings:
            if (span := firsts.get(name)) is None or time < span[0]:
                with suppress(ValueError):  # Notes or identifiers, past the limit on states.
                    history.add(name, time, value)
        if spans := [span for name in history.names if (span := history.span_of(name))]:
            self.timeline.now = max(self.timeline.now or 0, *(last for _, last in spans))
            self._save()

    def finish(self) -> None:
        """The input has ended, so the step that it ended at is whole."""
        for admitted in self.timeline.finish():
            self._take(admitted)
        if self._due and self.timeline.now is not None:
            self._give_lines_before(self.timeline.now + 1)

    def close(self) -> None:
        if self.site.readings.unsaved():
            self._save()

    def _take(self, message: Message) -> None:
        time, timeline = message.time, self.timeline
        if timeline.is_too_late(time):  # It was admitted, so the clock has been set back.
            self._cut(-(2**62), time - 1)
            timeline.now, self._resume_at, self._due = time, None, []
        if not self._due or time - self._next_due > LONGEST_LEAP:
            missed = self._resume_at is not None and time - self._resume_at <= LONGEST_LEAP
            self._set_due(self._resume_at if missed and self._resume_at else time)
        if self._next_due < time:
            self._give_lines_before(time)
        timeline.now = now = max(time, timeline.now or time)
        for name, value in message.readings.items():
            try:
                self.site.add(name, time, value)
            except ValueError as error:
                self._tell_left_out(name, time, error)
        for name, course in message.future.items():
            try:
                self.site.expected.update(name, course, now)
            except ValueError as error:
                self._tell_left_out(name, time, error)
        if self._next_due == time:
            self._give_lines(time, lambda runner: runner.has_readings(time))

    def _tell_left_out(self, name: str, time: int, error: ValueError) -> None:
        """Once for each sensor, and once for all the names that are past a limit."""
        if (sensor := name if name in self.site.readings.names else None) not in self._told_of:
            self._told_of.add(sensor)
            self._say(f"left out part of the message from {self.site.times.spell(time)}: {error}")

    def _set_due(self, time: int) -> None:
        self._due = [runner.first_step(time) for runner in self.runners]
        self._next_due, self._resume_at = min(self._due), None

    def _give_lines_before(self, time: int) -> None:
        while self._next_due < time:
            self._give_lines(self._next_due, lambda _: True)

    def _give_lines(self, time: int, is_ready: Callable[[Runner], bool]) -> None:
        for place, runner in enumerate(self.runners):
            if self._due[place] == time and is_ready(runner):
                self._give(runner, runner.line(time))
                self._due[place] = runner.first_step(time + 1)
        self._next_due = min(self._due)
        if self._next_due > time:
            self._save()

    def _cut(self, after: int, until: int) -> None:
        for history in self.site.readings, self.site.errors:
            history.keep(after, until)
        earlier = self._kept or (after, until)
        self._kept = max(after, earlier[0]), min(until, earlier[1])

    def _trim(self, now: int) -> None:
        """Days with no readings do not count, so that a leap of the clock erases nothing."""
        period = min(DAY, _MOST_BUCKETS * self._bucket // KEPT_DAYS)
        if now // period != self._trimmed_day:
            self._trimmed_day = now // period
            if len(days := self.site.readings.periods(period)) > KEPT_DAYS:
                self._cut(int(days[-KEPT_DAYS]) - 1, 2**62)

    def _save(self) -> None:
        site, now = self.site, self.timeline.now or 0
        self._trim(now)
        batch = {
            "now": now,
            "due": self._next_due if self._due else self._resume_at,
            "readings": site.readings.unsaved(),
            "errors": site.errors.unsaved(),
        }
        facts = {"zoned": site.times.are_zoned, "units": site.units, **self.further_facts}
        facts["expected"] = site.expected.courses
        for runner in self.runners:
            facts |= runner.facts()
        try:
            self.store.save(now, batch, facts, self._kept)
        except OSError as error:
            if not self._cannot_save:
                self._say(f"cannot save, so readings are kept in memory for now: {error}")
            self._cannot_save = True
            return
        if self._cannot_save:
            self._say("the state is saved again")
        self._cannot_save, self._kept = False, None
        site.readings.mark_saved()
        site.errors.mark_saved()
