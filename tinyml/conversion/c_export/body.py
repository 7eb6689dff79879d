"""The statements of one C function that sets up a network's layers and runs them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from tinyml.conversion.c_export.header import unused_name
from tinyml.conversion.c_export.spelling import call

# Stack on a 32-bit processor, beside the floats: for each struct with the frame that computes its
# rows, and for the deepest product or activation. tools/c_export/cortex_m4.py checks them.
_BYTES_PER_STRUCT, _BYTES_AT_THE_TOP = 112, 384


class Body:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._structs: list[str] = []
        self._arrays: dict[str, int] = {}
        self._scratch = 0

    def comment(self, text: str) -> None:
        self._lines += ["", f"    /* {text} */"]

    def floats(self, wanted: str, size: int) -> str:
        name = unused_name(wanted, self._arrays)
        self._arrays[name] = size
        self._lines.append(f"    float {name}[{size}];")
        return name

    def scratch(self, size: int) -> str:
        """The floats that the recurrent layers share."""
        self._scratch = max(self._scratch, size)
        return "scratch"

    def make(self, kind: str, wanted: str, maker: str, *arguments: object) -> str:
        """The name of a `tinyml_<kind>` from `tinyml_make_<maker>`."""
        self._structs.append(name := unused_name(wanted, self._structs))
        self._lines += call(f"tinyml_{kind} {name} = tinyml_make_{maker}", arguments)
        return name

    def lines(self, outputs: Sequence[str]) -> list[str]:
        """The whole body. It writes these sequences to `y`, and returns a `tinyml_status`."""
        lines = [f"    float scratch[{self._scratch}];"] if self._scratch else []
        lines += [*self._lines, "", f"    tinyml_sequence *outputs[] = {{{', '.join(outputs)}}};"]
        mentions = Counter(re.findall(r"\w+", re.sub(r"/\*.*", "", "\n".join(lines))))
        lines += [f"    (void){name};" for name in self._structs if mentions[name] == 1]
        return [*lines, f"    return tinyml_write(outputs, {len(outputs)}, y);"]

    @property
    def stack_bytes(self) -> int:
        floats = sum(self._arrays.values()) + self._scratch
        return 4 * floats + _BYTES_PER_STRUCT * len(self._structs) + _BYTES_AT_THE_TOP
