"""The shipped network, its features, and the command that makes it."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

from tinyml.forecasting.members import features
from tinyml.forecasting.members.features import Series, describe, squashed, unsquashed
from tinyml.forecasting.members.pretrained import WEIGHTS
from tinyml.readings.clock import DAY, HOUR, MINUTE, SECOND

ROOT = Path(__file__).parents[2]


def described(values, origin, leads, step=HOUR, ticks=None, local_ticks=None):
    ticks = np.arange(len(values), dtype=np.int64) if ticks is None else ticks
    series = Series(values, ticks, ticks if local_ticks is None else local_ticks, step)
    questions = np.array([(origin, 0, lead) for lead in leads], np.intp)
    return describe(series, questions, np.ones(len(leads)))


def walk(rows=500):
    return np.random.default_rng(0).normal(size=rows).cumsum()


def test_it_is_small():
    assert WEIGHTS.stat().st_size < 500_000


@pytest.mark.parametrize("step", [SECOND, 7 * MINUTE, 15 * MINUTE, HOUR, 5 * HOUR, DAY, 30 * DAY])
def test_features_see_nothing_after_the_origin_or_before_their_memory(step):
    values, origin, leads = walk(6000), 5000, [1, 5, 30, 999]
    other = np.full_like(values, 1e6)
    seen = slice(origin + 1 - features.memory(step), origin + 1)
    other[seen] = values[seen]
    found, expected = (described(each, origin, leads, step) for each in (other, values))
    assert np.isfinite(expected[0]).all()
    np.testing.assert_array_equal(found[0], expected[0])


def test_the_unit_is_the_last_weeks_mean_change_over_three_hours():
    values = walk()
    changes = np.abs(values[3:] - values[:-3])[-168:]
    move = np.abs(np.diff(values[-48:])).mean() * 3**0.5
    scale = (changes.sum() + 3 * move) / 171
    np.testing.assert_allclose(described(values, 499, [1, 3, 24])[1] / scale, [3**-0.5, 1, 1], 1e-5)


def test_a_series_that_repeats_has_its_answer_among_the_features():
    values, leads = np.tile(walk(24), 20), [2, 7, 20]
    found, units = described(values, 400, leads)
    answers = squashed((values[400 + np.array(leads)] - values[400]) / units)
    assert (np.abs(found - answers[:, None]) < 1e-4).all(axis=0).sum() >= 15
    np.testing.assert_allclose(unsquashed(squashed(values)), values)


def test_rows_that_are_left_out_count_as_missing():
    values, ticks = walk(), np.arange(500, dtype=np.int64)
    values[300:420] = np.nan
    kept = ~np.isnan(values)
    shortened = described(values[kept], 379, [1, 9], ticks=ticks[kept])
    np.testing.assert_array_equal(shortened[0], described(values, 499, [1, 9])[0])


def test_earlier_days_follow_the_clock_when_it_changes():
    ticks = np.arange(500, dtype=np.int64)
    local = ticks + (ticks >= 470)
    values = np.sin(local * 2 * np.pi / 24)
    found, units = described(values, 480, [4], local_ticks=local)
    answer = squashed((values[484] - values[480]) / units)
    assert (np.abs(found - answer) < 1e-4).sum() >= 15


@pytest.mark.parametrize("question", [(500, 0, 1), (-1, 0, 1), (5, 6, 1), (5, 0, 0)])
def test_a_question_outside_the_series_is_refused(question):
    ticks = np.arange(500, dtype=np.int64)
    with pytest.raises(ValueError, match="outside the series"):
        describe(Series(walk(), ticks, ticks, HOUR), np.array([question], np.intp), np.ones(1))


@pytest.mark.skipif(not (ROOT / "pretraining").exists(), reason="needs the source tree")
def test_the_command_makes_a_network_of_the_shipped_shape(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    command = importlib.import_module("pretraining.__main__")
    timings = command.Timing(15, 15, 4), command.Timing(1440, 120, 30)
    monkeypatch.setattr(command, "TOWN", [(30, timing) for timing in timings])
    options = "--towns", "1", "--updates", "5", "--output", str(tmp_path / "new.npz")
    monkeypatch.setattr(sys, "argv", ["pretraining", *options])
    command.main()
    with np.load(tmp_path / "new.npz") as new, np.load(WEIGHTS) as shipped:
        assert [each.shape for each in new.values()] == [each.shape for each in shipped.values()]
        assert all(np.isfinite(each).all() for each in new.values())
