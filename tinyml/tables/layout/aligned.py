"""Tables that are laid out with spaces, where only its position tells a cell's column."""

import dataclasses
import re

import numpy as np

from tinyml.tables.layout.sample import DATE, kind_of, split_rows
from tinyml.tables.layout.sections import Table
from tinyml.tables.times.grammar import TO_SHAPE


def by_position(table: Table) -> Table | None:
    """The table with tabs between its columns, or None if they do not line up."""
    lines = table.text[table.start : table.end].replace("\r", "").expandtabs().split("\n")
    header, names = table.layout.header_text.expandtabs(), table.layout.names
    if all(line.count(" ") == len(names) - 1 for line in lines):
        rows = [line.split(" ") for line in lines]  # Two spaces stand around an empty cell.
    else:
        used = np.zeros(max(map(len, lines)) + 2, bool)
        for shape in {line.translate(TO_SHAPE) for line in lines}:
            used[1 : len(shape) + 1] |= np.array(list(shape), str) != " "
        spans = np.flatnonzero(np.diff(used)).reshape(-1, 2).tolist()
        rows = [[line[start:end].strip() for start, end in spans] for line in lines]
        names = names if len(names) == len(spans) else _names_over(spans, header)
    cells = {cell for row in rows[:: len(rows) // 1000 + 1] for cell in row}
    if any(re.search(r"\d +[-+]?\d", cell) and kind_of(cell) != DATE for cell in cells):
        return None
    text = "\n".join(map("\t".join, rows))
    sample = split_rows("\n".join(map("\t".join, rows[:300])), "\t")
    layout = dataclasses.replace(table.layout, separator="\t", names=names, sample=sample)
    return Table(layout, text, 0, len(text), table.runs)


def _names_over(spans: list[list[int]], header: str) -> list[str]:
    """Each column's nearest name, where a name has spaces or a column is empty throughout."""
    phrases = list(re.finditer(r"\S+( \S+)*", header))
    found = phrases if len(phrases) >= len(spans) - 1 else list(re.finditer(r"\S+", header))
    names = [""] * len(spans)
    gaps = [[max(start - n.end(), n.start() - end) for start, end in spans] for n in found]
    for own, name in sorted(zip(gaps, found, strict=True), key=lambda pair: -min(pair[0])):
        names[int(np.argmin(own))] = name[0]
    return names
