"""Whether columns of one name in several files are one sensor over time, or several sensors."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from tinyml.readings.names import folded, words
from tinyml.readings.report import Report, listed
from tinyml.readings.units import quantity_of, split_unit
from tinyml.tables.sensors.keys import value_column
from tinyml.tables.sensors.series import Series

_PERIOD = re.compile(
    r"[-_ .]*((19|20)\d\d([-_.]?\d\d){0,2}|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov"
    r"|dec)(uary|ruary|ch|il|e|y|ust|tember|ober|ember)?(?![a-z]))",
    re.IGNORECASE,
)


def name_sensors(found: list[Series], report: Report) -> dict[str, list[Series]]:
    """Group the series under their final column names."""
    by_path: dict[str, list[Series]] = defaultdict(list)
    for series in found:
        by_path[series.path].append(series)
    several = len(by_path) > 1
    by_name: dict[str, list[Series]] = defaultdict(list)
    for series in found:
        by_name[folded(series.name) if several else series.name].append(series)

    overlapping = _overlapping(
        {path: _span(members) for path, members in by_path.items() if several}
    )

    # Two files that differ in one shared column are of two places, even where others agree.
    rivals: set[tuple[str, str]] = set()
    for members in by_name.values():
        of_path = {series.path: series for series in members}
        for first, second in overlapping - rivals:
            if (
                first in of_path
                and second in of_path
                and not _agree(of_path[first], of_path[second])
            ):
                rivals.add((first, second))
    sensors: dict[str, list[Series]] = defaultdict(list)
    renamed = []
    for members in by_name.values():
        name, paths = members[0].name, list(dict.fromkeys(series.path for series in members))
        lone = all(len(by_path[path]) == 1 for path in paths)
        # "Value" says nothing beside the other sensors of the same period.
        own = set(paths)
        vague = (
            lone and value_column([name]) and any(len(own & {*pair}) == 1 for pair in overlapping)
        )
        if not vague and not any(own.issuperset(pair) for pair in rivals):
            sensors[name] += members
            continue
        labels = _labels(paths, rivals)
        for series in members:
            label = labels[series.path] if lone else f"{labels[series.path]} {name}"
            label += f" ({name})" if folded(label) in by_name and label != name else ""
            sensors[label].append(series)
            renamed.append(label)
    if renamed:
        report.note(f"columns are named after their files: {listed(dict.fromkeys(renamed))}")
    return _across_units(sensors, overlapping) if several else sensors


def _across_units(
    sensors: dict[str, list[Series]], overlapping: set[tuple[str, str]]
) -> dict[str, list[Series]]:
    """`hall (°F)` of a later file goes on from `hall (°C)`."""
    joined: dict[str, list[Series]] = {}
    firsts: dict[tuple[str, str], str] = {}
    for name, members in sensors.items():
        stem, unit = split_unit(name)
        first = firsts.setdefault((words(stem), quantity_of(unit)), name) if unit else name
        pairs = {(one.path, other.path) for one in joined.get(first, ()) for other in members}
        is_beside = any(a == b or not overlapping.isdisjoint({(a, b), (b, a)}) for a, b in pairs)
        is_later = not is_beside and unit != split_unit(first)[1]
        joined.setdefault(first if is_later else name, []).extend(members)
    return joined


def _span(members: list[Series]) -> tuple[float, float]:
    """The period that a file covers, whatever a stray first or last row says."""
    times = {id(series.times): series.times for series in members}
    start, end = np.quantile(np.concatenate(list(times.values())), [0.02, 0.98], method="nearest")
    return start, end


def _overlapping(spans: dict[str, tuple[float, float]]) -> set[tuple[str, str]]:
    """The pairs of files that share over half of the shorter one's period."""
    pairs, paths = set(), sorted(spans, key=spans.__getitem__)
    for position, first in enumerate(paths, 1):
        start, end = spans[first]
        for second in paths[position:]:
            later_start, later_end = spans[second]
            if later_start > end:
                break
            shared, shorter = (
                min(end, later_end) - later_start,
                min(end - start, later_end - later_start),
            )
            if shared > 0.5 * shorter or spans[first] == spans[second]:
                pairs.add((first, second))
    return pairs


def _agree(first: Series, second: Series) -> bool:
    """Whether two series are exports of one sensor: nearly always equal where both have a row.

    Rows in which both have the usual value say nothing: any two doors are mostly closed.
    """
    _, left, right = np.intersect1d(first.times, second.times, return_indices=True)
    one, other = np.asarray(first.values)[left], np.asarray(second.values)[right]
    known = (one == one) & (other == other)
    if not known.any():
        return len(left) > 0
    one, other = one[known], other[known]
    codes, values = pd.factorize(one)
    usual = values[np.bincount(codes).argmax()]
    telling = (one != usual) | (other != usual)
    return bool((one != other).sum() <= 0.1 * telling.sum())


def _labels(paths: list[str], rivals: set[tuple[str, str]]) -> dict[str, str]:
    """The shortest names that keep rivals apart. `hall-2024-01` and `hall-2024-02` are `hall`."""
    stems = {path: Path(path.removesuffix(".gz")).stem for path in paths}
    folders = {path: Path(path).absolute().parent.name for path in paths}
    for labels in (
        {path: _PERIOD.sub("", stem).strip("-_ .") for path, stem in stems.items()},
        folders if len(set(folders.values())) > 1 and len(set(stems.values())) < len(paths) else {},
        stems,
    ):
        clash = any(labels.get(one, one) == labels.get(other, other) for one, other in rivals)
        if labels and all(labels.values()) and not clash:
            return labels
    return {path: path for path in paths}
