"""The grammar that both formats share: numbers as people save them, and a header of counts."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import numpy as np

from tinyml._native import digits
from tinyml.runtime.arrays import Floats
from tinyml.runtime.threads import run_parts, threads_for

# What web pages and East Asian keyboards put in place of ASCII.
_SPACES = "\xa0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
_LOOKALIKES = {
    **dict.fromkeys(_SPACES, " "),
    **dict.fromkeys("\x85\u2028\u2029", "\n"),
    **dict(zip("−－＋．，；０１２３４５６７８９", "--+.,;0123456789", strict=True)),
}
_MULTIPLY_ADDS_PER_BYTE = 20  # Reading a byte takes about as long as this many.


class Numbers:
    """Every number in a problem's text, and the messages that say where it is wrong."""

    def __init__(self, text: str | bytes) -> None:
        self._text = _plain_bytes(text)
        # Separators become spaces in place, so an offset means the same in both texts.
        self._spaced = self._text.replace(b",", b" ").replace(b";", b" ")
        self._values = self._read()
        if not self._values.size:
            raise ValueError("the input is empty: expected a header, then numbers")

    def header(self, layout: str, start: int, names: Sequence[str], least: int = 0) -> list[int]:
        """The counts called `names`, from position `start` in a header of this `layout`."""
        self.require_header(layout, start + len(names))
        counts = self._values[start : start + len(names)].tolist()
        for position, (name, count) in enumerate(zip(names, counts, strict=True), start):
            if count < least or not count.is_integer():
                line, word = self._locate(self._offset_of(position))
                raise ValueError(
                    f"line {line}: in the header '{layout}', {name} must be a whole number, "
                    f"{least} or more, not {word}"
                )
        return [int(count) for count in counts]

    def require_header(self, layout: str, length: int) -> None:
        if self._values.size < length:
            raise ValueError(
                f"too few numbers: expected {brief(length)} in the header '{layout}', "
                f"found {self._values.size}{self._comma_hint()}"
            )

    def body(self, header_length: int, expected: int, sizes: str) -> Floats:
        """What follows the header, which must be `expected` numbers for a problem of `sizes`."""
        found = self._values.size - header_length
        if found != expected:
            raise ValueError(
                f"too {'few' if found < expected else 'many'} numbers: expected "
                f"{brief(expected)} after the header ({sizes}), found {found}{self._comma_hint()}"
            )
        if (offset := _decimal_comma(self._text)) is not None:
            raise ValueError(
                f"line {self._locate(offset)[0]}: the commas look like decimal commas. Write "
                "decimals with a point or, if these are whole numbers, put a space after each comma"
            )
        return self._values[header_length:]

    def _read(self) -> Floats:
        text = self._spaced
        parts = threads_for(len(text) * _MULTIPLY_ADDS_PER_BYTE, len(text) >> 20)
        gap = re.compile(rb"\s|\Z").search
        cuts = (gap(text, len(text) * part // parts) for part in range(1, parts + 1))
        edges = [0, *(cut.start() for cut in cuts if cut)]
        counts, faults = [0] * parts, [-1] * parts

        def count(part: int) -> None:
            counts[part] = digits.count_words(text, edges[part], edges[part + 1])

        def read(part: int) -> None:
            share = values[sum(counts[:part]) :][: counts[part]]
            faults[part] = digits.read_numbers(text, edges[part], share)

        run_parts(count, parts)
        values = np.empty(sum(counts))
        run_parts(read, parts)
        for offset in faults:
            if offset >= 0:
                line, word = self._locate(offset)
                hint = "; save the file as UTF-8 text" if "\ufffd" in word else ""
                raise ValueError(f"line {line}: {word!r} is not a finite number{hint}")
        return values

    def _offset_of(self, position: int) -> int:
        return len(self._spaced) - len(self._spaced.split(maxsplit=position)[-1])

    def _locate(self, offset: int) -> tuple[int, str]:
        """The line that holds `offset`, and the start of the word there."""
        lf, cr, both = (self._text.count(end, 0, offset) for end in (b"\n", b"\r", b"\r\n"))
        word = self._spaced[offset : offset + 200].split()[0].decode(errors="replace")
        return 1 + lf + cr - both, word if len(word) <= 40 else f"{word[:40]}..."

    def _comma_hint(self) -> str:
        if b"," not in self._text:
            return ""
        return "; commas separate numbers here, so write decimal commas as points (1.5, not 1,5)"


def _plain_bytes(text: str | bytes) -> bytes:
    """The text as UTF-8, with each separator, sign and digit in ASCII."""
    if isinstance(text, bytes):
        encoding = json.detect_encoding(text)
        if encoding == "utf-8" and text.isascii():
            return text
        text = text.decode(encoding, errors="replace")
    if not isinstance(text, str):
        raise TypeError(f"expected the problem's text, as str or bytes, not {type(text).__name__}")
    for lookalike, plain in _LOOKALIKES.items():
        text = text.replace(lookalike, plain)
    return text.encode(errors="replace")


def _decimal_comma(text: bytes) -> int | None:
    """Where a comma is more likely a decimal mark than a separator, if anywhere.

    Split at its decimal commas, a file that is also cut short can have just the right count.
    """
    if b"," not in text or b"." in text or re.search(rb",(?:(?<!\d,)|\D|\d+,)", text):
        return None
    # Every comma could be a decimal mark. Signs that one is: "1,05", "-0,5", or a line that has
    # another separator too, as in "1,5 2" and "2;1,5".
    sign = re.search(rb",0\d|-0,|,\d++[ \t;]++[-+\d]|\d[ \t;]++[-+]?\d++,", text)
    return sign.start() if sign else None


def brief(count: int) -> str:
    """A header can call for a count with hundreds of digits."""
    return str(count) if count < 10**18 else f"about 1e{len(str(count)) - 1}"
