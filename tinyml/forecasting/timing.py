"""The step and the look-back that suit a log."""

import numpy as np

from tinyml.forecasting.windows import Reach
from tinyml.readings.clock import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Clock,
    Integers,
    spell_duration,
)
from tinyml.readings.grid import Grid, Rows

MOST_LEADS, MOST_LOOKBACK = 1000, 20_000
_LEAST_LOOKBACK = 4
_LEAST_FITTED = 3 * DAY
_ROUND_STEPS = np.array(
    [size * unit for unit in (SECOND, MINUTE) for size in (1, 2, 3, 5, 10, 15, 20, 30)]
    + [size * HOUR for size in (1, 2, 3, 4, 6, 8, 12, 24)]
)


class TooLittleData(ValueError):
    """The log has too few readings."""


def choose_timing(
    clock: Clock, times: Integers, held: bool, horizon: int, wish: int | None
) -> tuple[int, int, int]:
    """The grid's step, phase and spacing, from the times of the target's readings."""
    gaps = np.diff(times)
    spacing = int(np.quantile(gaps, 0.5, method="lower"))
    if held:  # A state is known at all times, as finely as its changes are stamped.
        beats = [size for size in _ROUND_STEPS if (gaps[-2000:] % size == 0).mean() > 0.9]
        spacing = int(max(beats, default=SECOND))
    nearest = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / spacing)).argmin()])
    regular = held or (np.abs(gaps - spacing) <= spacing // 50).mean() > 0.5
    if abs(nearest - spacing) <= spacing // 20 or (not regular and SECOND < spacing < DAY):
        spacing = nearest
    step = wish or spacing
    if wish is None:
        # A dozen leads tell as much as a hundred, and a mean is steadier than one reading.
        wanted = max(min(horizon // 12, 15 * MINUTE), horizon // 200)
        fits = _ROUND_STEPS[(wanted >= _ROUND_STEPS) & (spacing <= _ROUND_STEPS)]
        even = fits[(fits % spacing == 0) | (fits >= 4 * spacing) | (not regular)]
        step = int(even[-1]) if len(even) else spacing
    if horizon < step:
        raise ValueError(
            f"the horizon, {spell_duration(horizon)}, is shorter than the step between readings; "
            f"it must be at least {spell_duration(step)}"
        )
    if horizon > MOST_LEADS * step:
        raise ValueError(
            f"a horizon of {spell_duration(horizon)} is over the limit of {MOST_LEADS:,} steps of "
            f"{spell_duration(step)}; choose a longer step or a shorter horizon"
        )
    spacing = min(max(spacing, step // 15 if held else 1), step)
    # Cells end on the local clock's round times, or just after readings that keep their own beat.
    offset = int(clock.local(times[-1:])[0] - times[-1])
    recent = times[-2000:] + offset
    beat = int(recent[-1] % spacing)
    lateness = (recent - beat + spacing // 2) % spacing - spacing // 2
    early, late = np.quantile(lateness, [0.05, 0.95], method="higher")
    keeps_beat = late - early <= spacing // 5 and spacing >= max(step // 4, SECOND)
    shift = -(-(beat + int(late)) // SECOND) * SECOND % spacing if keeps_beat else 0
    return step, (shift - offset) % step, spacing


def choose_reach(grid: Grid, rows: Rows, leads: int, lookback: int | None) -> Reach:
    def origins(reach: Reach) -> int:
        return len(rows.origins(reach.least_history, leads))

    if lookback is None:
        reach = Reach(max(min(DAY // grid.step, 1440), 4 * leads, 16), leads)
        # A broken log gets a shorter look-back, to keep most of its examples.
        enough = 0.6 * origins(Reach(_LEAST_LOOKBACK, leads))
        while origins(reach) < enough:
            reach = Reach(max(reach.lookback // 2, _LEAST_LOOKBACK), leads)
        return reach
    reach = Reach(-(-lookback // grid.step), leads)
    if not _LEAST_LOOKBACK <= reach.lookback <= MOST_LOOKBACK:
        raise ValueError(
            f"lookback must be from {_LEAST_LOOKBACK} to {MOST_LOOKBACK:,} steps of "
            f"{spell_duration(grid.step)}, not {reach.lookback:,}"
        )
    return reach


def can_fit_members(step: int, rows: Rows, reach: Reach) -> bool:
    """On a shorter log, members that are fitted to it only add noise."""
    needed = max(40, 4 * reach.leads, min(_LEAST_FITTED // step, 400))
    return len(rows.origins(reach.least_history, reach.leads)) >= needed
