"""Recognising a log with one row for each reading, where columns say which sensor it is from."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.workflows.tables.names import names_identifier, words
from tinyml.workflows.tables.report import Report
from tinyml.workflows.tables.sheet import Sheet
from tinyml.workflows.tables.spellings import is_number
from tinyml.workflows.tables.stamps import Micros
from tinyml.workflows.tables.values import read_categories

Codes = NDArray[np.intp]

_VALUE_NAME = re.compile(
    r"(value|val|state|reading|present value|wert|messwert|valeur|valor|值|数值)( ?[(\[].*)?"
)
# These name a sensor wherever they stand, the likeliest first...
_SENSOR_WORDS = [
    "entity", "field", "sensor", "series", "point", "datapoint", "metric", "variable", "parameter",
    "tag", "topic", "channel", "signal", "measurement", "device", "node", "meter", "station",
    "room", "传感器", "测点", "设备", "房间",
]  # fmt: skip
_SENSOR_NAME = re.compile(rf"({'|'.join(_SENSOR_WORDS)})( ?(id|name|no|key))?")
# ...and these only beside a column of values.
_LABEL_NAME = re.compile(r"name|id|key|item|type|label|source|object|location|zone|名称")
_NO_KEY_NAME = re.compile(r"units?( of measure(ment)?)?|uom|quality|status|flags?|einheit|单位")


@dataclass
class Keys:
    """Columns that together tell sensors apart, and each row's combination of them."""

    labels: dict[str, pd.Categorical]
    codes: Codes

    def refined(self, name: str, labels: pd.Categorical) -> "Keys":
        combined = self.codes * (len(labels.categories) + 1) + labels.codes + 1
        return Keys({**self.labels, name: labels}, pd.factorize(combined)[0])

    def rows(self) -> list[Codes]:
        """The rows of each combination, in the file's order."""
        small = self.codes.astype(np.min_scalar_type(self.codes.max()))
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
    candidates = {
        name: read_categories(sheet.cells(name), Report())
        for name in names
        if name != value and _could_be_key(sheet, name)
    }
    if not candidates or (len(candidates) == len(names) and len(names) < 2):
        return keys
    instants = pd.factorize(wall)[0]

    def repeats(keys: Keys) -> int:
        return len(wall) - len(pd.unique(keys.codes * len(wall) + instants))

    def rank(name: str) -> tuple[int, int]:
        match = _SENSOR_NAME.fullmatch(words(name))
        position = _SENSOR_WORDS.index(match[1]) if match else len(_SENSOR_WORDS)
        return position, -len(candidates[name].categories)

    left = repeats(keys)
    is_lone_pair = len(names) == 2 and len(candidates) == 1
    for name in sorted(candidates, key=rank):
        finer = keys.refined(name, candidates[name])
        is_first = len(keys.labels) == bool(by)
        is_text = sheet.columns[name].dtype == object or names_identifier(name)
        is_named = is_text and bool(
            _SENSOR_NAME.fullmatch(words(name))
            or (value and is_first and _LABEL_NAME.fullmatch(words(name)))
        )
        groups = finer.codes.max() + 1
        if groups == keys.codes.max() + 1:
            # An export of one sensor still names it.
            keys = finer if is_named and value and is_first else keys
            continue
        if groups > max(len(wall) / 2, 20 * (is_named or not instants.any())) or len(
            finer.labels
        ) == len(names) + bool(by):
            continue
        remaining = repeats(finer) if left else 0
        separates = left - remaining > 0.2 * len(wall)
        if is_named or separates or (is_lone_pair and is_text and _interleaved(finer.codes, wall)):
            keys, left = finer, remaining
    return keys


def _could_be_key(sheet: Sheet, name: str) -> bool:
    cells, spelling = sheet.columns[name], words(name)
    if _NO_KEY_NAME.fullmatch(spelling):
        return False
    sample = cells[:: len(cells) // 100 + 1]
    if (
        _SENSOR_NAME.fullmatch(spelling)
        or _LABEL_NAME.fullmatch(spelling)
        or names_identifier(name)
    ):
        if cells.dtype == object:
            return not any(isinstance(c, str) and re.fullmatch(r"-?\d+[.,]\d+", c) for c in sample)
        return (
            cells.dtype.kind == "f"
            and bool((sample % 1 == 0).all())
            and len(pd.unique(cells[:2000])) < max(20, min(2000, len(cells)) * 0.9)
        )
    if cells.dtype != object:
        return False
    texts = sum(isinstance(cell, str) and not is_number(cell) for cell in sample)
    return texts > 0.9 * len(sample)


def _interleaved(codes: Codes, wall: Micros) -> bool:
    """Sensors that report in turn change at almost every row. A mode or a state lasts."""
    in_time = codes[np.argsort(wall, kind="stable")]
    return len(codes) > 20 and (in_time[1:] != in_time[:-1]).mean() > 0.9
