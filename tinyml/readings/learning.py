"""A column's limits, learnt from readings that may hold faults themselves.

There are two kinds of quantity. A *level*, such as a temperature, stays in a range and moves
smoothly. An *amount*, such as power or light, starts from zero and comes in bursts. The name and
the unit tell which a column is, or else its values do.
"""

import math
import re
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tinyml.readings.clock import DAY, HOUR, Integers
from tinyml.readings.faults import ERROR_CODES, Hindsight, Screen
from tinyml.readings.limits import Limits
from tinyml.readings.names import words
from tinyml.readings.units import quantity_of
from tinyml.runtime.arrays import Floats

_AMOUNT_NAME = re.compile(
    r"power|energy|load|demand|light|illum|solar|radia|flow|speed|rain|precip|occup|people|count"
    r"|watt|valve|damper|noise|sound|\b(wind|sun|fan|pir|pm ?\d*)\b| w$"
)
_AMOUNT_QUANTITIES = {"power", "energy", "light", "irradiance", "flow", "speed", "current"}
_GAS_NAME = re.compile(r"co ?2|voc")  # Comes in bursts, but is never zero.
_LEVEL_NAME = re.compile(
    r"(?<!at)temp|humid|bulb|dew|\b(indoor|outdoor|inside|outside|rh)$|温度|湿度"
)
_OUTDOOR_NAME = re.compile(r"outdoor|outside|exter|ambient|weather|bulb|dew|\boat?\b|室外")
_SETTING_NAME = re.compile(r"set ?point|\b(set|sp|target|mode|cmd|command|schedule)\b")

# How many of its own ranges a level, and an amount, may go beyond what it has done so far.
_LEVEL_MARGIN, _AMOUNT_MARGIN = 3, 10
# A tightly held level may still move by this share of itself: a rack inlet from 22 to 38 °C.
_SHARE_OF_LEVEL = 0.75
_LONGEST_GLITCH = 3  # Readings in a row, as in pyx/screening.pyx.
_MOST_SAMPLED = 20_000
_SMALL_COUNT = 10
_FEWEST_READINGS = 20  # To learn how a column moves.
# In degrees or points of humidity: more than an open window does to a room between two readings.
_JUMP_IN_A_SHORT_LOG = 4.0


class Kind(NamedTuple):
    is_amount: bool
    may_be_zero: bool  # Even where zero is far from its other readings.
    has_bursts: bool | None  # None if only its moves can tell.


_LEVEL, _AMOUNT, _GAS = Kind(False, False, False), Kind(True, True, True), Kind(True, False, True)


@np.errstate(over="ignore", invalid="ignore")  # Limits beyond the largest float are infinite.
def learn_limits(
    name: str,
    unit: str,
    values: Floats,
    times: Integers | None = None,
    *,
    planned: bool = False,
    held: bool = False,
) -> Limits:
    """`values` has NaN where missing. `times` do not fall, or are None if rows have no order.

    A `planned` column is set by someone, so it may jump and rest. A `held` one repeats its state
    in the rows between its changes.
    """
    if not (read := np.isfinite(values)).all():
        values, times = values[read], None if times is None else times[read]
    if not len(values):
        return Limits()
    limits = _learn(name, unit, values, times, planned, held)
    if times is not None:
        limits = _for_longer_than(limits, int(times[-1]) - int(times[0]))
    return _for_all_seasons(limits, name, unit)


def _for_longer_than(limits: Limits, duration: int) -> Limits:
    """A few days show only part of a range, and a few hours none: the sun has yet to rise."""
    if not 0 < duration < 7 * DAY:
        return limits
    if duration < 3 * DAY:  # Nor do they show for how long a working sensor can rest.
        limits = limits._replace(stuck_after=max(limits.stuck_after, float(DAY)))
    if duration < DAY / 2:
        return limits._replace(low=-math.inf, high=math.inf)
    more = _LEVEL_MARGIN * (limits.most - limits.least) * (math.sqrt(7 * DAY / duration) - 1)
    return limits._replace(low=limits.low - more, high=limits.high + more)


