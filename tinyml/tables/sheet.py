"""The cells of one file, a column at a time."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import match_column
from tinyml.readings.report import Report, count, quoted
from tinyml.readings.spellings import decimal_shown, thousands_shown
from tinyml.tables.layout import sections as trimming
from tinyml.tables.layout.header import Layout, find_layout
from tinyml.tables.layout.sample import SEPARATORS
from tinyml.tables.parsing import column_type, parse_columns
from tinyml.tables.sources import FilePath, open_source
from tinyml.tables.times.zones import named_zone
from tinyml.tables.values import Cells, Values, read_values

MAX_CELLS = 400_000_000


@dataclass(frozen=True)
class Options:
    time: str | None = None
    timezone: tzinfo | None = None
    time_format: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    sheet: str | None = None

    @classmethod
    def given(cls, timezone: str | tzinfo | None = None, warn: bool = False, **rest: Any) -> Self:
        """From the readers' keyword arguments."""
        return cls(timezone=None if timezone is None else named_zone(timezone), **rest)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")


@dataclass
class Sheet:
    """Columns of times are bytes, columns of plain numbers floats, and the rest objects."""

    path: str
    columns: dict[str, Cells]
    lines: NDArray[np.intp]  # of each row in the file, counted from 1
    decimals: dict[str, str | None]  # each column's mark, if anything has shown one
    report: Report

    def values(self, name: str) -> Values:
        return read_values(self.cells(name), self.decimals[name], self.report.about(quoted(name)))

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
    expected: Collection[str] = (),
    keep_empty: bool = False,
) -> Sheet:
    """Columns named in `text` stay as typed, and names in `expected` help to find the header.

    `keep_empty` keeps rows of bare separators, unless they come last.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected the path of a file, not {type(path).__name__}")
    name = os.fspath(path)
    report = report.about(name)
    source = open_source(path, options.encoding, options.sheet, report)
    data = source.text
    if b"\r" in data:
        data = _with_unix_lines(data)
    layout = find_layout(data, "\t" if source.is_workbook else None, expected, report)
    names = _unique_names(layout.names, report)
    as_typed = [*text, options.time] if options.time and options.time_format else text
    body = trimming.table_body(data, layout, report)
    columns, decimals = _read_columns(
        body, layout, names, {match_column(wanted, names) for wanted in as_typed}, options, report
    )

    lines = np.arange(len(columns[0])) + layout.sample[0].line + 1
    for cells in columns[len(names) :]:
        _refuse_unnamed(cells, lines, report)
    sheet = Sheet(name, {}, lines, decimals, report)
    for column, given, cells in zip(names, layout.names, columns, strict=False):
        if given or not is_empty(cells).all():
            sheet.columns[column] = cells
    if not sheet.columns:
        raise report.error("the file holds no values")
    _check_rows(sheet, body, layout, keep_empty)
    form = "" if source.is_workbook else f", {SEPARATORS[layout.separator]}"
    form += ", decimal commas" if Counter(decimals.values()).most_common(1)[0][0] == "," else ""
    size = f"{count(len(sheet.lines), 'row')}, {count(len(sheet.columns), 'column')}"
    report.note(f"{size} ({source.description}{form})")
    return sheet


def _read_columns(
    body: trimming.Body,
    layout: Layout,
    names: list[str],
    as_typed: set[str | None],
    options: Options,
    report: Report,
) -> tuple[list[Cells], dict[str, str | None]]:
    """The columns, with a spare one to catch cells beyond the header, and their decimal marks."""
    width = max(len(names), *(row.fields for row in layout.sample)) + 1
    if len(body.data) * width > MAX_CELLS and body.lines_before(body.end) * width > MAX_CELLS:
        raise report.error(f"the table is over the limit of {MAX_CELLS:,} cells; split it")
    samples = [layout.column(position) for position in range(len(names))]
    types = [
        column_type(cells, name in as_typed) for name, cells in zip(names, samples, strict=True)
    ]
    own_marks: dict[str, str | None] = {}
    for position, name in enumerate(names):
        if not (options.decimal or types[position]) and (
            mark := thousands_shown(samples[position])
        ):
            report.caution(f"{quoted(name)}: {mark!r} separates thousands; else give --decimal")
            types[position], own_marks[name] = "object", "," if mark == "." else "."
    numeric = [position for position, kind in enumerate(types) if kind is None]
    decimal = options.decimal or decimal_shown(
        [cell for at in numeric for cell in samples[at][: 600 // len(numeric) + 1]]
    )
    types += ["S2"] * (width - len(names))
    columns = parse_columns(body, layout, types, decimal, report)
    if decimal is None:
        texts = (pd.unique(columns[at]) for at in numeric if columns[at].dtype.kind == "O")
        decimal = decimal_shown([c for cells in texts for c in cells[:2000] if isinstance(c, str)])
        if decimal == ",":
            columns = parse_columns(body, layout, types, decimal, report)
    return columns, {name: own_marks.get(name, decimal) for name in names}


def is_empty(cells: Cells) -> NDArray[np.bool_]:
    return np.asarray(cells == b"" if cells.dtype.kind == "S" else pd.isna(cells))


def _with_unix_lines(data: bytes) -> bytes:
    codes = np.frombuffer(data, np.uint8)
    is_return = codes == ord("\r")
    if np.count_nonzero(is_return) == np.count_nonzero(is_return[:-1] & (codes[1:] == ord("\n"))):
        return data.replace(b"\r", b"")  # Several times faster than replacing pairs.
    return data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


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


def _refuse_unnamed(cells: Cells, lines: NDArray[np.intp], report: Report) -> None:
    for row in np.flatnonzero(cells.view(np.uint8)[:: cells.dtype.itemsize]):
        if cells[row].strip():
            raise report.error(
                f"line {lines[row]} has more cells than the header has names; "
                "add the missing name, or put quotes around cells that hold the separator"
            )


def _check_rows(sheet: Sheet, body: trimming.Body, layout: Layout, keep_empty: bool) -> None:
    """Drop the empty rows, and report the short ones."""
    *others, last = sheet.columns.values()
    empty = open_ended = np.flatnonzero(is_empty(last))
    for cells in others[1:]:
        empty = empty[is_empty(cells[empty])]
    for cells in others[:1]:  # A line of spaces leaves them in its first cell.
        is_blank = [isinstance(cell, str | bytes) and cell.isspace() for cell in cells[empty]]
        empty = empty[is_empty(cells[empty]) | np.array(is_blank, bool)]
    trimming.note_short_rows(np.setdiff1d(open_ended, empty, True), body, layout, sheet.report)
    if len(empty):
        sheet.keep(trimming.real_rows(empty, len(last), body, layout.separator, keep_empty))
    if not len(sheet.lines):
        raise sheet.report.error("the file has a header but no rows")
