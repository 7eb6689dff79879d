"""Which messages' times to believe. One wrong clock must not move the service's own."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tinyml.live.expected import Course
from tinyml.live.history import Value
from tinyml.live.site import Site
from tinyml.readings.clock import HOUR
from tinyml.readings.log import CONFIRMING_ROWS, LONGEST_LEAP
from tinyml.readings.wrong_clocks import LateRun

_MOST_HELD = 10_000


class Message(NamedTuple):
    time: int
    readings: dict[str, Value]
    future: dict[str, Course]


class Timeline:
    def __init__(self, site: Site, step: int, now: int | None, say: Callable[[str], None]) -> None:
        self.now, self._site, self._step, self._say = now, site, step, say
        self._longest_pause = max(2 * HOUR, 4 * step)
        self._held: list[Message] = []  # After a pause, until later ones agree.
        self._late = LateRun()
        self._history = np.empty(0, np.int64)  # The steps that had readings when that run began.

    def admit(self, message: Message) -> list[Message]:
        """The messages to take now. If they are before `now`, the clock was set back."""
        if self.is_too_late(message.time):
            return [message] if self._was_set_back(message.time) else []
        self._late.clear()
        if self.now is None or message.time <= self.now + self._longest_pause:
            self._drop_held()
            return [message]
        if self._held and not 0 <= message.time - self._held[-1].time <= LONGEST_LEAP:
            self._drop_held()
        self._held = [*self._held[-_MOST_HELD:], message]
        needed = CONFIRMING_ROWS if self._held[0].time - self.now > LONGEST_LEAP else 2
        return self._release() if len({each.time for each in self._held}) >= needed else []

    def finish(self) -> list[Message]:
        """No more will come. A last message after a pause is taken, unless the pause is a leap."""
        if self._held and self._held[0].time - (self.now or 0) > LONGEST_LEAP:
            self._drop_held()
        return self._release()

    def is_too_late(self, time: int) -> bool:
        return self.now is not None and time < self.now - self._longest_pause

    def _release(self) -> list[Message]:
        held, self._held = self._held, []
        return held

    def _drop_held(self) -> None:
        if held := self._release():
            when = self._site.times.spell(held[0].time)
            self._say(f"left out the readings dated {when}: later ones do not confirm that time")

    def _was_set_back(self, time: int) -> bool:
        spell, late = self._site.times.spell, self._late
        if not late:
            self._say(
                f"leaving out readings from {spell(time)}: it is {spell(self.now or 0)} already"
            )
            self._history = self._site.readings.periods(self._step)
        late.add(time)
        if not (late.is_confirmed and late.outweighs(self._history, self._step)):
            return False
        self._say(f"the clock was set back to {spell(time)}; going on from there")
        late.clear()
        return True