def _for_all_seasons(limits: Limits, name: str, unit: str) -> Limits:
    """A winter's log must not rule out the summer. Air near freezing may be outdoors, too."""
    if unit not in ("", "°C", "°F") or (kind := kind_named(name, unit)) not in (None, _LEVEL):
        return limits
    is_cold = -50 < limits.least < 12 and limits.least + 1 < limits.most < 45
    if not (is_cold or (kind and _OUTDOOR_NAME.search(words(name)))):
        return limits
    is_fahrenheit = unit == "°F" or (not unit and limits.most > 45)
    coldest, hottest = (-58.0, 131.0) if is_fahrenheit else (-50.0, 55.0)
    return limits._replace(low=min(limits.low, coldest), high=max(limits.high, hottest))


def _learn(
    name: str, unit: str, values: Floats, times: Integers | None, planned: bool, held: bool
) -> Limits:
    kind = _kind(name, unit, values, times is not None)
    least, most = _range(values, kind, times is not None)
    limits = _around(least, most, kind)
    is_air = kind is _LEVEL and kind_named(name, unit) is _LEVEL  # Temperature or humidity.
    if times is None or (least == most and not is_air):
        return limits
    if values.min() < least or values.max() > most:
        believed = _believed(limits, None, values)
        values, times = values[believed], times[believed]
    if not is_air and _is_counter(values):
        return limits._replace(low=-math.inf, high=math.inf)
    if (
        planned
        or _SETTING_NAME.search(words(name))
        or len(values) < (2 if is_air else _FEWEST_READINGS)
    ):
        return limits

    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    new = np.append(0, changes) if held else slice(None)
    gaps = np.diff(times[new])[-_MOST_SAMPLED:]
    pace = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
    jump = math.inf if kind.has_bursts else _jump(values[new], times[new], pace)
    if is_air and (jump == math.inf or times[-1] - times[0] < 2 * DAY):
        jump = _jump_in_short_log(values[new], jump)
    # The first reading may be a spike too, so the median of the first few goes before it.
    start = _lower_median(values[: 2 * _LONGEST_GLITCH + 1])
    from_start = np.append(times[0], times), np.append(start, values)
    believed = _believed(limits._replace(jump=jump, pace=pace), *from_start)[1:]
    if kind.has_bursts is None and believed.mean() < 0.998:
        jump = math.inf
    elif not believed.all():
        limits = _around(float(values[believed].min()), float(values[believed].max()), kind)
    limits = limits._replace(jump=jump, pace=pace)
    is_small = 0 <= limits.least <= limits.most <= _SMALL_COUNT
    if is_small and not is_air and not (values[-_MOST_SAMPLED:] % 1).any():
        return limits  # People, or stages, may stay as they are for any time.
    if (stuck_after := _stuck_after(values, times, changes, limits)) == math.inf:
        return limits
    recent = changes[-_MOST_SAMPLED:]
    usual_move = float(np.median(np.abs(values[recent] - values[recent - 1])))
    return limits._replace(stuck_after=stuck_after, usual_move=usual_move)


def margin(least: float, most: float, ranges: float = _LEVEL_MARGIN) -> float:
    """How far beyond its range so far a quantity can plausibly go."""
    return max(ranges * (most - least), _SHARE_OF_LEVEL * abs(least / 2 + most / 2))


def kind_named(name: str, unit: str) -> Kind | None:
    """The kind that a column's name or unit shows, if any."""
    quantity, spaced = quantity_of(unit), words(name)
    if quantity == "temperature" or _LEVEL_NAME.search(spaced):
        return _LEVEL
    if quantity in _AMOUNT_QUANTITIES or _AMOUNT_NAME.search(spaced):
        return _AMOUNT
    if quantity == "concentration" or _GAS_NAME.search(spaced):
        return _GAS
    return None


