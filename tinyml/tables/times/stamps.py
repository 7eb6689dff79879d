"""A column of written times as numbers, with the order of day and month settled."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.report import Report, quoted
from tinyml.tables.times.grammar import Shape, shape_of

# Times are microseconds since 1970, with NumPy's own value for "not a time".
Micros = NDArray[np.int64]
Rows = NDArray[np.intp] | slice
Fields = dict[str, NDArray[np.int32]]
NO_TIME = np.iinfo(np.int64).min
SECOND, MINUTE, HOUR, DAY = 10**6, 60 * 10**6, 3600 * 10**6, 86400 * 10**6

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
# Dates with no year are first read as in this one, which has every day.
ANY_YEAR = 2000
_BLOCK_ROWS = 2**15  # Few enough for every intermediate array to stay in the cache.
_FIRST_YEAR, _LAST_YEAR = 1700, 2200
_MONTH_STARTS = (
    np.arange(f"{_FIRST_YEAR}-01", f"{_LAST_YEAR + 1}-02", dtype="datetime64[M]")
    .astype("datetime64[D]")
    .astype(np.int64)
)


class AmbiguousDateError(ValueError):
    """Every date of a column can be read in two ways."""


class Order(NamedTuple):
    """An order of day, month and year from outside a column."""

    name: str  # one of ORDERS, or "ydm"
    is_binding: bool  # or else it serves only where the dates leave the order open


@dataclass
class Stamps:
    wall: Micros  # the clock as written
    offsets: Micros | None = None  # from UTC; NO_TIME in rows that give none
    abbreviations: dict[str, list[Rows]] = field(default_factory=dict)
    twelve_hour: bool = False
    order: str | None = None  # where the dates left a choice
    yearless: bool = False


def is_rising(times: Micros) -> bool:
    return bool((times[1:] > times[:-1]).all())


def spell(time: int | np.int64) -> str:
    return str(pd.Timestamp(int(time), unit="us"))


def parse_stamps(
    cells: NDArray[np.bytes_],
    report: Report,
    *,
    dated: bool,
    clock: Micros | None = None,
    order: Order | None = None,
) -> Stamps:
    """Parse dates with their times or, unless `dated`, times of day alone.

    `clock` is the time of day from another column.
    """
    stamps = Stamps(np.full(len(cells), NO_TIME))
    undecided = []
    for rows, shape, fields in _shapes_in_blocks(cells):
        if shape.has_date != dated:
            continue
        time = _time_of_day(shape, fields) if clock is None else clock[rows]
        stamps.twelve_hour |= shape.half is not None
        if shape.sign:
            if stamps.offsets is None:
                stamps.offsets = np.full(len(cells), NO_TIME)
            minutes = fields["zone_hour"] * 60 + fields.get("zone_minute", 0)
            time[minutes > 14 * 60] = NO_TIME
            stamps.offsets[rows] = shape.sign * minutes.astype(np.int64) * MINUTE
        elif shape.zone:
            stamps.abbreviations.setdefault(shape.zone, []).append(rows)
        if not shape.has_date:
            stamps.wall[rows] = time
            continue
        stamps.yearless |= not shape.has_year
        a, b = fields["a"], fields.get("b", shape.month)
        c = fields["c"] if shape.has_year else np.full(len(a), ANY_YEAR)
        a_digits, c_digits = (_digits(shape, part) for part in "ac")
        if a_digits == 4 or shape.mark == "年":
            month, day = (c, b) if order and order.name == "ydm" else (b, c)
            stamps.wall[rows] = _join(a, month, day, time)
        elif shape.mark == "月":
            stamps.wall[rows] = _join(c, a, b, time)
        elif shape.month:
            stamps.wall[rows] = _join(c, b, a, time)
        else:
            undecided.append(_Undecided(rows, shape.mark, c_digits != 2, a, b, c, time))
    if order and order.is_binding:
        for group in undecided:
            stamps.wall[group.rows] = group.read(order.name)
    elif undecided:
        stamps.order = _settle_order(
            stamps.wall, undecided, cells, order.name if order else None, report
        )
    return stamps


def _digits(shape: Shape, field: str) -> int:
    start, end = shape.spans.get(field, (0, 0))
    return end - start


def _shapes_in_blocks(cells: NDArray[np.bytes_]) -> Iterator[tuple[Rows, Shape, Fields]]:
    """Rows of one shape that is a time, and each numeric field of those rows."""
    width = -(-cells.dtype.itemsize // 8) * 8
    for start in range(0, len(cells), _BLOCK_ROWS):
        block = np.ascontiguousarray(cells[start : start + _BLOCK_ROWS], f"S{width}")
        text = block.view(np.uint8).reshape(-1, width)
        digits = text - np.uint8(ord("0"))
        digits *= (digits < 10).view(np.uint8)
        groups = _equal_rows((text - digits).view(np.uint64))
        for rows in groups:
            shape = shape_of(block[rows[0]].decode(errors="replace"))
            if shape and len(groups) == 1:
                yield slice(start, start + len(block)), shape, _fields(digits, shape)
            elif shape:
                yield rows + start, shape, _fields(digits.take(rows, axis=0), shape)


def _equal_rows(words: NDArray[np.uint64]) -> list[NDArray[np.intp]]:
    if (words[1:] == words[:-1]).all():
        return [np.arange(len(words))]
    codes = np.zeros(len(words), np.intp)
    for part in words.T:
        if (part != part[0]).any():
            codes = pd.factorize(codes * len(words) + pd.factorize(part)[0])[0]
    by_code = np.argsort(codes.astype(np.uint16), kind="stable")
    return np.split(by_code, np.cumsum(np.bincount(codes))[:-1])


def _fields(digits: NDArray[np.uint8], shape: Shape) -> Fields:
    fields = {}
    for name, (start, end) in shape.spans.items():
        value = digits[:, start].astype(np.int32)
        # A fraction is read to six places, whatever its length.
        for position in range(start + 1, start + 6 if name == "fraction" else end):
            value *= 10
            if position < end:
                value += digits[:, position]
        fields[name] = value
    return fields


def _time_of_day(shape: Shape, fields: Fields) -> Micros:
    if not shape.has_clock:
        return np.zeros(len(fields["a"]), np.int64)
    hour, minute, second = fields["hour"], fields.get("minute", 0), fields.get("second", 0)
    if shape.half is not None:
        hour = np.where(hour <= 12, hour % 12 + shape.half, hour if shape.half else 99)
    seconds = hour * 3600 + minute * 60 + second
    time = seconds.astype(np.int64) * SECOND + fields.get("fraction", 0)
    # Meters end a day at 24:00.
    time[(seconds > 86400) | (minute > 59) | (second > 60)] = NO_TIME
    return time


def _join(year: Any, month: Any, day: Any, time: Micros) -> Micros:
    """Microseconds since 1970, or NO_TIME where the calendar has no such day."""
    if year.min() < 100:
        year = np.where(year < 100, np.where(year < 69, year + 2000, year + 1900), year)
    months = (year - _FIRST_YEAR) * 12 + (month - 1)
    days = _MONTH_STARTS.take(months, mode="clip") + (day - 1)
    # Outside the table both starts are clipped to the same day, so no date passes.
    real = (days < _MONTH_STARTS.take(months + 1, mode="clip")) & (day >= 1)
    real &= (month >= 1) & (month <= 12) & (time != NO_TIME)
    return np.where(real, days * DAY + time, NO_TIME)


def clock_from_parts(parts: list[NDArray[np.float64]]) -> Micros:
    """From a column of hours, and any of minutes and seconds."""
    time = np.zeros(len(parts[0]))
    for part, unit in zip(parts, (HOUR, MINUTE, SECOND), strict=False):
        time += np.rint(np.clip(part, -1e6, 1e6) * unit)
    return np.where((time >= 0) & (time <= DAY), time, NO_TIME).astype(np.int64)


def stamps_from_parts(parts: list[NDArray[np.float64]]) -> Stamps:
    """From columns of year, month and day, and any of hour, minute and second."""
    whole = np.isfinite(parts).all(axis=0) & (np.abs(parts) < 10000).all(axis=0)
    year, month, day, *clock = (np.where(whole, part, 0) for part in parts)
    time = clock_from_parts(clock) if clock else np.zeros(len(year), np.int64)
    return Stamps(_join(year.astype(int), month.astype(int), day.astype(int), time))


@dataclass
class _Undecided:
    """Rows of one shape whose date is three numbers that do not start with a full year."""

    rows: Rows
    mark: str
    ends_in_year: bool
    a: Any
    b: Any
    c: Any
    time: Micros

    def read(self, order: str) -> Micros:
        if order[0] == "y" and self.ends_in_year:
            return np.full(len(self.time), NO_TIME)
        parts = dict(zip(order, (self.a, self.b, self.c), strict=True))
        return _join(parts["y"], parts["m"], parts["d"], self.time)


def _settle_order(
    wall: Micros,
    groups: list[_Undecided],
    cells: NDArray[np.bytes_],
    fallback: str | None,
    report: Report,
) -> str | None:
    """Fill the groups' rows of `wall` under the one order that the whole column supports."""
    orders = ["dmy", "mdy"] if all(group.ends_in_year for group in groups) else list(ORDERS)
    readings = {order: wall.copy() for order in orders}
    for order, reading in readings.items():
        for group in groups:
            reading[group.rows] = group.read(order)
    valid = {order: reading != NO_TIME for order, reading in readings.items()}
    most = max(real.sum() for real in valid.values())
    fitting = [order for order in orders if valid[order].sum() == most]
    only_day, only_month = valid["dmy"] & ~valid["mdy"], valid["mdy"] & ~valid["dmy"]
    if (
        only_day.any()
        and only_month.any()
        and not (most and fitting == ["ymd"] and valid["ymd"][only_day | only_month].all())
    ):
        first, second = (quoted(cells[only.argmax()].decode()) for only in (only_day, only_month))
        raise report.error(f"{first} has the day first but {second} the month; write them alike")
    if not most:
        return None

    mark = max(groups, key=lambda group: len(group.time)).mark
    left, reason = _narrow(fitting, readings, mark)
    differ = np.any([readings[order] != readings[left[0]] for order in left], axis=0)
    if differ.any():
        if fallback not in left:
            row = int(differ.argmax())
            raise _ambiguity(cells[row].decode(), {o: readings[o][row] for o in left}, report)
        left, reason = [str(fallback)], ", which this column alone leaves open"
    wall[:] = readings[left[0]]
    if len(left) > 1:
        return None
    report.note(f"dates are {ORDERS[left[0]]}{reason}")
    return left[0]


