"""What users can tell the readers. Each of these beats whatever a file suggests."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from typing import Any, Self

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
    def given(cls, *values: Any, warn: bool = False, **named: Any) -> Self:
        """From the readers' arguments, in which a zone, a year and a start may be text."""
        raw = cls(*values, **named)
        if raw.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {raw.decimal!r}")
        if raw.year is not None and not re.fullmatch(r"(19|2[01])\d\d", str(raw.year)):
            raise ValueError(f"year must be a year such as 2024, not {raw.year!r}")
        try:
            start = None if raw.start is None else datetime.fromisoformat(str(raw.start))
        except ValueError:
            raise ValueError(f"start must be like 2024-01-31 08:00, not {raw.start!r}") from None
        zone = None if raw.timezone is None else named_zone(raw.timezone)
        return replace(raw, timezone=zone, year=raw.year and int(raw.year), start=start)
