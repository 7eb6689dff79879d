"""The one rule for what counts as missing, and how the user is told. pyx/screening.pyx runs it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, IntEnum

import numpy as np
from numpy.typing import NDArray

from tinyml._native import screening
from tinyml.readings.clock import Integers, spell_duration
from tinyml.readings.limits import Limits
from tinyml.readings.report import Report, count, quoted
from tinyml.runtime.arrays import Floats

Verdicts = NDArray[np.uint8]

# What loggers write for no reading. Nothing that they measure comes near these.
_PLACEHOLDERS = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -99999.0, -32768.0)
# A DS18B20 gives 85 °C at power-on and -127 °C when unplugged, which are 185 and -196.6 °F.
_PROBE_CODES = (0.0, 85.0, -127.0, 185.0, -196.6, -40.0, -99.0, -99.9, -100.0, -273.15)
# The ends of integer registers, also in the tenths and hundredths that Modbus and Zigbee use.
_REGISTER_ENDS = (
    127.0, -128.0, 255.0, 999.0, 999.9, 9999.0, 99999.0, 32767.0, 3276.7, 327.67, -3276.8, -327.68,
    65535.0, 6553.5, 655.35, 2.0**31 - 1, -(2.0**31), 2.0**32 - 1,
)  # fmt: skip
ERROR_CODES = np.sort([*_PLACEHOLDERS, *_PROBE_CODES, *_REGISTER_ENDS])


class Verdict(IntEnum):
    BELIEVED = 0  # Or missing already.
    ERROR_CODE = 1
    IMPLAUSIBLE = 2
    STUCK = 3
    JUMP = 4
    CONFIRMED_LATER = 5  # A jump when it came.
    STUCK_LATER = 6  # Believed when it came.


class Hindsight(Enum):
    """How far later readings may change the verdict on an earlier one."""

    NONE = (Verdict.BELIEVED, Verdict.STUCK_LATER)  # No row depends on a later one.
    JUMPS = (
        *NONE,
        Verdict.CONFIRMED_LATER,
    )  # Only the last few rows change, as a stream needs.
    FULL = (Verdict.BELIEVED, Verdict.CONFIRMED_LATER)  # For training and scoring.

    def __init__(self, *believed: Verdict) -> None:
        self._is_fault = ~np.isin(np.arange(len(Verdict)), believed)

    def faults(self, verdicts: Verdicts) -> NDArray[np.bool_]:
        return self._is_fault[verdicts]


class Screen:
    """Judges `values`, (rows, channels), by a name and limits for each channel.

    `times` do not fall. With None for them the rows have no order, and each is judged alone.
    """

    def __init__(self, names: Sequence[str], limits: Sequence[Limits]) -> None:
        self.names, self.limits = names, limits
        table = np.array(limits, np.float64).reshape(len(limits), len(Limits._fields))
        self._table = np.ascontiguousarray(table[:, : screening.LIMIT_FIELDS])

    @property
    def context(self) -> int:
        """For how long before a reading others can bear on it, by showing that it is stuck."""
        times = [each.stuck_after for each in self.limits if each.stuck_after < np.inf]
        return 2 * int(max(times, default=0))

    def blank_memory(self) -> Floats:
        return np.full((len(self.names), screening.MEMORY_FIELDS), np.nan)

    def judge(
        self, times: Integers | None, values: Floats, memory: Floats | None = None
    ) -> Verdicts:
        """`memory` is of the rows before these, and takes these in."""
        verdicts = np.zeros(values.shape, np.uint8)
        screening.judge(
            None if times is None else np.ascontiguousarray(times),
            np.ascontiguousarray(values),
            self._table,
            ERROR_CODES,
            self.blank_memory() if memory is None else memory,
            verdicts,
        )
        return verdicts

    def clean(
        self,
        times: Integers | None,
        values: Floats,
        hindsight: Hindsight,
        report: Report,
        place_of: Callable[[int], str],
        first_reported: int = 0,
    ) -> Floats:
        """`values` with NaN for each fault. `place_of` words a row, as "at 12:00" or "in row 3".

        The faults of rows before `first_reported` go untold.
        """
        verdicts = self.judge(times, values)
        if not verdicts.any():
            return values
        faults = hindsight.faults(verdicts)
        verdicts[verdicts == Verdict.CONFIRMED_LATER] = Verdict.JUMP
        verdicts[verdicts == Verdict.STUCK_LATER] = Verdict.STUCK
        for channel in np.flatnonzero(faults[first_reported:].any(axis=0)).tolist():
            rows = first_reported + np.flatnonzero(faults[first_reported:, channel])
            self._refuse_other_unit(channel, values[:, channel], verdicts[:, channel], report)
            for verdict in np.unique(verdicts[rows, channel]).tolist():
                alike = rows[verdicts[rows, channel] == verdict]
                example = f"{values[alike[-1], channel]:g} {place_of(int(alike[-1]))}"
                which = f"{count(len(alike), 'reading')}, the last " if len(alike) > 1 else ""
                report.caution(self.describe(channel, verdict, which + example))
        return np.where(faults, np.nan, values)

    def describe(self, channel: int, verdict: int, which: str) -> str:
        limits = self.limits[channel]
        if verdict == Verdict.ERROR_CODE:
            reason = "a sensor's error code"
        elif verdict == Verdict.IMPLAUSIBLE:
            reason = f"far outside its usual {limits.spell_range()}"
        elif verdict == Verdict.STUCK:
            longest = spell_duration(int(limits.stuck_after))
            reason = f"unchanged for over {longest}, so the sensor is stuck or silent"
        elif limits.trusted_low <= limits.trusted_high:
            reason = f"far from its usual {limits.spell_range()}, and not confirmed"
        else:
            reason = "a jump that no later readings confirm"
        return f"{quoted(self.names[channel])}: left out {which}: {reason}"

    def _refuse_other_unit(
        self, channel: int, values: Floats, verdicts: Verdicts, report: Report
    ) -> None:
        """A broken sensor gives a few wild values. One in another unit stays out, and varies."""
        outside = values[verdicts == Verdict.IMPLAUSIBLE]
        if len(outside) > 0.75 * np.count_nonzero(~np.isnan(values)) and len(set(outside[:99])) > 2:
            raise report.error(
                f"{quoted(self.names[channel])} is near {np.median(outside):.4g} here, but was "
                f"{self.limits[channel].spell_range()} in training; if its unit differs, convert "
                "it, and otherwise fit again"
            )


def without_placeholders(numbers: Floats, report: Report) -> Floats:
    """What is missing whatever a column measures: infinity, and -9999 far below all else."""
    lowest, highest = np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)
    if lowest > max(_PLACEHOLDERS) and highest < np.inf:
        return numbers
    unreal = np.isinf(numbers)
    suspect = np.isin(numbers, _PLACEHOLDERS)
    if np.fmin.reduce(numbers[~(unreal | suspect)], initial=0) > -300:
        unreal |= suspect
    if unreal.any():
        found = ", ".join(f"{value:g}" for value in np.unique(numbers[unreal]))
        report.caution(f"{count(int(unreal.sum()), 'cell')} with {found} read as missing")
    return np.where(unreal, np.nan, numbers)
