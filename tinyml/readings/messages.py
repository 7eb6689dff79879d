"""A stream's message, a dict of some sensors' readings, as one row of channels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyml.readings.clock import Clock
from tinyml.readings.faults import Hindsight, Screen, Verdicts
from tinyml.readings.report import Report, listed, quoted
from tinyml.readings.sensors import Sensor, find_names, per_channel, unit_given
from tinyml.runtime.arrays import Floats

NOT_GIVEN = np.inf  # For a held channel, where NaN would end its state.
_MOST_REMEMBERED = 1000


class MessageReader:
    """Says each thing once, since a stream repeats a mistake with every message."""

    def __init__(self, sensors: Sequence[Sensor]) -> None:
        self._sensors = sensors
        self._starts = np.cumsum([0, *(sensor.width for sensor in sensors)]).tolist()
        self._blank = np.where(per_channel(sensors, "held"), NOT_GIVEN, np.nan)
        self._said: set[str] = set()
        self._last_verdicts = np.zeros(len(self._blank), np.uint8)

    def read(self, readings: Any, report: Report) -> Floats:
        """NaN where there is no reading, and NOT_GIVEN where a held state goes on."""
        if not hasattr(readings, "items"):
            raise TypeError(
                f"readings must be a dict by sensor name, not {type(readings).__name__}"
            )
        cells = {str(name): value for name, value in readings.items()}
        names, row, own = find_names(self._sensors, cells), self._blank.copy(), Report()
        for sensor, name, start in zip(self._sensors, names, self._starts, strict=False):
            if name is None:
                continue
            value, unit = cells[name], unit_given(sensor, name, {})
            is_plain = isinstance(value, float) and -999 < value < np.inf  # So no placeholder.
            if is_plain and not (unit or sensor.categories):
                row[start] = value
            else:
                row[start : start + sensor.width] = sensor.encode([value], unit, own)[0]
        for name in sorted(cells.keys() - set(names)):
            known = listed(sensor.name for sensor in self._sensors)
            own.caution(f"left out {quoted(name)}: the model's sensors are {known}")
        for caution in own.cautions:
            if caution not in self._said and len(self._said) < _MOST_REMEMBERED:
                self._said.add(caution)
                report.caution(caution)
        return row

    def report_faults(
        self,
        row: Floats,
        verdicts: Verdicts,
        screen: Screen,
        clock: Clock,
        time: int,
        report: Report,
    ) -> None:
        """A sensor that stays broken is reported when it breaks."""
        is_read = np.isfinite(row) | (verdicts != 0)
        is_news = is_read & (verdicts != self._last_verdicts) & Hindsight.JUMPS.faults(verdicts)
        self._last_verdicts[is_read] = verdicts[is_read]
        for channel in np.flatnonzero(is_news).tolist():
            which = "its state" if np.isinf(row[channel]) else f"{row[channel]:g}"
            report.caution(
                screen.describe(channel, verdicts[channel], f"{which} at {clock.spell(time)}")
            )
