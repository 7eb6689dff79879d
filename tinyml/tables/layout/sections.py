"""A text's tables: runs of rows, between further headers, titles, comments and blank lines."""

import functools
import re
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.report import Report, count, listed
from tinyml.tables.layout.endings import end_of_rows
from tinyml.tables.layout.header import Layout, find_layout
from tinyml.tables.layout.sample import DATE, NUMBER, WORD, Row, is_comment, split_rows


class Run(NamedTuple):
    """Rows on consecutive lines."""

    row: int  # the first one's place in its table
    line: int  # and in the file, counted from 1
    title: tuple[str, ...]  # the lines last written above it, but for the header


class Table(NamedTuple):
    """The rows under one header are `text[start:end]`. A copy would add a tenth to the time."""

    layout: Layout
    text: str
    start: int
    end: int
    runs: list[Run]
    is_trial: bool = False  # Lines that are no rows have not been looked for.

    def for_rows(self, of_runs: list[int], rows: int) -> NDArray[np.intp]:
        """A number for each run, as one for each of the first `rows` rows."""
        return np.repeat(of_runs, np.diff(np.minimum([*(r.row for r in self.runs), rows], rows)))

    def lines(self, rows: int) -> NDArray[np.intp]:
        lines = self.for_rows([run.line - run.row for run in self.runs], rows)
        return np.add(lines, np.arange(rows, dtype=np.int32), out=lines)


def whole_table(text: str, layout: Layout, report: Report) -> Table:
    """All lines from the first row to the last, which is right for most files."""
    start, line = 0, layout.sample[0].line
    for _ in range(line):
        start = text.index("\n", start) + 1
    end = end_of_rows(text, start, len(text), layout, report)
    run = Run(0, line + 1, tuple(row.text for row in layout.above))
    return Table(layout, text, start, end, [run], is_trial=True)


def without_spliced_rows(whole: Table, report: Report) -> Table:
    """With a blank for each line on which a power cut left half a row, and the next row went on.

    Such a line has too many cells, unlike its neighbours, and one date more than a row has.
    """
    text, mark, rows = whole.text, whole.layout.separator, whole.layout.sample
    fields = statistics.mode(row.fields for row in rows)
    usual = next(row for row in rows if row.fields == fields)
    if mark == " " or DATE not in usual.kinds:
        return whole
    date = re.sub(r"\d+", r"\\d{1,4}", re.escape(usual.cells[usual.kinds.index(DATE)]))
    lines, dates = text[whole.start : whole.end].split("\n"), len(re.findall(date, usual.text))
    wide = {at for at, line in enumerate(lines) if line.count(mark) >= fields}
    spliced = [
        at
        for at in sorted(wide)
        if wide.isdisjoint((at - 1, at + 1)) and len(re.findall(date, lines[at])) > dates
    ]
    for at in spliced:
        report.caution(f"left out line {whole.runs[0].line + at}, where two rows run together")
        lines[at] = ""
    text = text[: whole.start] + "\n".join(lines)
    return whole._replace(text=text, end=len(text))


def split_tables(whole: Table, keep_empty: bool, report: Report) -> list[Table]:
    """One table for each distinct header. `keep_empty` keeps rows of bare separators."""
    text, layout, (_, line, title) = whole.text, whole.layout, whole.runs[0]
    layouts, mark = {layout.heading: layout}, layout.separator
    quoted_cell = re.compile(rf'(?<![^\n{mark}]) *"(?:[^"]|"")*+"')  # It may span lines.
    parts: dict[tuple[str, ...], list[tuple[str, Run]]] = {}
    skipped: list[str] = []
    for gap, start, end in _runs(whole, _row_test(layout, keep_empty)):
        above = {each: r for each in gap for r in split_rows(each, mark) if not r.is_rule}
        texts = [row.text for row in above.values()]
        if above and (found := _header_in(above, text[start : min(end, start + 2**14)], layouts)):
            layout, texts = found, [each for each in texts if each not in found.heading]
            report.note("joined the rows under a further header by its names", most=0)
        else:
            skipped += texts
        title = (*(() if parts else title), *texts) if texts else title
        line, rows = line + len(gap), text[start:end]
        if rows:
            own = parts.setdefault(layout.heading, [])
            before = own[-1][1].row + quoted_cell.sub("", own[-1][0]).count("\n") + 1 if own else 0
            end = end if end == whole.end else end_of_rows(text, start, end, layout, report)
            own.append((text[start:end], Run(before, line, title)))
        line += rows.count("\n") + 1
    if not parts:
        raise report.error("the file has a header but no rows")
    if skipped:
        report.caution(f"found no readings in {count(len(skipped), 'line')}: {listed(skipped, 3)}")
    bodies = {heading: "\n".join(rows for rows, _ in own) for heading, own in parts.items()}
    runs = {heading: [run for _, run in own] for heading, own in parts.items()}
    return [Table(layouts[key], body, 0, len(body), runs[key]) for key, body in bodies.items()]