def _kind(name: str, unit: str, values: Floats, in_order: bool) -> Kind:
    sample = np.sort(values[:: len(values) // _MOST_SAMPLED + 1])
    others = sample[ERROR_CODES.take(ERROR_CODES.searchsorted(sample), mode="clip") != sample]
    if not len(others) or (others[-1] <= 3 and not (others % 1).any()):  # A switch, or its stages.
        return _AMOUNT
    if named := kind_named(name, unit):
        return named
    if is_state(values == 0, in_order):  # It switches off.
        return _AMOUNT
    low, middle, high = others[np.array([1, 5, 9]) * len(others) // 10].tolist()
    if low < high and not -high / 50 <= low <= high / 2:  # It does not start from zero.
        return _LEVEL
    mostly_rests = middle - low <= (high - low) / 5
    return _AMOUNT if mostly_rests else _AMOUNT._replace(has_bursts=None)


def is_state(rows: NDArray[np.bool_], in_order: bool) -> bool:
    """Whether these rows are a way in which the plant runs, and no fault: common, and recurring."""
    share = np.count_nonzero(rows) / len(rows)
    if share < 0.05 or share >= 0.5 or not in_order:
        return bool(share >= 0.05)
    edges = np.flatnonzero(np.diff(rows, prepend=False, append=False))
    return int(np.count_nonzero(edges[1::2] - edges[::2] > _LONGEST_GLITCH)) >= 3


def _range(values: Floats, kind: Kind, in_order: bool) -> tuple[float, float]:
    """From the middle four fifths outwards, up to the first implausible gap on each side."""
    ordered, (is_amount, may_be_zero, _) = np.sort(values), kind
    starts, ends = (ordered.searchsorted(ERROR_CODES, side) for side in ("left", "right"))
    is_code = np.zeros(len(ordered), bool)
    for code, start, end in zip(ERROR_CODES.tolist(), starts.tolist(), ends.tolist(), strict=True):
        if start < end:  # A fan may well run at 85 or 255 for hours.
            is_setting = is_amount and 0 < code <= 255 and is_state(values == code, in_order)
            is_code[start:end] = not (is_setting or (code == 0 and may_be_zero))
    if not is_code.all():
        ordered = ordered[~is_code]
    tenth = len(ordered) // 10
    least, most = float(ordered[tenth]), float(ordered[-1 - tenth])

    for beyond in _beyond_gaps(ordered[-1 - tenth :], least, is_amount):
        far = values >= beyond
        # Bursts far above standby recur, and are not thousands of times the rest.
        is_burst = is_amount and far.sum() > _LONGEST_GLITCH and beyond < 1e4 * max(most, 1)
        if not (is_burst or is_state(far & (values <= ordered[-1]), in_order)):
            ordered = ordered[ordered < beyond]
            break
    for beyond in _beyond_gaps(-ordered[tenth::-1], -most, False):
        if not (may_be_zero and beyond <= 0) and not is_state(
            (values <= -beyond) & (values >= ordered[0]), in_order
        ):
            ordered = ordered[ordered > -beyond]
            break
    return float(ordered[0]), float(ordered[-1])


def _beyond_gaps(rising: Floats, start: float, is_amount: bool) -> list[float]:
    """The first few values that are implausibly far above the range from `start` below them."""
    ranges, below = _AMOUNT_MARGIN if is_amount else _LEVEL_MARGIN, rising[:-1]
    margins = np.maximum(ranges * (below - start), _SHARE_OF_LEVEL * np.abs(below + start) / 2)
    is_gap = (np.diff(rising) > margins) & (margins > 0)
    if is_amount:  # One value alone, such as standby, says nothing of the scale.
        is_gap &= below > start
    return list(rising[1:][is_gap][:10].tolist())


def _around(least: float, most: float, kind: Kind) -> Limits:
    span, (is_amount, may_be_zero, _) = most - least, kind
    usual_low, usual_high = least - span / 2, most + span / 2
    if least >= 0:
        usual_low = 0.0 if may_be_zero else max(usual_low, 0.0)
    limits = Limits(usual_low=usual_low, usual_high=usual_high, least=least, most=most)
    if not 0 < span < math.inf:  # A constant shows no scale.
        # An amount may yet run at 85 or 255, but a room at 20 °C will not.
        return limits._replace(usual_high=max(most, 255.0) if is_amount else most + abs(most) / 4)
    low = least - margin(least, most)
    high = most + margin(least, most, _AMOUNT_MARGIN if is_amount else _LEVEL_MARGIN)
    limits = limits._replace(low=min(low, 0.0) if may_be_zero else low, high=high)
    if is_amount:
        # A gas never comes to rest, as a heater on standby does.
        floor = max(least + span / 10, 0.0) if may_be_zero else 0.0
        return limits._replace(floor=floor, ceiling=most - span / 50)
    return limits._replace(ceiling=99.0) if 90 <= most <= 100 else limits  # Saturated air.


def _believed(limits: Limits, times: Integers | None, values: Floats) -> NDArray[np.bool_]:
    verdicts = Screen([""], [limits]).judge(times, values[:, None])[:, 0]
    return ~Hindsight.FULL.faults(verdicts) if verdicts.any() else np.ones(len(values), bool)


def _is_counter(values: Floats) -> bool:
    """A meter's count leaves any range in time."""
    moves = np.diff(values[-_MOST_SAMPLED:])
    return bool(np.count_nonzero(moves > 0) > 20 + 100 * np.count_nonzero(moves < 0))


def _jump(values: Floats, times: Integers, pace: float) -> float:
    """Well above both the noise and the fastest real move. A running median leaves only those."""
    if len(values) < _FEWEST_READINGS:
        return math.inf
    size = 2 * _LONGEST_GLITCH + 1
    stride = len(values) // _MOST_SAMPLED + 1
    pairs = sliding_window_view(values, size + 1)[::stride]
    # Two windows in a row share all but their ends, so one sort gives both medians.
    low, high = np.sort(pairs[:, 1:-1])[:, size // 2 - 1 : size // 2 + 1].T
    before, after = pairs[:, 0].clip(low, high), pairs[:, -1].clip(low, high)
    paces = np.diff(times)[size // 2 :: stride][: len(after)] / pace
    real_moves = np.sort(np.abs(after - before) / np.sqrt(np.maximum(paces, 1)))
    moves = np.sort(np.abs(np.diff(values)[::stride]))
    moves = moves[moves.searchsorted(0, "right") :]
    if len(moves) <= 2 * _LONGEST_GLITCH:  # All may be to and from spikes.
        return math.inf
    noise, trend = moves[len(moves) * 3 // 4], np.sort(after)
    span = trend[-1 - len(trend) // 50] - trend[len(trend) // 50]
    return _limit_in_line(real_moves[len(real_moves) * 49 // 50 :], 2, max(6 * noise, span / 5))


def _jump_in_short_log(values: Floats, learnt: float) -> float:
    """A quiet night does not show how fast the heating can warm a room."""
    if learnt == math.inf:
        learnt = 6 * _lower_median(np.abs(np.diff(values))) if len(values) > 3 else 0
    return max(learnt, _JUMP_IN_A_SHORT_LOG, abs(_lower_median(values)) / 10)


def _lower_median(values: Floats) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


def _limit_in_line(rising: Floats, factor: float, at_least: float) -> float:
    """`factor` times the largest value, leaving out any past the limit that smaller ones set."""
    limits = np.maximum(factor * rising, at_least)
    out_of_line = np.flatnonzero(rising[1:] > limits[:-1])
    return float(limits[out_of_line[0] if len(out_of_line) else -1])


def _stuck_after(
    values: Floats, times: Integers, changes: NDArray[np.intp], limits: Limits
) -> float:
    """Four times the longest run of equal readings, among those that are in line with the rest."""
    may_stick = (limits.floor < values) & (values < limits.ceiling)
    repeats = np.flatnonzero((values[1:] == values[:-1]) & may_stick[1:])
    run_count = int(np.count_nonzero(may_stick)) - len(repeats)
    if run_count < 20 or len(np.unique(values[np.append(0, changes[:999])])) < 3:
        return math.inf
    # Most runs are of one reading and last no time, so only the others are measured.
    pauses = np.minimum(times[repeats + 1] - times[repeats], 4 * limits.pace)
    durations = np.add.reduceat(pauses, np.flatnonzero(np.diff(repeats, prepend=-2) > 1))
    longest_tenth = np.sort(np.append(durations, 0))[run_count * 9 // 10 - run_count :]
    return _limit_in_line(longest_tenth, 4, max(3 * HOUR, 8 * limits.pace))
