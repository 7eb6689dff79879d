"""A stream with late readings, wrong clocks and wrong names still gives what `predict` gives."""

from datetime import timedelta

import numpy as np
import pytest
from forecast_logs import home, linear, plain_model
from test_forecast_stream import assert_same, fed

import tinyml
from tinyml.readings.report import ReadingWarning

LOG = home(3)
LAST = LOG.iloc[-1].to_dict()


@pytest.mark.parametrize("value", [-999, -999.0, "1e999", "85", 0, 33.3])
def test_what_is_missing_in_a_file_is_missing_in_a_stream(value):
    stream = fed(plain_model().stream(), LOG[:-1])
    with pytest.warns(ReadingWarning, match="'indoor'"):
        stream.add(LOG.index[-1], LAST | {"indoor": value})
    holed = LOG.copy()
    holed.loc[LOG.index[-1], "indoor"] = np.nan
    assert_same(stream.forecast(), plain_model().predict(holed))


@pytest.mark.parametrize("rows", [1, 2, 3, 20])
@pytest.mark.parametrize("error", [timedelta(days=4300), timedelta(days=-19000)])
def test_a_wrong_clock_does_not_erase_the_history(error, rows):
    log = home(6)
    with pytest.warns(ReadingWarning):
        stream = fed(plain_model().stream(), log[:500])
        fed(stream, log[500 : 500 + rows].shift(1, error))
        fed(stream, log[500 + rows :])
    found, expected = stream.forecast(), plain_model().predict(log)
    np.testing.assert_array_equal(found.time, expected.index.to_numpy("datetime64[us]"))
    cells = stream.state[stream.state[:, 0] == 0]
    assert log["indoor"].iloc[490] in cells[:, 2]


def test_a_leap_is_held_back_until_it_is_confirmed():
    stream = fed(plain_model().stream(), LOG[:-1])
    assert stream.update("2036-02-07 06:28", LAST) is None
    assert "have yet to confirm" in stream.waiting
    with pytest.warns(ReadingWarning, match="2036-02-07 06:28.* clock was wrong"):
        assert_same(stream.update(LOG.index[-1], LAST), plain_model().predict(LOG))
    later = LOG.shift(100, "D")
    assert_same(fed(stream, later).forecast(), plain_model().predict(later))


@pytest.mark.filterwarnings("error")
def test_late_readings_are_taken():
    order = np.arange(len(LOG)).reshape(-1, 3)[:, ::-1].ravel()
    assert_same(fed(plain_model().stream(), LOG.iloc[order]).forecast(), plain_model().predict(LOG))


def test_readings_replayed_after_a_restart_change_nothing():
    stream = fed(plain_model().stream(), LOG)
    with pytest.warns(ReadingWarning, match="are closed") as caught:
        fed(stream, LOG[-150:])
    assert len(caught) == 1
    assert_same(stream.forecast(), plain_model().predict(LOG))


def test_a_misspelt_name_and_a_dead_probe_are_each_reported_once():
    stream = fed(plain_model().stream(), LOG[:-5])
    with pytest.warns(ReadingWarning) as caught:
        fed(stream, LOG[-5:].rename(columns={"people": "poeple"}).assign(outdoor=-127))
    lines = [line for each in caught for line in str(each.message).splitlines()]
    assert [line[:22] for line in lines] == ["left out 'poeple': the", "'outdoor': left out -1"]


def test_the_state_of_other_sensors_is_refused_and_a_refits_is_taken():
    state = fed(plain_model().stream(), LOG).state
    other = linear().fit(home(10).rename(columns={"outdoor": "attic"})).stream()
    with pytest.raises(ValueError, match="not the state of a stream"):
        other.state = state
    refitted = linear().fit(home(12))
    (stream := refitted.stream()).state = state
    assert_same(stream.forecast(), refitted.predict(LOG))


def test_a_version_1_forecaster_is_guarded_too(cases_dir):
    folder = cases_dir / "models" / "version-1"
    model, case = tinyml.load(folder / "forecaster.tinyml"), np.load(folder / "forecaster.npz")
    (stream := model.stream()).state = case["state"]
    plan, now = {"outdoor": case["plan"]}, case["state"][-1, 1] / 1e6
    with pytest.warns(ReadingWarning, match="error code"):
        found = stream.update(now + 1, {model.target_: 85.0}, plan)
    np.testing.assert_allclose(found.forecast, case["y"][:, 0], atol=1e-4)
    hot = case["state"].copy()
    hot[:, 2] += 1000
    with pytest.raises(ValueError, match="not the state of a stream"):
        stream.state = hot
