"""What a whole column means: numbers, on/off states as 1/0, or categories."""

from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.readings.faults import without_placeholders
from tinyml.readings.names import category_key, folded, tidy
from tinyml.readings.report import Report, count, listed, quoted
from tinyml.readings.spellings import BLANKS, STATES, is_missing, is_number, read_number
from tinyml.readings.units import convert
from tinyml.tables.cell_units import Numbers, in_one_unit

# Floats where the parser read every cell as a number; otherwise objects or a Categorical.
Cells = Any
Codes = NDArray[np.intp]
Values = Numbers | pd.Categorical

_MANY_ROWS = 50_000


class Decimal(NamedTuple):
    mark: str | None  # if the user or anything in the file has shown one
    is_binding: bool  # or else a column's own cells may show the other


def read_values(
    cells: Cells, decimal: Decimal, unit: str, name: str, report: Report
) -> tuple[Values, str]:
    """The values, as the type that most cells have, and their unit. `unit` is the header's."""
    report = report.about(quoted(name))
    if cells.dtype.kind != "O":
        return without_placeholders(cells, report), unit
    if len(cells) > _MANY_ROWS and _rarely_repeats(cells):
        # Identifiers and notes are taken as they are: tidying each would take seconds.
        codes, names = pd.Index(cells, dtype=object).factorize()
        return pd.Categorical.from_codes(codes, pd.Index(names)), ""
    codes, spellings, uses = _distinct(cells)
    numbers, units, others = _read_numbers(spellings, uses, decimal, report)

    states = [STATES.get(folded(word).rstrip(".")) for word in spellings[others]]
    if others and None not in states and np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        numbers[others] = states
        meanings = (f"{quoted(spellings[at])} as {numbers[at]:.0f}" for at in others[:6])
        report.note("read " + ", ".join(meanings))
        others = []
    strays, filled = uses[others].sum(), uses[~np.isnan(numbers)].sum()
    # A plus sign marks steps such as `+0.5`, among which `hold` is no fault.
    are_steps = len(spellings) < 20 and any(str(text).strip()[:1] == "+" for text in spellings)
    if others and (strays >= filled or (are_steps and filled < 20 * strays)):
        if filled:
            example = quoted(spellings[others[0]])
            report.caution(f"read as text, because it has words such as {example} beside numbers")
        return _categories(codes, spellings, uses, report), ""
    if (common := in_one_unit(numbers, units, unit, name, report)) is None:
        report.caution(f"read as text, since it mixes the units {listed(sorted({*units} - {''}))}")
        return _categories(codes, spellings, uses, report), ""
    if common and any(units):
        report.note(f"read the numbers without their unit, {quoted(common)}")
    if others:
        examples = listed(spellings[others], 3)
        report.caution(f"{count(strays, 'cell')} with no number read as missing: {examples}")
    # Code -1, the empty cell, finds the last entry.
    return without_placeholders(np.append(numbers, np.nan)[codes], report), common


def read_categories(cells: Cells, report: Report) -> pd.Categorical:
    """The cells as typed, even where they are numbers or states."""
    return _categories(*_distinct(cells), report)


def _distinct(cells: Cells) -> tuple[Codes, Cells, Codes]:
    """Each cell's code, -1 if it is empty; the spellings that occur; and how often."""
    codes, spellings = pd.factorize(cells)
    return codes, np.asarray(spellings, object), np.bincount(codes + 1)[1:]


