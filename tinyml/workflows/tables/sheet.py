"""The cells of one file, a column at a time."""

import io
import os
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.workflows.tables import layout as layouts
from tinyml.workflows.tables.layout import CLOCK, DATE, NUMBER, WORD, Layout, kind_of
from tinyml.workflows.tables.names import match_column, words
from tinyml.workflows.tables.progress import progress_bar
from tinyml.workflows.tables.report import Report, count, quoted
from tinyml.workflows.tables.sources import FilePath, open_source
from tinyml.workflows.tables.spellings import BLANKS, GAPS, decimal_shown
from tinyml.workflows.tables.values import Cells, Values, read_values

MAX_CELLS = 400_000_000
_CHUNK_CELLS = 500_000
_MARKERS = sorted(
    {spell(word) for word in BLANKS | GAPS for spell in (str.lower, str.upper, str.title)}
    - {"inf", "Inf", "INF"}
    | {"NaN"}
)
_SUMMARY = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|average|avg|mean|mittelwert|min(imum)?|max(imum)?"
    r"|合计|总计|平均值?):?"
)


@dataclass(frozen=True)
class Options:
    time: str | None = None
    timezone: tzinfo | None = None
    time_format: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")


@dataclass
class Sheet:
    """Columns of times are bytes, columns of plain numbers floats, and the rest objects."""

    path: str
    columns: dict[str, Cells]
    lines: NDArray[np.intp]  # of each row in the file, counted from 1
    decimal: str | None
    report: Report

    def values(self, name: str) -> Values:
        return read_values(self.cells(name), self.decimal, self.report.about(quoted(name)))

    def cells(self, name: str) -> Cells:
        cells = self.columns[name]
        if cells.dtype.kind != "S":
            return cells
        codes, spellings = pd.factorize(cells.astype(object))
        return np.array([cell.decode(errors="replace") for cell in spellings], object)[codes]

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self.columns = {name: cells[rows] for name, cells in self.columns.items()}
        self.lines = self.lines[rows]


