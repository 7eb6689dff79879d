"""Where the table is in a file: its separator, its header and its first row of data."""

import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from tinyml.workflows.tables.names import folded, tidy
from tinyml.workflows.tables.report import Report, count, quoted
from tinyml.workflows.tables.spellings import UNIT, is_missing, is_number
from tinyml.workflows.tables.stamp_grammar import shape_of

MAX_COLUMNS = 20_000
_SAMPLE_LINES, _SAMPLE_BYTES = 300, 2**20
NO_SEPARATOR = "\x1f"
# In order of preference: a comma or a space is the likeliest to be part of a cell.
SEPARATORS = {
    "\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", NO_SEPARATOR: "one column",
    " ": "spaces",
}  # fmt: skip
_UNIT_CELL = re.compile(
    rf"[(\[].*[)\]]|{UNIT}|-+|units?|celsius|fahrenheit|percent|utc|[dmyhs]{{2,4}}[-/.:].*"
)

EMPTY, WORD, NUMBER, CLOCK, DATE = "", "word", "number", "clock", "date"


@functools.lru_cache(maxsize=8192)
def kind_of(cell: str) -> str:
    if is_missing(cell):
        return EMPTY
    if is_number(cell):
        return NUMBER
    shape = shape_of(cell)
    return WORD if shape is None else DATE if shape.has_date else CLOCK


@dataclass
class Row:
    line: int  # counted from 0
    cells: list[str]  # without the empty ones at the end
    fields: int  # with them

    @functools.cached_property
    def kinds(self) -> list[str]:
        return [kind_of(cell) for cell in self.cells]

    @property
    def typed(self) -> int:
        return sum(kind in (NUMBER, CLOCK, DATE) for kind in self.kinds)


@dataclass
class Layout:
    separator: str
    names: list[str]  # "" where the header gives none
    header: Row | None
    sample: list[Row]  # the first rows of data

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.sample if position < len(row.cells)]


def split_rows(text: str, separator: str) -> list[Row]:
    """The rows that hold anything."""
    if separator == " ":
        text = "\n".join(line.replace("\t", " ").strip() for line in text.split("\n"))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, line = [], 0
    try:
        for cells in reader:
            fields = len(cells)
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                rows.append(Row(line, cells, fields))
            line = reader.line_num
    except csv.Error:
        pass  # A cell without end. The full parser names its line, if this is the separator.
    return rows


def find_layout(
    text: bytes, separator: str | None, expected: Collection[str], report: Report
) -> Layout:
    """A row with all of the `expected` names is the header, whatever it looks like."""
    head = text[:_SAMPLE_BYTES].decode(errors="ignore").split("\n")
    if len(text) > _SAMPLE_BYTES and len(head) < 3:
        raise report.error(f"the first lines are over the limit of {_SAMPLE_BYTES >> 21} MiB")
    whole_lines = head[:-1] if len(text) > _SAMPLE_BYTES else head
    if max(line.count(mark) for line in head[:20] for mark in "\t;|,") >= MAX_COLUMNS:
        raise report.error(f"the table has more than the limit of {MAX_COLUMNS:,} columns")
    sample = "\n".join(whole_lines[:_SAMPLE_LINES])
    if sample.lstrip().startswith(("{", "[{", "[\n", "<?xml", "<!", "<html")):
        raise report.error("this is JSON, XML or HTML; export the data as CSV or .xlsx")
    splits = {
        mark: split_rows(sample, mark)
        for mark in ([separator] if separator else SEPARATORS)
        if mark in sample or mark in (separator, NO_SEPARATOR)
    }
    fitness = {mark: _fitness(rows, mark) for mark, rows in splits.items()}
    if any(all(fitness[mark]) for mark in "\t;|" if mark in fitness):
        fitness.pop(" ", None)  # The spaces are within names and times.
    separator = max(fitness, key=fitness.__getitem__)
    rows = splits[separator]
    if not rows:
        raise report.error("the file is empty")

    body = _body(rows)
    first = _first_data(rows, body)
    known = (at for at, row in enumerate(rows) if set(expected) <= set(map(tidy, row.cells)))
    at = next(known, None) if len(expected) > 1 else None
    at = _header_position(rows, first, body) if at is None else at
    header = None if at is None else rows[at]
    after = 0 if at is None else at + 1
    start = after if at is not None else first
    while start < first and not rows[start].typed and _has_words_over_numbers(rows[start], body):
        start += 1
    data = [row for row in rows[start:] if not is_comment(row.cells[0]) or _fits(row, body)]
    if not data:
        raise report.error("the file has a header but no rows")
    if above := (start if at is None else at):
        report.note(f"skipped {count(above, 'line')} above the table")
    for row in rows[after:start] if header else ():
        report.note(f"skipped line {row.line + 1}, under the header: {quoted(' '.join(row.cells))}")

    layout = Layout(separator, [], header, data)
    if at is None:
        report.caution("found no header, so the columns are named 'column 1', 'column 2', …")
        layout.names = [""] * max(len(row.cells) for row in data)
    else:
        layout.names = _names(layout, rows[at], rows[at - 1] if at else None)
    return layout


