"""Lines within and below a table that are not rows of it."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.names import words
from tinyml.readings.report import Report, count, quoted
from tinyml.tables.layout.header import Layout
from tinyml.tables.layout.sample import CLOCK, DATE, WORD, Row, is_comment, split_rows

_COMMENT_START = re.compile(b"#(?<=\n#)")  # The rare byte comes first, for speed.
_SUMMARY = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|average|avg|mean|mittelwert|min(imum)?|max(imum)?"
    r"|合计|总计|平均值?):?"
)


class Body(NamedTuple):
    """The rows of data within a file's text. A copy of them would add a tenth to the time."""

    data: bytes
    start: int
    end: int

    def has(self, part: bytes) -> bool:
        return self.data.find(part, self.start, self.end) >= 0

    def lines_before(self, offset: int) -> int:
        return self.data.count(b"\n", self.start, offset)

    def text(self) -> bytes:
        return self.data[self.start : self.end]


def table_body(data: bytes, layout: Layout, report: Report) -> Body:
    """Lines that are left out within the table stay as blanks, to keep the numbering."""
    start = 0
    for _ in range(layout.sample[0].line):
        start = data.index(b"\n", start) + 1
    body = Body(data, start, _end_of_table(data, start, layout, report))
    if layout.header and layout.header.typed < len(layout.header.cells) > 1:
        header = data[:start].split(b"\n")[layout.header.line]
        # Looking for one byte that rows rarely have is much faster than for the whole line.
        telltale = min(set(header), key=data[start : start + 4096].count)
        if body.has(bytes([telltale])) and body.has(header):
            text, repeats = re.subn(b"\n" + re.escape(header) + b"(?![^\n])", b"\n", body.text())
            body = Body(text, 0, len(text))
            if repeats:
                report.note(f"skipped {count(repeats, 'repeat')} of the header")
    has_comments = body.has(b"#") and _COMMENT_START.search(*body)
    if has_comments and not any(is_comment(row.cells[0]) for row in layout.sample):
        text = _without_comments(body.text(), layout.separator, report)
        body = Body(text, 0, len(text))
    return body


def _without_comments(body: bytes, separator: str, report: Report) -> bytes:
    comments = 0

    def blank(line: re.Match[bytes]) -> bytes:
        nonlocal comments
        rows = split_rows(line[0].decode(), separator)
        if not rows or not is_comment(rows[0].cells[0]) or rows[0].typed > 1:
            return line[0]
        comments += 1
        return b"\n"

    body = re.sub(b"\n#.*", blank, body)
    if comments:
        report.caution(f"skipped {count(comments, 'comment line')}")
    return body


def _end_of_table(data: bytes, start: int, layout: Layout, report: Report) -> int:
    """Where the data ends, before any totals and closing remarks."""
    has_numbers = any(row.typed for row in layout.sample[:20])
    first_kind = layout.sample[0].kinds[0]

    def is_footer(row: Row) -> bool:
        if row.kinds == [WORD] and len(layout.names) > 1:
            is_phrase = first_kind != WORD and " " in row.cells[0].strip()
            return row.fields == 1 or first_kind in (DATE, CLOCK) or is_phrase
        position, label = next((at, words(c)) for at, c in enumerate(row.cells) if c.strip())
        if not _SUMMARY.fullmatch(label) or DATE in row.kinds:
            return False
        # "Max" and "Average" may as well be this table's own labels.
        if label in map(words, layout.column(position)[:-4]):
            return False
        over_text = layout.sample[0].kinds[position : position + 1] == [WORD]
        return not over_text or not label.startswith(("min", "max", "av", "mean"))

    end = len(data)
    for _ in range(50):
        begin = data.rfind(b"\n", start, end) + 1
        if begin <= start or data.count(b'"', begin, end) % 2:
            break
        line = data[begin:end].decode()
        for row in split_rows(line, layout.separator):
            if not (has_numbers and is_footer(row)):
                return end
            report.caution(f"left out a line below the table: {quoted(line)}")
        end = begin - 1
    return end


def real_rows(
    empty: NDArray[np.intp], total: int, body: Body, separator: str, keep_inner: bool
) -> NDArray[np.bool_]:
    """Which of `total` rows to keep, given those in which the parser found nothing."""
    keep = np.ones(total, bool)
    keep[empty] = False
    lines = body.text().split(b"\n")
    if len(lines) <= total + 1:  # Rows are lines, unless a cell has a line break.
        last = np.flatnonzero(keep).max(initial=0)
        for row in empty:
            # A row of markers such as n/a is a row, though the parser made it look empty.
            has_markers = lines[row].strip(separator.encode() + b' "\t')
            keep[row] = has_markers or (keep_inner and row < last and lines[row].strip())
    return keep


def note_short_rows(suspects: NDArray[np.intp], body: Body, layout: Layout, report: Report) -> None:
    """Of the rows whose last cell is empty, report those that end before it."""
    mark, named = layout.separator.encode(), len(layout.names)
    while named and not layout.names[named - 1]:
        named -= 1
    text = np.frombuffer(body.data, np.uint8)[body.start : body.end]
    if len(suspects) and mark != b" ":
        starts = np.concatenate([[0], np.flatnonzero(text == ord("\n")) + 1, [len(text) + 1]])
        marks = np.searchsorted(np.flatnonzero(text == ord(mark)), starts)
        suspects = suspects[np.diff(marks)[suspects] < named - 1]
    if len(suspects):
        report.caution(
            f"{count(len(suspects), 'row')} with fewer cells than the header, the first on line "
            f"{suspects[0] + layout.sample[0].line + 1}: the last columns are read as missing"
        )
