"""The times of all files of one call, in one zone."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tinyml.tables.options import Options
from tinyml.tables.sheet import Sheet
from tinyml.tables.times import zones
from tinyml.tables.times.columns import TimeColumns
from tinyml.tables.times.stamps import NO_TIME, AmbiguousDateError, Micros, Order, Stamps
from tinyml.tables.times.values import read_stamps


@dataclass
class TimedSheet:
    sheet: Sheet
    columns: TimeColumns
    stamps: Stamps

    def keep(self, rows: NDArray[np.bool_]) -> None:
        self.sheet.keep(rows)
        offsets = self.stamps.offsets
        self.stamps = Stamps(self.stamps.wall[rows], None if offsets is None else offsets[rows])

    def stated_zone(self, given: tzinfo | None) -> tzinfo | None:
        """The header's zone, or the `given` one if the times follow its changes of clock."""
        stated = zones.zone_in_name(" ".join([*self.columns.used, self.sheet.zone_note]), given)
        is_loose = stated and given and zones.fits_better(self.stamps.wall, given, stated)
        return given if is_loose else stated


def read_times(files: list[tuple[Sheet, TimeColumns]], options: Options) -> list[TimedSheet]:
    """A file whose dates are ambiguous follows those with the same header, as of other days."""
    stamps: dict[int, Stamps] = {}
    orders: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for position, (sheet, columns) in enumerate(files):
        with contextlib.suppress(AmbiguousDateError):
            stamps[position] = read_stamps(sheet, columns, options, None)
            orders[tuple(sheet.columns)].update(filter(None, [stamps[position].order]))
    for position, (sheet, columns) in enumerate(files):
        if position not in stamps:
            shown = orders[tuple(sheet.columns)]
            hint = Order(min(shown), is_binding=False) if len(shown) == 1 else None
            stamps[position] = read_stamps(sheet, columns, options, hint)
    return [TimedSheet(*file, stamps[position]) for position, file in enumerate(files)]


class Clock:
    """The zone of the result, and the zone that each file's zoneless times are in."""

    def __init__(self, files: list[TimedSheet], timezone: tzinfo | None) -> None:
        self._given = self.zone = timezone
        self._zoned = [(f.stamps.wall, o) for f in files if (o := f.stamps.offsets) is not None]
        offsets = {o for wall, own in self._zoned for o in pd.unique(own[wall != NO_TIME])}
        if not self.zone and offsets - {NO_TIME}:
            self.zone = zones.shared_zone(offsets - {NO_TIME})
        elif not self.zone and len({file.stated_zone(None) for file in files} - {None}) > 1:
            self.zone = UTC

    def instants(self, file: TimedSheet, series: NDArray[np.intp]) -> Micros:
        """`series` says which sensor each row belongs to, for the hour that clocks repeat."""
        wall, offsets, report = file.stamps.wall, file.stamps.offsets, file.sheet.report
        if self.zone is None:
            if stated := file.stated_zone(None):
                report.note(f"times are kept as written; --timezone would apply their {stated}")
            return wall
        if offsets is None:
            return zones.localize(wall, series, self._zone_of_bare_times(file), report)
        instants, timeless = wall - offsets, wall == NO_TIME
        instants[timeless] = NO_TIME
        if (bare := (offsets == NO_TIME) & ~timeless).any():
            zone = self._zone_of_bare_times(file)
            instants[bare] = zones.localize(wall[bare], series[bare], zone, report)
        return instants

    def _zone_of_bare_times(self, file: TimedSheet) -> tzinfo:
        report = file.sheet.report
        if stated := file.stated_zone(self._given):
            report.note(f"times are in {stated}, as the header says")
        if zone := stated or self._given:
            return zone
        written = np.hstack([np.zeros((2, 0), np.int64), *self._zoned])
        written = written[:, (written != NO_TIME).all(axis=0)]
        if not written.size or not (zone := zones.zone_behind(*written)):
            raise report.error("has times with no zone, and others have several; give --timezone")
        report.caution(f"times with no zone take that of the others, {zone}")
        return zone
