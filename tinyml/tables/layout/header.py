"""Where the table is in a file: its separator, its header and its first row of data."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from tinyml.readings.names import folded, tidy
from tinyml.readings.report import Report, count, listed
from tinyml.readings.spellings import is_missing, known_unit, read_number
from tinyml.readings.units import unit_spelt
from tinyml.tables.layout import sample
from tinyml.tables.layout.sample import CLOCK, DATE, EMPTY, NUMBER, WORD, Row, is_comment, kind_of

_UNIT_CELL = re.compile(r"[(\[].*[)\]]|-+|units?|utc|[dmyhs]{2,4}[-/.:].*")


@dataclass
class Layout:
    separator: str
    names: list[str]  # "" where the header gives none
    header: Row | None
    sample: list[Row]  # the first rows of data
    above: list[Row]  # the other lines above them
    header_text: str = ""  # with its spaces
    heading: tuple[str, ...] = ()  # the header, and any row of units
    units: dict[str, str] = field(default_factory=dict)  # from that row
    aliases: dict[str, str] = field(default_factory=dict)  # the header's names that a key replaced

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.sample if position < len(row.cells)]

    @property
    def dates(self) -> list[str]:
        return [n for n, k in zip(self.names, self.sample[0].kinds, strict=False) if k == DATE]


def find_layout(text: str, mark: str | None, expected: Collection[str], report: Report) -> Layout:
    """A row with all of the `expected` names is the header, whatever it looks like."""
    rows, separator = sample.first_rows(text, mark, report)
    body = _body(rows)
    first = _first_data(rows, body)
    known = (at for at, row in enumerate(rows) if set(expected) <= set(map(tidy, row.cells)))
    at = next(known, None) if len(expected) > 1 else None
    at = _header_position(rows, first, body) if at is None else at
    header, start = (None, first) if at is None else (rows[at], at + 1)
    while start < first and not rows[start].typed and _is_units(rows[start], body):
        start += 1
    data = [row for row in rows[start:] if not is_comment(row.cells[0]) or _fits(row, body)]
    if not data:
        raise report.error("the file has a header but no rows")
    if others := [row for row in rows[:start] if row is not header and not row.is_rule]:
        are_dated = any(row.kinds[0] == DATE and NUMBER in row.kinds for row in others)
        may_be_readings = are_dated or sum(row.typed > 1 for row in others) > 10
        tell = report.caution if may_be_readings else report.note
        tell(f"skipped {count(len(others), 'line')} above the rows")
    layout = Layout(separator, [""] * max(len(row.cells) for row in data), header, data, others)
    if at is None or header is None:
        report.caution("found no header, so the columns are named 'column 1', 'column 2', …")
        return layout
    if header.typed == len(header.cells):
        report.caution(f"took the numbers on line {header.line + 1} for the header")
    layout.names = _names(layout, header, rows[at - 1] if at else None)
    layout.header_text = text[: 2**20].split("\n", header.line + 1)[header.line]
    layout.heading = (header.text,)
    _apply_key(layout, report)
    for row in rows[at + 1 : start]:
        units = zip(layout.names, (unit_spelt(c.strip(" ()[]")) for c in row.cells), strict=False)
        if not layout.units and (found := {name: unit for name, unit in units if unit}):
            layout.units, layout.heading = found, (header.text, row.text)
            others.remove(row)
    return layout


def _apply_key(layout: Layout, report: Report) -> None:
    """Numbered channels take their names from lines above the table, such as `Ch_1:,Hall`."""
    key = {}
    for row in layout.above:
        cells = row.cells if len(row.cells) > 1 else re.split(" ?[:=] ?", row.cells[0], maxsplit=1)
        if len(cells) > 1 and kind_of(cells[1]) == WORD and not _is_unit(cells[1]):
            key[tidy(cells[0]).strip("#:= ")] = tidy(cells[1])
    key = {name: key[name] for name in layout.names if name in key and name[-1:].isdigit()}
    if key and len({*key.values(), *layout.names}) == len(key) + len(set(layout.names)):
        layout.names, layout.aliases = [key.get(name, name) for name in layout.names], key
        report.note(f"named {listed(key)} as the lines above the table say")


@dataclass
class _Body:
    """What the data rows look like, judged from the end of the sample."""

    kinds: list[str]  # of each column
    width: int  # the usual number of filled cells
    labels: set[tuple[int, str]]  # words that recur, with their column


def _body(rows: list[Row]) -> _Body:
    last = sample.last_rows(rows, max(3, min(40, 2000 // len(rows[-1].cells))))
    last = [row for row in last if row.typed] or last
    columns = itertools.zip_longest(*(row.kinds for row in reversed(last)), fillvalue=EMPTY)
    kinds = [statistics.mode(list(filter(None, column)) or [EMPTY]) for column in columns]
    widths = Counter(len(row.cells) for row in last)
    width = max(widths, key=lambda width: (widths[width], width))
    if DATE in kinds:
        return _Body(kinds, width, set())
    distinct = {tuple(row.cells[:20]) for row in rows if len(row.cells) >= width}
    uses = Counter(cell for cells in distinct for cell in enumerate(cells))
    recurring = {cell for cell, number in uses.items() if number > 2}
    recurring |= {cell for row in last if row.typed for cell in enumerate(row.cells[:20])}
    return _Body(kinds, width, {cell for cell in recurring if kind_of(cell[1]) == WORD})


def _fits(row: Row, body: _Body) -> bool:
    """Whether a row looks like data."""
    pairs = list(zip(body.kinds, row.kinds, strict=False))
    if DATE in body.kinds:
        # A spreadsheet may have turned some of the dates into day numbers.
        is_alike = row.kinds == [NUMBER if kind == DATE else kind for kind in body.kinds]
        return ((DATE, DATE) in pairs or is_alike) and not is_comment(row.cells[0])
    if row.line and not is_comment(row.cells[0]) and body.labels & set(enumerate(row.cells)):
        return True
    numbers = pairs.count((NUMBER, NUMBER)) + pairs.count((CLOCK, CLOCK))
    return numbers > 0 and numbers >= pairs.count((NUMBER, WORD))


def _is_unit(cell: str) -> bool:
    return bool(known_unit(cell.strip()) or _UNIT_CELL.fullmatch(folded(cell)))


def _is_units(row: Row, body: _Body) -> bool:
    cells = zip(body.kinds, row.cells, strict=False)
    filled = [cell for kind, cell in cells if kind not in (WORD, EMPTY) and cell.strip()]
    words = [cell for cell in filled if not is_missing(cell)]
    if len(words) == 1 and DATE not in body.kinds:
        return _is_unit(words[0])  # Or else a label, such as "hold".
    return bool(words) or (bool(filled) and set(row.cells) <= {"", "-"})


def _first_data(rows: list[Row], body: _Body) -> int:
    """The first row that looks like data and has no header close below it."""
    for position, row in enumerate(rows):
        if _fits(row, body):
            size, above = min(len(row.kinds), len(body.kinds)), [r.cells for r in rows[:position]]
            is_full = len(row.cells) >= body.width and row.kinds[:size] == body.kinds[:size]
            below = (r for r in rows[position + 1 : position + 30] if r.cells not in above)
            named = (r for r in below if WORD in r.kinds[1:] and 2 * r.typed < body.width)
            if is_full or all(len(r.cells) < body.width - 1 or _fits(r, body) for r in named):
                return position
    # A table of words alone starts at its first full row.
    return next(at for at, row in enumerate(rows) if len(row.cells) >= body.width) + 1


def _header_position(rows: list[Row], first: int, body: _Body) -> int | None:
    def merit(position: int) -> tuple[float, int]:
        """Distinct names, one a column. Rows of units, groups and settings have fewer."""
        row = rows[position]
        names = {cell for cell in row.cells if cell and not _is_unit(cell)}
        units = sum(map(_is_unit, row.cells))
        columns = len(body.kinds)
        score = min(len(names) + units / (2 if units >= len(names) else 1), columns) - row.typed / 2
        # A comment can be the header, but gives way to a plain row of names below it.
        score -= 1.25 * (is_comment(row.cells[0]) and row.cells[0] != "#" and position < first - 1)
        score += position + 1 < len(rows) and rows[position + 1].is_rule
        return score - (len(row.cells) > columns + 1) / 4, position

    wide = [at for at in range(first) if 2 * len(rows[at].cells) > body.width]
    wide = wide or [at for at in range(first) if rows[at].fields == rows[first].fields == 2]
    best = max(wide[-6:], key=merit, default=None)
    if first < len(rows) and (best is None or len(rows[best].cells) < body.width - 1):
        if _numbers_are_names(rows[first], rows[first + 1 :]):
            return first
        if best is not None and rows[best].fields < body.width - 1:
            return best if WORD in rows[best].kinds[1:] and rows[best].typed == 0 else None
    return best


def _numbers_are_names(row: Row, below: list[Row]) -> bool:
    """Whether numbers count the columns, as in `label,400,410`, or lie far from all below them."""
    places = [at for at, kind in enumerate(row.kinds) if kind == NUMBER]
    if len(places) < 2 or len(places) != row.typed or 4 * len(set(row.cells)) < 3 * len(row.cells):
        return False
    for at in (at for at, kind in enumerate(row.kinds) if kind == WORD):
        if any(other.cells[at : at + 1] == [row.cells[at]] for other in below):
            return False  # It has one of the rows' labels.
    own = np.clip([read_number(row.cells[at]).point for at in places], -1e99, 1e99)
    steps, are_whole = set(np.diff(own)), all(row.cells[at].isdecimal() for at in places)
    counts = WORD in row.kinds or (steps == {1} and (own[0] == 0 or len(own) > 4))
    if are_whole and len(steps) == 1 and min(steps) > 0 and counts:
        return True
    below = [other for other in below if len(other.cells) > places[-1]]
    if len(below) < 10 or not (are_whole or min(steps) >= 0):
        return False
    rest = np.array([[read_number(r.cells[at]).point for at in places[:30]] for r in below[:100]])
    low, high = (extreme.reduce(rest.clip(-1e99, 1e99)) for extreme in (np.fmin, np.fmax))
    gaps = np.maximum(low - own[:30], own[:30] - high)
    return bool(np.mean((gaps > (high - low) / 2) & (high > low)) > 0.5)


def _names(layout: Layout, header: Row, above: Row | None) -> list[str]:
    names = [tidy(cell) for cell in header.cells]
    widths = [len(row.cells) for row in layout.sample]
    width = max(set(widths), key=widths.count)
    if names[0] == "#" and layout.separator == " " and len(names) > width:
        del names[0]
    elif re.match(r"# ?(?! |of )[^\W_]", names[0]):
        names[0] = names[0].lstrip("# ")
    if width == len(names) + 1:
        labels = [int(c) if c.isdecimal() and len(c) < 9 else -1 for c in layout.column(0)]
        if layout.separator == " " and layout.sample[0].kinds[:2] == [DATE, CLOCK]:
            names.insert(1, "")
        elif header.fields < width and (np.diff(labels, prepend=-1) > 0).all():
            names.insert(0, "")  # R writes no name over its row labels.
    filled = [name for name in names if name]
    if above and len(set(filled)) < len(filled) and len(set(filter(None, above.cells))) > 1:
        # Repeated names are told apart by the group that each stands under.
        cells = above.cells + [""] * len(names)
        groups: Iterator[str] = itertools.accumulate(cells, lambda last, cell: cell or last)
        pairs = zip(groups, names, strict=False)
        names = [tidy(f"{g} {name}") if filled.count(name) > 1 else name for g, name in pairs]
    return names + [""] * (header.fields - len(header.cells))
