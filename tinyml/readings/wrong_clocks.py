"""What later readings show about a clock that has leapt ahead, or has been set back."""

from tinyml.readings.clock import Clock, Integers
from tinyml.readings.log import CONFIRMING_ROWS, LONGEST_LEAP
from tinyml.readings.report import Report, listed


def rows_before_refuted_leap(
    times: Integers, time: int, longest_pause: int, clock: Clock, report: Report
) -> int:
    """How many of `times` stand. The last one or two do not, if a new `time` is far before them."""
    ahead = int(times.searchsorted(time, "right"))
    if not 0 < len(times) - ahead < CONFIRMING_ROWS or times[ahead] - time <= longest_pause:
        return len(times)
    report.caution(
        f"left out the readings dated {listed(map(clock.spell, times[ahead:]))}: "
        f"the next one is from {clock.spell(time)}, so their clock was wrong"
    )
    return ahead


class LateRun:
    """Readings in a row that came too late: a replayed log, or a clock that was set back."""

    def __init__(self) -> None:
        self.first = self._last = self._distinct_times = 0

    def __bool__(self) -> bool:
        return self._distinct_times > 0

    def clear(self) -> None:
        self._distinct_times = 0

    def add(self, time: int) -> None:
        if not self or not self.first <= time <= self._last + LONGEST_LEAP:
            self.first, self._last, self._distinct_times = time, time, 1
        elif time > self._last:
            self._last, self._distinct_times = time, self._distinct_times + 1

    @property
    def is_confirmed(self) -> bool:
        """Whether it is more than a few stray times."""
        return self._distinct_times >= CONFIRMING_ROWS

    def outweighs(self, history: Integers, step: int) -> bool:
        """Whether going back to it loses less than going on has. A replay never gets that far.

        `history` has the rising times of the steps that hold readings.
        """
        at_stake = history[history.searchsorted(self.first) :]
        if len(at_stake) < len(history) and (at_stake[:1] - self._last > LONGEST_LEAP).all():
            return True  # The run carries on from the history, and the later steps had leapt ahead.
        return (self._last - self.first) // step >= len(at_stake)
