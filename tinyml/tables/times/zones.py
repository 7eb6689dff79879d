"""From clock readings to instants: offsets, abbreviations, named zones and clock changes."""

import contextlib
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.clock import DAY, HOUR, MINUTE
from tinyml.readings.report import Report, count, quoted
from tinyml.tables.times.stamps import NO_TIME, Micros, Stamps, is_rising, spell

# Hours from UTC. CST and IST are left out: each names several zones.
ABBREVIATIONS = {
    name: hours
    for hours, names in {
        -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "PDT MST", -6: "MDT", -5: "CDT EST",
        -4: "EDT AST", -3.5: "NST", -3: "ADT BRT", -2.5: "NDT", 0: "Z UT UTC GMT WET",
        1: "BST CET MEZ WEST", 2: "CEST MESZ EET SAST", 3: "EEST MSK", 8: "SGT HKT AWST",
        9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
    }.items()
    for name in names.split()
}  # fmt: skip
# One zone for each widespread pair of offsets that clocks change between.
_CHANGING_ZONES = [
    "Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago",
    "America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Halifax",
    "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland",
]  # fmt: skip
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])(\d\d?)(?::?(\d\d))?h?", re.IGNORECASE)


def named_zone(name: str | tzinfo) -> tzinfo:
    """A zone from an IANA name in any letter case, an offset or an abbreviation."""
    if isinstance(name, tzinfo):
        return name
    if not isinstance(name, str):
        raise TypeError(f"timezone must be a name or a tzinfo, not {type(name).__name__}")
    if (match := _OFFSET.fullmatch(name)) and int(match[2]) < 24:
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    with contextlib.suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    for known in available_timezones():
        if known.lower() == name.lower().replace(" ", "_"):
            return ZoneInfo(known)
    if name.upper() in ABBREVIATIONS:
        return timezone(timedelta(hours=ABBREVIATIONS[name.upper()]))
    raise ValueError(f"{quoted(name)} is no time zone; give one like Europe/Berlin or UTC+08:00")


def zone_in_name(name: str, given: tzinfo | None) -> tzinfo | None:
    """The zone in a column's name: `Time (UTC)`, `Date Time, GMT-05:00`, `Time (EST/EDT)`."""
    pattern = r"(?<![a-z])(?:(?:UTC|GMT)(?: ?[-+]\d[\d:]*|(?![a-z/]))|(?!date/)[a-z]{4,}/[a-z_/]+)"
    for candidate in re.findall(pattern, name.replace("−", "-"), re.IGNORECASE):
        with contextlib.suppress(ValueError):
            return named_zone(candidate)
    words = re.findall(r"(?<![A-Za-z])[A-Z]{3,4}(?![A-Za-z])", name)
    known = _offsets(given, is_american="CDT" in words)
    hours = {known[word] for word in words if word in known}
    if len(hours) == 2:  # Winter's and summer's.
        zones = [*filter(None, [given]), *map(ZoneInfo, _CHANGING_ZONES)]
        return next((zone for zone in zones if set(_own_names(zone).values()) == hours), None)
    return timezone(timedelta(hours=hours.pop())) if hours else None


def _offsets(given: tzinfo | None, is_american: bool) -> dict[str, float]:
    """The hours of each abbreviation. Those of the user's zone come before the usual ones."""
    own = _own_names(given) if given else {}
    return ABBREVIATIONS | ({"CST": -6} if is_american else {}) | own


def _own_names(zone: tzinfo) -> dict[str, float]:
    """A zone's abbreviations in winter and summer, with their hours from UTC."""
    moments = (datetime(2024, month, 1, tzinfo=zone) for month in (1, 7))
    return {m.tzname() or "": (m.utcoffset() or timedelta()) / timedelta(hours=1) for m in moments}


def fits_better(wall: Micros, zone: tzinfo, stated: tzinfo) -> bool:
    """Whether times follow the clock changes of `zone`, or have an hour that `stated` skipped."""
    wall = wall[wall != NO_TIME]
    summer, winter = _localized(wall, zone, True), _localized(wall, zone, False)
    repeats = not is_rising(np.sort(wall[summer != winter]))
    skips = (np.diff(wall - summer) > 0) & (np.diff(summer) < HOUR + MINUTE)
    is_unreal = NO_TIME in _localized(wall, stated, True)
    return NO_TIME not in summer and bool(repeats or skips.any() or is_unreal)


def resolve_abbreviations(stamps: Stamps, zone: tzinfo | None, report: Report) -> None:
    """Turn abbreviations into offsets."""
    hours = _offsets(zone, stamps.twelve_hour or "CDT" in stamps.abbreviations)
    for name, groups in stamps.abbreviations.items():
        if name in hours:
            for rows in groups:
                stamps.set_offset(rows, int(hours[name] * HOUR))
            if hours[name]:
                report.note(f"read {name} as {timezone(timedelta(hours=hours[name]))}")
        elif zone and name.endswith("T"):
            raise report.error(f"{quoted(name)} is not a name of the zone {zone}")
        else:
            advice = "" if zone else "; give --timezone"
            report.caution(f"{quoted(name)} names no one zone and is ignored{advice}")


