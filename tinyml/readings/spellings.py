"""What one cell can mean: nothing, an on/off state or a number."""

import math
import re
import unicodedata
from typing import NamedTuple

from tinyml.readings.units import unit_spelt

_ERRORS = "#VALUE! #DIV/0! #N/A #NAME? #NULL! #NUM! #REF! #SPILL! #CALC! #ERROR! #WERT! #NV #ZAHL!"
# Missing in any column.
BLANKS = frozenset(
    f"na n/a n.a. nan -nan null nat <na> \\n ? unknown unavailable undefined {_ERRORS}".casefold()
    .split()
) | {""}  # fmt: skip
# Missing among numbers and states, but fair names for a category.
GAPS = frozenset(
    {"none", "nil", "missing", "no data", "nodata", "err", "error", ".", "*", "–", "—", "--.-"}
    | {"-", "--", "---", "----", "inf", "-inf", "+inf", "infinity", "-infinity"}
)

_STATE_PAIRS = (
    "on/off true/false yes/no open/closed opened/close occupied/unoccupied active/inactive "
    "enabled/disabled running/stopped detected/clear home/not_home present/absent "
    "ein/aus an/aus offen/geschlossen auf/zu ja/nein wahr/falsch oui/non ouvert/fermé vrai/faux "
    "开/关 開/關 开启/关闭 打开/关闭 运行/停止 是/否 有人/无人"
)
STATES = {
    word: value
    for pair in _STATE_PAIRS.split()
    for word, value in zip(pair.split("/"), (1.0, 0.0), strict=True)
}

# Counted with no conversion, unlike `units.UNITS`. "Mil" and "Bil" shorten large numbers.
_OTHER_UNITS = re.compile(r"[°$€£¥]|dba?|dbm|rpm|m3|m?s|min|h|mil|bil")
_DECORATED = re.compile(
    r"(?P<before>[-+(]?)(?P<currency>[$€£¥]?)(?P<digits>[\d.,' ]*\d\.?(?:[eE][-+]?\d+)?)"
    r"(?P<after>[-)]?) ?(?P<unit>[^-+\d.,:/ ].{0,11})?",
    re.ASCII,
)
_GROUPED = r"(?:\d*|[1-9]\d{{0,2}}(?:[{0}' ]\d{{3}})+)(?:[{1}]\d*)?(?:[eE][-+]?\d+)?"
_WITH_POINT = re.compile(_GROUPED.format(",", "."))
_WITH_COMMA = re.compile(_GROUPED.format(".", ","))
_PLAIN = re.compile(r"-?[0-9]{1,30}(\.([0-9]{1,2}|[0-9]{4,30}))?")
OPEN_TO_DOUBT = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_POINT_DIGITS = str.maketrans("", "", ",' ")
_COMMA_DIGITS = str.maketrans(",", ".", ".' ")


class Number(NamedTuple):
    """A cell's value with a decimal point and with a decimal comma; NaN where it has none."""

    point: float
    comma: float
    unit: str = ""


NO_NUMBER = Number(math.nan, math.nan)


def known_unit(text: str) -> str:
    """The symbol of the unit that `text` spells, even one that converts to no other, or ""."""
    return text.lower() if _OTHER_UNITS.fullmatch(text.lower()) else unit_spelt(text)


def read_number(cell: str, any_unit: bool = False) -> Number:
    """With `any_unit`, whatever short text follows the number is its unit."""
    if _PLAIN.fullmatch(cell):
        return Number(float(cell), math.nan if "." in cell else float(cell))
    text = unicodedata.normalize("NFKC", cell.replace("º", "°")).strip()
    if text.startswith(('="', "'")):
        text = text.strip("='\"")
    match = len(text) < 64 and _DECORATED.fullmatch(re.sub("[−–]", "-", text).replace("’", "'"))
    if not match:
        return NO_NUMBER
    before, currency, digits, after, unit = match.groups()
    sign = {"": 1, "+": 1, "-": -1, "()": -1}.get(before + after)
    symbol = known_unit(unit) if unit else currency
    if sign is None or (unit and not symbol and not any_unit):
        return NO_NUMBER
    return Number(
        sign * float(digits.translate(_POINT_DIGITS))
        if _WITH_POINT.fullmatch(digits)
        else math.nan,
        sign * float(digits.translate(_COMMA_DIGITS))
        if _WITH_COMMA.fullmatch(digits)
        else math.nan,
        symbol or unit or "",
    )


def is_number(cell: str) -> bool:
    point, comma, _ = read_number(cell)
    return not (math.isnan(point) and math.isnan(comma))


def is_missing(cell: str) -> bool:
    word = cell.strip().casefold()
    return word in BLANKS or word in GAPS or set(word) == {"#"}


def thousands_shown(cells: list[str]) -> str | None:
    """The mark in a column like `985, 1.020, 1.499`, where decimals would make no sense."""
    marked = [cell.strip() for cell in cells if "." in cell or "," in cell]
    if len(marked) < 2 or not all(map(OPEN_TO_DOUBT.fullmatch, marked)):
        return None
    if sum(bool(re.fullmatch(r"-?[1-9]\d\d", cell.strip())) for cell in cells) < 2:
        return None
    marks = {cell[-4] for cell in marked}
    smallest = min(abs(int(cell[:-4])) for cell in marked)
    return marks.pop() if len(marks) == 1 and smallest < 10 else None


def decimal_shown(cells: list[str]) -> str | None:
    """The decimal mark that most of `cells` can only have. `1.234` and `1,234` show neither."""
    if not any("," in cell for cell in cells) and any(cell[-2:-1] == "." for cell in cells):
        return "."
    numbers = [read_number(cell) for cell in cells if "." in cell or "," in cell]
    points = sum(math.isnan(n.comma) and not math.isnan(n.point) for n in numbers)
    commas = sum(math.isnan(n.point) and not math.isnan(n.comma) for n in numbers)
    if not points and not commas:
        return None
    return "," if commas > points else "."
