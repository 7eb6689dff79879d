"""When people are in, and when the plant is asked for comfort."""

from typing import NamedTuple

import numpy as np

from pretraining.simulator.chance import Array, Chance

# For each use of a building, three periods a day. Each has the range of its start, the range of
# its length, and the share of buildings that have it.
_PERIODS = np.array(
    [
        [(5, 8.5, 1, 3.5, 0.85), (11, 14, 0.5, 3, 0.25), (15, 20, 2.5, 7, 0.95)],  # Out by day.
        [(5, 9, 12, 17, 1), (11, 14, 1, 2, 0), (17, 20, 2, 5, 0.3)],  # A home, in all day.
        [(19, 24, 6, 11, 1), (5, 8, 1, 2, 0.3), (13, 18, 1, 3, 0.3)],  # A bedroom.
        [(5, 9, 8, 14, 1), (12, 14, 2, 5, 0.2), (18, 20, 1, 3, 0.1)],  # An office or a shop.
        [(7, 10, 1, 4, 0.9), (11, 15, 1, 4, 0.9), (15, 19, 1, 3, 0.5)],  # A classroom or a hall.
        [(0, 24, 1, 12, 1), (0, 24, 0.5, 6, 0.6), (0, 24, 0.5, 3, 0.4)],  # Anything else.
    ]
)
_SHARES = 0.32, 0.15, 0.08, 0.25, 0.1, 0.1
_WORKPLACES = 3, 4


class Habits(NamedTuple):
    weekday: Array  # Of the first day. Monday is 0.
    is_home: Array
    disorder: Array  # Scales all that happens by chance. Near 0, each week is like the last.
    people: Array  # 1 is a usual number.
    comfort: Array  # Whether the plant is asked for comfort.
    away: Array


class _Week(NamedTuple):
    """Arrays of (periods, days, buildings)."""

    starts: Array
    lengths: Array
    used: Array


def habits(chance: Chance) -> Habits:
    rng, use = chance.rng, chance.choice(*_SHARES)
    is_home, weekday = ~np.isin(use, _WORKPLACES), rng.integers(7, size=chance.buildings)
    is_orderly = chance.flag(np.where(is_home, 0.25, 0.45))
    disorder = np.where(is_orderly, chance.log_uniform(0.05, 0.6), 1)
    # Some countries rest on Friday and Saturday, and some people on other days.
    first_day = np.choose(chance.choice(0.9, 0.04, 0.06), [0, 1, rng.permutation(weekday)])
    day_of_week = (weekday + first_day + np.arange(chance.days)[:, None]) % 7
    holiday = rng.random(day_of_week.shape) < chance.uniform(0, 0.06)
    day_of_week[holiday] = 6

    # Many change their ways once: a new term, a new job, a new programme.
    changed = np.arange(chance.days)[:, None] > chance.uniform(0, 2.5 * chance.days)
    weeks = (_week(chance, use, is_home, day_of_week) for _ in range(2))
    week = _Week(*(np.where(changed, *pair) for pair in zip(*weeks, strict=True)))

    away = chance.spells(chance.log_uniform(0.005, 0.1), chance.log_uniform(20, 120))
    jitter = chance.log_uniform(0.1, 2.0) * np.where(is_home, 1, 0.5) * disorder
    present = _periods(
        chance, week, jitter, disorder * chance.uniform(0, 0.6) ** 2, 0.35 * disorder
    )
    visits = disorder * chance.log_uniform(0.05, 2)
    present += chance.spells(visits * _awake(chance), chance.uniform(0.5, 3))
    present *= ~away
    crowd = disorder * chance.uniform(0.1, 0.6) * chance.levels(chance.log_uniform(2, 20))
    people = present * np.exp(crowd)

    early = chance.uniform(0, 1.5).round()
    programme = _Week(
        (2 * week.starts).round() / 2 - early, (2 * week.lengths).round() / 2, week.used
    )
    # An optimiser moves the start from day to day. A clock does not.
    optimiser = chance.flag(0.2) * chance.uniform(0.1, 0.7)
    timer = (_periods(chance, programme, optimiser, 0, 0) > 0) & ~(away & chance.flag(0.6))
    fiddling = chance.flag(np.where(is_home, 0.6, 0.3)) * chance.log_uniform(0.05, 1.5)
    timer ^= chance.spells(disorder * fiddling * _awake(chance), chance.uniform(1, 4)) & ~away
    on_demand = _periods(chance, week, jitter + 0.5, chance.uniform(0.1, 0.7), 0) * ~away > 0
    comfort = np.choose(chance.choice(0.52, 0.14, 0.14, 0.2), [timer, present > 0, on_demand, True])
    return Habits(weekday, is_home, disorder, people, comfort, away)


def _awake(chance: Chance) -> Array:
    return np.where((chance.hour > 7) & (chance.hour < 23), np.float32(1.4), np.float32(0.15))


def _week(chance: Chance, use: Array, is_home: Array, day_of_week: Array) -> _Week:
    """The same every day, or with a weekend of its own, or with a timetable for each day."""
    earliest, latest, shortest, longest, share = _PERIODS[use].T[:, :, None]
    draws = chance.rng.random((3, 3, 7, chance.buildings))
    own_weekend, timetable = chance.flag(0.55), chance.flag(np.where(use == 4, 0.7, 0.12))
    weekend = np.arange(7)[:, None] >= 5
    usual = np.where(weekend & own_weekend, draws[:, :, 5:6], draws[:, :, :1])
    start, length, used = np.where(timetable, draws, usual)
    starts, lengths = (
        earliest + (latest - earliest) * start,
        shortest + (longest - shortest) * length,
    )
    at_leisure = weekend & own_weekend & is_home
    starts[0] += at_leisure * chance.uniform(0, 2)
    lengths[0] += at_leisure * (use == 0) * chance.flag(0.6) * chance.uniform(2, 12)
    working_days = np.choose(chance.choice(0.7, 0.15, 0.15), [5, 6, 7])
    is_open = is_home | (np.arange(7)[:, None] < working_days)
    tables = starts, lengths, (used < share) & is_open
    return _Week(*(np.take_along_axis(table, day_of_week[None], axis=1) for table in tables))


def _periods(
    chance: Chance, week: _Week, jitter: Array, skipped: Array | int, spread: Array | int
) -> Array:
    """A size during each period, and 0 outside. A period may run on into the next day."""
    rng, shape = chance.rng, week.starts.shape
    starts = week.starts + jitter * rng.standard_normal(shape)
    ends = np.maximum(week.starts + week.lengths + jitter * rng.standard_normal(shape), starts)
    sizes = week.used * (rng.random(shape) >= skipped) * rng.lognormal(0, spread, shape)
    midnights = 24 * np.arange(chance.days)[:, None]
    edges = np.zeros((chance.shape[0] + 1, chance.buildings), np.int32)
    sixteenths = (16 * sizes).astype(np.int32)  # Whole numbers, so that each period ends on 0.
    for hours, sign in ((starts, 1), (ends, -1)):
        rows = ((midnights + hours) / chance.step).round().astype(int).clip(0, chance.shape[0])
        np.add.at(edges, (rows, np.arange(chance.buildings)), sign * sixteenths)
    return np.asarray(np.cumsum(edges[:-1], axis=0, dtype=np.float32) / 16)
