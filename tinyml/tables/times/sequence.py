"""Times must make sense as a series. Where the plain reading does not, these find one that does."""

import numpy as np
import pandas as pd

from tinyml.readings.report import Report, count, listed, quoted
from tinyml.tables.cell_units import Numbers
from tinyml.tables.times.stamps import ANY_YEAR, DAY, HOUR, MINUTE, NO_TIME, Micros, Stamps, spell
from tinyml.tables.times.zones import is_abbreviation

_LEAP = 20 * DAY


def settle_half_days(stamps: Stamps, report: Report) -> None:
    """Two unknown words beside a 12-hour clock are AM and PM, as the rows' order shows."""
    if len(stamps.abbreviations) != 2 or any(map(is_abbreviation, stamps.abbreviations)):
        return
    known = stamps.wall != NO_TIME
    hours = stamps.wall % DAY // HOUR
    if (hours[known] > 12).any():
        return
    readings = {}
    for word, groups in stamps.abbreviations.items():
        readings[word] = stamps.wall - (hours == 12) * 12 * HOUR
        for rows in groups:
            readings[word][rows] += 12 * HOUR
    afternoon = min(readings, key=lambda word: np.abs(np.diff(readings[word][known])).sum())
    report.caution(
        f"of {listed(readings)}, took {quoted(afternoon)} for PM, as the rows' order says"
    )
    stamps.wall[known], stamps.abbreviations = readings[afternoon][known], {}


def in_year(wall: Micros, year: int, report: Report) -> Micros:
    """Times of `ANY_YEAR` moved to `year`, and on into the next where the dates start again."""
    into = wall - np.datetime64(str(ANY_YEAR), "us").astype(np.int64)
    steps = np.diff(into, prepend=into[:1])
    later = np.cumsum((steps < -183 * DAY).astype(int) - (steps > 300 * DAY))
    years = year + later - later.min()
    if years.max() > year:
        report.caution(f"the dates start again, so they run from {year} on into {years.max()}")
    starts, ends = (
        (years + n - 1970).astype("M8[Y]").astype("M8[us]").view(np.int64) for n in (0, 1)
    )
    is_short = ends - starts < 366 * DAY
    if (lost := is_short & (into > 59 * DAY) & (into < 60 * DAY)).any():
        raise report.error(f"has 29 February, but {years[lost][0]} has none; give another --year")
    return np.asarray(starts + into - (is_short & (into >= 60 * DAY)) * DAY)


def runs_on(wall: Micros) -> bool:
    """Whether times never go back or leap, so that there is nothing to mend."""
    steps = np.diff(wall)
    return bool(steps.min(initial=0) >= 0 and steps.max(initial=0) < _LEAP)


def swap_back(wall: Micros, is_workbook: bool, report: Report) -> Micros:
    """Undo the work of a program that read every date it could with day and month swapped."""
    steps = np.diff(wall)
    leaps = np.flatnonzero(np.abs(steps) >= _LEAP)
    mended = np.abs(_swapped(wall[leaps + 1]) - _swapped(wall[leaps])) <= 3 * DAY
    if 3 * mended.sum() < len(leaps) or not mended.any():
        return wall
    swapped = _swapped(wall)
    if (np.abs(np.diff(swapped))[np.abs(steps) < _LEAP] >= _LEAP).any():
        return wall
    row = int((swapped != wall).argmax())
    either = f"{spell(wall[row])[:10]} is {spell(swapped[row])[:10]} with day and month swapped"
    if (pd.DatetimeIndex(wall.view("M8[us]")).day > 12).any():
        rows = count(int((swapped != wall).sum()), "row")
        report.caution(f"swapped back {rows}, which then follow one another: {either}")
        return swapped
    if np.median(np.abs(steps)) < DAY:  # One day of each month, or else days that follow on.
        message = (
            f"the dates leap by months, and perhaps {either}; "
            "--time-format '%Y-%d-%m' swaps them, and '%Y-%m-%d' keeps them"
        )
        if is_workbook:
            raise report.error(message)
        report.caution(message)
    return wall


def _swapped(wall: Micros) -> Micros:
    """Day and month exchanged, wherever the day could be a month."""
    months = wall.view("M8[us]").astype("M8[M]")
    day, month = (wall - months.astype("M8[us]").view(np.int64)) // DAY, months.view(np.int64) % 12
    starts = (months + (day - month)).astype("M8[us]").view(np.int64)
    return np.where(day < 12, starts + month * DAY + wall % DAY, wall)


def end_days_at_midnight(wall: Micros, report: Report) -> Micros:
    """Meters may write the 24:00 that ends a day as 00:00, under that day's date."""
    steps = np.diff(wall, append=wall[-1:])
    backs = np.flatnonzero(steps < -22 * HOUR)
    backs = backs[wall[backs + 1] % DAY == 0]
    if not len(backs) or not (steps > 0).any():
        return wall
    usual, moved = np.median(steps[steps > 0]), wall.copy()
    changes = np.append(np.flatnonzero(steps) + 1, len(wall))
    for first, end in zip(backs + 1, changes[changes.searchsorted(backs + 1) + 1], strict=True):
        after = steps[end - 1] - DAY if end < len(wall) else usual
        if max(abs(steps[first - 1] + DAY - usual), abs(after - usual)) < min(MINUTE, usual):
            moved[first:end] += DAY
    if rows := int((moved != wall).sum()):
        report.caution(
            f"read 00:00 as the end of its day in {count(rows, 'row')} that follow 23:00"
        )
    return moved


def refuse_senseless(
    times: Micros, wall: Micros, values: list[Numbers], time: str, report: Report
) -> None:
    """Refuse one sensor's times if sorting them would shuffle or lose much of what it read."""
    steps, clock = np.diff(wall), wall % DAY
    noons = (clock[:-1] // HOUR == 12) & (clock[1:] // HOUR == 1) & (steps < 0) & (steps > -DAY)
    if noons.any() and clock.min() >= HOUR and clock.max() < 13 * HOUR and (steps > 0).mean() > 0.7:
        raise report.error(
            f"{time} runs back to {spell(wall[noons.argmax() + 1])}, as on a 12-hour clock; "
            "export it with AM and PM, or in 24 hours"
        )
    order = np.argsort(times, kind="stable")
    gaps = np.diff(times[order])
    twins = np.flatnonzero(gaps == 0)
    differ = np.zeros(len(twins), bool)
    for column in values:
        differ |= np.abs(column[order[twins]] - column[order[twins + 1]]) > 0
    # A clock that is only a little coarser than the readings loses nothing of note.
    is_coarse = (steps == 0).sum() >= len(twins) and gaps[gaps > 0].min(initial=DAY) <= MINUTE
    if differ.sum() > max(3, len(wall) / 5) and not is_coarse:
        raise report.error(
            f"{len(wall):,} rows have only {count(len(wall) - len(twins), 'different time')} "
            f"in {time}, such as {spell(wall[order[twins[differ.argmax()]]])}, with different "
            "readings; name the column that holds the time of day with --time, or add one that "
            "names each row's sensor"
        )
