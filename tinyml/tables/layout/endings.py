"""Lines at the end of a table that are no rows: totals, closing remarks and a half-written line."""

import re

from tinyml.readings.names import words
from tinyml.readings.report import Report, quoted
from tinyml.readings.spellings import read_number
from tinyml.tables.layout.header import Layout
from tinyml.tables.layout.sample import CLOCK, DATE, NUMBER, WORD, Row, kind_of, split_rows
from tinyml.tables.times.grammar import TO_SHAPE

_SUMMARY = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|average|avg|mean|mittelwert|min(imum)?|max(imum)?"
    r"|合计|总计|平均值?):?"
)


def end_of_rows(text: str, start: int, end: int, layout: Layout, report: Report) -> int:
    """Where the last row of `text[start:end]` ends."""
    mark = layout.separator
    for _ in range(50):
        begin = text.rfind("\n", start, end) + 1
        if begin <= start:
            break
        line = text[begin:end].rstrip("\r")
        if line.count('"') % 2 and (end < len(text) or text.count('"') % 2 == 0):
            break  # It closes a cell of several lines.
        for row in split_rows(line, mark):
            if _is_footer(row, layout):
                report.caution(f"left out a line below the table: {quoted(line)}")
            elif end == len(text) and _is_cut(line, text[max(start, begin - 8000) : begin], mark):
                report.caution(f"left out the last line, which is unfinished: {quoted(line)}")
            else:
                return end
        end = begin - 1
    return end


def _is_footer(row: Row, layout: Layout) -> bool:
    if not any(each.typed for each in layout.sample[:20]):
        return False
    first_kind = layout.sample[0].kinds[0]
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


def _is_cut(line: str, before: str, mark: str) -> bool:
    """Whether a last line with no newline stops short of what the lines `before` it hold."""
    last = split_rows(line, mark)[0]
    others = [row for row in split_rows(before, mark)[1:] if row.typed]
    if len(others) < 2:
        return False
    if last.fields < min(row.fields for row in others):
        return True
    if line.count('"') % 2:
        return line.rpartition(mark)[2].lstrip().startswith('"')
    at = last.fields - 1
    column = [row.cells[at].strip() for row in others if at < len(row.cells)]
    if at >= len(last.cells) or not column or line.endswith('"'):
        return False
    cell = last.cells[at].strip()
    shape, shapes = cell.translate(TO_SHAPE), {each.translate(TO_SHAPE) for each in column}
    if shape in shapes or not any(each.startswith(shape) for each in shapes):
        return False
    if kind_of(cell) != NUMBER or kind_of(column[-1]) == DATE or cell[-1] in ".,":
        return len(column) >= 10 or kind_of(column[-1]) == DATE
    # A number has lost its last digits if it is far too small, or if all others have more decimals.
    sizes = [abs(read_number(each).point) for each in column[-10:]]
    if cell.lstrip("-").isdecimal() and 0 < 5 * abs(float(cell)) < min(sizes):
        return True
    endings = {re.sub(r"^[-+]?0+", "", each) for each in shapes}
    pads_zeros = any(re.search(r"[.,]\d*0\b", each) for each in column)
    return len(endings) == 1 and "" not in endings and len(column) >= (10 if pads_zeros else 50)
