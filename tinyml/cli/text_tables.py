"""Columns of text that line up in a terminal, wide characters included."""

import unicodedata


def aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(padded, row, widths)) for row in rows]


def padded(text: str, width: int) -> str:
    return " " * (width - width_of(text)) + text


def width_of(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)
