"""Faults of every kind, laid over a clean log at random."""

import numpy as np

CODES = [0, 85, -127, -999, 65535, 3276.7]


def with_faults(log, columns, rng, share=0.01):
    """A faulty copy of `log`, and a copy in which the same cells are missing instead.

    Each column gets error codes and spikes, alone and in short runs, and a day of a dead probe.
    The first column's last reading is wrong too.
    """
    faulty, holed = log.copy(), log.copy()
    day = int((log.index < log.index[0] + np.timedelta64(1, "D")).sum())
    for column in columns:
        clean = log[column].to_numpy()
        low, high = np.nanmin(clean), np.nanmax(clean)
        span, values = high - low, clean.copy()
        # 85 is a fair reading in °F, and 0 outdoors in winter.
        codes = [code for code in CODES if not low - span / 2 <= code <= high + span / 2]
        starts = rng.choice(np.arange(10, len(log) - 10, 10), int(share * len(log)), replace=False)
        for start in starts:
            spike = rng.choice([low - span, high + span]) + rng.normal(0, span / 20)
            values[start : start + rng.integers(1, 4)] = rng.choice([*codes, spike, spike])
        dead = rng.integers(len(log) // 10, len(log) // 2)
        values[dead : dead + day] = rng.choice(codes)
        if column == columns[0]:
            values[-1] = rng.choice([*codes, high + span])
        faulty[column], holed[column] = values, np.where(values == clean, clean, np.nan)
    return faulty, holed
