"""What a reader chose and left out. It travels in the DataFrame's `attrs`."""

from __future__ import annotations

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

    def about(self, source: str) -> Report:
        """The same report, with `source` before each line added through it."""
        return Report(self.lines, self.cautions, f"{self.source}{source}: ")

    def note(self, text: str) -> None:
        self.lines.append(self.source + text)

    def caution(self, text: str) -> None:
        """A note that callers from Python also get as a warning."""
        self.note(text)
        self.cautions.append(self.lines[-1])

    def error(self, text: str) -> ValueError:
        return ValueError(self.source + text)

    def attach(self, frame: pd.DataFrame, warn: bool) -> pd.DataFrame:
        frame.attrs["report"] = list(self.lines)
        if warn and self.cautions:
            warnings.warn("\n".join(self.cautions), ReadingWarning, stacklevel=3)
        return frame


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
