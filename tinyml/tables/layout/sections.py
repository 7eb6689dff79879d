"""A text's tables: runs of rows, between further headers, titles, comments and blank lines."""

import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.report import Report, count, listed
from tinyml.tables.layout.endings import end_of_rows
from tinyml.tables.layout.header import Layout, find_layout
from tinyml.tables.layout.sample import DATE, NUMBER, WORD, Row, is_comment, split_rows

_RULE = re.compile(r"[-=+|: \t]*[-=]{3}[-=+|: \t]*")


class Run(NamedTuple):
    """Rows on consecutive lines."""

    row: int  # the first one's place in its table
    line: int  # and in the file, counted from 0
    title: tuple[str, ...]  # the lines last written above it, but for the header


@dataclass
class Table:
    """The rows under one header are `text[start:end]`. A copy would add a tenth to the time."""

    layout: Layout
    text: str
    start: int
    end: int
    runs: list[Run]

    def run_lengths(self, rows: int) -> NDArray[np.intp]:
        return np.diff(np.minimum([*(run.row for run in self.runs), rows], rows))

    def lines(self, rows: int) -> NDArray[np.intp]:
        """Where the first `rows` rows are in the file, counted from 1."""
        if len(self.runs) == 1:
            return np.arange(self.runs[0].line + 1, self.runs[0].line + 1 + rows)
        shifts = [run.line - run.row + 1 for run in self.runs]
        return np.asarray(np.arange(rows) + np.repeat(shifts, self.run_lengths(rows)))


def whole_table(text: str, layout: Layout, report: Report) -> Table:
    """All lines from the first row to the last, which is right for most files."""
    start, line = 0, layout.sample[0].line
    for _ in range(line):
        start = text.index("\n", start) + 1
    end = end_of_rows(text, start, len(text), layout, report)
    return Table(layout, text, start, end, [Run(0, line, tuple(map(_spelt, layout.above)))])


def split_tables(whole: Table, keep_empty: bool, report: Report) -> list[Table]:
    """One table for each distinct header. `keep_empty` keeps rows of bare separators."""
    text, layout, (_, line, title) = whole.text, whole.layout, whole.runs[0]
    by_header = {tuple(layout.header.cells): layout} if layout.header else {}
    tables: dict[int, tuple[Table, list[str]]] = {}
    skipped: list[str] = []
    headers, rows_seen = 0, {id(layout): 0}
    for gap, start, end, is_last in _runs(whole, _row_test(layout, keep_empty)):
        line += len(gap)
        gap = [each for each in gap if not _RULE.fullmatch(each) and _split(each, layout)]
        above = [_split(each, layout)[0] for each in gap]
        if found := _header_in(
            gap, above, text[start : min(end, start + 2**16)], layout, by_header
        ):
            layout, headers = found, headers + 1
            above = [row for row in above if row.cells != (found.header and found.header.cells)]
        else:
            skipped += map(_spelt, above)
        if above:
            title = (*(() if tables else title), *map(_spelt, above))
        lines = text.count("\n", start, end) + 1
        rows = text[start : end if is_last else end_of_rows(text, start, end, layout, report)]
        table, parts = tables.setdefault(id(layout), (Table(layout, "", 0, 0, []), []))
        table.runs.append(Run(rows_seen.setdefault(id(layout), 0), line, title))
        rows_seen[id(layout)] += _count_rows(rows, layout.separator)
        parts.append(rows)
        line += lines
    if not tables:
        raise report.error("the file has a header but no rows")
    if headers:
        report.note(f"joined the rows under {count(headers + 1, 'header')} by their names")
    if skipped:
        report.caution(
            f"skipped {count(len(skipped), 'line')} among the rows: {listed(skipped, 3)}"
        )
    for table, parts in tables.values():
        table.text = "\n".join(parts)
        table.end = len(table.text)
    return [table for table, _ in tables.values()]