def _runs(whole: Table, is_row: Callable[[str], bool]) -> Iterator[tuple[list[str], int, int]]:
    """Lines that are no rows, and the span of the rows below them."""
    layout, gap, start, checked, quotes = whole.layout, list[str](), whole.start, whole.start, 0
    text = "\n" + whole.text[: whole.end]  # So a match starts at its line's place in the text.
    # Only lines that lack what rows have, or that start as one above the table does, are tested.
    has_clocks = all(re.search(r":\d\d", row.text) for row in layout.sample[:5])
    sign = r".*:\d\d" if has_clocks else rf'(?:.*[{layout.separator}])?[ "+-]*\d'
    openings = "|".join(map(re.escape, {"#", *_openings(layout)}))
    for match in re.compile(rf'\n(?:(?!{sign})|(?="?(?:{openings})))(.*)').finditer(text, start):
        quotes, checked = quotes + text.count('"', checked, match.start()), match.start()
        if quotes % 2 == 0 and not is_row(match[1]):
            if match.start() > start:
                yield gap, start, match.start() - 1
                gap = []
            gap.append(match[1])
            start = match.end()
    yield gap, start, whole.end


def _openings(layout: Layout) -> set[str]:
    """The first words of the header and of the lines above it."""
    above = [*layout.above[-50:], *filter(None, [layout.header])]
    typical = {row.cells[0] for row in layout.sample if DATE in row.kinds or row.typed > 1}
    return {row.cells[0] for row in above if row.kinds[0] == WORD} - typical


def _row_test(layout: Layout, keep_empty: bool) -> Callable[[str], bool]:
    usual = max(layout.sample[:20], key=lambda row: row.typed)
    names, openings = set(layout.names) - {""}, _openings(layout)
    has_times = DATE in usual.kinds or any(len(c) > 9 and c.isdecimal() for c in usual.cells)

    @functools.lru_cache(maxsize=4096)
    def is_row(line: str) -> bool:
        if not (rows := split_rows(line, layout.separator)):
            return keep_empty and bool(line.strip())
        row, first = rows[0], rows[0].cells[0]
        if row.is_rule or row.text in layout.heading or (has_times and first in openings):
            return False
        if is_comment(first) and not is_comment(usual.cells[0]):
            return row.typed > 1 and row.fields == usual.fields
        if row.typed or not usual.typed:
            return True
        if has_times:
            pairs = set(zip(usual.kinds, row.kinds, strict=False))
            return row.fields == usual.fields and pairs.isdisjoint({(NUMBER, WORD), (DATE, WORD)})
        # In a table with no times, words may be labels, or a sensor's way to say "missing".
        return (row.fields > 1 or usual.fields == 1) and len(names.intersection(row.cells)) < 2

    return is_row


def _header_in(
    above: dict[str, Row], rows: str, known: dict[tuple[str, ...], Layout]
) -> Layout | None:
    """The layout of `rows`, if one of the lines above them is a header. It becomes `known`."""
    texts, first = {row.text for row in above.values()}, next(iter(known.values()))
    if headings := [heading for heading in known if heading and texts.issuperset(heading)]:
        return known[max(headings, key=len)]
    if not rows or all(len(row.cells) < 2 for row in above.values()):
        return None
    try:
        layout = find_layout("\n".join([*above, rows]), first.separator, (), Report())
    except ValueError:
        return None
    if not layout.header or layout.header.line >= len(above):
        return None
    # A remark, too, may have as many words as the table has columns.
    is_remark = is_comment(layout.header.cells[0]) or first.separator == " "
    is_remark |= len(layout.header.cells) < len(layout.sample[0].cells)
    if is_remark and set(layout.names).isdisjoint(filter(None, first.names)):
        return None
    # The time is one column whatever it is called, but a name under another unit is another.
    is_new = set(first.dates).isdisjoint(layout.names)
    renamed = dict(zip(layout.dates, first.dates, strict=False)) if is_new else {}
    renamed |= {n: f"{n} ({u})" for n, u in layout.units.items() if first.units.get(n, u) != u}
    layout.names = [renamed.get(name, name) for name in layout.names]
    return known.setdefault(layout.heading, layout)
