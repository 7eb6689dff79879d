"""A named column of a log, and how its cells become channels of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tinyml.readings.cells import as_column, numbers_in
from tinyml.readings.labels import Labelled, labelled
from tinyml.readings.names import match_column
from tinyml.readings.report import Report, listed, quoted
from tinyml.runtime.arrays import Floats
from tinyml.runtime.model_file.fields import Fields


@dataclass(frozen=True)
class Sensor:
    """Numbers are one channel. Text has a 0/1 channel for each of its `categories`."""

    name: str
    categories: tuple[str, ...] = ()
    planned: bool = False  # Its future values are given with each forecast.
    held: bool = False  # From a log of changes: a state lasts until the next row.
    patience: int = 0  # For how many cells its last reading stands in for missing ones.

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    @classmethod
    def from_fields(cls, fields: Fields) -> Self:
        flags = fields.take("planned", bool), fields.take("held", bool)
        name, categories = fields.take("name", str), fields.take("categories", tuple)
        if not all(isinstance(each, str) for each in categories):
            raise ValueError(f"the states of {quoted(name)} are not text")
        return cls(name, categories, *flags, fields.take("patience", int))

    def encode(self, cells: Any) -> Floats:
        """(rows, width), with NaN where there is no reading."""
        column = as_column(cells)
        if column is None:
            raise ValueError(f"{quoted(self.name)} holds times, which cannot be an input")
        if not self.categories:
            return numbers_in(self.name, column, Report())[:, None]
        labels = column if isinstance(column, Labelled) else labelled(column.tolist())
        codes = labels.codes_in(list(self.categories))
        # A plan's unknown word is likelier a slip of the pen than a new state.
        if self.planned and (new := labels.codes[(codes < 0) & (labels.codes >= 0)]).size:
            raise ValueError(
                f"{quoted(self.name)} was never {quoted(labels.names[new[0]])} in training; "
                f"it can be {listed(self.categories)}"
            )
        flags = codes[:, None] == np.arange(self.width)
        return np.where(labels.codes[:, None] < 0, np.nan, flags)


def per_channel(sensors: Sequence[Sensor], attribute: str) -> np.ndarray[Any, Any]:
    """One attribute of each sensor, repeated for each of its channels."""
    return np.repeat([getattr(each, attribute) for each in sensors], [s.width for s in sensors])


def find_cells(sensors: Sequence[Sensor], columns: Mapping[str, Any]) -> list[Any]:
    """Each sensor's entry in `columns`, whatever its case and spacing, or None."""
    # A column that has one sensor's exact name is not another's misspelling.
    others = columns.keys() - {sensor.name for sensor in sensors}
    if not others:
        return [columns.get(sensor.name) for sensor in sensors]
    names = (s.name if s.name in columns else match_column(s.name, others) for s in sensors)
    return [None if name is None else columns[name] for name in names]
