"""From clock readings to instants: offsets, abbreviations, named zones and clock changes."""

import contextlib
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.report import Report, count, listed, quoted
from tinyml.tables.times.stamps import DAY, HOUR, MINUTE, NO_TIME, Micros, Stamps, spell

# Hours from UTC. CST and IST are left out: each names several zones.
_ABBREVIATIONS = {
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
    if name.upper() in _ABBREVIATIONS:
        return timezone(timedelta(hours=_ABBREVIATIONS[name.upper()]))
    raise ValueError(f"{quoted(name)} is no time zone; give one like Europe/Berlin or UTC+08:00")


def is_abbreviation(word: str) -> bool:
    return word in _ABBREVIATIONS or word in ("CST", "IST")


def zone_in_name(name: str, given: tzinfo | None, report: Report) -> tzinfo | None:
    """The zone in a column's name: `Time (UTC)`, `Date Time, GMT-05:00`, `Time (EST/EDT)`."""
    pattern = r"(?<![a-z])(?:(?:UTC|GMT) ?[-+]\d[\d:]*|[a-z]{4,}/[a-z_/]+)"
    for candidate in re.findall(pattern, name.replace("−", "-"), re.IGNORECASE):
        with contextlib.suppress(ValueError):
            if candidate.lower() != "date/time":
                return named_zone(candidate)
    # In small letters, `est` or `wet` could be any word.
    found = [
        w.upper()
        for w in re.findall("[A-Za-z]+", name)
        if w.isupper() or w.lower() in ("utc", "gmt")
    ]
    found = list(dict.fromkeys(word for word in found if len(word) > 2 and is_abbreviation(word)))
    if len(found) == 2:  # Winter's and summer's.
        pair = {_ABBREVIATIONS.get(word, -6) for word in found}
        zones = [*filter(None, [given]), *map(ZoneInfo, _CHANGING_ZONES)]
        return next((zone for zone in zones if set(_own_names(zone).values()) == pair), None)
    hours = _ABBREVIATIONS | (_own_names(given) if given else {})
    if found and found[0] not in hours and given:
        report.caution(f"{found[0]} in the header names no one zone; times are taken to be {given}")
    return timezone(timedelta(hours=hours[found[0]])) if found and found[0] in hours else None


def _own_names(zone: tzinfo) -> dict[str, float]:
    """A zone's abbreviations in winter and summer, with their hours from UTC."""
    moments = (datetime(2024, month, 1, tzinfo=zone) for month in (1, 7))
    return {m.tzname() or "": (m.utcoffset() or timedelta()) / timedelta(hours=1) for m in moments}


def follows_clock_changes(wall: Micros, zone: tzinfo) -> bool:
    """Whether times step more evenly if they changed with the clocks of `zone`."""
    if len(wall := wall[wall != NO_TIME]) < 3:
        return False
    try:
        instants = localize(wall, np.zeros(len(wall), np.intp), zone, Report())
    except ValueError:
        return False
    steps, usual = np.diff(instants), np.median(np.diff(wall))
    return bool(np.abs(steps - usual).sum() < np.abs(np.diff(wall) - usual).sum())


def resolve_abbreviations(stamps: Stamps, zone: tzinfo | None, report: Report) -> None:
    """Turn abbreviations into offsets. Those of the user's `zone` come before the usual ones."""
    if not stamps.abbreviations:
        return
    hours = dict(_ABBREVIATIONS)
    if stamps.twelve_hour or "CDT" in stamps.abbreviations:
        hours["CST"] = -6
    hours |= _own_names(zone) if zone else {}
    unknown = [name for name in stamps.abbreviations if name not in hours]
    if unknown:
        if zone is not None:
            raise report.error(f"{listed(unknown)} is not a name of the zone {zone}")
        report.caution(f"{listed(unknown)} names no one zone and is ignored; give --timezone")
    for name, groups in stamps.abbreviations.items():
        if name in hours:
            if stamps.offsets is None:
                stamps.offsets = np.full(len(stamps.wall), NO_TIME)
            for rows in groups:
                stamps.offsets[rows] = int(hours[name] * HOUR)
            if hours[name]:
                report.note(f"read {name} as {timezone(timedelta(hours=hours[name]))}")


def written_offsets(all_stamps: list[Stamps]) -> tuple[Micros, Micros]:
    """Instants and offsets of the rows at each end of every run of one offset."""
    instants, offsets = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for stamps in all_stamps:
        if stamps.offsets is not None:
            own = np.where(stamps.wall == NO_TIME, NO_TIME, stamps.offsets)
            changes = np.flatnonzero(own[1:] != own[:-1])
            rows = np.concatenate([[0], changes, changes + 1, [len(own) - 1]])
            rows = rows[own[rows] != NO_TIME]
            instants.append(stamps.wall[rows] - stamps.offsets[rows])
            offsets.append(stamps.offsets[rows])
    return np.concatenate(instants), np.concatenate(offsets)


def shared_zone(offsets: Micros) -> tzinfo | None:
    """One offset is kept, and several become UTC."""
    if not len(offsets):
        return None
    first = int(offsets[0])
    return timezone(timedelta(microseconds=first)) if first and (offsets == first).all() else UTC


def zone_behind(instants: Micros, offsets: Micros) -> tzinfo | None:
    """A zone whose clocks show these offsets at these instants."""
    if (offsets == offsets[0]).all():
        return shared_zone(offsets)
    for name in _CHANGING_ZONES:
        local = time_index(instants, ZoneInfo(name)).tz_localize(None)
        if (local.to_numpy().view(np.int64) - instants == offsets).all():
            return ZoneInfo(name)
    return None


def time_index(instants: Micros, zone: tzinfo | None) -> pd.DatetimeIndex:
    index = pd.DatetimeIndex(instants.view("datetime64[us]"))
    return index if zone is None else index.tz_localize(UTC).tz_convert(zone)


def _localized(wall: Micros, zone: tzinfo, summer: bool) -> Micros:
    choice = np.full(len(wall), summer)
    index = time_index(wall, None).tz_localize(zone, ambiguous=choice, nonexistent="NaT")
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
    if _runs_backward(wall):
        twice = twice[::-1]
    nights = pd.DataFrame({"series": series[twice], "night": earlier[twice] // DAY})
    for members in nights.groupby(["series", "night"]).indices.values():
        rows = twice[members]
        steps = np.diff(wall[rows])
        # The second pass starts where time steps back. In a sorted or hourly log it never does,
        # and each time's second row is from the second pass.
        is_second = np.cumsum(steps < 0) > 0 if (steps < 0).any() else steps == 0
        second_pass = rows[1:][is_second]
        earlier[second_pass] = later[second_pass]
    report.note(f"placed {count(len(twice), 'row')} in the hour that clocks repeat by row order")
    return earlier


def _runs_backward(wall: Micros) -> bool:
    steps = np.diff(wall[wall != NO_TIME])
    return bool((steps < 0).sum() > (steps > 0).sum())


def repeated_hour(wall: Micros, values: list[NDArray[np.float64]], is_zoneless: bool) -> int | None:
    """The row at which one sensor's times start through an hour again, if they do."""
    steps = np.diff(wall)
    if (steps > 0).all() or (steps < 0).all():
        return None
    if backward := _runs_backward(wall):
        wall, steps, values = wall[::-1], -steps[::-1], [column[::-1] for column in values]
    if (steps < 0).mean() > 0.2 or not (steps > 0).any():
        return None  # The rows are in no order, so a step back says nothing.
    usual = np.median(steps[steps > 0])
    backs = np.flatnonzero((steps <= 0) & (steps >= -HOUR))
    if not len(backs):
        return None
    # A change of clock shows as steady rows with one step an hour short...
    padded = np.concatenate([[usual], steps, [usual]])
    around = np.array([padded[backs], steps[backs] + HOUR, padded[backs + 2]])
    suspect = (steps[backs] < 0) & (np.abs(around - usual) <= min(usual / 2, 20 * MINUTE)).all(0)
    if is_zoneless:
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
        window = np.arange(max(0, row - 3600), row)
        twins = window[wall[window] == wall[row]]
        if not len(twins) or not all(
            np.array_equal(column[twins[-1]], column[row], equal_nan=True) for column in values
        ):
            return int(len(wall) - 1 - row if backward else row)
    return None
