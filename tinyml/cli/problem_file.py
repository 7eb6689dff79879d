"""The FILE argument of `tinyml lstm` and `tinyml softmax`."""

import os
import sys
from argparse import ArgumentParser
from typing import BinaryIO

MOST_BYTES = 2 << 30
_PIECE = 1 << 20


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
    # A file is read at one go, with no copy. A pipe has no size, and may have no end.
    size = 0
    if stream.seekable():
        start = stream.tell()
        size = stream.seek(0, os.SEEK_END) - start
        stream.seek(start)
    pieces, total = [], 0
    while max(size, total) <= MOST_BYTES:
        wanted = max(size - total + 1, _PIECE)
        pieces.append(stream.read(wanted))
        total += len(pieces[-1])
        if len(pieces[-1]) < wanted and total <= MOST_BYTES:
            return b"".join(pieces)
    raise ValueError(f"the input is too large: the limit is {MOST_BYTES >> 30} GiB")
