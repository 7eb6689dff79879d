"""What the service asks of each model that it runs."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from tinyml.live.site import Site
from tinyml.live.store import Store
from tinyml.readings.clock import Integers
from tinyml.readings.faults import Hindsight, Screen
from tinyml.readings.report import Report
from tinyml.runtime.arrays import Floats

Line: TypeAlias = dict[str, Any]


class Entity(NamedTuple):
    """One figure of a line, for a dashboard."""

    key: str
    path: tuple[str | int, ...]  # To it, in the line.
    unit: str | None = None  # None for text.
    is_difference: bool = False
    attributes: tuple[str, ...] = ()  # The line's keys that go with it.
    otherwise: str | None = None
    needs: str = "time"  # It has no state if the line has none under this key, or 0.

    def state_in(self, line: Line) -> Any:
        found: Any = line if line[self.needs] else None
        for key in self.path:
            found = found and (found[key] if isinstance(key, int) else found.get(key))
        return self.otherwise if found in (None, "") else found


class Runner:
    name: str
    step: int
    needs_zone: bool  # It learnt the time of day from a clock with no zone.

    def start(self, site: Site, store: Store, say: Callable[[str], None]) -> None:
        self._site, self._say = site, say

    def first_step(self, time: int) -> int:
        """The first step of its grid at or after `time`."""
        return -(-time // self.step) * self.step

    def has_readings(self, time: int) -> bool:
        """Whether all that it waits for at this step has come."""
        raise NotImplementedError

    def line(self, time: int) -> Line:
        raise NotImplementedError

    def entities(self) -> list[Entity]:
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        """What it needs after a restart, beside the readings."""
        return {}

    def believed(
        self, screen: Screen, times: Integers, values: Floats, hindsight: Hindsight, report: Report
    ) -> Floats:
        """Only the last step's faults are reported. Earlier lines have told of the others."""

        def place_of(row: int) -> str:
            return f"at {self._site.times.spell(int(times[row]))}"

        first = int(times.searchsorted(times[-1] - self.step, "right"))
        return screen.clean(times, values, hindsight, report, place_of, first)


def plain(number: float) -> float | None:
    """Enough figures for a meter's count, and few enough to hide float32's noise."""
    return float(f"{number:.7g}") if math.isfinite(number) else None
