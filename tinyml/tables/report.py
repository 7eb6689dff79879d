"""What a reader chose and left out. It travels in the DataFrame's `attrs`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class ReadingWarning(UserWarning):
    """Part of a file was left out, or could be read in another way."""


@dataclass
class Report:
    lines: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    source: str = ""
    # For each wording: how often it has come, and the line that counts the surplus.
    _alike: dict[str, tuple[int, int]] = field(default_factory=dict)

    def about(self, source: str) -> Report:
        """The same report, with `source` before each line added through it."""
        return Report(self.lines, self.cautions, f"{self.source}{source}: ", self._alike)

    def note(self, text: str, most: int = 5) -> None:
        """Beyond `most` notes that differ only in their source and numbers, just count them."""
        wording = re.sub(r"\d[\d,]*", "N", text)
        number, place = self._alike.get(wording, (0, 0))
        if number <= most:
            place = len(self.lines)
            self.lines.append(self.source + text)
        if number > most:
            self.lines[place] = f"{self.source}{text} (and {number - most:,} more like this)"
        self._alike[wording] = number + 1, place

    def caution(self, text: str) -> None:
        """A note that callers from Python also get as a warning."""
        self.note(text, most=20)
        self.cautions.append(self.source + text)

    def error(self, text: str) -> ValueError:
        return ValueError(self.source + text)

    def attach(self, frame: pd.DataFrame, warn: bool) -> pd.DataFrame:
        frame.attrs["report"] = list(self.lines)
        if warn:
            self.warn(stacklevel=4)
        return frame

    def warn(self, stacklevel: int = 3) -> None:
        """Give the cautions as one warning, at the caller of the public function."""
        if self.cautions:
            more = [f"and {len(self.cautions) - 20:,} more"] if len(self.cautions) > 20 else []
            warnings.warn("\n".join(self.cautions[:20] + more), ReadingWarning, stacklevel)


def report_of(frame: pd.DataFrame) -> list[str]:
    """The report of the call that read `frame`, a line an item."""
    return list(frame.attrs.get("report", ()))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(text: object, limit: int = 60) -> str:
    """Users' text for a message: on one line, without control characters, and not too long."""
    text = str(text)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def printable(text: str) -> str:
    """Users' text with a stand-in for each character that would steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)


def listed(items: Iterable[object], limit: int = 8) -> str:
    texts = list(items)
    more = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(map(quoted, texts[:limit])) + more
