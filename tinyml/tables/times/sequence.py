"""Times must make sense as a series. Where the plain reading does not, these find one that does."""

import numpy as np
import pandas as pd

from tinyml.readings.clock import DAY, HOUR, MINUTE
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.tables.cell_units import Numbers
from tinyml.tables.times.stamps import ANY_YEAR, LEAP, NO_TIME, Micros, Stamps, join, spell
from tinyml.tables.times.zones import ABBREVIATIONS


def refuse_periods(stamps: Stamps, report: Report) -> None:
    """The end of `07:00-07:30` reads like an offset from UTC, but moves on with the clock."""
    if stamps.offsets is not None:
        wall, offsets = stamps.wall[:200], stamps.offsets[:200]
        known = (wall != NO_TIME) & (offsets != NO_TIME)
        if len(set(offsets[known])) > 2 and len(set((offsets[known] + wall[known]) % DAY)) == 1:
            raise report.error("these are periods, such as 07:00-07:30; keep only one end of each")


def settle_half_days(stamps: Stamps, report: Report) -> None:
    """Two unknown words beside a 12-hour clock are AM and PM, as the rows' order shows."""
    if len(stamps.abbreviations) != 2 or ABBREVIATIONS.keys() & stamps.abbreviations:
        return
    known, hours = stamps.wall != NO_TIME, stamps.wall % DAY // HOUR
    if (hours[known] > 12).any():
        return
    readings = {}
    for word, groups in stamps.abbreviations.items():
        readings[word] = stamps.wall - (hours == 12) * 12 * HOUR
        for rows in groups:
            readings[word][rows] += 12 * HOUR
    afternoon = min(readings, key=lambda word: np.abs(np.diff(readings[word][known])).sum())
    report.caution(f"of {listed(readings)}, took {quoted(afternoon)} for PM, by the rows' order")
    stamps.wall[known], stamps.abbreviations = readings[afternoon][known], {}


def in_year(wall: Micros, year: int | None, report: Report) -> Micros:
    """Times of `ANY_YEAR` moved to `year`, and on into the next where the dates start again."""
    if year is None:
        raise report.error("the dates have no year; give it with --year (year= in Python)")
    into = wall - join(ANY_YEAR, 1, 1)
    steps = np.diff(into, prepend=into[:1])
    later = np.cumsum((steps < -183 * DAY).astype(int) - (steps > 300 * DAY))
    years = year + later - later.min()
    if years.max() > year:
        report.caution(f"the dates start again, so they run from {year} on into {years.max()}")
    starts, is_short = join(years, 1, 1), join(years, 2, 29) == NO_TIME
    if (lost := is_short & (into > 59 * DAY) & (into < 60 * DAY)).any():
        raise report.error(f"has 29 February, but {years[lost][0]} has none; give another --year")
    return np.asarray(starts + into - (is_short & (into >= 60 * DAY)) * DAY)


def runs_on(wall: Micros) -> bool:
    """Whether times never go back or leap, so that there is nothing to mend."""
    steps = np.diff(wall)
    return bool(steps.min(initial=0) >= 0 and steps.max(initial=0) < LEAP)


def swap_back(wall: Micros, is_workbook: bool, report: Report) -> Micros:
    """Undo the work of a program that read every date it could with day and month swapped."""
    steps = np.diff(wall)
    leaps = np.flatnonzero(np.abs(steps) >= LEAP)
    mended = np.abs(_swapped(wall[leaps + 1]) - _swapped(wall[leaps])) <= 3 * DAY
    if 3 * mended.sum() < len(leaps) or not mended.any():
        return wall
    swapped = _swapped(wall)
    if (np.abs(np.diff(swapped))[np.abs(steps) < LEAP] >= LEAP).any():
        return wall
    row = int((swapped != wall).argmax())
    either = f"{spell(wall[row])[:10]} is {spell(swapped[row])[:10]} with day and month swapped"
    # The proof is that they then join up with days that were beyond swapping.
    joints = wall if mended.all() else wall[np.concatenate([leaps[mended], leaps[mended] + 1])]
    if (pd.DatetimeIndex(joints.view("M8[us]")).day > 12).any():
        rows = count(int((swapped != wall).sum()), "row")
        report.caution(f"swapped back {rows}, which then follow one another: {either}")
        return swapped
    if np.median(np.abs(steps)) < DAY:  # One day of each month, or else days that follow on.
        advice = "--time-format '%Y-%d-%m' swaps them, and '%Y-%m-%d' keeps them"
        if is_workbook:
            raise report.error(f"the dates leap by months, and perhaps {either}; {advice}")
        report.caution(f"the dates leap by months, and perhaps {either}; {advice}")
    return wall


def _swapped(wall: Micros) -> Micros:
    """Day and month exchanged, wherever the day could be a month."""
    times = pd.DatetimeIndex(wall.view("M8[us]"))
    swapped = join(times.year.to_numpy(), times.day.to_numpy(), times.month.to_numpy(), wall % DAY)
    return np.where(swapped == NO_TIME, wall, swapped)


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
        report.caution(f"read 00:00 as the end of its day in {count(rows, 'row')}")
    return moved


def refuse_half_days(wall: Micros, report: Report) -> None:
    steps, hours = np.diff(wall), wall % DAY // HOUR
    noons = (hours[:-1] == 12) & (hours[1:] == 1) & (steps < 0) & (steps > -DAY)
    if noons.any() and 1 <= hours.min() <= hours.max() <= 12 and (steps > 0).mean() > 0.7:
        raise report.error(
            f"times run back to {spell(wall[noons.argmax() + 1])}, as on a 12-hour clock; "
            "write them in 24 hours, or with AM and PM in the same cell"
        )


def refuse_collapse(times: Micros, values: list[Numbers], report: Report) -> None:
    """Refuse one sensor's times if many are the same, with different readings."""
    order = np.argsort(times, kind="stable")
    gaps = np.diff(times[order])
    rows, twins = order[:-1][gaps == 0], order[1:][gaps == 0]
    differ = np.any([np.abs(column[rows] - column[twins]) > 0 for column in values], axis=0)
    # A clock that is only a little coarser than the readings loses nothing of note.
    is_coarse = gaps[gaps > 0].min(initial=DAY) <= MINUTE
    if (differ & (twins > rows + 1) if is_coarse else differ).sum() > max(3, len(times) / 5):
        raise report.error(
            f"{len(times):,} rows have only {count(len(times) - len(rows), 'different time')}; "
            "name the time of day's column with --time, or add one that names each row's sensor"
        )