def is_comment(first_cell: str) -> bool:
    return first_cell.startswith("#") and (first_cell == "#" or not is_missing(first_cell))


@dataclass
class _Body:
    """What the data rows look like, judged from the end of the sample."""

    kinds: list[str]  # of each column
    width: int  # the usual number of filled cells


def _last_rows(rows: list[Row], most: int) -> list[Row]:
    last = rows[len(rows) // 2 :][-most:]
    return [row for row in last if row.typed] or last


def _body(rows: list[Row]) -> _Body:
    last = _last_rows(rows, max(3, min(60, 2000 // len(rows[-1].cells))))
    columns = itertools.zip_longest(*(row.kinds for row in last), fillvalue=EMPTY)
    kinds = [
        max(
            Counter(filter(None, reversed(c))).items(), key=lambda item: item[1], default=(EMPTY, 0)
        )[0]
        for c in columns
    ]
    widths = Counter(len(row.cells) for row in last)
    return _Body(kinds, max(widths, key=lambda width: (widths[width], width)))


def _fitness(rows: list[Row], separator: str) -> tuple[bool, bool, bool, float]:
    """A separator should split most rows, into numbers and times, under as many names."""
    if not rows:
        return False, False, False, 0
    last = rows[len(rows) // 2 :][-12:]
    splits = separator == NO_SEPARATOR or 2 * sum(row.fields > 1 for row in last) >= len(last)
    typed = sorted(row.typed for row in last)[len(last) // 2]
    width = sorted(len(row.cells) for row in last)[len(last) // 2]
    headers = (row for row in rows[:100] if row.fields >= width and 2 * row.typed < width)
    return splits, typed > 0, any(headers), typed


def _fits(row: Row, body: _Body) -> bool:
    """Whether a row looks like data."""
    pairs = list(zip(body.kinds, row.kinds, strict=False))
    if DATE in body.kinds:
        return (DATE, DATE) in pairs and not is_comment(row.cells[0])
    numbers = pairs.count((NUMBER, NUMBER)) + pairs.count((CLOCK, CLOCK))
    return numbers > 0 and numbers >= pairs.count((NUMBER, WORD))


def _has_words_over_numbers(row: Row, body: _Body) -> bool:
    cells = zip(body.kinds, row.cells, strict=False)
    filled = [cell for kind, cell in cells if kind not in (WORD, EMPTY) and cell.strip()]
    return bool(filled) and (not all(map(is_missing, filled)) or set(row.cells) <= {"", "-"})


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
        names = {cell for cell in row.cells if cell and not _UNIT_CELL.fullmatch(folded(cell))}
        units = sum(bool(_UNIT_CELL.fullmatch(folded(cell))) for cell in row.cells)
        columns = len(body.kinds)
        score = min(len(names), columns) + units / 2 - row.typed / 2
        # A comment can be the header, but gives way to a plain row of names below it.
        score -= 1.25 * (is_comment(row.cells[0]) and row.cells[0] != "#" and position < first - 1)
        return score - (len(row.cells) > columns + 1) / 4, position

    wide = [at for at in range(first) if 2 * len(rows[at].cells) > body.width]
    wide = wide or [at for at in range(first) if rows[at].fields == rows[first].fields == 2]
    best = max(wide[-6:], key=merit, default=None)
    if first < len(rows) and (best is None or len(rows[best].cells) < body.width - 1):
        if _numbers_columns(rows[first], rows[first + 1 :]):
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
    return all(unseen) if unseen else numbers[0] == 0 and steps == {1}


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
