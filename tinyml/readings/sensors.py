"""A model's columns: what is known of each, and how a caller's cells become its readings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tinyml.readings.cells import Column, as_column, numbers_in
from tinyml.readings.clock import Integers
from tinyml.readings.faults import ERROR_CODES, Screen
from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.learning import learn_limits
from tinyml.readings.limits import Limits
from tinyml.readings.names import match_column
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.units import UNITS, convert, quantity_of, split_unit
from tinyml.runtime.arrays import Floats
from tinyml.runtime.model_file.fields import Fields


@dataclass(frozen=True)
class Sensor:
    """Numbers are one channel. Text has a 0/1 channel for each of its `categories`."""

    name: str
    categories: tuple[str, ...] = ()
    planned: bool = False  # Its future values are given with each forecast.
    held: bool = False  # From a log of changes: a state lasts until the next row.
    patience: int = 0  # For how many cells of a grid its last reading stands in for missing ones.
    unit: str = ""
    limits: Limits = field(default_factory=Limits)

    @classmethod
    def learn(
        cls,
        name: str,
        column: Column,
        unit: str,
        times: Integers | None,
        report: Report,
        *,
        planned: bool = False,
        held: bool = False,
    ) -> tuple[Self, Floats]:
        """A sensor of numbers from its training cells, and those numbers, not yet judged."""
        numbers, unit_in_cells = numbers_in(name, column, report)
        unit = unit_in_cells or unit or split_unit(name)[1]
        limits = learn_limits(name, unit, numbers, times, planned=planned, held=held)
        return cls(name, (), planned, held, unit=unit, limits=limits), numbers

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    def encode(self, cells: Any, unit: str, report: Report) -> Floats:
        """(rows, width) in this sensor's unit, from cells in `unit`. NaN is no reading."""
        column = as_column(cells)
        if column is None:
            raise report.error(f"{quoted(self.name)} holds times, which cannot be an input")
        if not self.categories:
            numbers, unit_in_cells = numbers_in(self.name, column, report)
            return self._converted(numbers, unit_in_cells or unit, report)[:, None]
        labels = column if isinstance(column, Labelled) else labelled(column.tolist())
        codes = labels.codes_in(list(self.categories))
        # A plan's unknown word is likelier a slip of the pen than a new state.
        if self.planned and (new := labels.codes[(codes < 0) & (labels.codes >= 0)]).size:
            raise report.error(
                f"{quoted(self.name)} was never {quoted(labels.names[new[0]])} in training; "
                f"it can be {listed(self.categories)}"
            )
        flags = codes[:, None] == np.arange(self.width)
        return np.where(labels.codes[:, None] < 0, np.nan, flags)

    def _converted(self, numbers: Floats, unit: str, report: Report) -> Floats:
        if not unit or unit == self.unit:
            return numbers
        converted: Floats | None = convert(
            numbers, unit, self.unit or self._guess_unit(numbers, unit, report)
        )
        if converted is None:
            raise report.error(f"{quoted(self.name)} was in {self.unit} in training, not in {unit}")
        return converted

    def _guess_unit(self, numbers: Floats, unit: str, report: Report) -> str:
        """The unit of training, which was not named: one in which `numbers` fit its range."""
        least, most = self.limits.least, self.limits.most
        read = numbers[~(np.isnan(numbers) | np.isin(numbers, ERROR_CODES))]
        if not len(read):
            return unit
        middle = float(np.median(read))

        def distance(other: str) -> float:
            value = convert(middle, unit, other)
            return float(max(least - value, value - most, 0))

        others = [other for other in UNITS if quantity_of(other) == quantity_of(unit)]
        nearest = min([unit, *others], key=distance)
        if distance(unit) <= (most - least) / 2:
            nearest = unit
        elif distance(nearest) > most - least:
            raise report.error(
                f"{quoted(self.name)} is near {middle:.4g} {unit} here, but was "
                f"{self.limits.spell_range()} in training, with no unit named; give it as then"
            )
        converted = f", and converted from {unit}" if nearest != unit else ""
        report.caution(f"{quoted(self.name)}: took its unit in training to be {nearest}{converted}")
        return nearest

    def to_fields(self) -> dict[str, Any]:
        return vars(self) | {"limits": self.limits._asdict()}

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        flags = fields.take("planned", bool), fields.take("held", bool)
        name, categories = fields.take("name", str), fields.take("categories", tuple)
        if not all(isinstance(each, str) for each in categories):
            raise ValueError(f"the states of {quoted(name)} are not text")
        patience, unit = fields.take("patience", int), fields.take("unit", str)
        limits = Limits.from_fields(fields.group(fields.take("limits", dict)))
        return cls(name, categories, *flags, patience, unit, limits)


def per_channel(sensors: Sequence[Sensor], attribute: str) -> np.ndarray[Any, Any]:
    """One attribute of each sensor, repeated for each of its channels."""
    return np.repeat([getattr(each, attribute) for each in sensors], [s.width for s in sensors])


def screen_for(sensors: Sequence[Sensor]) -> Screen:
    channels = [sensor for sensor in sensors for _ in range(sensor.width)]
    return Screen([each.name for each in channels], [each.limits for each in channels])


def find_names(sensors: Sequence[Sensor], columns: Mapping[str, Any]) -> list[str | None]:
    """Each sensor's name in `columns`, whatever its case, spacing and unit, or None."""
    # A column that has one sensor's exact name is not another's misspelling.
    others = columns.keys() - {sensor.name for sensor in sensors}
    return [
        sensor.name if sensor.name in columns else match_column(sensor.name, others)
        for sensor in sensors
    ]


def unit_given(sensor: Sensor, name: str, units: Mapping[str, str]) -> str:
    """The unit of a caller's column: the one that its table states, or else the one in its name."""
    return units.get(name) or ("" if name == sensor.name else split_unit(name)[1])
