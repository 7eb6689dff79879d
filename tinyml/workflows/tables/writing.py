"""CSV that a spreadsheet opens without running any of it."""

import re
from typing import TextIO

import pandas as pd

_PLAIN_NUMBER = re.compile(r"[+-]+|[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?( ?(%|°?[CFK]|°))?")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def as_text(cell: str) -> str:
    """An apostrophe before whatever could start a formula. `-1` and `+0.5` stay as they are."""
    if cell.lstrip().startswith(_FORMULA_STARTS) and not _PLAIN_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def write_csv(
    frame: pd.DataFrame, out: TextIO, *, index: bool = False, float_format: str = "%.6g"
) -> None:
    """Write `frame`, with its names and text cells made safe by `as_text`."""
    safe = frame.reset_index(drop=not index, allow_duplicates=True)
    for position, dtype in enumerate(safe.dtypes):
        if dtype.kind == "O":
            cells = safe.iloc[:, position].astype("category")
            texts = {cell: as_text(str(cell)) for cell in cells.cat.categories}
            safe.isetitem(position, cells.map(texts).array)
    header = [as_text(str(name)) for name in safe.columns]
    safe.to_csv(out, header=header, index=False, float_format=float_format, lineterminator="\n")
