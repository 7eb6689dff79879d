"""Where the table is in a file: its separator, its header and its first row of data."""

import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from tinyml.readings.names import folded, tidy
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.spellings import is_missing, known_unit, read_number
from tinyml.readings.units import unit_spelt
from tinyml.tables.layout.sample import (
    CLOCK,
    DATE,
    EMPTY,
    NUMBER,
    WORD,
    Row,
    first_rows,
    is_comment,
    kind_of,
    last_rows,
)

_UNIT_CELL = re.compile(r"[(\[].*[)\]]|-+|units?|utc|[dmyhs]{2,4}[-/.:].*")


@dataclass
class Layout:
    separator: str
    names: list[str]  # "" where the header gives none
    header: Row | None
    sample: list[Row]  # the first rows of data
    above: list[Row]  # the other lines above them
    header_text: str = ""
    units: dict[int, str] = field(default_factory=dict)  # from a row of them, by position
    aliases: dict[str, str] = field(default_factory=dict)  # the header's names that a key replaced

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.sample if position < len(row.cells)]


def find_layout(
    text: str, separator: str | None, expected: Collection[str], report: Report
) -> Layout:
    """A row with all of the `expected` names is the header, whatever it looks like."""
    rows, separator = first_rows(text, separator, report)
    body = _body(rows)
    first = _first_data(rows, body)
    known = (at for at, row in enumerate(rows) if set(expected) <= set(map(tidy, row.cells)))
    at = next(known, None) if len(expected) > 1 else None
    at = _header_position(rows, first, body) if at is None else at
    header = None if at is None else rows[at]
    after = 0 if at is None else at + 1
    start = after if at is not None else first
    while start < first and not rows[start].typed and _is_units(rows[start], body):
        start += 1
    data = [row for row in rows[start:] if not is_comment(row.cells[0]) or _fits(row, body)]
    if not data:
        raise report.error("the file has a header but no rows")
    if above := (start if at is None else at):
        report.note(f"skipped {count(above, 'line')} above the table")
    for row in rows[after:start] if header else ():
        report.note(f"skipped line {row.line + 1}, under the header: {quoted(' '.join(row.cells))}")

    others = [row for row in rows[:start] if row is not header and not row.is_rule]
    layout = Layout(separator, [], header, data, others)
    if at is None:
        report.caution("found no header, so the columns are named 'column 1', 'column 2', …")
        layout.names = [""] * max(len(row.cells) for row in data)
    else:
        layout.names = _names(layout, rows[at], rows[at - 1] if at else None)
        layout.header_text = text[: 2**20].split("\n", rows[at].line + 1)[rows[at].line]
        for row in rows[after:start]:
            units = (unit_spelt(cell.strip(" ()[]")) for cell in row.cells)
            layout.units = {at: unit for at, unit in enumerate(units) if unit} | layout.units
        _apply_key(layout, report)
        if rows[at].typed == len(rows[at].cells):
            report.caution(f"took the numbers on line {rows[at].line + 1} for the header")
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
    last = last_rows(rows, max(3, min(60, 2000 // len(rows[-1].cells))))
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
        return (DATE, DATE) in pairs and not is_comment(row.cells[0])
    if (
        row.line
        and not is_comment(row.cells[0])
        and not body.labels.isdisjoint(enumerate(row.cells))
    ):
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


def _is_header(row: Row, body: _Body) -> bool:
    return len(row.cells) >= body.width - 1 and not _fits(row, body) and 2 * row.typed < body.width


def _first_data(rows: list[Row], body: _Body) -> int:
    """The first row that looks like data and has no header close below it."""
    for position, row in enumerate(rows):
        if _fits(row, body):
            full = len(row.cells) >= body.width and all(
                kind == usual for kind, usual in zip(row.kinds, body.kinds, strict=False)
            )
            below = rows[position + 1 : position + 30]
            if full or not any(
                _is_header(r, body)
                and r.cells not in (a.cells for a in rows[:position])
                and WORD in r.kinds[1:]
                for r in below
            ):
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
        score = min(len(names), columns) + units / (2 if units >= len(names) else 1) - row.typed / 2
        # A comment can be the header, but gives way to a plain row of names below it.
        score -= 1.25 * (is_comment(row.cells[0]) and row.cells[0] != "#" and position < first - 1)
        score += position + 1 < len(rows) and rows[position + 1].is_rule
        return score - (len(row.cells) > columns + 1) / 4, position

    wide = [at for at in range(first) if 2 * len(rows[at].cells) > body.width]
    wide = wide or [at for at in range(first) if rows[at].fields == rows[first].fields == 2]
    best = max(wide[-6:], key=merit, default=None)
    if first < len(rows) and (best is None or len(rows[best].cells) < body.width - 1):
        below = rows[first + 1 :]
        if _numbers_columns(rows[first], below) or _stands_apart(rows[first], below):
            return first
        if best is not None and rows[best].fields < body.width - 1:
            return best if WORD in rows[best].kinds[1:] and rows[best].typed == 0 else None
    return best


def _numbers_columns(row: Row, below: list[Row]) -> bool:
    """Whether a row of numbers is a header, as in `label,1,2,3` or `label,400,410,420`."""
    numbers = [int(cell) for cell in row.cells if cell.isdecimal() and len(cell) < 9]
    steps = {second - first for first, second in itertools.pairwise(numbers)}
    if len(numbers) != row.typed or len(numbers) < 2 or len(steps) > 1 or min(steps) < 1:
        return False
    unseen = [
        all(other.cells[at : at + 1] != [cell] for other in below)
        for at, cell in enumerate(row.cells)
        if row.kinds[at] == WORD
    ]
    return all(unseen) if unseen else steps == {1} and (numbers[0] == 0 or len(numbers) > 4)


def _stands_apart(row: Row, below: list[Row]) -> bool:
    """Whether a row of distinct numbers is, in most columns, far from all those below it."""
    if len(below) < 10 or not row.typed == row.kinds.count(NUMBER) >= len(row.cells) - 1:
        return False
    numbers = [at for at, kind in enumerate(row.kinds) if kind == NUMBER][:30]
    far = 0
    for at in numbers:
        cells = [other.cells[at] for other in [row, *below] if at < len(other.cells)]
        own, *rest = (read_number(cell).point for cell in cells)
        if len(rest := [number for number in rest if number == number]) > 5:
            gap = max(min(rest) - own, own - max(rest))
            far += gap > 0.5 * (max(rest) - min(rest)) > 0
    are_distinct = 4 * len(set(row.cells)) >= 3 * len(row.cells)
    values = [read_number(row.cells[at]).point for at in numbers]
    are_names = values == sorted(values) or all(row.cells[at].isdecimal() for at in numbers)
    return are_distinct and are_names and 2 * far > len(numbers) > 1


def _names(layout: Layout, header: Row, above: Row | None) -> list[str]:
    names = [tidy(cell) for cell in header.cells]
    widths = [len(row.cells) for row in layout.sample]
    width = max(set(widths), key=widths.count)
    if names[0] == "#" and layout.separator == " " and len(names) > width:
        del names[0]
    elif re.match(r"# ?(?! |of )[^\W_]", names[0]):
        names[0] = names[0].lstrip("# ")
    if width == len(names) + 1:
        kinds, leading = layout.sample[0].kinds, layout.column(0)
        if layout.separator == " " and kinds[:2] == [DATE, CLOCK]:
            names.insert(1, "")
        elif header.fields < width and _are_row_labels(leading):
            names.insert(0, "")  # R writes no name over its row labels.
    filled = [name for name in names if name]
    if above and len(set(filled)) < len(filled) and len(set(filter(None, above.cells))) > 1:
        # Repeated names are told apart by the group that each stands under.
        groups = [""]
        for cell in above.cells + [""] * len(names):
            groups.append(cell or groups[-1])
        names = [
            tidy(f"{group} {name}") if filled.count(name) > 1 else name
            for name, group in zip(names, groups[1:], strict=False)
        ]
    return names + [""] * (header.fields - len(header.cells))


def _are_row_labels(cells: list[str]) -> bool:
    if not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    return all(int(first) < int(second) for first, second in itertools.pairwise(cells))
