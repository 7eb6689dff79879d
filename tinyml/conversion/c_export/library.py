"""The files in include/, and which of them some code needs."""

from __future__ import annotations

import re
import zlib
from functools import cache
from importlib import resources
from typing import NamedTuple

_OWN_INCLUDE = re.compile(r'^#include "(\w+\.h)"\n+', re.MULTILINE)
# A function's name before its parameters, or a type's at the end of its definition.
_DEFINITION = re.compile(
    r"^(?:static inline [^(]*?|(?:typedef .*)?\} )(tinyml_\w+)[(;]", re.MULTILINE
)


class _File(NamedTuple):
    text: str  # Without the lines that include its neighbours.
    includes: list[str]
    defines: set[str]


@cache
def _files() -> dict[str, _File]:
    folder = resources.files("tinyml.conversion.c_export") / "include"
    texts = {it.name: it.read_text("ascii") for it in folder.iterdir() if it.name.endswith(".h")}
    return {
        name: _File(
            _OWN_INCLUDE.sub("", text), _OWN_INCLUDE.findall(text), set(_DEFINITION.findall(text))
        )
        for name, text in sorted(texts.items())
    }


def needed_by(code: str) -> list[str]:
    """The text of each file that defines a name in `code`, after those that it includes."""
    files, names = _files(), set(re.findall(r"\btinyml_\w+", code))
    chosen: dict[str, str] = {}

    def choose(name: str) -> None:
        for included in files[name].includes:
            choose(included)
        chosen.setdefault(name, files[name].text)

    for name, file in files.items():
        if file.defines & names:
            choose(name)
    return list(chosen.values())


def checksum() -> int:
    """Two models in one program share these files, so they must have the same ones."""
    return zlib.crc32("".join(file.text for file in _files().values()).encode())