def _narrow(orders: list[str], readings: dict[str, Micros], mark: str) -> tuple[list[str], str]:
    """Of orders that all give real dates, those that make sense as a log, and why."""
    if len(orders) == 1:
        return orders, ""
    steps = {o: np.diff(np.unique(readings[o][readings[o] != NO_TIME])) for o in orders}
    spans = {order: int(steps[order].sum()) for order in orders}
    # A wrong order turns each midnight into a leap of a month or a year.
    leaps = {order: int((steps[order] > 20 * DAY).sum()) for order in orders}
    smooth = [order for order in orders if leaps[order] == min(leaps.values())]
    if len(smooth) == 1:
        own = steps[smooth[0]]
        # Daily rows from 01/01 to 01/12 could as well be monthly ones.
        if (
            len(own)
            and np.median(own) < DAY
            and 2 * spans[smooth[0]] < min(spans[order] for order in orders if order != smooth[0])
        ):
            return smooth, ", the only order in which the days follow one another"
    if "ymd" in orders:
        year_last = [order for order in orders if order != "ymd"]
        tightest = min(spans[order] for order in year_last)
        if 10 * spans["ymd"] < tightest:
            return ["ymd"], ", the only order in which the dates lie close together"
        if mark != "-" or 10 * tightest < spans["ymd"]:
            orders = year_last
    if mark == "." and "dmy" in orders:
        return ["dmy"], ", as dates with dots are"
    return orders, ""


def _ambiguity(cell: str, readings: dict[str, np.int64], report: Report) -> AmbiguousDateError:
    shape = shape_of(cell)
    assert shape is not None
    codes = {"d": "%d", "m": "%m", "y": {4: "%Y", 0: ""}.get(_digits(shape, "c"), "%y")}
    choices = []
    for order, time in readings.items():
        date = shape.mark.join(codes[part] for part in order if codes[part])
        moment = pd.Timestamp(int(time), unit="us")
        spelt = f"{moment:%B %Y (%Y-%m-%d)}" if shape.has_year else f"{moment:%B}"
        choices.append(f"{moment.day} {spelt} with --time-format {quoted(date)}")
    return AmbiguousDateError(f"{report.source}{quoted(cell)} could be {', or '.join(choices)}")
