"""From a path to delimited text, within the size limits."""

import codecs
import gzip
import io
import os
import re
import zlib

from tinyml.readings.report import Report
from tinyml.runtime.extras import needs
from tinyml.runtime.reading import read_at_most
from tinyml.tables.workbooks import workbook_text

with needs("tables"):
    import chardet

FilePath = str | os.PathLike[str]

MAX_BYTES = 2 * 2**30
# Logs shrink 5 to 50 times. Deflate reaches 1,000 only on data made to exhaust memory.
MAX_EXPANSION = 250
SMALL_BYTES = 16 * 2**20

# Left to choose among all that it knows, chardet takes a lone °C for Chinese.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "gb18030"]


def open_source(
    path: FilePath, encoding: str | None, sheet: str | None, report: Report
) -> tuple[str, str, int | None]:
    """The text, what it came from, and in a workbook the year from which days are counted."""
    with open(path, "rb") as file:
        data = read_at_most(file, MAX_BYTES)
    if data is None:
        raise report.error(f"the file is larger than the limit of {MAX_BYTES >> 30} GiB; split it")
    room = min(MAX_BYTES, max(SMALL_BYTES, MAX_EXPANSION * len(data)))
    if data.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(io.BytesIO(data)) as packed:
                data = b"".join(packed.read(2**22) for _ in range(room // 2**22 + 1))
        except (OSError, EOFError, zlib.error) as error:
            raise report.error(f"the gzip file is damaged: {error}") from None
        if len(data) > room:
            raise report.error(f"the file unpacks to more than its limit of {room >> 20:,} MiB")
    if data.startswith(b"PK\x03\x04"):
        return workbook_text(data, sheet, room, report)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise report.error("this is an old .xls or a locked workbook; save it as .xlsx or CSV")
    return *_decoded(data, encoding, report), None


def _decoded(data: bytes, encoding: str | None, report: Report) -> tuple[str, str]:
    if b"\0" in data and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # A logger that loses power leaves a run of NULs, and starts afresh after it.
        data = re.sub(b"\0{16,}", b"\n", data.rstrip(b"\0"))

    if not encoding and data.isascii():
        encoding = "ascii"
    elif not encoding:
        enough = re.compile(b"[\0-\x7f]*").match(data).end() + 2**16  # type: ignore[union-attr]
        encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=enough)["encoding"]
    if encoding is None:
        raise report.error("this is neither text nor an .xlsx workbook")
    try:  # An incremental decoder lets a half-written file end within a letter.
        text = codecs.getincrementaldecoder(encoding)().decode(data)
    except (UnicodeError, LookupError, TypeError) as error:
        raise report.error(f"{error}; name the file's encoding with --encoding") from None
    if re.search("\r[^\n]", text[: 2**16]):  # The parser itself takes the ends of Windows' lines.
        text = re.sub("\r+\n?", "\n", text)
    # Fixed-width cells are padded with NULs. Files joined end to end keep each byte-order mark.
    if "\0" in text or "\ufeff" in text:
        text = text.replace("\0", "").replace("\ufeff", "")
    if re.search(r":\d\d [AP]M +[-\d]", text[: 2**13]):  # Spaces separate cells, but not these.
        text = text.replace(" AM ", "AM  ").replace(" PM ", "PM  ")
    return text, encoding.lower()
