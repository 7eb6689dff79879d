"""The calls to pandas' parser: a piece of the file at a time, set up from the first rows."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from tinyml.readings.report import Report
from tinyml.readings.spellings import BLANKS
from tinyml.runtime.threads import get_num_threads, run_parts
from tinyml.tables.layout.header import Layout
from tinyml.tables.layout.sample import CLOCK, DATE, NUMBER, WORD, kind_of
from tinyml.tables.layout.sections import Body
from tinyml.tables.progress import progress_bar
from tinyml.tables.values import Cells

# A piece's tokens stay in the cache, and each column's overhead is spread over many rows.
_PIECE_BYTES, _PIECE_BYTES_A_COLUMN = 2**21, 2**16
_LONGEST_TIME = "S80"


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
    body: Body,
    layout: Layout,
    types: list[str | None],
    decimal: str | None,
    report: Report,
) -> list[Cells]:
    """One column for each of `types`, and one row for each line, blank or not."""
    mark = layout.separator.encode()
    settings: dict[str, Any] = {
        "sep": r"\s+" if mark == b" " else layout.separator,
        "names": range(len(types)),
        "index_col": False,
        "decimal": decimal or ".",
        "keep_default_na": False,
        # Each marker slows the parser, so a column gets those that it turns out to have.
        "na_values": {
            at: [""] if kind else _first_markers(layout.column(at)) for at, kind in enumerate(types)
        },
        "skip_blank_lines": False,
        "low_memory": False,
    }
    is_padded = mark + b" " in body.data[body.start : body.start + 2**16]
    cuts = _cuts(body, max(_PIECE_BYTES, _PIECE_BYTES_A_COLUMN * len(types)))
    pieces: list[list[Cells]] = [[] for _ in cuts[1:]]
    waiting = iter(range(len(pieces)))
    failures: dict[int, str] = {}

    def work(_: int) -> None:
        try:
            for number in waiting:
                text = body.data[cuts[number] : cuts[number + 1]]
                # This setting halves the parser's speed, so only padded files get it.
                padded = is_padded or (b'"' in text and mark + b' "' in text)
                try:
                    pieces[number] = _parse(text, types, {**settings, "skipinitialspace": padded})
                except pd.errors.ParserError as error:
                    failures[number] = str(error)
                    return
                advance(len(text))
        finally:
            list(waiting)  # A failure or Ctrl-C here stops the other threads too.

    with progress_bar("Reading", body.end - body.start) as advance:
        run_parts(work, min(get_num_threads(), len(pieces)))
    if failures:
        above = layout.sample[0].line + body.lines_before(cuts[min(failures)])
        raise report.error(_parser_message(failures[min(failures)], above))
    columns: list[Any] = list(zip(*pieces, strict=True))
    threads = min(get_num_threads(), len(pieces))

    def join(share: int) -> None:
        columns[share::threads] = map(_joined, columns[share::threads])

    run_parts(join, threads)
    return columns


def _cuts(body: Body, size: int) -> list[int]:
    """Offsets of line starts about `size` apart, none within quotes."""
    data, checked, end = body
    cuts, quotes = [checked], 0
    while 0 < (cut := data.find(b"\n", checked + size) + 1) < end:
        if data.find(b'"', checked, cut) >= 0:
            quotes += data.count(b'"', checked, cut)
        checked = cut
        if quotes % 2 == 0:
            cuts.append(cut)
    return [*cuts, end]


def _parse(
    text: bytes, types: list[str | None], settings: dict[str, Any], is_retry: bool = False
) -> list[Cells]:
    """Parse one piece, and again if a time was cut or a new marker kept numbers as text."""
    read_csv: Callable[..., pd.DataFrame] = pd.read_csv
    dtype = {position: kind for position, kind in enumerate(types) if kind}
    markers = settings["na_values"]
    used = dict(markers)
    frame = read_csv(io.BytesIO(text), dtype=dtype, **{**settings, "na_values": used})
    columns: list[Cells] = []
    is_settled = True
    for position, (kind, (_, column)) in enumerate(zip(types, frame.items(), strict=True)):
        if kind == "category":
            labels = column.cat.categories.astype(object)
            columns.append(pd.Categorical.from_codes(column.cat.codes.to_numpy(), labels))
        elif kind is None and column.dtype.kind in "iuf":
            columns.append(column.to_numpy())
        elif kind is None:
            columns.append(column.to_numpy(object))
            # The other pieces start from these too.
            markers[position] = _markers(columns[-1], markers[position])
            is_settled &= is_retry or len(markers[position]) == len(used[position])
        else:
            cells = np.ascontiguousarray(column.to_numpy(), kind)
            size = cells.dtype.itemsize
            if (
                kind[0] == "S"
                and kind != _LONGEST_TIME
                and cells.view(np.uint8)[size - 1 :: size].any()
            ):
                return _parse(text, [_LONGEST_TIME if k == kind else k for k in types], settings)
            columns.append(cells)
    return columns if is_settled else _parse(text, types, settings, is_retry=True)


def _markers(cells: Iterable[Any], known: Iterable[str]) -> list[str]:
    """`known`, and the cells that would be missing even if the column turned out to be text."""
    words = {cell for cell in cells if isinstance(cell, str) and not cell[-1:].isdigit()}
    return list({"", *known, *(word for word in words if word.strip().casefold() in BLANKS)})


def _first_markers(sample: list[str]) -> list[str]:
    return _markers(sample, {"-", "--", "---"}.intersection(sample))


def _joined(parts: tuple[Any, ...]) -> Cells:
    if isinstance(parts[0], pd.Categorical):
        return union_categoricals(list(parts))
    are_numbers = all(part.dtype.kind in "iuf" for part in parts)
    return np.concatenate(parts, dtype=np.float64 if are_numbers else None)


def _parser_message(message: str, lines_above: int) -> str:
    if match := re.search(r"in line (\d+), saw (\d+)", message):
        return f"line {int(match[1]) + lines_above} has {match[2]} cells, more than the header"
    if match := re.search(r"inside string starting at row (\d+)", message):
        return f"a quote that opens on line {int(match[1]) + lines_above + 1} never closes"
    return " ".join(message.split())
