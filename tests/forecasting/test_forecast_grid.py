"""The step, the cells and the gaps, with pandas as the reference."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from forecast_logs import as_changes, home, linear, plain_model, ragged

import tinyml
from tinyml.readings.clock import Clock, duration, spell_duration
from tinyml.readings.report import Report
from tinyml.tables.frames import as_log, time_index


def cells_of(model, log):
    fitted = model._fitted
    ticks, values = fitted.grid.average(as_log(log).readings(fitted.grid.sensors, "", Report()))
    return pd.DataFrame(values, time_index(fitted.grid.time_of(ticks), fitted.grid.clock))


def wave(times):
    hours = (times - times[0]) / pd.Timedelta("1h")
    noise = np.random.default_rng(0).normal(0, 0.05, len(times))
    return pd.DataFrame({"indoor": 20 + np.sin(hours * np.pi / 12) + noise}, times)


def test_a_cell_is_the_mean_of_the_step_that_ends_at_its_time():
    log = ragged(5)[["indoor", "outdoor"]]
    expected = log.resample("15min", closed="right", label="right").mean()
    cells = cells_of(linear().fit(log), log)
    assert list(cells.index) == list(expected.index)
    np.testing.assert_allclose(cells, expected)


def test_a_held_state_counts_for_as_long_as_it_lasted():
    log = as_changes(ragged(5)[["indoor", "outdoor"]])
    by_minute = log.resample("1min").ffill()
    expected = by_minute.resample("15min", closed="right", label="right").mean()
    cells = cells_of(linear().fit(log), log)
    np.testing.assert_allclose(cells[2:-2], expected.loc[cells.index[2:-2]])


@pytest.mark.parametrize(
    ("spacing", "horizon", "step"),
    [
        ("30s", "10min", "30s"),
        ("1min", "3h", "15min"),
        ("5min", "1h", "5min"),
        ("7min", "3h", "7min"),
        ("10min", "3h", "10min"),
        ("15min", "24h", "15min"),
        ("1h", "100min", "1h"),
        ("24h", "7d", "24h"),
    ],
)
def test_the_step_is_found(spacing, horizon, step):
    log = wave(pd.date_range("2024-01-01", periods=1500, freq=spacing))
    model = linear(horizon=horizon).fit(log)
    times = model.predict(log).index
    assert model.step_ == pd.Timedelta(step)
    assert log.index[-1] < times[0] <= log.index[-1] + model.step_
    assert len(times) == np.ceil(pd.Timedelta(timedelta(0, 0, duration(horizon, ""))) / model.step_)


def test_the_grid_keeps_the_beat_of_the_readings():
    log = wave(pd.date_range("2024-01-01 00:07", periods=500, freq="15min"))
    assert linear().fit(log).predict(log).index[0] == log.index[-1] + pd.Timedelta("15min")


def test_jitter_in_the_stamps_makes_no_gaps():
    times = pd.date_range("2024-01-01", periods=500, freq="15min")
    log = wave(times + pd.to_timedelta(np.random.default_rng(0).integers(-3, 4, 500), "s"))
    model = linear().fit(log)
    assert "500 rows on the grid; bridged 0 short gaps" in "".join(model.report_)
    assert abs(model.predict(log).index[0] - times[-1]) < pd.Timedelta("15min 5s")


@pytest.mark.parametrize("change", ["2024-03-31 01:00", "2024-10-27 01:00"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "dateutil/Europe/Berlin"])
def test_days_of_23_and_25_hours_give_an_even_grid(change, zone):
    end = pd.Timestamp(change, tz="UTC") + pd.Timedelta("24h")
    log = wave(pd.date_range(end=end, periods=600, freq="15min").tz_convert(zone))
    model = linear().fit(log)
    assert "600 rows on the grid; bridged 0 short gaps" in "".join(model.report_)
    times = model.predict(log[:-100]).index
    assert list(times) == list(log.index[-100:-88])
    assert times[0].utcoffset() != times[-1].utcoffset()
    clock = Clock.of(log.index.tz)
    local = clock.local(as_log(log).times).view("datetime64[us]")
    np.testing.assert_array_equal(local, log.index.tz_localize(None))


def test_a_forecaster_converts_to_its_zone_and_refuses_to_mix():
    log = home(5).tz_localize("America/Chicago")
    model = linear().fit(log)
    pd.testing.assert_frame_equal(model.predict(log.tz_convert("UTC")), model.predict(log))
    with pytest.raises(ValueError, match=r"no time zone.*America/Chicago"):
        model.predict(home(5))
    with pytest.raises(ValueError, match="has a time zone"):
        plain_model().predict(log)


def test_short_gaps_are_bridged_and_long_ones_split():
    log = home(10)
    log = log.drop(log.index[np.r_[100:103, 300:308, 500:600]])
    model = linear().fit(log)
    assert "bridged 2 short gaps of up to 2h, and split at 1 long gap" in "".join(model.report_)
    assert "bridged 1 short gap of up to 1h, and split at 2" in "".join(
        linear(max_gap="1h").fit(log).report_
    )


def test_no_fitted_member_looks_across_a_long_gap():
    log = home(12).drop(home().index[1050:1070])
    other = log.copy()
    other.iloc[:1050, 1:] *= 1.1  # Inputs, which only the fitted members see.
    pd.testing.assert_frame_equal(plain_model().predict(other), plain_model().predict(log))
    # The last 12 rows of each run have no outcome.
    assert plain_model().backtest(log).attrs["forecasts"] == (1050 - 12 - 959) + (82 - 12)


def test_a_stray_row_from_1970_builds_no_grid_of_54_years():
    log = home(5)
    stray = pd.concat([log[:1].set_axis([pd.Timestamp("1970-01-01 00:00:07")]), log])
    model = linear().fit(stray)
    assert len(cells_of(model, stray)) < len(log) + 20
    np.testing.assert_allclose(model.predict(stray), linear().fit(log).predict(log), atol=1e-3)


def test_missing_readings_at_the_end_are_carried_forward_and_widen_the_interval():
    log, model = home(12), plain_model()
    holed, carried = log.copy(), log.copy()
    holed.iloc[-4:, 0], carried.iloc[-4:, 0] = np.nan, log.iloc[-5, 0]
    found, expected = model.predict(holed), model.predict(carried)
    np.testing.assert_allclose(found["forecast"], expected["forecast"], atol=0.1)
    assert (found["upper"] - found["lower"] > expected["upper"] - expected["lower"]).all()


@pytest.mark.parametrize("rows", [289, 700])
def test_stale_history_says_since_when(rows):
    log = home(12)
    log.loc[log.index[-rows:], "indoor"] = np.nan
    with pytest.raises(ValueError, match=f"stale: 'indoor' .* since {log.index[-rows - 1]}"):
        plain_model().predict(log)


def test_an_hourly_input_serves_a_finer_grid():
    log = home(6)
    log["outdoor"] = log["outdoor"].where(np.arange(len(log)) % 12 == 0)
    model = linear().fit(log)
    assert "outdoor" in model.inputs_
    assert "split at 0 long gaps" in "".join(model.report_)


def test_row_order_repeats_and_the_unit_of_the_index_change_nothing():
    log = home(12)
    shuffled = pd.concat([log, log[-5:]]).sample(frac=1, random_state=0)
    for other in (shuffled, log.set_axis(log.index.as_unit("s")), log.reset_index()):
        pd.testing.assert_frame_equal(plain_model().predict(other), plain_model().predict(log))


@pytest.mark.parametrize(
    ("name", "target"), [("home-assistant.csv", "sensor.indoor"), ("stray-1970.csv", "indoor")]
)
def test_other_forms_of_a_log_give_the_same_grid(cases_dir, name, target):
    clean = tinyml.read_log(cases_dir / "logs/clean.csv")
    log = tinyml.read_log(cases_dir / "logs" / name, warn=False)
    cells = cells_of(linear(target, inputs=[]).fit(log), log)
    np.testing.assert_allclose(cells[0], clean["indoor"])


@pytest.mark.parametrize("text", ["90min", "1h30m", "1.5 Hours", "1,5h", " 1 h 30 min", "5400s"])
def test_durations_as_people_type_them(text):
    assert spell_duration(duration(text, "horizon")) == "1h 30min"


@pytest.mark.parametrize("value", ["3", 3, "soon", "-3h", "0h", "3 months", "1e9h", None])
def test_unclear_durations_are_refused(value):
    with pytest.raises((ValueError, TypeError), match="horizon must be"):
        duration(value, "horizon")
