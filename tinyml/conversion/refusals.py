"""Why a file cannot be converted."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from tinyml.runtime.model_file.container import MOST_BYTES
from tinyml.runtime.reading import read_at_most


class ConversionError(ValueError):
    """A file is damaged, or holds something that tinyml has no equivalent for."""

    # What could be read of the file all the same: its layers, their sizes and every obstacle.
    contents: dict[str, object] | None = None


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Name `subject` in whatever goes wrong. Parsers raise all sorts on a damaged file."""
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        plain = type(error) in (ValueError, ConversionError)
        # As text: a name for the error would make a cycle, and keep its frames' tensors alive.
        reason = str(error) if plain else f"damaged or malformed ({type(error).__name__}: {error})"
        raise refusal(f"{subject}: {reason}", getattr(error, "contents", None)) from error


def refusal(reason: str, contents: dict[str, object] | None) -> ConversionError:
    error = ConversionError(reason)
    error.contents = contents
    return error


def require_within_limit(size: int, what: str, most: int = MOST_BYTES) -> None:
    if size > most:
        raise ConversionError(f"{what} would take {size:,} bytes; the limit is {most:,}")


def room_for(stored_bytes: int) -> int:
    """What so many bytes may unpack to, so that a small file cannot ask for much memory."""
    return min(2**26 + 32 * stored_bytes, MOST_BYTES)


def read_source(path: str | os.PathLike[str]) -> bytes:
    with open(os.fspath(path), "rb") as file:
        if (data := read_at_most(file, MOST_BYTES)) is None:
            raise ConversionError(
                f"{os.fspath(path)} is too large: the limit is {MOST_BYTES:,} bytes"
            )
    return data


def listing(
    source: str, takes: list[str], layers: list[str], obstacles: list[str]
) -> dict[str, object]:
    """The lines of `tinyml info` for a file that is refused."""
    lines: dict[str, object] = {"model": f"{source}, which tinyml cannot run", "takes": takes}
    for word, items in (("layer", layers), ("obstacle", obstacles)):
        lines |= {f"{word} {number}": item for number, item in enumerate(items, 1)}
    return lines
