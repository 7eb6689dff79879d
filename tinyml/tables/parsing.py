"""The call to pandas' parser, on a piece of the table at a time."""

import io
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from tinyml.readings.report import Report
from tinyml.readings.spellings import BLANKS
from tinyml.runtime.threads import get_num_threads, run_parts
from tinyml.tables.layout.sample import CLOCK, DATE, NUMBER, WORD, kind_of
from tinyml.tables.layout.sections import Table
from tinyml.tables.progress import progress_bar
from tinyml.tables.values import Cells

# A piece's tokens stay in the cache, and each column's overhead is spread over many rows.
_PIECE_BYTES, _PIECE_BYTES_A_COLUMN = 2**21, 2**16
_LONGEST_TIME = "S80"
# Other spellings of a missing cell only make their column slower to read.
_MARKERS = list({"NaN", *BLANKS, *map(str.upper, BLANKS)})


def column_type(sample: list[str], as_typed: bool) -> str | None:
    """How the parser is to deliver a column. None lets it try for numbers."""
    kinds = Counter(map(kind_of, sample[:: len(sample) // 40 + 1]))
    if not as_typed and kinds[DATE] + kinds[CLOCK] > kinds[WORD] + kinds[NUMBER]:
        # Bytes cost no Python objects. A last byte that is filled shows that a cell was cut.
        return f"S{min(80, max(len(cell.encode()) for cell in sample) // 8 * 8 + 8)}"
    if as_typed or kinds[WORD] > kinds[NUMBER]:
        return "category" if 2 * len(set(sample)) < len(sample) else "object"
    return None


def parse_columns(
    table: Table, types: list[str | None], decimal: str | None, report: Report
) -> list[Cells]:
    """One column for each of `types`, and one row for each line, blank or not."""
    mark, cuts = table.layout.separator, _cuts(table, len(types))
    is_padded = mark + " " in table.text[table.start : table.start + 2**16]
    pieces: list[list[Cells]] = [[] for _ in cuts[1:]]
    waiting = iter(range(len(pieces)))

    def work(_: int) -> None:
        try:
            for number in waiting:
                text = table.text[cuts[number] : cuts[number + 1]]
                pieces[number] = _parse(
                    text.encode(),
                    types,
                    sep=r"\s+" if mark == " " else mark,
                    decimal=decimal or ".",
                    # This setting halves the parser's speed, so only padded files get it.
                    skipinitialspace=is_padded or ('"' in text and mark + ' "' in text),
                )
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
    """Offsets of line starts, a piece apart, none within quotes."""
    text, checked, size = (
        table.text,
        table.start,
        max(_PIECE_BYTES, _PIECE_BYTES_A_COLUMN * columns),
    )
    cuts, quotes = [checked], 0
    while 0 < (cut := text.find("\n", checked + size) + 1) < table.end:
        if text.find('"', checked, cut) >= 0:
            quotes += text.count('"', checked, cut)
        checked = cut
        if quotes % 2 == 0:
            cuts.append(cut)
    return [*cuts, table.end]


def _parse(text: bytes, types: list[str | None], **settings: Any) -> list[Cells]:
    read_csv: Callable[..., pd.DataFrame] = pd.read_csv
    frame = read_csv(
        io.BytesIO(text),
        names=range(len(types)),
        dtype={position: kind for position, kind in enumerate(types) if kind},
        index_col=False,
        keep_default_na=False,
        na_values=_MARKERS,
        skip_blank_lines=False,
        low_memory=False,
        **settings,
    )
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


def joined(parts: tuple[Cells, ...]) -> Cells:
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
        line = table.lines(above + int(match[1]))[-1]
        return f"line {line} has {match[2]} cells, more than the header"
    if match := re.search(r"inside string starting at row (\d+)", message):
        return (
            f"a quote that opens on line {table.lines(above + int(match[1]) + 1)[-1]} never closes"
        )
    return " ".join(message.split())