def _runs(
    whole: Table, is_row: Callable[[str], bool]
) -> Iterator[tuple[list[str], int, int, bool]]:
    """The lines that are no rows, the span of the rows below them, and whether they come last."""
    text = "\n" + whole.text[: whole.end]  # So a match starts at its line's place in the text.
    gap: list[str] = []
    start = checked = whole.start
    quotes = 0
    for match in _doubtful_lines(whole.layout).finditer(text, start):
        quotes, checked = quotes + text.count('"', checked, match.start()), match.start()
        if quotes % 2 or is_row(match[1]):
            continue
        if match.start() > start:
            yield gap, start, match.start() - 1, False
            gap = []
        gap.append(match[1])
        start = match.end()
    if start < whole.end:
        yield gap, start, whole.end, True


def _doubtful_lines(layout: Layout) -> re.Pattern[str]:
    """A quick search for lines that lack what rows have, or start as one above the table does."""
    mark = re.escape(layout.separator)
    has_clocks = all(re.search(r":\d\d", " ".join(row.cells)) for row in layout.sample[:5])
    sign_of_row = r".*:\d\d" if has_clocks else rf'(?:.*{mark})?[ "+-]*\d'
    starts = "|".join(map(re.escape, {"#", *_openings(layout)}))
    return re.compile(rf'\n(?:(?!{sign_of_row})|(?="?(?:{starts})))(.*)')


def _openings(layout: Layout) -> set[str]:
    """The first words of the header and of the lines above it."""
    above = [*layout.above[-50:], *filter(None, [layout.header])]
    typical = {row.cells[0] for row in layout.sample if DATE in row.kinds or row.typed > 1}
    return {row.cells[0] for row in above if row.kinds[0] == WORD} - typical


def _row_test(layout: Layout, keep_empty: bool) -> Callable[[str], bool]:
    usual = max(layout.sample[:20], key=lambda row: row.typed)
    names, openings = set(layout.names) - {""}, _openings(layout)
    has_hashes = is_comment(usual.cells[0])

    @functools.lru_cache(maxsize=4096)
    def is_row(line: str) -> bool:
        if not (rows := _split(line, layout)):
            return keep_empty and bool(line.strip())
        row = rows[0]
        if _RULE.fullmatch(line) or (layout.header and row.cells == layout.header.cells):
            return False
        if is_comment(row.cells[0]) and not has_hashes:
            return row.typed > 1 and row.fields == usual.fields
        if row.cells[0] in openings and row.cells[0] not in names and DATE in usual.kinds:
            return False
        if row.typed or not usual.typed:
            return row.cells[0] not in names or len(names) == 1
        pairs = zip(usual.kinds, row.kinds, strict=False)
        misfits = sum(kind == WORD and expected in (NUMBER, DATE) for expected, kind in pairs)
        if DATE in usual.kinds or any(len(cell) > 9 and cell.isdecimal() for cell in usual.cells):
            return not misfits and row.fields == usual.fields
        # In a table with no times, words may be labels, or a sensor's way to say "missing".
        return (row.fields > 1 or usual.fields == 1) and len(names.intersection(row.cells)) < 2

    return is_row


def _header_in(
    gap: list[str],
    above: list[Row],
    rows: str,
    current: Layout,
    known: dict[tuple[str, ...], Layout],
) -> Layout | None:
    """The layout of `rows`, if one of the lines above them is a header."""
    for row in above:
        if tuple(row.cells) in known:
            return known[tuple(row.cells)]
    if all(len(row.cells) < 2 for row in above):
        return None
    try:
        layout = find_layout("\n".join([*gap, rows]), current.separator, (), Report())
    except ValueError:
        return None
    if not layout.header or layout.header.line >= len(above):
        return None
    # A remark, too, may have as many words as the table has columns.
    shares_names = not set(layout.names).isdisjoint(filter(None, current.names))
    is_remark = is_comment(layout.header.cells[0]) or current.separator == " "
    if not shares_names and (is_remark or len(layout.header.cells) < len(layout.sample[0].cells)):
        return None
    return known.setdefault(tuple(layout.header.cells), layout)


def _split(line: str, layout: Layout) -> list[Row]:
    return split_rows(line, layout.separator)


def _spelt(row: Row) -> str:
    return " ".join(row.cells).strip()


def _count_rows(text: str, separator: str) -> int:
    """Lines, but for those that continue a quoted cell."""
    if '"' not in text:
        return text.count("\n") + 1
    return re.sub(rf'(?<![^\n{separator}]) *"(?:[^"]|"")*+"', "", text).count("\n") + 1
