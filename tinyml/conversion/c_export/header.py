"""The parts of a header, as they are gathered, and the text that they make."""

from __future__ import annotations

import math
import textwrap
import zlib
from collections.abc import Container, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from tinyml import __version__
from tinyml.conversion.c_export import library
from tinyml.conversion.c_export.spelling import (
    LINE_WIDTH,
    as_float32,
    call,
    string_literal,
    utf8,
    wrapped,
)

# 64 MB of floats, in 200 MB of source: far beyond any controller, and near a compiler's patience.
MOST_NUMBERS = 2**24
# Flash for each statement in a header, and for what these words bring in from newlib and libgcc.
# tools/c_export/cortex_m4.py holds them to real builds.
_BYTES_PER_STATEMENT = 14
_BYTES_LINKED = {"double ": 3400, "expf(": 1000, "logf(": 800, "log1pf(": 900, "erfcf(": 2400}


def unused_name(wanted: str, taken: Container[str]) -> str:
    others = (f"{wanted}_{number}" for number in count(2))
    return wanted if wanted not in taken else next(it for it in others if it not in taken)


class Header:
    """Everything that it defines starts with `name`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._comment: list[str] = []
        self._macros: list[str] = []
        self._constants: dict[str, str] = {}
        self._names_by_content: dict[tuple[str, bytes], str] = {}
        self._code: list[str] = []
        self._numbers = self._constant_bytes = 0

    def describe(self, text: str, listing: Iterable[str] = ()) -> None:
        """A paragraph of the comment at the top. Users' text goes in `listing`, uncut."""
        lines = textwrap.wrap(text, LINE_WIDTH - 3, break_long_words=False, break_on_hyphens=False)
        self._comment += [*lines, *(f"    {it}" for it in listing), ""]

    def declare(self, *functions: str) -> None:
        """Show functions in that comment, above the paragraph on them."""
        for function in functions:
            start, parameters = function.removesuffix(")").split("(")
            self._comment += call(start, parameters.split(", "), width=LINE_WIDTH - 3)

    def define(self, name: str, value: object, meaning: str = "") -> None:
        self._macros.append(
            f"#define {self.name}_{name} {value}" + f" /* {meaning} */" * bool(meaning)
        )

    def constant(self, wanted: str, values: Any) -> str:
        """The name of a const array: of integers as they are, or else of floats."""
        array = np.asarray(values).ravel()
        is_integer = array.dtype.kind in "iu"
        array = array if is_integer else as_float32(array)
        content = array.dtype.name, array.tobytes()
        if content not in self._names_by_content:
            self._numbers += array.size
            if self._numbers > MOST_NUMBERS:
                raise ValueError(f"the model has over {MOST_NUMBERS:,} weights, the limit for C")
            kind, suffix = (f"{array.dtype.name}_t", "") if is_integer else ("float", "f")
            items = [it + suffix for it in array.astype(str).tolist()]
            self._names_by_content[content] = self.table(wanted, kind, items, array.nbytes)
        return self._names_by_content[content]

    def table(
        self, wanted: str, kind: str, items: Sequence[str], size: int, inner: str = ""
    ) -> str:
        """The name of a const array of these initialisers, which take `size` bytes."""
        name = unused_name(f"{self.name}_{wanted}", self._constants)
        lines = [f"static const {kind} {name}[{len(items)}]{inner} = {{", *wrapped(items), "};"]
        self._constants[name] = "\n".join(lines)
        self._constant_bytes += size
        return name

    def strings(self, wanted: str, texts: Iterable[object]) -> str:
        """Rows of characters and not pointers, which a loader would have to write to."""
        data = [utf8(text) for text in texts]
        width = max(map(len, data)) + 1
        literals = [string_literal(it) for it in data]
        return self.table(wanted, "char", literals, len(data) * width, f"[{width}]")

    def lookup(self, function: str, texts: Sequence[object]) -> None:
        """`NAME_function(number)`, which gives one of the texts, or "" if there is no such."""
        table = self.strings(f"{function}s", texts)
        self.add_function(
            f"const char *{self.name}_{function}(int number)",
            [f'    return number >= 0 && number < {len(texts)} ? {table}[number] : "";'],
        )

    def add_struct(self, name: str, members: Iterable[str]) -> None:
        lines = ["typedef struct {", *(f"    {it}" for it in members), f"}} {self.name}_{name};"]
        self._code.append("\n".join(lines))

    def add_function(self, signature: str, body: Iterable[str]) -> None:
        if len(start := f"static inline {signature} {{") > LINE_WIDTH:
            head, parameters = signature.removesuffix(")").split("(")
            start = "\n".join([f"static inline {head}(", *wrapped(parameters.split(", ")), ") {"])
        self._code.append("\n".join([start, *body, "}"]))

    def text(self, title: str, ram: str) -> str:
        code = "\n\n".join(self._code)
        files = library.needed_by(code + "".join(it[:80] for it in self._constants.values()))
        source = "".join([code, *files])
        linked = sum(size for word, size in _BYTES_LINKED.items() if word in source)
        code_bytes = linked + _BYTES_PER_STATEMENT * source.count(";")
        self.describe(
            f"Flash: {self._constant_bytes:,} bytes of constants, and under "
            f"{kilobytes(code_bytes)} of code on a Cortex-M4 at -Os. "
            f"RAM: {ram}. No heap and no globals."
        )
        own = "\n\n".join(["\n".join(self._macros), *self._constants.values(), code])
        # With its checksum, another model of the same name is an error and not silently skipped.
        guard = f"TINYML_MODEL_{self.name}_{zlib.crc32(own.encode()):08X}"
        comment = [
            f"/* Written by tinyml {__version__}: {title} in C99, which also compiles as C++.",
            *(f" * {line}".rstrip() for line in ["", *self._comment[:-1]]),
            " */",
        ]
        version = f"0x{library.checksum():08X}"
        parts = [
            "\n".join(comment),
            f"#ifndef {guard}\n#define {guard}",
            f"#ifndef TINYML_LIBRARY\n#define TINYML_LIBRARY {version}\n"
            f"#elif TINYML_LIBRARY != {version}\n"
            '#error "Export the models that one file includes with one release of tinyml."\n#endif',
            *(it.strip() for it in files),
            "/* The model. */",
            own,
            "#endif\n",
        ]
        return "\n\n".join(parts)


def kilobytes(size: int) -> str:
    """Rounded up to a tenth."""
    return f"{math.ceil(size / 100) / 10:,g} kB"
