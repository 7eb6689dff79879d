"""The options and the report that every command that reads a table shares."""

import argparse
import io
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    import pandas as pd

_OPTIONS = {
    "time": ("COL", "the column of times, if the one found is wrong"),
    "timezone": ("ZONE", "the zone of the times, as in Europe/Berlin or UTC+08:00"),
    "time_format": ("FORMAT", "how times are written, as in '%%d/%%m/%%Y %%H:%%M'"),
    "encoding": ("NAME", "the text's encoding, as in cp932"),
    "decimal": ("MARK", "the decimal mark, where 1,234 leaves it open: . or ,"),
    "sheet": ("NAME", "the workbook's sheet (default: the largest)"),
}


def add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (usually found from the file itself)")
    for name, (metavar, text) in _OPTIONS.items():
        group.add_argument("--" + name.replace("_", "-"), metavar=metavar, help=text)


def table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for the readers. Commands print the whole report, so nothing warns."""
    return {"warn": False} | {name: getattr(arguments, name) for name in _OPTIONS}


def print_report(lines: Iterable[str], out: TextIO | None = None) -> None:
    """Print lines that hold users' text, to standard error unless they are the result."""
    from tinyml.tables.report import printable

    out = out or sys.stderr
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


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, to write into a missing folder or over a file of this command."""
    taken = [path for path in inputs if path]
    for path in filter(None, outputs):
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise ValueError(f"{path}: there is no such folder")
        if os.path.isdir(path):
            raise ValueError(f"{path} is a folder; name a file for the output")
        if any(_are_one_file(path, other) for other in taken):
            raise ValueError(f"{path} would be overwritten; choose another name for the output")
        taken.append(path)


def _are_one_file(path: str, other: str) -> bool:
    if os.path.exists(path) and os.path.exists(other):
        return os.path.samefile(path, other)
    return os.path.abspath(path) == os.path.abspath(other)
