"""The call to pandas' parser, on a piece of the table at a time."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from tinyml.readings.report import Report, quoted
from tinyml.readings.spellings import BLANKS, decimal_shown, thousands_shown
from tinyml.runtime.threads import get_num_threads, run_parts
from tinyml.tables.layout.sample import CLOCK, DATE, NUMBER, WORD, kind_of, split_rows
from tinyml.tables.layout.sections import Table
from tinyml.tables.progress import progress_bar
from tinyml.tables.values import Cells, Decimal

Types = list[str | None]

MAX_CELLS = 400_000_000
# A piece's tokens stay in the cache, and each column's overhead is spread over many rows.
_PIECE, _PIECE_A_COLUMN = 2**22, 2**16
_LONGEST_TIME = "S80"
# Other spellings of a missing cell only make their column slower to read.
_SETTINGS: dict[str, Any] = {
    "na_values": list({"NaN", *BLANKS, *map(str.upper, BLANKS)}), "keep_default_na": False,
    "index_col": False, "skip_blank_lines": False, "low_memory": False,
}  # fmt: skip


def parse_table(
    table: Table, names: list[str], as_typed: set[str | None], given: str | None, report: Report
) -> tuple[list[Cells], dict[str, Decimal]]:
    """The columns, with spare ones for cells beyond the header, and their decimal marks."""
    width = max(len(names), *(row.fields for row in table.layout.sample)) + (not table.is_trial)
    if table.end * width > MAX_CELLS and table.text.count("\n") * width > MAX_CELLS:
        raise report.error(f"the table is over the limit of {MAX_CELLS:,} cells; split it")
    samples = {name: table.layout.column(position) for position, name in enumerate(names)}
    types = {name: _column_type(cells, name in as_typed) for name, cells in samples.items()}
    numeric = [name for name in names if types[name] is None]
    some = [cell for name in numeric for cell in samples[name][: 600 // len(numeric) + 1]]
    mark, own_marks = given or decimal_shown(some), {}
    for name in () if given else numeric:
        if (thousands := thousands_shown(samples[name])) and thousands != mark:
            report.caution(f"{quoted(name)}: {thousands!r} separates thousands; or give --decimal")
            types[name], own_marks[name] = "object", Decimal("," if thousands == "." else ".", True)
    all_types = [*types.values(), *["S2"] * (width - len(names))]
    columns = _in_pieces(table, all_types, mark, report)
    if mark is None:  # Decimal commas may start below the sample.
        words = (pd.unique(c)[:2000] for c in columns if c.dtype == object)
        mark = decimal_shown([cell for cells in words for cell in cells if isinstance(cell, str)])
        columns = _in_pieces(table, all_types, mark, report) if mark == "," else columns
    return columns, dict.fromkeys(names, Decimal(mark, bool(given))) | own_marks


def _column_type(sample: list[str], as_typed: bool) -> str | None:
    """How the parser is to deliver a column. None lets it try for numbers."""
    kinds = Counter(map(kind_of, sample[:: len(sample) // 40 + 1]))
    if not as_typed and kinds[DATE] + kinds[CLOCK] > kinds[WORD] + kinds[NUMBER]:
        # Bytes cost no Python objects. A last byte that is filled shows that a cell was cut.
        return f"S{min(80, max(len(cell.encode()) for cell in sample) // 8 * 8 + 8)}"
    if as_typed or kinds[WORD] > kinds[NUMBER]:
        return "category" if 2 * len(set(sample)) < len(sample) else "object"
    return None


def _in_pieces(table: Table, types: Types, decimal: str | None, report: Report) -> list[Cells]:
    """One column for each of `types`, and one row for each line, blank or not."""
    mark, cuts = table.layout.separator, _cuts(table, len(types))
    is_padded = mark + " " in table.text[table.start : table.start + 2**16]
    settings = _SETTINGS | {"sep": r"\s+" if mark == " " else mark, "decimal": decimal or "."}
    pieces: list[list[Cells]] = [[] for _ in cuts[1:]]
    waiting = iter(range(len(pieces)))

    def work(_: int) -> None:
        try:
            for number in waiting:
                text = table.text[cuts[number] : cuts[number + 1]]
                # This setting halves the parser's speed, so only padded files get it.
                padded = is_padded or ('"' in text and mark + ' "' in text)
                pieces[number] = _parse(text.encode(), types, skipinitialspace=padded, **settings)
                advance(len(text))
        except pd.errors.ParserError as error:
            above = table.text.count("\n", table.start, cuts[number])
            raise report.error(_in_plain_words(str(error), table, above)) from None
        finally:
            list(waiting)  # A failure or Ctrl-C here stops the other threads too.

    with progress_bar("Reading", table.end - table.start) as advance:
        run_parts(work, min(get_num_threads(), len(pieces)))
    return [joined(parts) for parts in zip(*pieces, strict=True)]


def _cuts(table: Table, columns: int) -> list[int]:
    """Line starts a piece apart: none in quotes, nor at a long row, which pandas would clip."""
    text, checked, size = table.text, table.start, max(_PIECE, _PIECE_A_COLUMN * columns)
    cuts, quotes, mark = [checked], 0, table.layout.separator
    while 0 < (cut := text.find("\n", checked + size) + 1) < table.end:
        quotes += text.count('"', checked, cut) if text.find('"', checked, cut) >= 0 else 0
        line, checked = text[cut : text.find("\n", cut) + 1 or table.end], cut
        if quotes % 2 == 0 and all(row.fields <= columns for row in split_rows(line, mark)):
            cuts.append(cut)
    return [*cuts, table.end]


def _parse(text: bytes, types: Types, **settings: Any) -> list[Cells]:
    dtype: Any = {position: kind for position, kind in enumerate(types) if kind}
    frame = pd.read_csv(io.BytesIO(text), names=range(len(types)), dtype=dtype, **settings)
    columns: list[Cells] = []
    for kind, (_, column) in zip(types, frame.items(), strict=True):
        if kind == "category":
            labels = column.cat.categories.astype(object)
            columns.append(pd.Categorical.from_codes(column.cat.codes.to_numpy(), labels))
        elif kind is None or kind == "object":
            columns.append(column.to_numpy(None if column.dtype.kind in "iuf" else object))
        else:
            columns.append(cells := np.ascontiguousarray(column.to_numpy(), kind))
            last_bytes = cells.view(np.uint8)[cells.itemsize - 1 :: cells.itemsize]
            if kind != _LONGEST_TIME and last_bytes.any():
                return _parse(text, [_LONGEST_TIME if k == kind else k for k in types], **settings)
    return columns


def joined(parts: Sequence[Cells]) -> Cells:
    """One column from its pieces, which are objects in the end if they differ in type."""
    if all(isinstance(part, pd.Categorical) for part in parts):
        return union_categoricals(list(parts))
    kinds = {part.dtype.kind for part in parts}
    if kinds <= set("iuf") or kinds == {"S"}:
        return np.concatenate(parts, dtype=None if kinds == {"S"} else np.float64)
    return np.concatenate([np.asarray(decoded(part), object) for part in parts])


def decoded(cells: Cells) -> Cells:
    if cells.dtype.kind != "S":
        return cells
    codes, spellings = pd.factorize(cells.astype(object))
    return np.array([cell.decode(errors="replace") for cell in spellings], object)[codes]


def _in_plain_words(message: str, table: Table, above: int) -> str:
    if match := re.search(r"in line (\d+), saw (\d+)", message):
        return f"line {table.lines(above + int(match[1]))[-1]} has {match[2]} cells, too many"
    if match := re.search(r"inside string starting at row (\d+)", message):
        return f"a quote that opens on line {table.lines(above + int(match[1]) + 1)[-1]} stays open"
    return " ".join(message.split())
