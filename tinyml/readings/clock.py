"""Instants and durations as whole microseconds, and the zone that turns them into clock times."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from numbers import Real
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.report import quoted
from tinyml.runtime.model_file.errors import ModelFileError

Integers = NDArray[np.int64]

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
LONGEST_DURATION = 3660 * DAY
_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)
_UNITS = {
    spelling: size
    for size, spellings in {
        SECOND // 1000: "ms",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
    }.items()
    for spelling in spellings.split()
}
_PART = r"(\d+(?:[.,]\d+)?|\.\d+) *([a-z]+) *"


def duration(value: Any, name: str) -> int:
    """Microseconds, from a timedelta or from text such as `3h`, `90 minutes` or `1h30min`."""
    advice = f"{name} must be a length of time with its unit, such as '3h' or '15min'"
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):
        micros = value // _MICROSECOND
    elif isinstance(value, str):
        text = value.strip().lower()
        parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART}){{1,4}}", text[:60]) else []
        if not parts or any(unit not in _UNITS for _, unit in parts):
            raise ValueError(f"{advice}; got {quoted(value)}")
        micros = sum(round(float(size.replace(",", ".")) * _UNITS[unit]) for size, unit in parts)
    else:
        raise TypeError(f"{advice}; got {value!r}")
    if not 0 < micros <= LONGEST_DURATION:
        raise ValueError(f"{name} must be above zero and at most ten years; got {value!r}")
    return micros


def spell_duration(micros: int) -> str:
    """As in `1h 30min`, which `duration` reads back."""
    parts = []
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        whole, micros = divmod(micros, size)
        parts += [f"{whole}{unit}"] if whole else []
    return " ".join(parts + [f"{micros / SECOND:g}s"] * (micros > 0 or not parts))


@dataclass(frozen=True)
class Clock:
    """Instants count from 1970 in UTC. With no zone they are the clock's own readings."""

    zone: tzinfo | None

    @classmethod
    def of(cls, zone: tzinfo | None) -> Self:
        """The same zone from the standard library, whichever library made `zone`."""
        if zone is None or isinstance(zone, timezone):
            return cls(zone)
        # zoneinfo, pytz and dateutil each keep the name in their own place.
        for attribute in ("key", "zone", "_filename"):
            if name := getattr(zone, attribute, None):
                return cls(ZoneInfo(name.rpartition("zoneinfo/")[2]))
        if (offset := zone.utcoffset(None)) is None:
            raise ValueError(f"the zone {zone!r} has no name; convert to one like Europe/Berlin")
        return cls(timezone(offset))

    def to_field(self) -> str | timedelta | None:
        if isinstance(self.zone, ZoneInfo):
            return self.zone.key
        return None if self.zone is None else self.zone.utcoffset(None)

    @classmethod
    def from_field(cls, field: str | timedelta | None) -> Self:
        if not isinstance(field, str):
            return cls(None if field is None else timezone(field))
        try:
            return cls(ZoneInfo(field))
        except KeyError:
            message = f"needs the zone {field!r}, which this system lacks: pip install tzdata"
            raise ModelFileError(message) from None

    def require_alike(self, zoned: bool, what: str) -> None:
        if zoned and self.zone is None:
            raise ValueError(
                f"{what} has a time zone, but the model learnt from times without one; "
                "give local times without a zone, or fit again with --timezone"
            )
        if not zoned and self.zone is not None:
            raise ValueError(
                f"{what} has no time zone, but the model's times are in {self.zone}; "
                "give times with their zone, or name it with --timezone"
            )

    def instant(self, value: Any, what: str) -> int:
        """One timestamp: a datetime, a datetime64, ISO 8601 text or seconds since 1970 in UTC."""
        moment = moment_of(value, what)
        offset = moment.utcoffset()
        self.require_alike(offset is not None, what)
        return (moment.replace(tzinfo=None) - _EPOCH - (offset or timedelta())) // _MICROSECOND

    def _moment(self, instant: int) -> datetime:
        try:
            moment = _EPOCH + timedelta(microseconds=int(instant))
            return moment if self.zone is None else moment.replace(tzinfo=UTC).astimezone(self.zone)
        except OverflowError:  # From a damaged model or state.
            raise ValueError("a stored time lies beyond the calendar") from None

    def spell(self, instant: int) -> str:
        return str(self._moment(instant))

    def local(self, instants: Integers) -> Integers:
        """What the zone's clocks show at these instants."""
        if self.zone is None:
            return instants
        if (fixed := self.zone.utcoffset(None)) is not None:
            return instants + fixed // _MICROSECOND

        def offsets(some: Integers) -> Integers:
            found = (self._moment(each).utcoffset() or timedelta() for each in some.tolist())
            return np.array([offset // _MICROSECOND for offset in found], np.int64)

        # The zone is asked twice a day, and for each instant only on days when clocks change.
        days, day = np.unique(instants // DAY, return_inverse=True)
        morning, night = offsets(days * DAY), offsets((days + 1) * DAY)
        shift, changing = morning[day], (morning != night)[day]
        shift[changing] = offsets(instants[changing])
        return instants + shift


def instants_of(values: Any, what: str, clock: Clock | None = None) -> tuple[Clock, Integers]:
    """Timestamps of any kind that `Clock.instant` takes, and their clock, unless it is given."""
    if not hasattr(getattr(values, "dtype", None), "tz"):  # pandas' zoned times would lose theirs.
        array = np.asarray(values if hasattr(values, "dtype") else [])
        if len(array) and array.dtype.kind in "Miuf":
            for end in array.min(), array.max():
                moment_of(end, what)
            if array.dtype.kind == "M":
                return _alike(clock, None, what), array.astype("datetime64[us]").view(np.int64)
            micros = np.rint(array.astype(np.float64) * SECOND).astype(np.int64)
            return _alike(clock, UTC, what), micros
    moments = [moment_of(value, what) for value in values]
    zones = {moment.tzinfo for moment in moments}
    if None in zones and len(zones) > 1:
        raise ValueError(f"{what} has a time zone in some rows, and none in others")
    clock = _alike(clock, zones.pop() if len(zones) == 1 else UTC, what)
    return clock, np.array([clock.instant(moment, what) for moment in moments], np.int64)


def _alike(clock: Clock | None, zone: tzinfo | None, what: str) -> Clock:
    if clock is None:
        return Clock.of(zone)
    clock.require_alike(zone is not None, what)
    return clock


def moment_of(value: Any, what: str) -> datetime:
    moment = value
    try:
        if isinstance(value, np.datetime64):
            moment = value.astype("datetime64[us]").item()
        elif isinstance(value, str):
            moment = datetime.fromisoformat(value.strip())
        elif isinstance(value, Real):
            moment = datetime.fromtimestamp(float(value), UTC)
    except (ValueError, OverflowError, OSError):
        moment = None
    if not isinstance(moment, datetime) or moment != moment:
        raise ValueError(
            f"{what} must be a datetime, text such as '2024-07-31 14:00' or seconds since "
            f"1970; got {quoted(value)}"
        )
    if not 1000 <= moment.year <= 9000:  # Near the calendar's ends, a forecast would have no date.
        raise ValueError(f"{what} must be in the years 1000 to 9000; got {quoted(value)}")
    return moment
