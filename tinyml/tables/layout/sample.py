"""The first rows of a file, split by the separator that suits them best."""

import csv
import functools
import io
from dataclasses import dataclass

from tinyml.readings.report import Report
from tinyml.readings.spellings import is_missing, is_number
from tinyml.tables.times.grammar import shape_of

MAX_COLUMNS = 20_000
_SAMPLE_LINES, _MOST_COMMENTS, _SAMPLE_BYTES = 300, 2000, 2**20
NO_SEPARATOR = "\x1f"
# In order of preference: a comma or a space is the likeliest to be part of a cell.
SEPARATORS = {
    "\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", NO_SEPARATOR: "one column",
    " ": "spaces",
}  # fmt: skip
EMPTY, WORD, NUMBER, CLOCK, DATE = "", "word", "number", "clock", "date"
_DIGITS_ALIKE = bytes.maketrans(b"0123456789", b"1111111111")


def kind_of(cell: str) -> str:
    return _kind(cell.encode().translate(_DIGITS_ALIKE))


@functools.lru_cache(maxsize=8192)
def _kind(pattern: bytes) -> str:
    if is_missing(cell := pattern.decode()):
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
        return list(map(kind_of, self.cells))

    @property
    def text(self) -> str:
        return " ".join(self.cells).strip()

    @property
    def is_rule(self) -> bool:
        """Whether it is a line drawn with dashes."""
        return "---" in self.text.replace("=", "-") and not self.text.strip("-=+|: ")

    @property
    def typed(self) -> int:
        return len(self.kinds) - self.kinds.count(WORD) - self.kinds.count(EMPTY)


def is_comment(first_cell: str) -> bool:
    return first_cell.startswith("#") and (first_cell == "#" or not is_missing(first_cell))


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


def first_rows(text: str, separator: str | None, report: Report) -> tuple[list[Row], str]:
    """The rows and their separator, which is found if it is not given."""
    sample = _first_lines(text, report)
    marks = [separator] if separator else [m for m in SEPARATORS if m in sample + NO_SEPARATOR]
    splits = {mark: split_rows(sample, mark) for mark in marks}
    fitness = {mark: _fitness(rows, mark) for mark, rows in splits.items()}
    if any(all(fitness[mark]) for mark in "\t;|" if mark in fitness):
        fitness.pop(" ", None)  # The spaces are within names and times.
    separator = max(fitness, key=fitness.__getitem__)
    if not splits[separator]:
        raise report.error("the file is empty")
    return _first_table(splits[separator]), separator


def _first_table(rows: list[Row]) -> list[Row]:
    """Without what follows the first dated readings, which may be a table of another shape."""
    for end in (at for at in range(5, len(rows)) if not rows[at].cells[0][:2].isdigit()):
        if not rows[end].typed and all({DATE, NUMBER} <= {*r.kinds} for r in rows[end - 5 : end]):
            return rows[:end]
    return rows


def last_rows(rows: list[Row], most: int) -> list[Row]:
    """Rows from the end of the sample, which are the likeliest to be data."""
    plain = [row for row in rows if not is_comment(row.cells[0])]
    rows = plain if len(plain) > 1 else rows
    return rows[len(rows) // 2 :][-most:]


def _first_lines(text: str, report: Report) -> str:
    head = text[:_SAMPLE_BYTES]
    if head.lstrip().startswith(("{", "[{", "[\n", "<?xml", "<!", "<html")):
        raise report.error("this is JSON, XML or HTML; export the data as CSV or .xlsx")
    comments = min(head.count("\n#"), _MOST_COMMENTS)
    lines = head.split("\n", _SAMPLE_LINES + comments)
    if len(lines) > _SAMPLE_LINES + comments or len(text) > _SAMPLE_BYTES:
        lines.pop()  # The rest, or a line that was cut.
        if len(lines) < 2:
            raise report.error(f"the first lines are over the limit of {_SAMPLE_BYTES >> 10:,} KiB")
    for line in (line for line in lines if len(line) > MAX_COLUMNS):
        marks = max(len(line.split()) - 1, *map(line.count, "\t;|,"))
        if marks >= MAX_COLUMNS:
            raise report.error(f"the table has more than the limit of {MAX_COLUMNS:,} columns")
        if len(line) > csv.field_size_limit() and marks < 100:
            raise report.error(f"a cell is over the limit of {csv.field_size_limit():,} letters")
    return "\n".join(lines)


def _fitness(rows: list[Row], separator: str) -> tuple[bool, bool, bool, float]:
    """A separator should split most rows, into numbers and times, under as many names."""
    if not rows:
        return False, False, False, 0
    last = last_rows(rows, 12)
    splits = separator == NO_SEPARATOR or 2 * sum(row.fields > 1 for row in last) >= len(last)
    typed = sorted(row.typed for row in last)[len(last) // 2]
    width = sorted(len(row.cells) for row in last)[len(last) // 2]
    top = next((at for at, row in enumerate(rows) if not is_comment(row.cells[0])), 0)
    nearby = (r for r in rows[max(0, top - 5) : top + 100] if not r.cells[0][:3].isdigit())
    has_names = any(r.fields >= width > 2 * r.typed and r.typed < max(typed, 1) for r in nearby)
    return splits, typed > 0, has_names, typed
