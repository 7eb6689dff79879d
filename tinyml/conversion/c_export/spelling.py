"""Numbers and users' text as C source. No text can end a comment or a string."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

LINE_WIDTH = 100
_FLOAT = np.finfo(np.float32)
_COARSEST = 0.01  # The most by which rounding may move a standardised input, or a score.
_LONGEST_STRING = 4095  # What C99 promises to compile.


def identifier(text: str) -> str:
    """Letters and digits, with single underscores between: C reserves others."""
    parts = []
    for character in unicodedata.normalize("NFKD", text):
        if character.isascii():
            parts.append(character)
        elif character.isalnum():
            parts.append(f"_u{ord(character):x}_")
        elif not unicodedata.combining(character):
            parts.append("_")
    words = re.findall("[A-Za-z0-9]+", "".join(parts))
    if not words or words[0][0].isdigit():
        words.insert(0, "model")
    return "_".join(words)


def in_comment(text: object) -> str:
    """In quotes, so that no backslash ends a line and joins it to the next."""
    shown = "".join(it if it.isprintable() else ascii(it)[1:-1] for it in str(text))
    # A space parts each pair that would open or close a comment, or start a trigraph.
    return '"' + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", shown) + '"'


def utf8(text: object) -> bytes:
    data = str(text).encode(errors="replace")
    if len(data) > _LONGEST_STRING or 0 in data:
        raise ValueError(f"{str(text)[:40]!r} cannot be a C string: it is too long or holds a NUL")
    return data


def string_literal(data: bytes) -> str:
    def spelled(byte: int) -> str:
        if chr(byte) in '"\\?':
            return f"\\{chr(byte)}"
        return chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"

    return '"' + "".join(map(spelled, data)) + '"'


def as_float32(values: Any) -> np.ndarray[Any, np.dtype[np.float32]]:
    array = np.asarray(values, np.float64)
    if not (np.abs(array) <= _FLOAT.max).all():
        raise ValueError(f"the model holds {np.abs(array).max():g}, which a C float cannot")
    return np.where(np.abs(array) < _FLOAT.tiny, 0, array).astype(np.float32)


def float_literal(value: float | None) -> str:
    """A limit beyond a float's range limits nothing."""
    if not value:
        return "0"
    if abs(value) > float(_FLOAT.max):
        return "-INFINITY" if value < 0 else "INFINITY"
    return f"{as_float32(value)[()]!s}f"


def is_too_coarse(sizes: Any) -> bool:
    """For floats this large in standard deviations, or in a class's score."""
    return bool(np.max(sizes) * _FLOAT.eps / 2 > _COARSEST)


def wrapped(items: Iterable[str], indent: str = "    ") -> list[str]:
    """The items, with commas between, on as few lines as hold them."""
    lines, line = [], indent
    for item in items:
        if len(line) + len(item) >= LINE_WIDTH and line != indent:
            lines.append(line.rstrip())
            line = indent
        line += f"{item}, "
    return [*lines, line.removesuffix(", ")]


def call(start: str, arguments: Iterable[object], width: int = LINE_WIDTH) -> list[str]:
    """`start(arguments);` as a statement."""
    items, indent = [str(it) for it in arguments], "    "
    if len(line := f"{indent}{start}({', '.join(items)});") <= width:
        return [line]
    *lines, last = wrapped([*items[:-1], f"{items[-1]});"], indent + "    ")
    return [f"{indent}{start}(", *lines, last]
