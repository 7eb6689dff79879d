"""Cells as classes or categories, whatever their spelling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.names import category_key, tidy
from tinyml.readings.report import Report, quoted
from tinyml.readings.spellings import BLANKS, STATES, read_number

Codes = NDArray[np.intp]


@dataclass
class Labelled:
    """A column as codes into `names`, with -1 for a missing cell."""

    codes: Codes
    names: list[str]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labelled":
        return Labelled(self.codes[rows], self.names)

    def counts(self) -> Codes:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def codes_in(self, known: Sequence[str]) -> Codes:
        """Each cell's position in `known`, or -1. Failing its own meaning, `on` finds `1`."""
        places = {meaning(name): place for place, name in enumerate(known)}
        states = {_state(name): place for place, name in enumerate(known)} | {None: -1}
        found = (places.get(meaning(name), states.get(_state(name), -1)) for name in self.names)
        return np.array([*found, -1], np.intp)[self.codes]


def meaning(label: str) -> tuple[float, str]:
    """Equal for `+0.5`, `0.50` and `0,5`, and for `Hold` and `hold`. Steps sort by size."""
    point, comma, unit = read_number(label)
    value = comma if math.isnan(point) else point
    # Beyond 15 digits a float no longer tells serial numbers apart.
    return (value, unit) if abs(value) < 1e15 else (0.0, "~" + category_key(label))


def _state(label: str) -> float | None:
    return STATES.get(label.casefold(), {"0": 0.0, "1": 1.0}.get(label))


def labelled(column: Any, report: Report | None = None) -> Labelled:
    """Spellings with one meaning become one name, the commonest."""
    if isinstance(column, Labelled):
        codes, cells = column.codes, column.names
    elif hasattr(column, "factorize"):
        codes, cells = column.factorize()
    else:
        places: dict[Any, int] = {}
        try:
            codes = np.array([places.setdefault(cell, len(places)) for cell in column], np.intp)
        except TypeError:
            raise TypeError("a cell must be a number or text, not a list or a dict") from None
        cells = list(places)
    texts = [_text(cell) for cell in list(cells)]
    uses = Labelled(codes, texts).counts()
    meanings = [meaning(text) for text in texts]
    chosen: dict[tuple[float, str], str] = {}
    for at in np.argsort(-uses, kind="stable").tolist():
        if uses[at] and texts[at].casefold() not in BLANKS:
            chosen.setdefault(meanings[at], texts[at])
    for text, key in zip(texts, meanings, strict=True):
        if report and chosen.get(key, text) != text:
            report.note(f"read {quoted(text)} as {quoted(chosen[key])}")
    order = {key: code for code, key in enumerate(sorted(chosen))}
    recoded = np.array([*(order.get(key, -1) for key in meanings), -1], np.intp)
    return Labelled(recoded[codes], [chosen[key] for key in order])


def _text(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        return f"{cell:.15g}"
    return "" if cell is None else tidy(str(cell))
