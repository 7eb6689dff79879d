"""An input: its sensor, and what stands in for a missing reading.

Its readings are one number a row: the reading, or the place of a category. NaN is missing.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tinyml.readings.cells import Column, as_column
from tinyml.readings.clock import Integers
from tinyml.readings.deciding import learn_input_sensor
from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.names import names_identifier
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.sensors import Sensor
from tinyml.readings.usable import is_measured
from tinyml.runtime.arrays import Floats
from tinyml.runtime.model_file.fields import Fields

MAX_CATEGORIES = 200
# A category, or a number's absence, needs this many rows before anything is learnt from it.
FEWEST_ROWS = 3


@dataclass(frozen=True)
class Input:
    sensor: Sensor
    usual: tuple[float, ...]  # For a missing reading: the median, or each category's share.
    flags_missing: bool = False  # Whether a number's absence is a feature too.

    @property
    def name(self) -> str:
        return self.sensor.name

    @property
    def features(self) -> list[str]:
        if self.sensor.categories:
            return [f"{self.name} = {category}" for category in self.sensor.categories]
        return [self.name, f"{self.name} is missing"][: 1 + self.flags_missing]

    @property
    def stand_in(self) -> str:
        if self.sensor.categories:
            return "the training mix"
        return f"the training median, {self.usual[0]:.6g}"

    def write_features(self, readings: Floats, out: Floats) -> None:
        missing = np.isnan(readings)
        if self.sensor.categories:
            for place, share in enumerate(self.usual):
                out[:, place] = np.where(missing, share, readings == place)
        else:
            out[:, 0] = readings
            np.copyto(out[:, 0], self.usual[0], where=missing)
            out[:, 1:] = missing[:, None]

    def to_fields(self) -> dict[str, Any]:
        return vars(self) | {"sensor": self.sensor.to_fields(), "usual": list(self.usual)}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        sensor = Sensor.from_fields(fields.group(fields.take("sensor", dict)))
        usual = fields.items("usual", float)
        if len(usual) != sensor.width or not np.isfinite(usual).all():
            raise ValueError(f"the stand-ins for {quoted(sensor.name)} do not fit it")
        return cls(sensor, tuple(usual), fields.take("flags_missing", bool))


def readings_of(sensor: Sensor, cells: Any, unit: str, report: Report) -> Floats:
    """A caller's cells, which are in `unit`, as readings that are not yet judged."""
    if not sensor.categories or (column := as_column(cells)) is None:
        return sensor.encode(cells, unit, report)[:, 0]
    labels = column if isinstance(column, Labelled) else labelled(column.tolist())
    codes = labels.codes_in(sensor.categories)
    if len(unknown := np.unique(labels.codes[(codes < 0) & (labels.codes >= 0)])):
        names = listed((labels.names[code] for code in unknown), 3)
        report.caution(f"{quoted(sensor.name)}: left out {names}: new, or rare in training")
    return np.where(codes < 0, np.nan, codes)


def learn_sensor(
    name: str, column: Column, unit: str, times: Integers | None, held: bool, report: Report
) -> tuple[Sensor, Floats] | None:
    """A column's sensor and its readings. None for text with no category that is common enough."""
    if not isinstance(column, Labelled):
        if not _numbers_machines(name, column):
            return learn_input_sensor(name, column, unit, times, report, held=held)
        column = labelled(column.tolist())
    counts = column.counts()
    kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_CATEGORIES])
    kept = kept[counts[kept] >= (FEWEST_ROWS if len(column) > 50 else 1)]
    if not len(kept):
        report.caution(f"left out {quoted(name)}: no category has enough rows to learn from")
        return None
    sensor = Sensor(name, tuple(column.names[code] for code in kept), held=held)
    return sensor, readings_of(sensor, column, "", report)


def _numbers_machines(name: str, numbers: Floats) -> bool:
    """The numbers of a few machines are names, and have no order."""
    if not names_identifier(name):
        return False
    known = numbers[np.isfinite(numbers)]
    return len(np.unique(known)) <= 20 and not is_measured(known)


def learn_input(sensor: Sensor, believed: Floats, may_flag: bool) -> Input:
    is_missing = np.isnan(believed)
    missing = int(np.count_nonzero(is_missing))
    known = believed[~is_missing] if missing else believed
    if sensor.categories:
        counts = np.bincount(known.astype(np.intp), minlength=sensor.width)
        return Input(sensor, tuple((counts / counts.sum()).tolist()))
    ordered = np.sort(known) if len(known) else np.zeros(1)  # Faster than `np.median`.
    median = float(ordered[len(ordered) // 2] / 2 + ordered[(len(ordered) - 1) // 2] / 2)
    return Input(sensor, (median,), may_flag and missing >= FEWEST_ROWS)
