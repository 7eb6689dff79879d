"""Finding columns by the names that users type, and telling what a name suggests."""

import difflib
import functools
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tinyml.readings.report import listed, quoted
from tinyml.readings.units import split_unit

_IDENTIFIER = re.compile(
    r"(.* )?(id|uid|uuid|guid|serial|编号|序号)|#?|no|nr|row( no| number| num)?|index|idx"
    r"|(record|line|sample|serial|sr|s) ?(no|number|num)|record|seq|unnamed:? \d+"
)


def tidy(text: str) -> str:
    """Text as it is meant: trimmed, with composed accents and plain single spaces."""
    return " ".join((text if text.isascii() else unicodedata.normalize("NFC", text)).split())


def folded(text: str) -> str:
    """Text without the differences of case and character width."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def category_key(text: str) -> str:
    """What is left of a tidy label without its letter case, width and closing full stop."""
    if len(text) == 1 and text.isalpha():
        return text  # A letter alone is a code, and `a` need not be `A`.
    key = text.lower() if text.isascii() else folded(text)
    return key[:-1] if key[-1:] == "." and key[-3:-1].isalpha() else key


@functools.lru_cache(maxsize=4096)
def words(name: str) -> str:
    """`lastChanged`, `Last Changed` and `_last_changed` all give `last changed`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.split(r"[\s_.\-]+", folded(spaced))).strip()


def _squeezed(name: str) -> str:
    return words(name).replace(" ", "")


def _without_remark(name: str) -> str:
    return _squeezed(re.sub(r"\s*[(\[][^()\[\]]*[)\]]$", "", folded(name)))


def _without_unit(name: str) -> str:
    return _squeezed(split_unit(name)[0])


def _stem(name: str) -> str:
    """What comes before the first comma or bracket, as `Air` in `Air, °C (probe 2)`."""
    return _squeezed(re.split(r"[,(\[]", name, maxsplit=1)[0])


def match_column(name: object, columns: Iterable[object]) -> str | None:
    """The one column that `name` means, whatever its case and spacing, or None.

    A name without a unit finds a column with one: `Indoor` finds `Indoor (°C)`. So does
    a name with another unit, and the caller then converts.
    """
    wanted, known = str(name), [str(column) for column in columns]
    if wanted in known:
        return wanted
    for key, spell in (
        (folded(wanted), folded),
        (_squeezed(wanted), _squeezed),
        (_squeezed(wanted), _without_remark),
        (_without_unit(wanted), _without_unit),
        (_squeezed(wanted), _stem),
    ):
        matches = [column for column in known if spell(column) == key]
        if matches:
            return matches[0] if len(matches) == 1 else None
    return None


def find_column(name: object, columns: Iterable[object], source: str = "") -> str:
    """As `match_column`, but a name that fits no column is an error that gives the nearest."""
    known = [str(column) for column in columns]
    found = match_column(name, known)
    if found is not None:
        return found
    wanted = _squeezed(str(name))

    def likeness(column: str) -> float:
        spelling = _squeezed(column)
        ratio = difflib.SequenceMatcher(None, wanted, spelling).ratio()
        return ratio + 0.5 * (len(wanted) > 1 and wanted in spelling)

    nearest = [c for c in sorted(known, key=likeness, reverse=True)[:3] if likeness(c) >= 0.6]
    advice = f"the nearest: {listed(nearest)}" if nearest else f"there are {listed(known, 20)}"
    raise ValueError(f"{source}no column is named {quoted(name)}; {advice}")


def names_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(words(name)))


def counts_rows(values: NDArray[np.float64]) -> bool:
    """Whether a column goes up by one from row to row, or down as in a reversed file."""
    if len(values) < 3 or abs(float(values[1]) - float(values[0])) != 1:
        return False
    return bool((np.diff(values) == values[1] - values[0]).all())
