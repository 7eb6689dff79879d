"""Inputs that give the label away, such as a column that is filled in after the decision."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from tinyml.readings.labels import Codes
from tinyml.readings.report import Report, listed
from tinyml.runtime.arrays import Floats

_FEWEST_ROWS = 100
# A copy of the label with 1% of slips still falls under this.
_MOST_DISORDER = 0.04


def report_leaks(columns: Iterable[tuple[str, Floats]], codes: Codes, report: Report) -> None:
    """Sorted by such a column, rows fall into their classes, with hardly a change between two."""
    if len(codes) < _FEWEST_ROWS:
        return
    # Equal values must not keep their order in time, in which labels come in runs anyway.
    shuffled = np.random.default_rng(0).permutation(len(codes))
    codes, counts = codes[shuffled], np.bincount(codes)
    by_chance = len(codes) - (counts**2).sum() / len(codes)
    allowed = np.count_nonzero(counts) - 1 + _MOST_DISORDER * by_chance
    leaks = [
        name
        for name, column in columns
        if np.count_nonzero(np.diff(codes[column[shuffled].argsort()])) <= allowed < by_chance / 4
    ]
    if leaks:
        report.caution(
            f"{listed(dict.fromkeys(leaks), 3)} gives the label away. If it is known only after "
            "the decision, the scores mean nothing: leave it out with --inputs"
        )
