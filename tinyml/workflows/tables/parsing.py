"""The call to pandas' parser, with settings chosen from the first rows."""

import io
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from tinyml.workflows.tables.layout import CLOCK, DATE, NUMBER, WORD, Layout, kind_of
from tinyml.workflows.tables.progress import progress_bar
from tinyml.workflows.tables.report import Report
from tinyml.workflows.tables.spellings import BLANKS, GAPS
from tinyml.workflows.tables.values import Cells

_CHUNK_CELLS = 500_000
_MARKERS = sorted(
    {spell(word) for word in BLANKS | GAPS for spell in (str.lower, str.upper, str.title)}
    - {"inf", "Inf", "INF"}
    | {"NaN"}
)


def column_type(sample: list[str]) -> Any:
    """How the parser is to deliver a column. None lets it try for numbers."""
    sample = sample[:: len(sample) // 40 + 1]
    kinds = Counter(map(kind_of, sample))
    if kinds[DATE] + kinds[CLOCK] > kinds[WORD] + kinds[NUMBER]:
        # Bytes cost no Python objects. The margin is for longer spellings further down.
        longest = max(len(cell.encode()) for cell in sample if kind_of(cell) in (DATE, CLOCK))
        return f"S{(longest + 28) // 8 * 8}"
    return object if kinds[WORD] > kinds[NUMBER] else None


def parse_columns(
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
