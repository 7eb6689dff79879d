"""A sheet of an .xlsx workbook as delimited text, so that both are read by the same rules."""

import csv
import datetime
import io
import itertools
import re
import warnings
import zipfile
from typing import Any

from tinyml.readings.names import match_column
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.spellings import OPEN_TO_DOUBT
from tinyml.runtime.extras import needs

_MAX_ROWS = 2**20  # The format's own limit.
_STRICT = re.compile(rb"purl\.oclc\.org/ooxml/(\w+)")  # The strict variant's namespaces.
_LOOKS_TAGS = rb"fonts|fills|borders|dxfs|cellStyles|bookViews|sheetViews"
_LOOKS = re.compile(rb"(?s)<((?:\w+:)?(?:%b))\b[^<>]*(?<!/)>.*?(?:</\1>|\Z)" % _LOOKS_TAGS)
_FAR_ROWS, _NEAR_COLUMNS = 10_000, 26


def workbook_text(
    data: bytes, wanted: str | None, room: int, report: Report
) -> tuple[str, str, int]:
    """The sheet named `wanted`, or else the fullest visible one, as `open_source` gives it."""
    with needs("tables"):
        import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and drawings.
            book = openpyxl.load_workbook(_bare(data, room), True, data_only=True, keep_links=False)
            names = [s.title for s in book.worksheets if wanted or s.sheet_state == "visible"]
            choices = [match_column(wanted, names)] if wanted else list(names)
            sheets = {name: _filled_cells(book[name], room) for name in choices if name}
    except MemoryError:
        raise
    except Exception as error:  # Damage raises many kinds, from zipfile, zlib and the XML parser.
        raise report.error(f"this is not a readable .xlsx workbook: {error}") from None
    if not sheets:
        raise report.error(f"no sheet is named {quoted(wanted)}; there are {listed(names)}")
    name, rows = max(sheets.items(), key=lambda sheet: sum(map(len, sheet[1].values())))
    if others := [other for other in sheets if other != name and sheets[other]]:
        report.caution(f"read the largest sheet and not {listed(others)}; --sheet chooses another")
    for above, line in itertools.pairwise(list(rows)):
        if line - above > _FAR_ROWS and len(rows[line]) == 1:
            report.caution(f"left out a cell far below the rest: {listed(rows.pop(line).values())}")
    used = set().union(*rows.values())
    columns = [at for at in range(max(used, default=0) + 1) if at in used or at < _NEAR_COLUMNS]
    if len(rows) * len(columns) > room:
        raise report.error("the sheet's cells lie too far apart; clear those outside the table")
    text, lines = io.StringIO(), range(max(rows, default=0) + 1)
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(rows[line].get, columns) if line in rows else () for line in lines)
    return text.getvalue(), f"sheet {quoted(name)}", book.epoch.year


def _bare(data: bytes, room: int) -> io.BytesIO:
    """The workbook without its looks, which devices get wrong and openpyxl is strict about."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        if "xl/workbook.xml" not in old.namelist():
            raise ValueError("it is a zip archive of other files; unpack it first")
        _check_room(sum(part.file_size for part in old.infolist()), room)
        for name in {name for name in old.namelist() if not name.startswith("docProps")}:
            part = _STRICT.sub(rb"schemas.openxmlformats.org/\1/2006", old.read(name))
            new.writestr(name, _LOOKS.sub(b"", part).replace(b">NaN</v>", b"></v>"))
    return out


def _filled_cells(sheet: Any, room: int) -> dict[int, dict[int, str]]:
    """By row and column."""
    sheet.reset_dimensions()  # The stated span may be wrong, and rows would be padded to it.
    rows, size = {}, 0
    for line, row in zip(range(_MAX_ROWS), sheet.values, strict=False):
        if cells := {at: _cell_text(cell) for at, cell in enumerate(row) if cell is not None}:
            rows[line] = cells
        # Cells may share one long text, and empty ones cost time.
        _check_room(size := size + sum(map(len, cells.values())) + len(row) // 4, room)
    return rows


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
    return str(cell)
