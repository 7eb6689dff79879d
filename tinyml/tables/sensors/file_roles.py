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
from tinyml.tables.times.stamps import Micros

_PERIOD = re.compile(
    r"[-_ .]*((19|20)\d\d([-_.]?\d\d){0,2}|(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov"
    r"|dec)(uary|ruary|ch|il|e|y|ust|tember|ober|ember)?(?![a-z]))",
    re.IGNORECASE,
)


def name_sensors(found: list[Series], report: Report) -> dict[str, list[Series]]:
    """Group the series under their final column names."""
    by_path: dict[str, list[Series]] = defaultdict(list)
    by_name: dict[str, list[Series]] = defaultdict(list)
    for series in found:
        by_path[series.path].append(series)
    for series in found:
        by_name[folded(series.name) if len(by_path) > 1 else series.name].append(series)
    paths = list(by_path)
    times = ({id(s.times): s.times for s in members}.values() for members in by_path.values())
    pairs = _overlapping([np.concatenate(list(own)) for own in times]) if paths[1:] else []
    overlapping = {(paths[first], paths[second]) for first, second in pairs}

    # Two files that differ in one shared column are of two places, even where others agree.
    rivals: set[tuple[str, str]] = set()
    for members in by_name.values():
        of_path = {series.path: series for series in members}
        shared = (pair for pair in overlapping - rivals if all(path in of_path for path in pair))
        rivals |= {pair for pair in shared if not _agree(*map(of_path.__getitem__, pair))}
    sensors: dict[str, list[Series]] = defaultdict(list)
    renamed = []
    for members in by_name.values():
        name, own = members[0].name, {series.path for series in members}
        lone = all(len(by_path[path]) == 1 for path in own)
        # "Value" says nothing beside the other sensors of the same period.
        vague = lone and value_column([name]) and any(len(own & {*p}) == 1 for p in overlapping)
        if not vague and not any(own.issuperset(pair) for pair in rivals):
            sensors[_in_other_unit(members, sensors) or name] += members
            continue
        labels = _labels(own, rivals)
        for series in members:
            label = labels[series.path] if lone else f"{labels[series.path]} {name}"
            label += f" ({name})" if folded(label) in by_name and label != name else ""
            sensors[label].append(series)
            renamed.append(label)
    if renamed:
        report.note(f"columns are named after their files: {listed(dict.fromkeys(renamed))}")
    return sensors


def _in_other_unit(members: list[Series], sensors: dict[str, list[Series]]) -> str | None:
    """The sensor that these go on from in another period, as `hall (°F)` from `hall (°C)`."""
    stem, unit = split_unit(members[0].name)
    for name in [name for name in sensors if unit and sensors[name][0].unit not in ("", unit)]:
        is_alike = words(split_unit(name)[0]) == words(stem)
        if is_alike and quantity_of(sensors[name][0].unit) == quantity_of(unit):
            read = [[s.times[~np.isnan(s.numbers())] for s in x] for x in (members, sensors[name])]
            if all(map(len, times := list(map(np.concatenate, read)))) and not _overlapping(times):
                return name
    return None


def _overlapping(times: list[Micros]) -> list[list[int]]:
    """The pairs that share over half of the shorter one's period, whatever a stray row says."""
    start, end = np.transpose([np.sort(t)[[len(t) // 50, -1 - len(t) // 50]] for t in times])
    shared = np.minimum.outer(end, end) - np.maximum.outer(start, start)
    shorter = np.minimum.outer(end - start, end - start)
    is_same = np.equal.outer(start, start) & np.equal.outer(end, end)
    return list(np.argwhere(np.triu((2 * shared > shorter) | is_same, 1)).tolist())


def _agree(first: Series, second: Series) -> bool:
    """Whether two series are exports of one sensor: nearly always equal where both have a row."""
    _, left, right = np.intersect1d(first.times, second.times, return_indices=True)
    one, other = np.asarray(first.values)[left], np.asarray(second.values)[right]
    if not (known := (one == one) & (other == other)).any():
        return len(left) > 0
    one, other = one[known], other[known]
    codes, values = pd.factorize(one)
    usual = values[np.bincount(codes).argmax()]
    telling = (one != usual) | (other != usual)  # Any two doors are mostly closed.
    return bool((one != other).sum() <= 0.1 * telling.sum())


def _labels(paths: set[str], rivals: set[tuple[str, str]]) -> dict[str, str]:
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
