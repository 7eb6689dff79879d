"""Which columns are no readings: times, constants, row numbers and identifiers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.cells import Column
from tinyml.readings.labels import Labelled
from tinyml.readings.names import counts_rows, names_identifier


def reason_to_leave_out(name: str, column: Column | None) -> str | None:
    """Why a column that the user did not ask for is no input."""
    if column is None:
        return "times"
    is_text = isinstance(column, Labelled)
    known = (
        column.codes[column.codes >= 0]
        if isinstance(column, Labelled)
        else column[np.isfinite(column)]
    )
    if not len(known) or known.min() == known.max():
        return "one value" if len(known) else "empty"
    if not is_text and _numbers_rows(known):
        return "row numbers"
    # An index that was saved with no name, and then shuffled.
    is_index = name == "column 1" and not is_text and not is_measured(known)
    if is_index and 20 < len(known) == len(np.unique(known)):
        return "identifiers"
    if is_text or (names_identifier(name) and not is_measured(known)):
        distinct = len(np.unique(known))
        if names_identifier(name) and distinct > min(len(known) / 2, 20):
            return "identifiers"
        if distinct > max(len(known) / 2, 10) or distinct == len(known) > 3:
            return "text that rarely repeats"
    return None


def _numbers_rows(numbers: NDArray[Any]) -> bool:
    """Whether they count up from the start or from a high serial number, perhaps with gaps."""
    low, high = numbers.min(), numbers.max()
    if len(numbers) < 8 or not (low in (0, 1) or low > 999) or high / 2 - low / 2 > len(numbers):
        return False
    if low <= 1 and counts_rows(np.sort(numbers)):
        return True  # The rows were shuffled, or sorted by something else.
    steps = np.diff(numbers) * np.sign(numbers[-1] - numbers[0])
    return bool((steps >= 1).all()) and not is_measured(numbers)


def is_measured(numbers: NDArray[Any]) -> bool:
    return bool((numbers % 1 > 0).any())
