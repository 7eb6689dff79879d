"""Reports and results that hold users' text, printed so that it stays text."""

import io
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TextIO

from tinyml.readings.report import printable

if TYPE_CHECKING:
    import pandas as pd


def print_report(lines: Iterable[str], out: TextIO | None = None) -> None:
    """Print to standard error, unless the lines are the result."""
    out = out or sys.stderr
    if out is None:  # Standard error is closed, and `print` would fall back on the result's stream.
        return
    if isinstance(out, io.TextIOWrapper):
        out.reconfigure(errors="backslashreplace")
    for line in lines:
        print(printable(line), file=out)


def print_csv(frame: "pd.DataFrame", **settings: Any) -> None:
    """Print a result as CSV. A file or a pipe gets UTF-8, whatever the locale."""
    from tinyml.tables.writing import write_csv

    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    write_csv(frame, sys.stdout, **settings)