def _rarely_repeats(cells: Cells) -> bool:
    """Whether a column is plain text that differs from row to row."""
    sample = [cell for cell in cells[:: len(cells) // 1000] if cell == cell]
    are_words = (isinstance(c, str) and not is_missing(c) and not is_number(c) for c in sample)
    return len(set(sample)) > 0.98 * len(sample) > 500 and all(are_words)


def _read_numbers(
    spellings: Cells, uses: Codes, decimal: Decimal, report: Report
) -> tuple[Numbers, Cells, list[int]]:
    """Each spelling's number and unit, and which are words."""
    numbers, units = np.full(len(spellings), np.nan), np.full(len(spellings), "", object)
    is_text = np.fromiter(map(isinstance, spellings, repeat(str)), bool, len(spellings))
    numbers[~is_text] = spellings[~is_text]
    if decimal.mark != "," and not any("," in text for text in spellings[is_text]):
        # Plain numbers, which shared a piece of the file with some word, are done at once.
        numbers[is_text] = pd.to_numeric(spellings[is_text], errors="coerce")
    unread = np.flatnonzero(np.isnan(numbers)).tolist()
    if pending := [at for at in unread if not is_missing(spellings[at])]:
        found = [read_number(text, any_unit=True) for text in spellings[pending]]
        point, comma, units[pending] = map(np.array, zip(*found, strict=True))
        unknown = ~np.array([is_number(text) for text in spellings[pending]])
        # Any text is a unit if it follows most numbers of a column, and is no part of a code.
        endings = set(units[pending][unknown & ~np.isnan(np.fmin(point, comma))]) - {""}
        are_alike = all(convert(0.0, ending, min(endings)) is not None for ending in endings)
        is_unit = are_alike and 2 * uses[np.isin(units, list(endings))].sum() > uses.sum()
        if not (is_unit and any({" ", "."} & {*text} for text in spellings[pending][unknown])):
            point[unknown] = comma[unknown] = np.nan
        numbers[pending] = _by_decimal_mark(spellings[pending], point, comma, decimal, report)
        units[np.isnan(numbers)] = ""
    return numbers, units, [at for at in pending if np.isnan(numbers[at])]


def _by_decimal_mark(
    texts: Cells, point: Numbers, comma: Numbers, decimal: Decimal, report: Report
) -> Numbers:
    """Choose between the texts' values with a decimal point and with a decimal comma."""
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    mark, lead = decimal.mark, only_point.sum() - only_comma.sum()
    if lead and not decimal.is_binding:
        mark = "." if lead > 0 else ","
    chosen, other = (comma, point) if mark == "," else (point, comma)
    # Read as thousands, `1.250` is in doubt unless the column's other numbers are of that size.
    grouped = np.abs(chosen) > np.abs(other)
    largest = np.fmax.reduce(np.abs(np.fmax(point, comma)[only_point | only_comma]), initial=0)
    if grouped.any() and not decimal.is_binding and (mark is None or 0 < largest < 100):
        at = grouped.argmax()
        raise report.error(
            f"{quoted(texts[at])} could be {chosen[at]:g} or {other[at]:g}; "
            "give the decimal mark with --decimal . or --decimal ,"
        )
    if (unlike := only_point if mark == "," else only_comma).any():
        report.caution(f"mixes decimal marks, as in {quoted(texts[unlike.argmax()])}")
    return np.where(np.isnan(chosen), other, chosen)


def _categories(codes: Codes, spellings: Cells, uses: Codes, report: Report) -> pd.Categorical:
    """Spellings that differ only in case or width are one category, under the commonest."""
    texts = [tidy(cell) if isinstance(cell, str) else f"{cell:.15g}" for cell in spellings]
    keys = [category_key(text) for text in texts]
    chosen: dict[str, str] = {}
    for at in np.argsort(-uses, kind="stable").tolist():
        if keys[at] not in BLANKS:
            chosen.setdefault(keys[at], texts[at])
    merged = [text for text, key in zip(texts, keys, strict=True) if chosen.get(key, text) != text]
    if merged:
        report.note(f"read {listed(dict.fromkeys(merged), 3)} in a commoner spelling")
    order = {key: code for code, key in enumerate(sorted(chosen))}
    recoded = np.array([*(order.get(key, -1) for key in keys), -1])
    categories: pd.Index[Any] = pd.Index([chosen[key] for key in order], dtype=str)
    small = recoded.astype(np.min_scalar_type(-len(order) - 1))
    return pd.Categorical.from_codes(small[codes], categories, validate=False)