def read_sheet(
    path: FilePath,
    options: Options,
    report: Report,
    *,
    text: Collection[str] = (),
    keep_empty: bool = False,
) -> Sheet:
    """Columns named in `text` stay as typed. `keep_empty` keeps inner rows of bare separators."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected the path of a file, not {type(path).__name__}")
    name = os.fspath(path)
    report = report.about(name)
    source = open_source(path, options.encoding, options.sheet, report)
    data = source.text
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    layout = layouts.find_layout(data, "\t" if source.is_workbook else None, report)
    names = _unique_names(layout.names, report)
    as_typed = {match_column(wanted, names) for wanted in [*text, options.time] if wanted}
    as_typed.discard(None if options.time_format else match_column(options.time, names))
    body = _table_text(data, layout, report)
    width = max(len(names), *(row.fields for row in layout.sample)) + 1
    if (len(body) + 1) * width > MAX_CELLS and (body.count(b"\n") + 1) * width > MAX_CELLS:
        raise report.error(f"the table is over the limit of {MAX_CELLS:,} cells; split it")

    types = {
        position: object if column in as_typed else _column_type(layout.column(position))
        for position, column in enumerate(names)
    }
    numeric = [position for position, kind in types.items() if kind is None]
    shown = decimal_shown(
        [cell for at in numeric for cell in layout.column(at)[: 2000 // len(numeric) + 1]]
    )
    decimal = options.decimal or shown or ("." if source.is_workbook else None)
    # A workbook's own numbers always have a point, whatever its text cells have.
    columns = _parse(body, layout, width, types, "." if source.is_workbook else decimal, report)
    if decimal is None:
        late = [c for at in numeric if columns[at].dtype == object for c in pd.unique(columns[at])]
        decimal = decimal_shown([cell for cell in late if isinstance(cell, str)])
        if decimal == ",":
            columns = _parse(body, layout, width, types, decimal, report)

    lines = np.arange(len(columns[0])) + layout.sample[0].line + 1
    for cells in columns[len(names) :]:
        _refuse_unnamed(cells, lines, report)
    sheet = Sheet(name, {}, lines, decimal, report)
    for column, given, cells in zip(names, layout.names, columns, strict=False):
        if given or not is_empty(cells).all():
            sheet.columns[column] = cells
    _drop_empty_rows(sheet, body, layout.separator, keep_empty)
    form = "" if source.is_workbook else f", {layouts.SEPARATORS[layout.separator]}"
    form += ", decimal commas" if decimal == "," else ""
    size = f"{count(len(sheet.lines), 'row')}, {count(len(sheet.columns), 'column')}"
    report.note(f"{size} ({source.description}{form})")
    return sheet


def is_empty(cells: Cells) -> NDArray[np.bool_]:
    empty: NDArray[np.bool_] = cells == b"" if cells.dtype.kind == "S" else pd.isna(cells)
    return empty


def _unique_names(given: list[str], report: Report) -> list[str]:
    names: dict[str, None] = {}
    uses: Counter[str] = Counter()
    for position, name in enumerate(given, 1):
        unique = name = name or f"column {position}"
        while unique in names:
            uses[name] += 1
            unique = f"{name} ({uses[name] + 1})"
        if unique != name:
            report.note(f"a further column {quoted(name)} is named {quoted(unique)}")
        names[unique] = None
    return list(names)


def _column_type(sample: list[str]) -> Any:
    """How the parser is to deliver a column. None lets it try for numbers."""
    sample = sample[:: len(sample) // 40 + 1]
    kinds = Counter(map(kind_of, sample))
    if kinds[DATE] + kinds[CLOCK] > kinds[WORD] + kinds[NUMBER]:
        # Bytes cost no Python objects. The margin is for longer spellings further down.
        longest = max(len(cell.encode()) for cell in sample if kind_of(cell) in (DATE, CLOCK))
        return f"S{(longest + 28) // 8 * 8}"
    return object if kinds[WORD] > kinds[NUMBER] else None


def _table_text(data: bytes, layout: Layout, report: Report) -> bytes:
    """The rows of data alone. Lines that are left out stay as blanks, to keep the numbering."""
    start = 0
    for _ in range(layout.sample[0].line):
        start = data.index(b"\n", start) + 1
    body = data[start : _end_of_table(data, start, layout, report)]
    if layout.header and layout.header.typed < len(layout.header.cells):
        header = data[:start].split(b"\n")[layout.header.line]
        if b"\n" + header in body and len(layout.names) > 1:
            body, repeats = re.subn(b"(?m)^" + re.escape(header) + b"$", b"", body)
            report.note(f"skipped {count(repeats, 'repeat')} of the header")
    if b"#" in body and not any(layouts.is_comment(row.cells[0]) for row in layout.sample):
        comments = 0

        def blank(line: re.Match[bytes]) -> bytes:
            nonlocal comments
            row = layouts.split_rows(line[0].decode(), layout.separator)
            if not row or not layouts.is_comment(row[0].cells[0]) or row[0].typed > 1:
                return line[0]
            comments += 1
            return b"\n"

        body = re.sub(b"\n#.*", blank, body)
        if comments:
            report.note(f"skipped {count(comments, 'comment line')}")
    return body


def _end_of_table(data: bytes, start: int, layout: Layout, report: Report) -> int:
    """Where the data ends, before any totals and closing remarks."""
    has_numbers = any(row.typed for row in layout.sample[:20])
    labels = Counter(words(row.cells[0]) for row in layout.sample[:-6])
    end = len(data)
    for _ in range(50):
        begin = data.rfind(b"\n", start, end) + 1
        if begin <= start or data.count(b'"', begin, end) % 2:
            break
        line = data[begin:end].decode()
        for row in layouts.split_rows(line, layout.separator):
            label = next(words(cell) for cell in row.cells if cell.strip())
            is_summary = (
                _SUMMARY.fullmatch(label)
                and not any(map(_SUMMARY.fullmatch, labels))
                and DATE not in row.kinds
            )
            is_remark = (
                row.kinds == [WORD]
                and len(layout.names) > 1
                and (row.fields == 1 or layout.sample[0].kinds[0] != WORD)
            )
            if not (has_numbers and (is_summary or is_remark)):
                return end
            report.caution(f"left out a line below the table: {quoted(line)}")
        end = begin - 1
    return end


def _parse(
    body: bytes,
    layout: Layout,
    width: int,
    types: dict[int, Any],
    decimal: str | None,
    report: Report,
) -> list[Cells]:
    stream, done = io.BytesIO(body), 0
    parts: list[list[Cells]] = [[] for _ in range(width)]
    read_csv: Callable[..., Any] = pd.read_csv
    try:
        with progress_bar("Reading", len(body)) as advance:
            for chunk in read_csv(
                stream,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=range(width),
                index_col=False,
                dtype={position: kind for position, kind in types.items() if kind},
                decimal=decimal or ".",
                keep_default_na=False,
                na_values={at: [""] if types.get(at, object) else _MARKERS for at in range(width)},
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=max(1000, _CHUNK_CELLS // width),
            ):
                for position, (_, column) in enumerate(chunk.items()):
                    parts[position].append(_as_array(column, types.get(position)))
                advance(stream.tell() - done)
                done = stream.tell()
    except pd.errors.ParserError as error:
        raise report.error(_parser_message(str(error), layout.sample[0].line)) from None
    return [np.concatenate(pieces) for pieces in parts]


def _as_array(column: "pd.Series[Any]", kind: Any) -> Cells:
    if kind is None and column.dtype.kind in "iuf":
        return column.to_numpy(np.float64)
    return column.to_numpy(kind or object)


def _parser_message(message: str, lines_above: int) -> str:
    if match := re.search(r"in line (\d+), saw (\d+)", message):
        return f"line {int(match[1]) + lines_above} has {match[2]} cells, more than the header"
    if match := re.search(r"inside string starting at row (\d+)", message):
        return f"a quote that opens on line {int(match[1]) + lines_above + 1} never closes"
    return " ".join(message.split())


def _refuse_unnamed(cells: Cells, lines: NDArray[np.intp], report: Report) -> None:
    for row in np.flatnonzero(~is_empty(cells)):
        if str(cells[row]).strip():
            raise report.error(
                f"line {lines[row]} has more cells than the header has names; "
                "add the missing name, or put quotes around cells that hold the separator"
            )


def _drop_empty_rows(sheet: Sheet, body: bytes, separator: str, keep_inner: bool) -> None:
    rows = np.arange(len(sheet.lines))
    for cells in sorted(sheet.columns.values(), key=lambda cells: cells.dtype.kind != "f"):
        rows = rows[is_empty(cells if len(rows) == len(cells) else cells[rows])]
    if not len(rows):
        return
    keep = np.ones(len(sheet.lines), bool)
    keep[rows] = False
    lines = body.split(b"\n")
    if len(lines) <= len(keep) + 1:  # Rows are lines, unless a cell has a line break.
        last = np.flatnonzero(keep).max(initial=0)
        for row in rows:
            # A row of markers such as n/a is a row, though the parser made it look empty.
            has_markers = lines[row].strip(separator.encode() + b' "\t')
            keep[row] = has_markers or (keep_inner and row < last and lines[row].strip())
    sheet.keep(keep)
