"""Where the fields of a written time are.

The grammar reads a cell's *shape*: its text with every digit turned to 0. A million times have
only a handful of shapes, so each is parsed once and its digits are then read as arrays.
"""

import functools
import re
from typing import NamedTuple

Span = tuple[int, int]

_MONTH_NAMES = """jan january januar jän janv janvier ene enero;
feb february februar fév févr février febrero; mar march mär märz mrz mars marzo;
apr april avr avril abr abril; may mai mayo; jun june juni juin junio;
jul july juli juil juillet julio; aug august août ago agosto;
sep sept september septembre septiembre; oct october okt oktober octobre octubre;
nov november novembre noviembre; dec december dez dezember déc décembre dic diciembre"""
MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES.split(";"), 1) for name in names.split()}
_HALVES = {"am": 0, "pm": 12, "上午": 0, "下午": 12, "午前": 0, "午後": 12, "오전": 0, "오후": 12}

_CLOCK = (
    r"(?P<half_before>[上下]午|午[前後]|오[전후])?\s*(?P<hour>00?)[:.时時](?P<minute>00?)分?"
    r"(?:[:.]?(?P<second>00)秒?(?:[.,:](?P<fraction>0+))?)?\s*(?P<half>[ap]\.?\s?m\b\.?)?"
    r"|(?P<bare_hour>00?)\s*(?P<bare_half>[ap]m)\b"
)
_ZONE = (
    r" *(?P<zone>[^\W\d_]{1,5}(?:\.[^\W\d_]?\.?)?)?"
    r" *(?:(?P<sign>[-+])(?P<zone_hour>00|(?<=[a-z].)0|0(?=:)):?(?P<zone_minute>00)?)?"
    r"(?:\s*\([\w ]+\)|\[[\w/]+\]|\s[a-z]{3,4})?"
)
_NAME = r"(?P<name>[^\W\d_]{3,10})\.?"
_ORDINAL = r"(?:st|nd|rd|th)?"
_DATES = (
    r"(?P<a>0000|00?)(?P<mark>[-/. ]|年) ?(?P<b>00?)(?:(?P=mark)|月) ?(?P<c>0000|00?)[日.]?",
    rf"(?P<a>0000|00?){_ORDINAL}[-/. ]*{_NAME}[-/, ]*(?P<c>0000|00)",
    rf"{_NAME}[-/ ]*(?P<a>00?){_ORDINAL}[-/, ]+(?P<c>0000|00)",
)
_YEARLESS = (
    r"(?P<a>00?)(?P<mark>[-/.月])(?P<b>00?)[.日]?",
    rf"(?P<a>00?)[-. ]*{_NAME}",
    rf"{_NAME} +(?P<a>00?)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_STAMPS = [
    re.compile(pattern)
    for pattern in (
        rf"{_DATES[0]}[t_ ](?P<hour>00)-(?P<minute>00)-(?P<second>00)",
        *(rf"{_WEEKDAY}{date}(?:(?:[t_ ,-]+| at )(?:{_CLOCK}){_ZONE})?" for date in _DATES),
        rf"(?P<a>0000)(?P<b>00)(?P<c>00)[t_ -](?P<hour>00):?(?P<minute>00):?(?P<second>00)?{_ZONE}",
        rf"{_WEEKDAY}{_NAME} +(?P<a>00?) (?:{_CLOCK}){_ZONE} (?P<c>0000)",
        rf"(?:{_CLOCK}){_ZONE}",
        *(rf"{_WEEKDAY}{date},? +(?:{_CLOCK}){_ZONE}" for date in _YEARLESS),
        r"(?P<a>00)(?P<mark>/|\.(?=00\.))(?P<b>00)\.?",
    )
]
_WRAPPING = " \t'\"="  # Exports write ="2024-01-12" to keep a spreadsheet from changing it.
TO_SHAPE = str.maketrans("123456789\u202f\xa0", "000000000  ")


class Shape(NamedTuple):
    """Byte spans of the numeric fields. `a`, `b` and `c` are the date's parts as written."""

    spans: dict[str, Span]
    month: int | None  # given by name, in place of `b`
    mark: str  # between the date's parts
    half: int | None  # 0 for AM and 12 for PM
    zone: str
    sign: int  # of the offset; 0 without one
    has_date: bool
    has_year: bool

    def digits(self, field: str) -> int:
        start, end = self.spans.get(field, (0, 0))
        return end - start


def shape_of(cell: str) -> Shape | None:
    found = _match(cell.translate(TO_SHAPE).lower()) if len(cell) < 80 else None
    if found is None or cell.isascii():
        return found
    at = [len(cell[:position].encode()) for position in range(2 * len(cell) + 1)]
    return found._replace(spans={name: (at[a], at[b]) for name, (a, b) in found.spans.items()})


@functools.lru_cache(maxsize=4096)
def _match(shape: str) -> Shape | None:
    start, end = len(shape) - len(shape.lstrip(_WRAPPING)), len(shape.rstrip(_WRAPPING))
    match = next(filter(None, (stamp.fullmatch(shape, start, end) for stamp in _STAMPS)), None)
    if match is None:
        return None
    parts = {name: text for name, text in match.groupdict().items() if text}
    spans = {n.removeprefix("bare_"): match.span(n) for n in parts if parts[n][0] == "0"}
    half = parts.get("half") or parts.get("bare_half") or parts.get("half_before")
    month, mark = MONTHS.get(parts.get("name", "")), parts.get("mark", "")
    if ("name" in parts and not month) or not ("a" in spans or ":" in shape or half):
        return None  # 12.30 alone is a number.
    if mark and max(len(parts["a"]), len(parts.get("c", "00"))) < (4 if mark == " " else 2):
        return None  # Neither 1.2.3 nor 1 23 45 is a date.
    hours = _HALVES[re.sub(r"[.\s]", "", half)] if half else None
    sign = {"+": 1, "-": -1, "": 0}[parts.get("sign", "")]
    zone = parts.get("zone", "").upper()
    return Shape(spans, month, mark, hours, zone, sign, "a" in spans, "c" in spans)
