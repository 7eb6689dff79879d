"""The rule for faults, on simulated series in which every fault and every real event is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinyml.readings.clock import MINUTE
from tinyml.readings.faults import Hindsight, Screen
from tinyml.readings.learning import learn_limits

ROWS = 2000
TIMES = np.arange(ROWS, dtype=np.int64) * 15 * MINUTE
DAYS = np.arange(ROWS) / 96


def room(seed=0, decimals=2):
    rng = np.random.default_rng(seed)
    return (21 + 2 * np.sin(2 * np.pi * DAYS) + rng.normal(0, 0.05, ROWS)).round(decimals)


def faults_in(values, name="x", times=TIMES, learnt_from=None, hindsight=Hindsight.FULL):
    limits = learn_limits(name, "", values if learnt_from is None else learnt_from, times)
    verdicts = Screen([name], [limits]).judge(times, values[:, None])
    return np.flatnonzero(hindsight.faults(verdicts)).tolist()


@given(st.integers(0, 999), st.sampled_from([0, 1, 2]), st.booleans())
def test_faults_are_found_exactly_even_in_training(seed, decimals, is_learnt_clean):
    rng, values, wrong = np.random.default_rng(seed), room(seed, decimals), []
    for start in rng.choice(np.arange(10, ROWS, 10), 25, replace=False).tolist():
        rows = range(start, start + rng.integers(1, 4))
        values[rows] = rng.choice([0, 85, -127, 65535, -999, 1e30, 11.5, 34, 60])
        wrong += rows
    clean = room(seed + 1, decimals) if is_learnt_clean else None
    assert faults_in(values, learnt_from=clean) == sorted(wrong)


@pytest.mark.parametrize("value", [0, 85, -127, 21.37])
def test_a_sensor_that_is_dead_for_days(value):
    values = room()
    values[1000:1400] = value
    assert set(range(1001, 1400)) <= set(faults_in(values)) <= set(range(1000, 1400))


def test_hindsight_decides_the_first_readings_of_a_real_jump():
    values = room() + 8 * (np.arange(ROWS) >= 1500)
    assert faults_in(values, learnt_from=room(1)) == []
    assert faults_in(values, learnt_from=room(1), hindsight=Hindsight.NONE) == [1500, 1501, 1502]


def test_a_first_frost_is_no_error_code():
    autumn = (room() - 9 - DAYS * 0.7).round(1)
    assert (autumn == 0).any()
    assert faults_in(autumn, "outdoor", learnt_from=room(1) - 9 + np.sin(DAYS) * 3) == []


@pytest.mark.parametrize("name", ["outdoor", "yard"])
def test_a_winters_log_does_not_rule_out_the_summer(name):
    assert faults_in(room() + 13, name, learnt_from=room(1) - 22) == []


def test_a_nights_log_does_not_rule_out_the_sun():
    limits = learn_limits("solar", "", np.random.default_rng(0).uniform(0, 2, 24), TIMES[:24])
    assert not Screen(["solar"], [limits]).judge(None, np.array([[800.0]])).any()


def bursty(seed):
    rng = np.random.default_rng(seed)
    daylight = np.maximum(np.sin(2 * np.pi * DAYS), 0)
    return {
        "kettle": rng.uniform(50, 300, ROWS) + 2000 * (rng.random(ROWS) < 0.02),
        "standby": rng.uniform(0, 5, ROWS) + 1500 * (rng.random(ROWS) < 0.02),
        "heater": 1500.0 * (np.sin(DAYS * 40) > 0.5) * (DAYS < 9),
        "chiller": rng.normal(600, 20, ROWS) * (daylight > 0),
        "window": daylight * rng.lognormal(6, 1, ROWS),
        "showers": rng.exponential(2, ROWS).round(1) * (rng.random(ROWS) < 0.03),
        "CO2": 420 + rng.normal(0, 5, ROWS) + 900 * (rng.random(ROWS) < 0.01),
        "meter": 12345 + 500 * seed + rng.exponential(0.2, ROWS).cumsum(),
        "temp_alarm": np.arange(ROWS) % 2.0,
        "pump": 750.0 * (rng.random(ROWS) < 0.98),
        "fan": np.repeat(rng.choice([0.0, 20, 85], ROWS // 20), 20),
    }


@pytest.mark.parametrize("name", bursty(0))
def test_bursty_columns_keep_their_peaks(name):
    values = bursty(0)[name]
    assert faults_in(values, name) == faults_in(values, name, times=None) == []
    assert faults_in(bursty(9)[name], name, learnt_from=values) == []
    values[[700, 900]] = -127, 2**32 - 1
    assert faults_in(values, name) == [700, 900]


def test_rows_with_no_order_are_judged_by_their_range():
    values = np.random.default_rng(0).uniform(20, 26, 600)
    new = np.array([31, 17, 0, 85, -127, 500, np.nan])
    assert faults_in(new, "rack_inlet", None, learnt_from=values) == [2, 3, 4, 5]


@given(st.integers(0, 999))
def test_a_series_judged_in_parts_gives_the_verdicts_of_the_whole(seed):
    rng, values = np.random.default_rng(seed), room(seed)
    screen = Screen(["x"], [learn_limits("x", "", values, TIMES)])
    for start in rng.integers(0, ROWS, 40):
        part = values[start : start + rng.choice([1, 3, 5, 40])]
        part[:] = rng.choice([np.nan, 0, 30, part[0]]) + rng.choice([0, 0.1]) * rng.random(
            len(part)
        )
    memory, cuts = screen.blank_memory(), np.sort(rng.integers(0, ROWS, 30))
    pieces = zip(np.split(TIMES, cuts), np.split(values[:, None], cuts), strict=True)
    parts = np.concatenate([screen.judge(*piece, memory) for piece in pieces])
    whole = screen.judge(TIMES, values[:, None])
    np.testing.assert_array_equal(Hindsight.NONE.faults(parts), Hindsight.NONE.faults(whole))


@pytest.mark.filterwarnings("error")
@given(st.lists(st.floats() | st.sampled_from([0.0, 85.0, 20.0]), max_size=60), st.booleans())
def test_any_numbers_give_limits_that_can_be_saved(numbers, in_order):
    values = np.array(numbers)
    limits = learn_limits("x", "", values, TIMES[: len(values)] if in_order else None)
    assert not np.isnan(limits).any()
    assert limits.low <= limits.high


@pytest.mark.parametrize("pace", [1.5, -1.5])
def test_a_steady_ramp_is_believed_though_it_is_faster_than_any_in_training(pace):
    values = room() + pace * np.clip(np.arange(ROWS) - 1500, 0, 6)
    assert faults_in(values, learnt_from=room(1)) == []


def test_wild_readings_do_not_confirm_one_another():
    values = room()
    values[1500:1508] = 9, 33, 10, 33, 33.2, 8, 31, 34
    assert faults_in(values, learnt_from=room(1)) == list(range(1500, 1508))


@pytest.mark.parametrize("learnt_from", [None, room(1)])
def test_a_spike_in_the_first_reading(learnt_from):
    values = room()
    values[0] = 33
    assert faults_in(values, learnt_from=learnt_from) == [0]


@pytest.mark.parametrize("size", [3, 8, 19, 24])
@pytest.mark.parametrize("fault", [85, 33.3, 9.1])
@pytest.mark.parametrize("rise", [0.0, 0.05])  # Flat, or rising as a meter's count does.
def test_a_fault_among_a_rooms_first_readings(size, fault, rise):
    for place in 0, 1, size - 1:
        values = 20 + rise * np.arange(size)
        values[place] = fault
        assert faults_in(values, "indoor", TIMES[:size]) == [place]


def test_a_quiet_night_does_not_rule_out_the_mornings_heating():
    values = 17 + np.random.default_rng(0).normal(0, 0.02, 60) + np.clip(np.arange(60) - 50, 0, 5)
    limits = learn_limits("indoor", "", values[:48], TIMES[:48])
    assert not Screen([""], [limits]).judge(TIMES[:60], values[:, None]).any()


def test_a_small_count_is_never_stuck():
    people = np.random.default_rng(0).integers(0, 5, ROWS).astype(float)
    values = np.where(np.arange(ROWS) < 1500, people, 1)
    assert faults_in(values, "people", learnt_from=people) == []


@pytest.mark.parametrize(("rows", "hours"), [(200, 24), (ROWS, 3)])
def test_a_short_log_allows_a_longer_rest(rows, hours):
    assert learn_limits("x", "", room()[:rows], TIMES[:rows]).stuck_after == hours * 60 * MINUTE
