"""Reads a whole file or pipe, up to a limit."""

import os
from typing import BinaryIO

_PIECE = 1 << 20


def read_at_most(stream: BinaryIO, most: int) -> bytes | None:
    """The rest of the stream, or None if that is over `most` bytes.

    A file is read at one go, with no copy. A pipe has no size and may have no end, and
    `read(most)` would reserve all of that memory first.
    """
    size = 0
    if stream.seekable():
        start = stream.tell()
        size = stream.seek(0, os.SEEK_END) - start
        stream.seek(start)
    pieces, total = [], 0
    while max(size, total) <= most:
        wanted = max(size - total + 1, _PIECE)
        pieces.append(stream.read(wanted))
        total += len(pieces[-1])
        if len(pieces[-1]) < wanted and total <= most:
            return b"".join(pieces)
    return None
