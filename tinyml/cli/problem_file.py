"""The FILE argument of `tinyml lstm` and `tinyml softmax`."""

import sys
from argparse import ArgumentParser
from typing import BinaryIO

from tinyml.runtime.reading import read_at_most

MOST_BYTES = 2 << 30


def add_file_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", default="-", metavar="FILE", help="the problem (default: standard input)"
    )


def read_problem(path: str) -> bytes:
    if path != "-":
        with open(path, "rb") as file:
            return _read_within_limit(file)
    if sys.stdin is None:
        raise OSError("standard input is closed")
    return _read_within_limit(sys.stdin.buffer)


def _read_within_limit(stream: BinaryIO) -> bytes:
    if (data := read_at_most(stream, MOST_BYTES)) is None:
        raise ValueError(f"the input is too large: the limit is {MOST_BYTES >> 30} GiB")
    return data
