"""What users can tell the readers. Each of these beats whatever a file suggests."""

from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Self

from tinyml.readings.report import quoted
from tinyml.tables.times.zones import named_zone


@dataclass(frozen=True)
class Options:
    time: str | None = None
    timezone: tzinfo | None = None
    time_format: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    year: int | None = None
    start: datetime | None = None

    @classmethod
    def given(
        cls,
        time: str | None = None,
        timezone: str | tzinfo | None = None,
        time_format: str | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        year: int | str | None = None,
        start: str | date | None = None,
        warn: bool = False,
    ) -> Self:
        """From the readers' keyword arguments."""
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
        if year is not None and not (str(year).isdecimal() and 1900 <= int(year) < 2200):
            raise ValueError(f"year must be a year such as 2024, not {quoted(year)}")
        try:
            moment = None if start is None else datetime.fromisoformat(str(start))
        except ValueError:
            raise ValueError(f"start must be like 2024-01-31 08:00, not {quoted(start)}") from None
        zone = None if timezone is None else named_zone(timezone)
        return cls(
            time, zone, time_format, encoding, decimal, sheet, int(year or 0) or None, moment
        )
