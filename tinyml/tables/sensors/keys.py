"""Recognising a log with one row for each reading, where columns say which sensor it is from."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tinyml.readings.clock import DAY
from tinyml.readings.names import names_identifier, words
from tinyml.readings.report import Report, quoted
from tinyml.readings.spellings import is_number
from tinyml.tables.sheet import TAG, TITLE, Sheet
from tinyml.tables.times.numeric import clock_form
from tinyml.tables.times.stamps import Micros, is_rising
from tinyml.tables.values import Cells, Codes, read_categories

_VALUE_NAME = re.compile(
    r"(((present|object|point|sensor|numeric|measured) )?value|val|state|reading|payload|wert"
    r"|messwert|valeur|valor|值|数值)( ?[(\[].*)?"
)
# These name a sensor wherever they stand, the likeliest first...
_SENSOR_WORDS = [
    "entity", "field", "sensor", "series", "point", "datapoint", "metric", "variable", "parameter",
    "tag", "topic", "object", "channel", "signal", "measurement", "device", "node", "meter",
    "station", "room", "传感器", "测点", "设备", "房间",
]  # fmt: skip
_SENSOR_NAME = re.compile(rf"({'|'.join(_SENSOR_WORDS)})( ?(id|name|no|key))?")
# ...and these only beside a column of values.
_LABEL_NAME = re.compile(r"name|id|key|item|type|label|source|location|zone|名称")
# A unit, of measure or of plant, is a key only if nothing else tells repeated times apart.
UNIT_NAME = re.compile(r"(units?( of measure(ment)?)?|uom|einheit|单位)( \(\d+\))?")
_NO_KEY_NAME = re.compile(r"quality|status|flags?")


@dataclass
class Keys:
    """Columns that together tell sensors apart, and each row's combination of them."""

    labels: dict[str, pd.Categorical]
    codes: Codes

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1

    def refined(self, name: str, labels: pd.Categorical) -> "Keys":
        combined = self.codes * (len(labels.categories) + 1) + labels.codes + 1
        return Keys({**self.labels, name: labels}, pd.factorize(combined)[0])

    def rows(self) -> list[Codes]:
        """The rows of each combination, in the file's order."""
        small = self.codes.astype(np.min_scalar_type(self.size))
        return np.split(np.argsort(small, kind="stable"), np.cumsum(np.bincount(self.codes))[:-1])


def value_column(names: list[str]) -> str | None:
    matches = [name for name in names if _VALUE_NAME.fullmatch(words(name))]
    # Beside a value, "state" is more likely its quality.
    return min(matches, key=lambda name: words(name) == "state", default=None)


def find_keys(sheet: Sheet, names: list[str], wall: Micros, by: str | None) -> Keys:
    """The key columns among `names`: none for a wide log, but always `by`.

    A column is a key if its name says so, or if times repeat and it tells the repeats apart.
    """
    keys = Keys({}, np.zeros(len(wall), np.intp))
    if by:
        keys = keys.refined(by, read_categories(sheet.cells(by), sheet.report.about(repr(by))))
    names = [name for name in names if name != by]
    value = value_column(names)
    instants, distinct = (keys.codes, wall) if is_rising(wall) else pd.factorize(wall)
    repeats = len(wall) - len(distinct)
    repeats = _repeats(keys, instants) if by and repeats else repeats
    often, others = repeats > 0.3 * len(wall), [name for name in names if name != value]
    others = [name for name in others if _could_be_key(sheet.columns[name], name, often)]
    candidates = {name: read_categories(sheet.cells(name), Report()) for name in others}
    units = {name for name in candidates if UNIT_NAME.fullmatch(words(name))}

    def rank(name: str) -> tuple[bool, int, bool, int]:
        match = _SENSOR_NAME.fullmatch(words(name))
        position = _SENSOR_WORDS.index(match[1]) if match else len(_SENSOR_WORDS)
        is_numeric = sheet.columns[name].dtype.kind != "O"
        return name in units, position, is_numeric, -len(candidates[name].categories)

    unused = len(names)
    for name in sorted(candidates, key=rank):
        if unused == 1:
            break  # The last column holds the readings.
        finer, is_first = keys.refined(name, candidates[name]), unused == len(names)
        is_label = sheet.columns[name].dtype.kind == "O" or names_identifier(name)
        names_sensor = bool(_SENSOR_NAME.fullmatch(words(name)))
        is_listed = names_sensor or bool(_LABEL_NAME.fullmatch(words(name)))
        is_named = is_label and (names_sensor or bool(is_listed and value and is_first))
        is_lone = unused == 2 or value is not None
        remaining = _repeats(finer, instants) if repeats else 0
        if name in units and repeats - remaining <= 0.2 * len(wall):
            is_key = False
        elif finer.size == keys.size:
            # An export of one sensor still names it.
            is_key = is_named and is_first and (unused == 2 or names_sensor) and value is not None
        elif not is_label:
            # A reading could tell repeats apart too, but would not do so in so few groups.
            is_key = 10 * remaining < repeats and finer.size <= 2 * len(wall) / len(distinct)
        elif repeats - remaining > 0.2 * len(wall):
            is_key = is_named or finer.size <= max(len(wall) / 2, 20)
        elif is_named:
            is_key = is_lone or name == TAG or _turnover(finer, keys, wall) > 0.2
        else:
            # Its rows take turns, or come in blocks that cover the same period.
            in_file = (finer.codes[1:] != finer.codes[:-1]).mean()
            least = min(0.2 + 2 * in_file, 0.9 if unused == 2 else 1)
            is_key = finer.size < len(wall) / 4 and _turnover(finer, keys, wall) > least
        if is_key and not (is_label or is_listed) and finer.size > 20 and not (wall % DAY).any():
            advice = "name it with --time" if clock_form(sheet.columns[name]) else "write 08:30"
            raise sheet.report.error(f"{quoted(name)} seems to be the time of day; {advice}")
        if is_key:
            keys, repeats, unused = finer, remaining, unused - 1
    return keys


def _could_be_key(cells: Cells, name: str, times_repeat: bool) -> bool:
    spelling, sample = words(name), cells[:: len(cells) // 2000 + 1]
    if _NO_KEY_NAME.fullmatch(spelling) or cells.dtype.kind == "S":
        return False
    if name in (TAG, TITLE) and cells.dtype.kind == "O":
        return True
    # Row numbers and notes are different in every row.
    if len(cells) > 50 and len(pd.unique(sample)) > 0.9 * len(sample):
        return cells.dtype.kind == "O" and len(pd.unique(cells)) < len(cells) / 2
    if cells.dtype.kind != "O":
        return (times_repeat or names_identifier(name)) and bool((sample == sample.round()).all())
    texts = [str(cell) for cell in pd.unique(sample)[:100] if not pd.isna(cell)]
    return bool(texts) and all(text.isdecimal() or not is_number(text) for text in texts)


def _repeats(keys: Keys, instants: Codes) -> int:
    """Rows that have the time and the keys of another."""
    pairs = np.sort(keys.codes * len(instants) + instants)
    return int((pairs[1:] == pairs[:-1]).sum())


def _turnover(keys: Keys, within: Keys, wall: Micros) -> float:
    """How often the keys change as time goes on: sensors report in turn, while a mode lasts."""
    in_time = keys.codes[np.lexsort([wall, within.codes])]
    return float((in_time[1:] != in_time[:-1]).mean())
