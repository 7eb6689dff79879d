"""The check, before any work, that a command can write its files and will destroy no other."""

import os
import re
from collections.abc import Iterable, Mapping

# How each kind of file that a command writes begins.
_SIGNATURES = {
    "model": rb"PK\x03\x04.{26}header\.json",
    "plot": rb"\x89PNG|\xff\xd8\xff|%PDF|(<\?xml.*)?<svg",
    "model in ONNX": rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a]",
    "header that tinyml wrote": rb"/\* Written by tinyml ",
}


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[str | None]) -> None:
    """`outputs` has a path, or None, for each kind of file. One may replace only its own kind."""
    taken = [path for path in inputs if path]
    for kind, path in outputs.items():
        if not path:
            continue
        if os.path.isdir(path):
            raise ValueError(f"{path} is a folder; name a file for the output")
        if any(_are_one_file(path, other) for other in taken):
            raise ValueError(f"{path} would be overwritten; choose another name for the output")
        if os.path.isfile(path) and not _holds(path, kind):
            raise ValueError(
                f"{path} would be overwritten, and that file is not a {kind}; "
                "choose another name for the output"
            )
        _require_writable(path)
        taken.append(path)


def _are_one_file(path: str, other: str) -> bool:
    if os.path.exists(path) and os.path.exists(other):
        return os.path.samefile(path, other)
    return os.path.realpath(path) == os.path.realpath(other)


def _holds(path: str, kind: str) -> bool:
    """An empty file, as from `mktemp`, has nothing to lose."""
    with open(path, "rb") as file:
        start = file.read(512)
    return not start or bool(re.match(_SIGNATURES[kind], start, re.DOTALL))


def _require_writable(path: str) -> None:
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise ValueError(f"{path} is read-only")
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device is written in place.
        return
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise ValueError(f"{path}: there is no such folder")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"{path}: its folder is read-only")
