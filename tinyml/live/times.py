"""Messages' times as microseconds, and back as text."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from tinyml.readings.clock import Clock, moment_of

_EPOCH = datetime(1970, 1, 1)
_YEAR_5138 = 1e11  # In seconds. A larger time is in milliseconds, as JavaScript's are.


class Times:
    """With no `zone`, the first message settles whether times have one. If so, they are in UTC."""

    def __init__(self, zone: tzinfo | None, are_zoned: bool | None) -> None:
        self.zone, self.are_zoned = zone, True if zone else are_zoned

    @property
    def clock(self) -> Clock:
        return Clock(self.zone or UTC) if self.are_zoned else Clock(None)

    def instant(self, value: Any, now: int | None = None) -> int:
        """A local time in the hour that clocks repeat is the one that is nearer to `now`."""
        is_millis = isinstance(value, int | float) and _YEAR_5138 < value < 1000 * _YEAR_5138
        moment = moment_of(value / 1000 if is_millis else value, "the time")
        if moment.tzinfo is None and self.zone:
            both = [moment.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1)]
            first, second = (self.clock.instant(each, "the time") for each in both)
            return second if now is not None and first < second < 2 * now - first else first
        if self.are_zoned is None:
            self.are_zoned = moment.tzinfo is not None
        if self.are_zoned != (moment.tzinfo is not None):
            raise ValueError("some times have a zone and some have none; name it with --timezone")
        return self.clock.instant(moment, "the time")

    def spell(self, instant: int) -> str:
        return (_EPOCH + timedelta(microseconds=instant)).isoformat() + "Z" * bool(self.are_zoned)
