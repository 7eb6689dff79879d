"""All that the service knows of a building, which its models read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tinyml.live.expected import Expected
from tinyml.live.history import History, Value, value_of
from tinyml.live.times import Times
from tinyml.readings.cells import number_in
from tinyml.readings.clock import Integers
from tinyml.readings.log import Log
from tinyml.readings.report import Report, quoted
from tinyml.readings.sensors import Sensor, find_names
from tinyml.readings.spellings import is_number
from tinyml.readings.units import convert, split_unit


@dataclass
class Site:
    times: Times
    readings: History
    errors: History  # Of the forecasts that have come true.
    expected: Expected
    units: dict[str, str] = field(default_factory=dict)
    # For how long each sensor's last message holds. None if a message is a single reading.
    lifetimes: Mapping[str, int] | None = None

    def add(self, name: str, time: int, value: Value) -> None:
        """Text such as `21,5` or `70.7 °F` is a number, and no state."""
        if isinstance(value, str) and is_number(value):
            number, unit = number_in(name, value, Report())
            self.readings.add(name, time, None)  # So a name past the limit is given no unit.
            value = value_of(self.in_own_unit(name, number, unit))
        self.readings.add(name, time, value)

    def in_own_unit(self, name: str, numbers: Any, unit: str) -> Any:
        """A sensor whose unit is neither configured nor in its name takes the first that comes."""
        if not unit:
            return numbers
        own = self.units.setdefault(name, split_unit(name)[1] or unit)
        if (converted := convert(numbers, unit, own)) is None:
            raise ValueError(f"{quoted(name)} is in {own}, and not in {unit}")
        return converted

    def sources(self, sensors: Sequence[Sensor], room: str = "") -> dict[str, str]:
        """The series of each sensor that has one, under its name without the room's."""
        names = {name: name for name in self.readings.names}
        if room:
            prefix = f"{room} ".casefold()
            names |= {n[len(prefix) :]: n for n in names if n.casefold().startswith(prefix)}
        return {name: names[name] for name in find_names(sensors, names) if name is not None}

    def log(self, sources: Mapping[str, str], after: int, until: int) -> Log:
        """A span of time, with a last row at its end. `sources` gives each column's series."""
        lifetimes = {series: (self.lifetimes or {}).get(series, 0) for series in sources.values()}
        return self.log_at(sources, self.readings.moments(lifetimes, after, until), 0)

    def log_at(self, sources: Mapping[str, str], times: Integers, lifetime: int) -> Log:
        """A reading that has no lifetime of its own holds for `lifetime`."""
        columns = {
            name: self.readings.column(series, times, (self.lifetimes or {}).get(series, lifetime))
            for name, series in sources.items()
        }
        units = {name: self.units.get(series, "") for name, series in sources.items()}
        return Log(self.times.clock, times, columns, list(sources) if self.lifetimes else [], units)

    def have_reported(self, names: Iterable[str], time: int, step: int) -> bool:
        """Whether each of these that reported in the last step has done so at `time`."""
        lasts = [span[1] for name in names if (span := self.readings.span_of(name))]
        return time in lasts and not any(time - step <= last < time for last in lasts)
