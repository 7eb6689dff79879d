"""Questions about simulated logs, with their answers."""

from collections.abc import Sequence

import numpy as np

from pretraining.simulator.logs import Logs
from tinyml.forecasting.members.features import Series, describe, rows_a_day, squashed
from tinyml.models.training.examples import Examples
from tinyml.readings.clock import DAY, MINUTE
from tinyml.runtime.arrays import Floats

_LEADS_AN_ORIGIN = 6  # An origin's features cost far more than a lead's.
_SHARE_OF_SHORT_HISTORIES = 0.22
# A lead is drawn evenly up to one of these horizons, in days.
_HORIZONS, _HORIZON_SHARES = (1 / 8, 1, 7), (0.42, 0.53, 0.05)
_FIRST_MONDAY = 4 * DAY


def draw(rng: np.random.Generator, batches: Sequence[Logs], size: int) -> Examples:
    """Somewhat fewer than `size`, in random order, with every log as likely as any other."""
    logs = sum(len(batch.values) for batch in batches)
    parts = [_draw(rng, batch, size * len(batch.values) // logs) for batch in batches]
    features, answers = map(np.concatenate, zip(*parts, strict=True))
    return Examples(features, answers).shuffled(rng)


def _draw(rng: np.random.Generator, logs: Logs, size: int) -> tuple[Floats, Floats]:
    (count, rows), step = logs.values.shape, logs.step * MINUTE
    day, origins = rows_a_day(step), size // _LEADS_AN_ORIGIN
    ticks = ((_FIRST_MONDAY + logs.first_minute * MINUTE) // step)[:, None] + np.arange(rows)
    series = Series(logs.values.ravel().astype(float), ticks.ravel(), ticks.ravel(), step)

    log = np.sort(rng.integers(count, size=origins))[:, None]
    row = rng.integers(int(min(15 * day, rows / 2)), int(rows - day), (origins, 1))
    short = np.exp(rng.uniform(np.log(max(day / 40, 1)), np.log(15 * day), row.shape)).astype(int)
    seen = np.where(rng.random(row.shape) < _SHARE_OF_SHORT_HISTORIES, np.minimum(short, row), row)
    horizon = day * rng.choice(_HORIZONS, (origins, _LEADS_AN_ORIGIN), p=_HORIZON_SHARES)
    lead = 1 + (horizon.clip(3) * rng.random(horizon.shape)).astype(int)
    change = logs.values[log, np.minimum(row + lead, rows - 1)] - logs.values[log, row]
    is_known = (row + lead < rows) & ~np.isnan(change)

    origin = log * rows + row
    questions = np.stack(np.broadcast_arrays(origin, origin - seen, lead), axis=2)[is_known]
    features, units = describe(
        series, questions, _usual_changes(logs, day)[questions[:, 0] // rows]
    )
    return features, squashed(change[is_known] / units).astype(np.float32)


def _usual_changes(logs: Logs, day: float) -> Floats:
    """Each log's mean change over 3 hours, as a forecaster knows it from its own log."""
    changes = np.abs(np.diff(logs.values[:, :: max(round(day / 8), 1)]))
    return np.asarray(np.nansum(changes, axis=1, dtype=float) / changes.shape[1] + 0.01)
