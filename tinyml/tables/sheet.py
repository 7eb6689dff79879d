"""The cells of one file, a column at a time."""

import os
import re
from collections import ChainMap, Counter
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import find_column, match_column
from tinyml.readings.report import Report, count, quoted
from tinyml.readings.units import split_unit
from tinyml.tables.layout.aligned import by_position
from tinyml.tables.layout.header import find_layout
from tinyml.tables.layout.sample import SEPARATORS
from tinyml.tables.layout.sections import Table, split_tables, whole_table, without_spliced_rows
from tinyml.tables.options import Options as Options
from tinyml.tables.parsing import MAX_CELLS, decoded, joined, parse_table
from tinyml.tables.sources import FilePath, open_source
from tinyml.tables.values import Cells, Decimal, Values, read_values

# The column for tables' titles, and its name where they speak of a sensor or a place.
TITLE, TAG = "table title", "tag"
_TAG_LINE = re.compile(r"\W*(tag|name|sensor|point|channel|device|station|room|location)", re.I)
_ZONE_LINE = re.compile(r"\W*time ?zone\W*\S+|(UTC|GMT)\b.*", re.IGNORECASE)


@dataclass
class Sheet:
    """Columns of times are bytes, columns of plain numbers floats, and the rest objects."""

    columns: dict[str, Cells]
    lines: NDArray[np.intp]  # of each row in the file, counted from 1
    decimals: dict[str, Decimal]
    units: dict[str, str]  # "" where none is known
    aliases: dict[str, str]  # the header's names, where a key above it gave others
    report: Report
    path: str = ""
    day_zero: int | None = None  # in a workbook, the year from which days are counted
    zone_note: str = ""  # a line by the header that gives the zone

    def find(self, name: str) -> str:
        """The column that a user means by `name`."""
        alias = None if name in self.columns else match_column(name, self.aliases)
        return self.aliases[alias] if alias else find_column(name, self.columns, self.report.source)

    def values(self, name: str) -> Values:
        """The column with its type. A unit that its cells show goes into `units`."""
        hints = self.decimals[name], self.units[name]
        values, self.units[name] = read_values(self.cells(name), *hints, name, self.report)
        return values

    def cells(self, name: str) -> Cells:
        return decoded(self.columns[name])

    def add(self, name: str, cells: Cells, decimal: Decimal) -> None:
        self.columns[name], self.decimals[name], self.units[name] = cells, decimal, ""

    def keep(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> None:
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
    report = report.about(os.fspath(path))
    content, form, day_zero = open_source(path, options.encoding, options.sheet, report)
    layout = find_layout(content, "\t" if day_zero else None, expected, report)
    as_typed = [*text, options.time] if options.time and options.time_format else text
    whole, trial = whole_table(content, layout, report), Report()
    # A search for lines that are no rows would add a third to the time, so the parser goes first.
    try:
        sheet = _parsed(whole, as_typed, options.decimal, trial)
    except ValueError:
        sheet, whole = None, without_spliced_rows(whole, report)
    if sheet and _has_rows_alone(sheet):
        for line in trial.lines:
            (report.caution if line in trial.cautions else report.note)(line)
    else:
        tables = split_tables(whole, keep_empty, report)
        sheet = _stacked([_parsed(t, as_typed, options.decimal, report) for t in tables], tables)
    if not sheet.columns:
        raise report.error("the file holds no values")
    form += "" if day_zero else f", {SEPARATORS[layout.separator]}"
    form += ", decimal commas" if Decimal(",", False) in sheet.decimals.values() else ""
    report.note(f"{count(len(sheet.lines), 'row')}, {count(len(sheet.columns), 'column')} ({form})")
    notes = [*(row.text for row in layout.above), *layout.heading[1:]]
    zone = next(filter(_ZONE_LINE.fullmatch, notes), "")
    return replace(sheet, report=report, path=os.fspath(path), day_zero=day_zero, zone_note=zone)


def is_empty(cells: Cells) -> NDArray[np.bool_]:
    return np.asarray(cells == b"" if cells.dtype.kind == "S" else pd.isna(cells))


def _has_rows_alone(sheet: Sheet) -> bool:
    """Whether every line has a time that starts with digits, or with no times, some number."""
    if times := [cells for cells in sheet.columns.values() if cells.dtype.kind == "S"]:
        starts = times[0].astype("S2").view(np.uint8)
        return bool(starts[::2].min() >= ord("0") and starts.max() <= ord(":"))
    numbers = [cells for cells in sheet.columns.values() if cells.dtype.kind == "f"]
    return bool(numbers) and not np.all([np.isnan(cells) for cells in numbers], axis=0).any()


def _parsed(table: Table, as_typed: Collection[str], decimal: str | None, report: Report) -> Sheet:
    layout, names = table.layout, _unique_names(table.layout.names, report)
    texts = {match_column(layout.aliases.get(name, name), names) for name in as_typed}
    columns, decimals = parse_table(table, names, texts, decimal, report)
    last = max((at for at, name in enumerate(layout.names) if name), default=len(names) - 1)
    if is_empty(columns[last]).any():
        if layout.separator == " " and (aligned := by_position(table)):
            report.note("read the columns by their position in the line")
            return _parsed(aligned, as_typed, decimal, report)
        _note_short_rows(table, last + 1, len(columns[0]), report)
    lines = table.lines(len(columns[0]))
    for cells in columns[len(names) :]:
        if rows := [row for row in np.flatnonzero(cells != b"") if cells[row].strip()]:
            raise report.error(
                f"line {lines[rows[0]]} has more cells than the header has names; "
                "add the missing name, or put quotes around cells that hold the separator"
            )
    given = zip(names, layout.names, columns, strict=False)
    kept = {name: cells for name, is_named, cells in given if is_named or not is_empty(cells).all()}
    units = {name: layout.units.get(name) or split_unit(name)[1] for name in names}
    return Sheet(kept, lines, decimals, units, layout.aliases, report)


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


def _note_short_rows(table: Table, cells: int, rows: int, report: Report) -> None:
    mark, text = table.layout.separator, table.text
    fields = max(cells, table.layout.sample[0].fields)
    if mark != " " and text.count(mark, table.start, table.end) == rows * (fields - 1):
        return
    lines = text[table.start : table.end].split("\n")
    sizes = (len(line.split()) if mark == " " else line.count(mark) + 1 for line in lines)
    short = [row for row, size in enumerate(sizes) if size < cells]
    if short and len(lines) == rows:  # Or else they are parts of a cell with a line break.
        # Where many rows are short and many are not, the writer leaves out empty last cells.
        (report.note if 0.1 < len(short) / rows < 0.9 else report.caution)(
            f"{count(len(short), 'row')} with fewer cells than the header, the first on line "
            f"{table.lines(short[0] + 1)[-1]}: the last columns are read as missing"
        )


def _stacked(sheets: list[Sheet], tables: list[Table]) -> Sheet:
    """One file's tables as one, matched by their columns' names."""
    whole, sizes = sheets[0], [len(sheet.lines) for sheet in sheets]
    kinds = {name: cells.dtype.kind for sheet in sheets for name, cells in sheet.columns.items()}
    if sum(sizes) * len(kinds) > MAX_CELLS:
        raise whole.report.error(f"the tables have over {MAX_CELLS:,} cells; split the file")
    for name, kind in kinds.items() if sheets[1:] else ():
        blanks = (np.broadcast_to(b"" if kind == "S" else np.nan, size) for size in sizes)
        whole.columns[name] = joined([s.columns.get(name, next(blanks)) for s in sheets])
    whole.lines = np.concatenate([sheet.lines for sheet in sheets])
    whole.decimals = dict(ChainMap(*(sheet.decimals for sheet in sheets)))
    whole.units = dict(ChainMap(*(sheet.units for sheet in sheets)))

    # A table's label is the words of its title that the others lack.
    titles = list(dict.fromkeys(run.title for table in tables for run in table.runs))
    words = [re.findall(r"[^\s=:,;#\[\]]+", " ".join(title)) for title in titles]
    shared = set(words[0]).intersection(*words)
    labels = np.array([" ".join(w for w in own if w not in shared) for own in words], object)
    differing = set().union(*titles) - set(titles[0]).intersection(*titles)
    is_tag = all(map(_TAG_LINE.match, differing)) and TAG not in kinds
    if all(labels) and (is_tag or re.search(r"[^\W\d]", "".join(labels))):
        place = {title: at for at, title in enumerate(titles)}
        of_runs = ([place[run.title] for run in table.runs] for table in tables)
        codes = np.concatenate(list(map(Table.for_rows, tables, of_runs, sizes)))
        whole.add(TAG if is_tag else TITLE, labels[codes], Decimal(".", True))
    return whole
