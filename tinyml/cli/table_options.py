"""The options that every command that reads a table shares."""

import argparse
from typing import Any

_OPTIONS = {
    "time": ("COL", "the column of times, if the one found is wrong"),
    "timezone": ("ZONE", "the zone of the times, as in Europe/Berlin or UTC+08:00"),
    "time_format": ("FORMAT", "how times are written, as in '%%d/%%m/%%Y %%H:%%M'"),
    "encoding": ("NAME", "the text's encoding, as in cp932"),
    "decimal": ("MARK", "the decimal mark, where 1,234 leaves it open: . or ,"),
    "sheet": ("NAME", "the workbook's sheet (default: the largest)"),
    "year": ("YEAR", "the year in which dates that have none begin"),
    "start": ("TIME", "the moment from which elapsed seconds count, as in '2024-01-31 08:00'"),
}


def add_table_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (usually found from the file itself)")
    for name, (metavar, text) in _OPTIONS.items():
        group.add_argument("--" + name.replace("_", "-"), metavar=metavar, help=text)


def table_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for the readers. Commands print the whole report, so nothing warns."""
    return {"warn": False} | {name: getattr(arguments, name) for name in _OPTIONS}
