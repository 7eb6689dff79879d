"""Messages' times as microseconds, and back as text."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from tinyml.readings.clock import Clock, moment_of

_EPOCH = datetime(1970, 1, 1)


class Times:
    """With no `zone`, the first message settles whether times have one. If so, they are in UTC."""

    def __init__(self, zone: tzinfo | None, are_zoned: bool | None) -> None:
        self.zone, self.are_zoned = zone, True if zone else are_zoned

    @property
    def clock(self) -> Clock:
        return Clock(self.zone or UTC) if self.are_zoned else Clock(None)

    def instant(self, value: Any) -> int:
        moment = moment_of(value, "the time")
        if moment.tzinfo is None and self.zone:
            moment = moment.replace(tzinfo=self.zone)
        if self.are_zoned is None:
            self.are_zoned = moment.tzinfo is not None
        if self.are_zoned != (moment.tzinfo is not None):
            raise ValueError("some times have a zone and some have none; name it with --timezone")
        return self.clock.instant(moment, "the time")

    def spell(self, instant: int) -> str:
        return (_EPOCH + timedelta(microseconds=instant)).isoformat() + "Z" * bool(self.are_zoned)
