"""CSV that a spreadsheet opens without running any of it."""

import csv
import re
from typing import Any, TextIO

from tinyml.runtime.extras import needs

with needs("tables"):
    import pandas as pd

_PLAIN_NUMBER = re.compile(r"[+-]+|[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?( ?(%|°?[CFK]|°))?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ROWS_AT_A_TIME = 20_000
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def as_text(cell: str) -> str:
    """An apostrophe before whatever could start a formula. `-1` and `+0.5` stay as they are."""
    cell = _CONTROL.sub("\ufffd", cell)  # They would steer a terminal.
    if cell.lstrip().startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def write_csv(
    frame: pd.DataFrame, out: TextIO, *, index: bool = False, float_format: str = "%.6g"
) -> None:
    """Write `frame`, with its names and text cells made safe by `as_text`."""
    frame = frame.reset_index(drop=not index, allow_duplicates=True)
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(as_text(str(name)) for name in frame.columns)
    for start in range(0, len(frame), _ROWS_AT_A_TIME):
        part = frame.iloc[start : start + _ROWS_AT_A_TIME]
        columns = (_cells(column, float_format) for _, column in part.items())
        writer.writerows(zip(*columns, strict=True))


def _cells(column: "pd.Series[Any]", float_format: str) -> list[str]:
    if column.dtype.kind == "f":
        # One formatting call for the column is three times as fast as pandas' call for each cell.
        text = (float_format + "\n") * len(column) % tuple(column.tolist())
        return text.replace("nan", "").split("\n")[:-1]
    codes, values = pd.factorize(column)
    texts = [*map(as_text if column.dtype.kind == "O" else str, map(str, values)), ""]
    return [texts[code] for code in codes.tolist()]
