"""The cells of one file, a column at a time."""

import os
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import find_column, match_column
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.spellings import decimal_shown, thousands_shown
from tinyml.readings.units import split_unit
from tinyml.tables.layout.aligned import by_position
from tinyml.tables.layout.header import find_layout
from tinyml.tables.layout.sample import SEPARATORS
from tinyml.tables.layout.sections import Table, split_tables, whole_table
from tinyml.tables.options import Options as Options
from tinyml.tables.parsing import column_type, decoded, joined, parse_columns
from tinyml.tables.sources import FilePath, open_source
from tinyml.tables.values import Cells, Decimal, Values, read_values

MAX_CELLS = 400_000_000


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
    # Where they differ: each row's title, as a place in the list of them.
    title_codes: NDArray[np.intp] | None = None
    titles: list[tuple[str, ...]] = field(default_factory=list)

    def find(self, name: str) -> str:
        """The column that a user means by `name`."""
        alias = None if name in self.columns else match_column(name, self.aliases)
        return self.aliases[alias] if alias else find_column(name, self.columns, self.report.source)

    def values(self, name: str) -> Values:
        """The column with its type. A unit that its cells show goes into `units`."""
        values, self.units[name] = read_values(
            self.cells(name), self.decimals[name], self.units[name], name, self.report
        )
        return values

    def cells(self, name: str) -> Cells:
        return decoded(self.columns[name])

    def keep(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> None:
        self.columns = {name: cells[rows] for name, cells in self.columns.items()}
        self.lines = self.lines[rows]
        self.title_codes = None if self.title_codes is None else self.title_codes[rows]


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
    source = open_source(path, options.encoding, options.sheet, report)
    layout = find_layout(source.text, "\t" if source.day_zero else None, expected, report)
    as_typed = [*text, options.time] if options.time and options.time_format else text
    tables = [whole_table(source.text, layout, report)]
    # A search for lines that are no rows would add a third to the time, so the parser goes first.
    sheet = _plain_sheet(tables[0], as_typed, options.decimal, report)
    if sheet is None:
        tables = split_tables(tables[0], keep_empty, report)
        sheet = _stacked(tables, [_parsed(t, as_typed, options.decimal, report) for t in tables])
    if not sheet.columns:
        raise report.error("the file holds no values")
    sheet.path, sheet.day_zero = os.fspath(path), source.day_zero
    form = "" if source.day_zero else f", {SEPARATORS[layout.separator]}"
    marks = Counter(decimal.mark for decimal in sheet.decimals.values())
    form += ", decimal commas" if marks.most_common(1)[0][0] == "," else ""
    size = f"{count(len(sheet.lines), 'row')}, {count(len(sheet.columns), 'column')}"
    report.note(f"{size} ({source.description}{form})")
    return sheet


def is_empty(cells: Cells) -> NDArray[np.bool_]:
    return np.asarray(cells == b"" if cells.dtype.kind == "S" else pd.isna(cells))


def _plain_sheet(
    table: Table, as_typed: Collection[str], decimal: str | None, report: Report
) -> Sheet | None:
    """The sheet, if every line turns out to have a time, or else a number."""
    trial = Report()
    try:
        sheet = _parsed(table, as_typed, decimal, trial)
    except ValueError:
        return None
    times = [cells for cells in sheet.columns.values() if cells.dtype.kind == "S"]
    numbers = [cells for cells in sheet.columns.values() if cells.dtype.kind == "f"]
    if times:
        first, second = (times[0].view(np.uint8)[at :: times[0].itemsize] for at in (0, 1))
        if first.min() < ord("0") or max(first.max(), second.max()) > ord(":"):
            return None
    else:
        numberless = np.flatnonzero(np.isnan(numbers[0])) if numbers else np.zeros(1, np.intp)
        for cells in numbers[1:]:
            numberless = numberless[np.isnan(cells[numberless])]
        if len(numberless):
            return None
    for line in trial.lines:
        (report.caution if line in trial.cautions else report.note)(line)
    sheet.report = report
    return sheet


def _parsed(table: Table, as_typed: Collection[str], given: str | None, report: Report) -> Sheet:
    layout = table.layout
    names = _unique_names(layout.names, report)
    # A spare column catches cells beyond the header.
    width = max(len(names), *(row.fields for row in layout.sample)) + 1
    if table.end * width > MAX_CELLS and table.text.count("\n") * width > MAX_CELLS:
        raise report.error(f"the table is over the limit of {MAX_CELLS:,} cells; split it")
    texts = {match_column(layout.aliases.get(name, name), names) for name in as_typed}
    samples = {name: layout.column(position) for position, name in enumerate(names)}
    types = {name: column_type(cells, name in texts) for name, cells in samples.items()}
    decimals = {}
    for name, cells in samples.items():
        if not (given or types[name]) and (mark := thousands_shown(cells)):
            report.caution(f"{quoted(name)}: {mark!r} separates thousands; else give --decimal")
            types[name], decimals[name] = "object", Decimal("," if mark == "." else ".", True)
    numeric = [name for name in names if types[name] is None]
    shown = given or decimal_shown(
        [c for n in numeric for c in samples[n][: 600 // len(numeric) + 1]]
    )
    all_types = [*types.values(), *["S2"] * (width - len(names))]
    columns = parse_columns(table, all_types, shown, report)
    if shown is None:  # Decimal commas may start below the sample.
        words = (pd.unique(c)[:2000] for c in columns if c.dtype == object)
        shown = decimal_shown([cell for cells in words for cell in cells if isinstance(cell, str)])
        if shown == ",":
            columns = parse_columns(table, all_types, shown, report)

    named = max((at for at, name in enumerate(layout.names) if name), default=len(names) - 1)
    if is_empty(columns[named]).any():
        if layout.separator == " " and (aligned := by_position(table)):
            report.note("read the columns by their position in the line")
            return _parsed(aligned, as_typed, given, report)
        _note_short_rows(table, named + 1, len(columns[0]), report)
    lines = table.lines(len(columns[0]))
    for cells in columns[len(names) :]:
        for row in np.flatnonzero(cells.view(np.uint8)[:: cells.itemsize]):
            if cells[row].strip():
                raise report.error(
                    f"line {lines[row]} has more cells than the header has names; "
                    "add the missing name, or put quotes around cells that hold the separator"
                )
    kept = zip(names, layout.names, columns, strict=False)
    return Sheet(
        {name: cells for name, has_name, cells in kept if has_name or not is_empty(cells).all()},
        lines,
        {name: decimals.get(name, Decimal(shown, bool(given))) for name in names},
        {name: layout.units.get(at) or split_unit(name)[1] for at, name in enumerate(names)},
        layout.aliases,
        report,
    )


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


def _stacked(tables: list[Table], sheets: list[Sheet]) -> Sheet:
    """The sheets of one file's tables as one, matched by their columns' names."""
    whole, sizes = sheets[0], [len(sheet.lines) for sheet in sheets]
    runs = [run for table in tables for run in table.runs]
    titles = {title: at for at, title in enumerate(dict.fromkeys(run.title for run in runs))}
    if len(titles) > 1:
        lengths = np.concatenate(list(map(Table.run_lengths, tables, sizes)))
        whole.titles = list(titles)
        whole.title_codes = np.repeat([titles[run.title] for run in runs], lengths)
    if len(sheets) == 1:
        return whole
    kinds: dict[str, Cells] = {}
    for sheet in sheets:
        times, own = (
            [n for n in each if each[n].dtype.kind == "S"] for each in (kinds, sheet.columns)
        )
        if len(times) == len(own) and set(times).isdisjoint(own):  # As `Time` and `Timestamp`.
            renamed = dict(zip(own, times, strict=True))
            sheet.columns = {renamed.get(name, name): c for name, c in sheet.columns.items()}
        for name, unit in sheet.units.items():
            if whole.units.setdefault(name, unit) != unit:
                units = listed([whole.units[name], unit])
                raise whole.report.error(f"{quoted(name)} has the units {units}; split the file")
        kinds = kinds | sheet.columns
        whole.decimals = sheet.decimals | whole.decimals
    if sum(sizes) * len(kinds) > MAX_CELLS:
        raise whole.report.error(
            f"the tables are over the limit of {MAX_CELLS:,} cells; split them"
        )

    def part(sheet: Sheet, name: str) -> Cells:
        if name in sheet.columns:
            return sheet.columns[name]
        return np.full(len(sheet.lines), b"" if kinds[name].dtype.kind == "S" else np.nan)

    whole.columns = {name: joined(tuple(part(sheet, name) for sheet in sheets)) for name in kinds}
    whole.lines = np.concatenate([sheet.lines for sheet in sheets])
    return whole