def shared_zone(offsets: set[int]) -> tzinfo:
    """One offset is kept, and several become UTC."""
    return timezone(timedelta(microseconds=int(min(offsets)))) if len(offsets) == 1 else UTC


def zone_behind(wall: Micros, offsets: Micros) -> tzinfo | None:
    """A zone whose clocks show these times with these offsets."""
    if (offsets == offsets[0]).all():
        return shared_zone({offsets[0]})
    shown = (time_index(wall - offsets, ZoneInfo(name)) for name in _CHANGING_ZONES)
    return next((t.tz for t in shown if t.tz_localize(None).equals(time_index(wall, None))), None)


def time_index(instants: Micros, zone: tzinfo | None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(instants.view("datetime64[us]"))
    return index if zone is None else index.tz_localize(UTC).tz_convert(zone)


def _localized(wall: Micros, zone: tzinfo, summer: bool) -> Micros:
    index = time_index(wall, None).tz_localize(zone, np.full(len(wall), summer), nonexistent="NaT")
    return index.tz_convert(None).to_numpy().view(np.int64)


def localize(wall: Micros, series: NDArray[np.intp], zone: tzinfo, report: Report) -> Micros:
    """Instants for clock readings in `zone`. `series` says which sensor each row belongs to."""
    if (offset := zone.utcoffset(None)) is not None:  # The zone's clocks never change.
        return np.where(wall == NO_TIME, wall, wall - offset // timedelta(microseconds=1))
    summer, winter = _localized(wall, zone, True), _localized(wall, zone, False)
    skipped = (summer == NO_TIME) & (wall != NO_TIME)
    if skipped.any():
        raise report.error(
            f"clocks in {zone} skipped {spell(wall[skipped.argmax()])}; if the logger's clock "
            "does not change, give its offset, as in --timezone UTC+01:00"
        )
    earlier, later = np.minimum(summer, winter), np.maximum(summer, winter)
    twice = np.flatnonzero(earlier != later)
    if not len(twice):
        return earlier
    twice = twice[::-1] if _runs_backward(wall) else twice
    nights = pd.DataFrame({"series": series[twice], "night": earlier[twice] // DAY})
    for members in nights.groupby(["series", "night"]).indices.values():
        rows = twice[members]
        steps = np.diff(wall[rows])
        # The second pass starts where time steps back. In a sorted or hourly log it never does,
        # and each time's second row is from the second pass.
        is_second = np.cumsum(steps < 0) > 0 if (steps < 0).any() else steps == 0
        earlier[rows[1:][is_second]] = later[rows[1:][is_second]]
    report.note(f"placed {count(len(twice), 'row')} in the hour that clocks repeat by row order")
    return earlier


def _runs_backward(wall: Micros) -> bool:
    steps = np.diff(wall[wall != NO_TIME])
    return bool((steps < 0).sum() > (steps > 0).sum())


def repeated_hour(wall: Micros, values: list[NDArray[Any]], is_zoneless: bool) -> int | None:
    """The row at which one sensor's times start through an hour again, if they do."""
    steps = np.diff(wall)
    if backward := _runs_backward(wall):
        wall, steps, values = wall[::-1], -steps[::-1], [column[::-1] for column in values]
    if (steps < 0).mean() > 0.2 or not (steps > 0).any():
        return None  # The rows are in no order, so a step back says nothing.
    usual = np.median(steps[steps > 0])
    backs = np.flatnonzero((steps <= 0) & (steps >= -HOUR))
    # A change of clock shows as steady rows with one step an hour short...
    padded = np.concatenate([[usual], steps, [usual]])
    around = np.array([padded[backs], steps[backs] + HOUR, padded[backs + 2]])
    suspect = (steps[backs] < 0) & (np.abs(around - usual) <= min(usual / 2, 20 * MINUTE)).all(0)
    if is_zoneless and len(backs):
        # ...or, in an hour that clocks do repeat, as any clear step back, or as each time twice
        # in a log whose other times come once.
        landing, repeats = wall[backs + 1], np.zeros(len(backs), bool)
        for zone in map(ZoneInfo, _CHANGING_ZONES):
            repeats |= _localized(landing, zone, True) != _localized(landing, zone, False)
        doubled = steps[backs] == 0
        inside, outside = (doubled & repeats).sum(), (doubled & ~repeats).sum()
        doubled &= inside >= HOUR / usual / 2 and outside < 0.01 * len(wall) + 2
        suspect |= repeats & (doubled | (-steps[backs] > min(usual / 2, 5 * MINUTE)))
    for row in backs[suspect] + 1:
        # Rows that merely appear twice, as where two exports were joined, lose nothing.
        twins = [at for at in range(max(0, row - 3600), row) if wall[at] == wall[row]]
        if not twins or not all(np.array_equal(v[twins[-1]], v[row], True) for v in values):
            return int(len(wall) - 1 - row if backward else row)
    return None
