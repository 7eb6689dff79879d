"""What was chosen, guessed and left out, and how users' text is quoted in it."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tinyml.runtime.warning import warn

Frame = TypeVar("Frame", bound=Any)


class ReadingWarning(UserWarning):
    """Something was left out, or could be read in another way."""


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

    def attach(self, frame: Frame, warn: bool) -> Frame:
        frame.attrs["report"] = list(self.lines)
        if warn:
            self.warn()
        return frame

    def warn(self) -> None:
        """Give the cautions as one warning, at the caller of the public function."""
        if self.cautions:
            more = [f"and {len(self.cautions) - 20:,} more"] if len(self.cautions) > 20 else []
            warn("\n".join(self.cautions[:20] + more), ReadingWarning)


@contextmanager
def collected_cautions() -> Iterator[list[str]]:
    """After the block, the list holds the lines of its reading warnings, which are not shown."""
    cautions: list[str] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ReadingWarning)
            yield cautions
    finally:
        for each in caught:
            if each.category is ReadingWarning:
                cautions += str(each.message).splitlines()
            else:
                warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def report_of(frame: Any) -> list[str]:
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
