"""A sheet of an .xlsx workbook as delimited text, so that both are read by the same rules."""

import csv
import datetime
import io
import warnings
import zipfile
from typing import Any

from tinyml.readings.names import match_column
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.spellings import OPEN_TO_DOUBT
from tinyml.runtime.extras import needs

_MAX_ROWS = 2**20  # The format's own limit.
_FAR_ROWS = 10_000


def workbook_text(
    data: bytes, wanted: str | None, room: int, report: Report
) -> tuple[str, str, int]:
    """The sheet named `wanted`, or else the fullest visible one; its name; and 1899 or 1904."""
    with needs("tables"):
        import openpyxl

    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if "xl/workbook.xml" not in (part.filename for part in parts):
            raise ValueError("it is a zip archive of other files; unpack it first")
        _check_room(sum(part.file_size for part in parts), room)
        with warnings.catch_warnings(action="ignore"):  # They are about styles and drawings.
            book = openpyxl.load_workbook(io.BytesIO(data), True, data_only=True, keep_links=False)
            names = [s.title for s in book.worksheets if wanted or s.sheet_state == "visible"]
            choices = [match_column(wanted, names)] if wanted else list(names)
            sheets = {name: _read_sheet(book[name], room) for name in choices if name}
    except MemoryError:
        raise
    except Exception as error:  # Damage raises many kinds, from zipfile, zlib and the XML parser.
        raise report.error(f"this is not a readable .xlsx workbook: {error}") from None
    if not sheets:
        raise report.error(f"no sheet is named {quoted(wanted)}; there are {listed(names)}")
    name = max(sheets, key=lambda name: sheets[name][1])
    if others := [other for other in sheets if other != name and sheets[other][1]]:
        report.caution(f"read the largest sheet and not {listed(others)}; --sheet chooses another")
    text, _, strays = sheets[name]
    if strays:
        report.caution(f"left out cells far below the table: {listed(strays)}")
    return text, name, book.epoch.year


def _read_sheet(sheet: Any, room: int) -> tuple[str, int, list[str]]:
    """The sheet's text, its number of filled cells, and the cells of stray rows."""
    sheet.reset_dimensions()  # The stated span may be wrong, and rows would be padded to it.
    text, filled, spanned, last, width, strays = io.StringIO(), 0, 0, 0, 0, []
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for number, row in zip(range(_MAX_ROWS), sheet.values, strict=False):
        _check_room((spanned := spanned + len(row)) // 20, room)
        if not (values := len(row) - row.count(None)):
            continue
        cells = list(map(_cell_text, row))
        _check_room(text.tell() + sum(map(len, cells)), room)  # Cells may share one long text.
        if values == 1 and filled and number - last > _FAR_ROWS:
            strays.append(max(cells))
            continue
        while cells and not cells[-1]:
            cells.pop()
        # A row ends at its last value, and must not look cut short.
        width = max(width, min(len(cells), 4 * values))
        text.write("\n" * (number - last - bool(filled)))
        writer.writerow(cells + [""] * (width - len(cells)))
        filled, last = filled + values, number
    return text.getvalue(), filled, strays


def _check_room(size: int, room: int) -> None:
    if size > room:
        raise ValueError(f"it unpacks to more than its limit of {room >> 20:,} MiB")


def _cell_text(cell: Any) -> str:
    kind = type(cell)
    if kind is float:
        text = f"{cell:.15g}"  # The digits that a spreadsheet shows.
        # A fourth decimal keeps 1.499 from being read as thousands.
        return text + "0" if text[-4:-3] == "." and OPEN_TO_DOUBT.fullmatch(text) else text
    if kind is datetime.datetime and cell.year < 1905:
        # A time of day that has reached 24:00, or whose cell shows a date as well.
        return f"{cell:%H:%M:%S}".replace("00:00:00", "24:00:00")
    if kind is datetime.datetime and not 5000 < cell.microsecond < 995_000:
        # Times filled down a column drift by a few milliseconds.
        return str((cell + datetime.timedelta(milliseconds=5)).replace(microsecond=0))
    if kind is datetime.timedelta:
        return str(cell) if cell.days == 0 else repr(cell.total_seconds() / 86400)
    return "" if cell is None else str(cell)
