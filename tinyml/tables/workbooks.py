"""A sheet of an .xlsx workbook as delimited text, so that both are read by the same rules."""

import csv
import datetime
import io
import re
import zipfile
from collections import Counter
from typing import Any

from tinyml.readings.names import match_column
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.spellings import OPEN_TO_DOUBT
from tinyml.runtime.extras import needs

MAX_SHEET_CELLS = 50_000_000
_UNREADABLE = "this is not a readable .xlsx workbook"
_ROW, _CELL, _STRING = (re.compile(rb"<(?:\w+:)?%b\b" % tag) for tag in (b"row", b"c", b"si"))
_ROW_PLACE = re.compile(rb"""r(?<=\sr)\s*=\s*["'][A-Za-z]*(\d+)""")
_COLUMN_PLACE = re.compile(rb"""r(?<=\sr)\s*=\s*["']([A-Za-z]+)\d""")
_STRING_USE = re.compile(rb"""t\s*=\s*["']s["'][^<]{0,200}<(?:\w+:)?v>\s*(\d{1,9})""")


def workbook_text(data: bytes, wanted: str | None, room: int, report: Report) -> tuple[bytes, str]:
    """The sheet named `wanted`, or else the largest visible one, and its name."""
    with needs("tables"):
        import python_calamine as calamine

    _check_size(data, room, report)
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and (wanted or sheet.visible == calamine.SheetVisibleEnum.Visible)
        ]
        choices = [match_column(wanted, names)] if wanted else list(names)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in choices if name)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width, default=None)
        if sheet is None:
            raise report.error(f"no sheet is named {quoted(wanted)}; there are {listed(names)}")
        rows = sheet.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise report.error(f"{_UNREADABLE}: {error}") from None
    if not wanted and len(names) > 1:
        others = listed(name for name in names if name != sheet.name)
        report.caution(f"read the largest sheet and not {others}; --sheet chooses another")

    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        map(_cell_text, row) for row in rows
    )
    return text.getvalue().encode(), sheet.name


def _cell_text(cell: Any) -> str:
    kind = type(cell)
    if kind is float:
        text = f"{cell:.15g}"  # The digits that a spreadsheet shows.
        # A fourth decimal keeps 1.499 from being read as thousands.
        return text + "0" if text[-4:-3] == "." and OPEN_TO_DOUBT.fullmatch(text) else text
    if kind is datetime.datetime and not 5000 < cell.microsecond < 995_000:
        # Times filled down a column drift by a few milliseconds.
        return str((cell + datetime.timedelta(milliseconds=5)).replace(microsecond=0))
    if kind is datetime.timedelta:
        return str(cell) if cell.days == 0 else repr(cell.total_seconds() / 86400)
    return str(cell)


def _check_size(data: bytes, room: int, report: Report) -> None:
    """The reader fills a sheet's whole rectangle, and copies a shared string into each cell."""
    too_large = report.error(f"the workbook unpacks to more than its limit of {room >> 20:,} MiB")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names, fits = archive.namelist(), sum(p.file_size for p in archive.infolist()) <= room
            parts = [archive.read(part) for part in archive.infolist() if fits]
    except MemoryError:
        raise
    except Exception as error:  # zipfile and its decompressors raise many kinds on damage.
        raise report.error(f"{_UNREADABLE}: {error}") from None
    if "xl/workbook.xml" not in names:
        raise report.error("this is a zip archive but no .xlsx workbook; unpack it first")
    if not fits:
        raise too_large
    strings = [len(item) for xml in parts if b"sst" in xml for item in _STRING.split(xml)[1:]]
    for xml in parts:
        if b"sheetData" not in xml:
            continue
        height, width = _extent(xml)
        if height * width > MAX_SHEET_CELLS:
            raise report.error(
                f"a sheet spans {height:,.0f} rows by {width:,} columns, over the limit of "
                f"{MAX_SHEET_CELLS:,} cells; clear any stray cell far from the table"
            )
        if max(strings, default=0) * height * width > room:
            uses = Counter(_STRING_USE.findall(xml))
            places = ((int(place), number) for place, number in uses.items())
            if sum(strings[at] * number for at, number in places if at < len(strings)) > room:
                raise too_large


def _extent(xml: bytes) -> tuple[float, int]:
    """A sheet's rows and columns. Cells give their places, or else follow one another."""
    rows = _ROW.split(xml)[1:]
    height = max([len(rows), *map(float, set(_ROW_PLACE.findall(xml)))])
    columns = {letters.upper() for letters in set(_COLUMN_PLACE.findall(xml))}
    width = max(map(_column_number, columns), default=0)
    longest = max(rows, key=len, default=b"")
    return height, max(width, len(_CELL.findall(longest)))


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**place for place, code in enumerate(reversed(letters[:8])))
