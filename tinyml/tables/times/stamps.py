"""A column of written times as numbers, with the order of day and month settled."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.clock import DAY, MINUTE, SECOND
from tinyml.readings.report import Report, quoted
from tinyml.tables.times.grammar import Shape, shape_of

# Times are microseconds since 1970, with NumPy's own value for "not a time".
Micros = NDArray[np.int64]
Texts = NDArray[np.bytes_]
Rows = NDArray[np.intp] | slice
Fields = dict[str, NDArray[np.int32]]
NO_TIME = np.iinfo(np.int64).min

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
ANY_YEAR = 2000  # Dates with no year are first read as in this one, which has every day.
LEAP = 20 * DAY  # A step that only a wrong month explains.
_NO_DIGITS = bytes.maketrans(b"123456789", b"000000000")
_BLOCK_ROWS = 2**15  # Few enough for every intermediate array to stay in the cache.
_FIRST_YEAR = 1700
_MONTH_STARTS = np.arange(f"{_FIRST_YEAR}-01", "2201-02", dtype="M8[M]").astype("M8[D]").view("i8")


class AmbiguousDateError(ValueError):
    """Every date of a column can be read in two ways."""


class Order(NamedTuple):
    name: str  # one of ORDERS, or "ydm", as given from outside a column
    is_binding: bool  # or else it serves only where the dates leave the order open


@dataclass
class Stamps:
    wall: Micros  # the clock as written
    offsets: Micros | None = None  # from UTC; NO_TIME in rows that give none
    abbreviations: dict[str, list[Rows]] = field(default_factory=dict)
    twelve_hour: bool = False
    order: str | None = None  # where the dates left a choice
    yearless: bool = False

    def at(self, clock: "Stamps") -> "Stamps":
        """These dates at the times of day in another column."""
        wall = _on_days(self.wall, clock.wall)
        return replace(clock, wall=wall, order=self.order, yearless=self.yearless)

    def set_offset(self, rows: Rows, offset: Micros | int) -> None:
        if self.offsets is None:
            self.offsets = np.full(len(self.wall), NO_TIME)
        self.offsets[rows] = offset


def is_rising(times: Micros) -> bool:
    return bool((times[1:] > times[:-1]).all())


def spell(time: int | np.int64) -> str:
    return str(pd.Timestamp(int(time), unit="us"))


def parse_stamps(cells: Texts, report: Report, order: Order | None, clock: Stamps | None) -> Stamps:
    """Dates with their times, or times of day alone. `clock` is from a column beside dates."""
    stamps, usual = Stamps(np.full(len(cells), NO_TIME)), usual_shape(cells)
    # Dates that are three numbers in an order yet to be settled, as the digits AABBCCCC.
    open_dates = np.zeros(len(cells), np.int32)
    for rows, shape, fields in _shapes_in_blocks(cells):
        if usual and shape.has_date != usual.has_date:
            continue
        time = _time_of_day(shape, fields)
        stamps.twelve_hour |= shape.half is not None
        stamps.yearless |= shape.has_date and not shape.has_year
        if shape.sign:
            minutes = fields["zone_hour"] * 60 + fields.get("zone_minute", 0)
            time[minutes > 14 * 60] = NO_TIME
            stamps.set_offset(rows, shape.sign * minutes.astype(np.int64) * MINUTE)
        elif shape.zone:
            stamps.abbreviations.setdefault(shape.zone, []).append(rows)
        a, b, c = fields.get("a"), fields.get("b", shape.month or 0), fields.get("c", ANY_YEAR)
        if a is None:
            stamps.wall[rows] = time
        elif shape.digits("a") == 4 or shape.mark == "年":
            month, day = (c, b) if order and order.name == "ydm" else (b, c)
            stamps.wall[rows] = join(a, month, day, time)
        elif shape.month or shape.mark == "月":
            stamps.wall[rows] = join(c, b, a, time) if shape.month else join(c, a, b, time)
        else:
            stamps.wall[rows], open_dates[rows] = time, np.maximum(1, (a * 100 + b) * 10**4 + c)
    if len(rows := np.flatnonzero(open_dates)):
        which, dates = pd.factorize(open_dates[rows])
        a, b, c, time = dates // 10**6, dates // 10**4 % 100, dates % 10**4, stamps.wall[rows]
        days = {"dmy": join(c, b, a), "mdy": join(c, a, b), "ymd": join(a, b, c)}
        if order and order.is_binding and order.name in days:
            chosen = order.name
        else:
            examples = cells[rows[np.maximum.accumulate(which).searchsorted(range(len(dates)))]]
            within_days = len(rows) > len(dates) and bool(np.ptp(clock.wall if clock else time))
            chosen, stamps.order = _settle_order(days, examples, within_days, order, report)
        stamps.wall[rows] = _on_days(days[chosen][which], time)
    return stamps


def usual_shape(cells: Texts) -> Shape | None:
    """The fullest shape in a sample: midnight may be written as a date alone."""
    sample = {cell.translate(_NO_DIGITS) for cell in [*cells[:50], *cells[:: len(cells) // 50 + 1]]}
    shapes = filter(None, (shape_of(cell.decode(errors="replace")) for cell in sorted(sample)))
    return max(shapes, key=lambda shape: (shape.has_date, len(shape.spans)), default=None)


def _shapes_in_blocks(cells: Texts) -> Iterator[tuple[Rows, Shape, Fields]]:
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
    if "hour" not in fields:
        return np.zeros(len(fields["a"]), np.int64)
    hour, minute, second = fields["hour"], fields.get("minute", 0), fields.get("second", 0)
    if shape.half is not None:
        hour = np.where(hour <= 12, hour % 12 + shape.half, hour if shape.half else 99)
    seconds = hour * 3600 + minute * 60 + second
    time = seconds.astype(np.int64) * SECOND + fields.get("fraction", 0)
    # Meters end a day at 24:00.
    time[(seconds > 86400) | (minute > 59) | (second > 60)] = NO_TIME
    return time


def join(year: Any, month: Any, day: Any, time: Any = 0) -> Micros:
    """Microseconds since 1970, or NO_TIME where the calendar has no such day."""
    if np.min(year, initial=100) < 100:
        year = np.where(year < 100, np.where(year < 69, year + 2000, year + 1900), year)
    months = (year - _FIRST_YEAR) * 12 + (month - 1)
    days = _MONTH_STARTS.take(months, mode="clip") + (day - 1)
    # Outside the table both starts are clipped to the same day, so no date passes.
    real = (days < _MONTH_STARTS.take(months + 1, mode="clip")) & (day >= 1)
    real &= (month >= 1) & (month <= 12) & (time != NO_TIME)
    return np.where(real, days * DAY + time, NO_TIME)


def _on_days(days: Micros, clock: Micros) -> Micros:
    return np.where((days != NO_TIME) & (clock != NO_TIME), days // DAY * DAY + clock, NO_TIME)


def _settle_order(
    days: dict[str, Micros], cells: Texts, within_days: bool, hint: Order | None, report: Report
) -> tuple[str, str | None]:
    """The order to read in, and the same if no other fits. `days` are `cells` in each order."""
    valid = {order: days[order] != NO_TIME for order in ORDERS}
    most = max(real.sum() for real in valid.values())
    fitting = [order for order in ORDERS if valid[order].sum() == most]
    only_day, only_month = valid["dmy"] & ~valid["mdy"], valid["mdy"] & ~valid["dmy"]
    is_year_first = fitting == ["ymd"] and valid["ymd"][only_day | only_month].all()
    if only_day.any() and only_month.any() and not is_year_first:
        first, second = (quoted(cells[only.argmax()].decode()) for only in (only_day, only_month))
        raise report.error(f"{first} has the day first but {second} the month; write them alike")
    shape = usual_shape(cells)
    assert shape is not None
    left, reason = _narrow({o: days[o][valid[o]] for o in fitting}, within_days, shape.mark)
    if (differ := np.any([days[order] != days[left[0]] for order in left], axis=0)).any():
        if hint is None or hint.name not in left:
            row = int(differ.argmax())
            offers = ", or ".join(_offer(order, days[order][row], shape) for order in left)
            raise AmbiguousDateError(f"{report.source}{cells[row].decode()!r} could be {offers}")
        left, reason = [hint.name], ", which this column alone leaves open"
    if len(left) == 1:
        report.note(f"dates are {ORDERS[left[0]]}{reason}")
    return left[0], left[0] if len(left) == 1 else None


def _narrow(days: dict[str, Micros], within_days: bool, mark: str) -> tuple[list[str], str]:
    """Of orders that all give real dates, those that make sense as a log, and why."""
    orders, steps = list(days), {order: np.diff(np.sort(days[order])) for order in days}
    if len(orders) == 1:
        return orders, ""
    spans = {order: int(steps[order].sum()) for order in orders}
    # A wrong order turns each midnight into a leap of a month or a year. But daily rows from 01/01
    # to 01/12 could as well be monthly ones.
    leaps = {order: int((steps[order] > LEAP).sum()) for order in orders}
    best, *rest = sorted(orders, key=leaps.__getitem__)
    if within_days and all(leaps[best] < leaps[o] and 2 * spans[best] < spans[o] for o in rest):
        return [best], ", the only order in which the days follow one another"
    if "ymd" in orders:
        tightest = min(spans[order] for order in orders if order != "ymd")
        if 10 * spans["ymd"] < tightest:
            return ["ymd"], ", the only order in which the dates lie close together"
        if mark != "-" or 10 * tightest < spans["ymd"]:
            orders.remove("ymd")
    if mark == "." and "dmy" in orders:
        return ["dmy"], ", as dates with dots are"
    return orders, ""


def _offer(order: str, day: np.int64, shape: Shape) -> str:
    codes = {"d": "%d", "m": "%m", "y": {4: "%Y", 0: ""}.get(shape.digits("c"), "%y")}
    form = shape.mark.join(codes[part] for part in order if codes[part])
    moment = pd.Timestamp(int(day), unit="us")
    spelt = f"{moment:%B %Y (%Y-%m-%d)}" if shape.has_year else f"{moment:%B}"
    return f"{moment.day} {spelt} with --time-format {quoted(form)}"
