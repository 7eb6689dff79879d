"""What a whole column means: numbers, on/off states as 1/0, or categories."""

import math
from collections import Counter
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.names import category_key, folded, tidy
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.spellings import BLANKS, STATES, is_missing, is_number, read_number

# Floats where the parser read every cell as a number; otherwise objects or a Categorical.
Cells = Any
Values = NDArray[np.float64] | pd.Categorical

_MANY_ROWS = 50_000
_SENTINELS = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0, -32768.0)


def read_values(cells: Cells, decimal: str | None, report: Report) -> Values:
    """`decimal` is the file's decimal mark, if anything in it has shown one."""
    if cells.dtype.kind != "O":
        return _without_placeholders(cells, report)
    if len(cells) > _MANY_ROWS and _rarely_repeats(cells):
        # Identifiers and notes are taken as they are: tidying each would take seconds.
        index = pd.Index(cells, dtype=object)
        if index.is_unique and not index.hasnans:
            return pd.Categorical.from_codes(np.arange(len(cells)), index)
        codes, names = index.factorize()
        return pd.Categorical.from_codes(codes, pd.Index(names))
    codes, spellings = distinct(cells)
    uses = _uses(codes, len(spellings))
    # A last entry for code -1, the empty cell.
    numbers = np.full(len(spellings) + 1, np.nan)
    is_text = np.fromiter(map(isinstance, spellings, repeat(str)), bool, len(spellings))
    numbers[:-1][~is_text] = spellings[~is_text]
    if decimal != "," and not any("," in text for text in spellings[is_text]):
        # Plain numbers, which shared a piece of the file with some word, are done at once.
        numbers[:-1][is_text] = pd.to_numeric(spellings[is_text], errors="coerce")
    pending = np.flatnonzero(is_text & np.isnan(numbers[:-1]))
    texts = {at: spellings[at] for at in pending if not is_missing(spellings[at])}
    units = _fill_numbers(numbers, texts, decimal, report)
    others = [at for at in texts if math.isnan(numbers[at])]
    known = numbers[~np.isnan(numbers)]

    states = [STATES.get(folded(texts[at]).rstrip(".")) for at in others]
    if others and None not in states and np.isin(known, (0, 1)).all():
        numbers[others] = states
        meanings = (f"{quoted(texts[at])} as {numbers[at]:.0f}" for at in others[:6])
        report.note("read " + ", ".join(meanings))
        others = []
    strays, filled = uses[others].sum(), uses[~np.isnan(numbers[:-1])].sum()
    is_signed = any(text.lstrip().startswith("+") for text in spellings[is_text][:100])
    # Many distinct numbers are measurements. A few, beside a word that recurs, are settings.
    allowed = filled if len(known) > 20 else 0 if is_signed or filled < 3 else max(1, filled // 50)
    if strays > allowed or len(units) > 1:
        if len(units) > 1:
            report.caution(f"read as text, because it mixes the units {listed(units)}")
        elif filled:
            example = quoted(texts[others[0]])
            report.caution(f"read as text, because it has words such as {example} beside numbers")
        return _categories(codes, spellings, report)
    if units:
        report.note(f"read the numbers without their unit, {listed(units)}")
    if others:
        examples = listed((texts[at] for at in others), 3)
        report.caution(f"{count(strays, 'cell')} with no number read as missing: {examples}")
    return _without_placeholders(numbers[codes], report)


def read_categories(cells: Cells, report: Report) -> pd.Categorical:
    """The cells as typed, even where they are numbers or states."""
    codes, spellings = distinct(cells)
    return _categories(codes, spellings, report)


def distinct(cells: Cells) -> tuple[NDArray[np.intp], NDArray[np.object_]]:
    """Each cell's code, -1 if it is empty, and the spellings that occur."""
    if isinstance(cells, pd.Categorical) and len(cells.categories) < len(cells):
        codes = cells.codes.astype(np.intp)
        if _uses(codes, len(cells.categories)).all():
            return codes, cells.categories.to_numpy(object)
    codes, spellings = pd.factorize(cells)
    return codes, np.asarray(spellings, object)


def _uses(codes: NDArray[np.intp], spellings: int) -> NDArray[np.intp]:
    """How many cells have each spelling."""
    return np.bincount(codes + 1, minlength=spellings + 1)[1:]


def _rarely_repeats(cells: Cells) -> bool:
    """Whether a column is plain text that differs from row to row."""
    sample = [cell for cell in cells[:: len(cells) // 1000] if cell == cell]
    return len(set(sample)) > 0.98 * len(sample) > 500 and all(
        isinstance(cell, str) and not is_missing(cell) and not is_number(cell) for cell in sample
    )


def _fill_numbers(
    numbers: NDArray[np.float64], texts: dict[Any, str], decimal: str | None, report: Report
) -> list[str]:
    """Put the texts that are numbers into `numbers`, and return their units."""
    point, comma = np.full((2, len(texts)), np.nan)
    units = set()
    for position, text in enumerate(texts.values()):
        point[position], comma[position], unit = read_number(text)
        units.add(unit)
    only_point = (np.isnan(comma) & ~np.isnan(point)).sum()
    only_comma = (np.isnan(point) & ~np.isnan(comma)).sum()
    if only_point != only_comma:
        decimal = "." if only_point > only_comma else ","
    elif decimal is None:
        for text, first, second in zip(texts.values(), point, comma, strict=True):
            if "," in text and abs(first) > abs(second):
                raise report.error(
                    f"{quoted(text)} could be {first:g} or {second:g}; "
                    "give the decimal mark with --decimal . or --decimal ,"
                )
    chosen, other = (comma, point) if decimal == "," else (point, comma)
    numbers[list(texts)] = np.where(np.isnan(chosen), other, chosen)
    return sorted(units - {""})


def _categories(codes: NDArray[np.intp], spellings: Cells, report: Report) -> pd.Categorical:
    """Spellings that differ only in case or width are one category, under the commonest."""
    uses = _uses(codes, len(spellings))
    texts = [tidy(cell) if isinstance(cell, str) else f"{cell:.15g}" for cell in spellings]
    keys = [category_key(text) for text in texts]
    chosen: dict[str, str] = {}
    for at in np.argsort(-uses, kind="stable").tolist():
        if keys[at] not in BLANKS:
            chosen.setdefault(keys[at], texts[at])
    merged = Counter(
        text for text, key in zip(texts, keys, strict=True) if chosen.get(key, text) != text
    )
    if merged:
        report.note(f"read {listed(merged, 3)} as the same word in its commoner spelling")
    order = {key: code for code, key in enumerate(sorted(chosen))}
    recoded = np.array([*(order.get(key, -1) for key in keys), -1])
    categories: pd.Index[Any] = pd.Index([chosen[key] for key in order], dtype=str)
    small = recoded.astype(np.min_scalar_type(-len(order) - 1))
    return pd.Categorical.from_codes(small[codes], categories, validate=False)


def _without_placeholders(numbers: NDArray[np.float64], report: Report) -> NDArray[np.float64]:
    """Infinities are missing, and so is a logger's -9999 where no real reading comes near it."""
    lowest, highest = np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)
    if lowest > _SENTINELS[0] and highest < np.inf:
        return numbers
    unreal = np.isinf(numbers)
    suspect = np.isin(numbers, _SENTINELS)
    if np.fmin.reduce(numbers[~(unreal | suspect)], initial=0) > -300:
        unreal |= suspect
    if unreal.any():
        found = ", ".join(f"{value:g}" for value in np.unique(numbers[unreal]))
        report.caution(f"{count(int(unreal.sum()), 'cell')} with {found} read as missing")
    return np.where(unreal, np.nan, numbers)
