"""Faults laid over the simulated home, whose clean answer is known."""

import os

import numpy as np
import pandas as pd
import pytest
from forecast_logs import as_changes, home, linear, plain_model, planning_model

import tinyml
from tinyml.readings.report import ReadingWarning


def with_cells(log, column, rows, value):
    changed = log.copy()
    changed.iloc[rows, changed.columns.get_loc(column)] = value
    return changed


def forecast_column(stdout):
    return [float(line.split(",")[1]) for line in stdout.splitlines()[1:]]


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        (-1, 85),
        (-1, -127),
        (-1, 0),
        (-1, -999),
        (-1, np.inf),
        (-1, 33.3),
        (-48, 65535),
        (slice(-3, None), 31.0),
        (slice(-30, -27), 17.5),
        (slice(-6, None), 0),
    ],
)
def test_a_reading_that_cannot_be_true_is_missing(rows, value):
    log, model = home(12), plain_model()
    with pytest.warns(ReadingWarning, match=f"'indoor'.* {value:g}"):
        found = model.predict(with_cells(log, "indoor", rows, value))
    pd.testing.assert_frame_equal(found, model.predict(with_cells(log, "indoor", rows, np.nan)))


@pytest.mark.filterwarnings("error")
def test_a_jump_that_later_readings_confirm_is_believed():
    log = home(12)
    log.loc[log.index[-4:], "indoor"] -= 5
    assert abs(plain_model().predict(log)["forecast"].iloc[0] - log["indoor"].iloc[-1]) < 1.5


def test_a_glitch_is_found_before_it_is_averaged():
    minutes = home(6)[["indoor"]].resample("1min").interpolate().round(2)
    model = linear(step="15min").fit(minutes)
    with pytest.warns(ReadingWarning, match="left out 30 at"):
        found = model.predict(with_cells(minutes, "indoor", -4, 30))
    np.testing.assert_allclose(found, model.predict(minutes), atol=0.01)


def test_faults_in_training_and_scoring_cost_nothing():
    log = home()
    rows = np.flatnonzero(np.random.default_rng(0).random(len(log)) < 0.03)
    faulty = with_cells(log, "indoor", rows, -127)
    clean_error = linear().fit(log[:2300]).backtest(log)["model"].mean()
    with pytest.warns(ReadingWarning, match="error code"):
        error = linear().fit(faulty[:2300]).backtest(faulty)["model"].mean()
    assert error == pytest.approx(clean_error, rel=0.04)


@pytest.mark.parametrize("held", [False, True])
def test_a_stuck_or_silent_target_is_stale(held):
    log = as_changes(home()) if held else home()
    model = linear().fit(log[:2000])
    with (
        pytest.warns(ReadingWarning, match="stuck or silent"),
        pytest.raises(ValueError, match="too stale: 'indoor'"),
    ):
        model.predict(with_cells(log, "indoor", slice(-480, None), log["indoor"].iloc[-481]))


@pytest.mark.parametrize(
    "disguise",
    [lambda log: log + 0.1, lambda log: log.round(), lambda log: log.shift(1, "15min")],
)
def test_no_training_row_is_scored_however_it_is_disguised(disguise):
    log = home(12)
    log["indoor"] = disguise(log["indoor"])
    table = plain_model().backtest(log)
    assert pd.Timestamp(table.attrs["first"]) >= home(10).index[-1]


def in_fahrenheit(log, name):
    return log.assign(outdoor=log["outdoor"] * 1.8 + 32).rename(columns={"outdoor": name})


@pytest.mark.filterwarnings("error")
def test_known_units_are_converted_and_others_refused():
    log = home(10).rename(columns={"outdoor": "outdoor (°C)"})
    model = linear().fit(log)
    stated = in_fahrenheit(home(10), "outdoor")
    stated.attrs = {"units": {"outdoor": "°F"}}
    for other in (in_fahrenheit(home(10), "Outdoor [°F]"), stated):
        np.testing.assert_allclose(model.predict(other), model.predict(log), atol=1e-5)
    with pytest.raises(ValueError, match="was in °C in training, not in kW"):
        model.predict(home(10).rename(columns={"outdoor": "outdoor (kW)"}))


def test_the_range_settles_a_unit_that_training_did_not_name():
    log, model = home(12), plain_model()
    with pytest.warns(ReadingWarning, match="to be °C, and converted from °F"):
        found = model.predict(in_fahrenheit(log, "outdoor (°F)"))
    np.testing.assert_allclose(found, model.predict(log), atol=1e-4)
    with pytest.raises(ValueError, match=r"'indoor' is near 7\d.* but was 22.* in training"):
        model.predict(log.assign(indoor=log["indoor"] * 1.8 + 32))


def test_a_plan_is_converted_too():
    log = home(15).rename(columns={"ac_power": "ac (W)"})
    model = linear(known="ac (W)").fit(log)
    pd.testing.assert_frame_equal(
        model.predict(log, {"ac (kW)": 0.75}), model.predict(log, {"ac (W)": 750})
    )


def test_a_coarser_plan_acts_from_its_own_time_on():
    log = home(20)[:"2024-07-20 14:00"]
    hours = pd.date_range("2024-07-20 14:00", periods=4, freq="1h")
    off, on = (
        planning_model().predict(log, pd.DataFrame({"outdoor": 30, "ac_power": power}, hours))
        for power in (0, [0, 0, 1500, 1500])
    )
    np.testing.assert_allclose(on["forecast"][:"2024-07-20 16:00"], off["forecast"][:8], atol=1e-6)
    assert on["forecast"].iloc[-1] < off["forecast"].iloc[-1] - 0.1


def test_a_last_row_from_a_wrong_clock_is_left_out():
    log = home(12)
    stray = log[-1:].set_axis(pd.DatetimeIndex(["2036-02-07 06:28"]))
    with pytest.warns(ReadingWarning, match="clock was probably wrong"):
        found = plain_model().predict(pd.concat([log, stray]))
    pd.testing.assert_frame_equal(found, plain_model().predict(log))


@pytest.mark.parametrize(
    ("name", "said"), [("glitch-last-row.csv", "85 at 2023-02-20 00:00"), ("cut-last-line.csv", "")]
)
def test_a_bad_last_line(name, said, cases_dir, cli):
    status, stdout, stderr = cli("forecast", cases_dir / "faults" / name, "--target", "snug")
    assert status == 0
    assert all(18.5 < value < 20.5 for value in forecast_column(stdout))
    assert "left out" in stderr and said in stderr


def test_a_plan_in_another_unit_is_an_error(cases_dir, cli):
    log, plan = (cases_dir / "faults" / f"heater-{name}.csv" for name in ("log", "plan-in-watts"))
    outcome = cli("forecast", log, "--target", "snug", "--known", "heater_kw", "--future", plan)
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "1500 is far outside the log's 0.1 to 2.8 kW" in outcome.stderr


def test_weather_may_run_on_past_the_target(cases_dir, cli):
    path = cases_dir / "faults" / "weather-runs-on.csv"
    status, stdout, stderr = cli("forecast", path, "--target", "snug")
    assert (status, stdout.splitlines()[1][:16]) == (0, "2023-02-19 12:00")
    assert "starts from its last reading, at 2023-02-19 11:00" in stderr


def test_no_output_replaces_a_file_of_another_kind(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("week1.csv", "week2.csv"):
        home(3).to_csv(name)
    plain_model().save("model.png")
    os.symlink(tmp_path, "alias")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    for outputs in (
        ["--save", "week1.csv"],
        ["--plot", "model.png"],
        ["--save", "y.png", "--plot", "alias/y.png"],
    ):
        status, _, stderr = cli("forecast", "--target", "indoor", *outputs, "week2.csv")
        assert status == 2 and "would be overwritten" in stderr
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write anywhere.
    assert "read-only" in cli("forecast", "week2.csv", "--target", "indoor", "--save", "m").stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


def test_with_standard_error_closed_the_report_stays_out_of_the_result(tmp_path, cli, monkeypatch):
    home(12).to_csv(log := tmp_path / "log.csv")
    plain_model().save(model := tmp_path / "model")
    expected = cli("predict", model, log).stdout
    monkeypatch.setattr("sys.stderr", None)
    assert cli("predict", model, log).stdout == expected


def test_a_fleet_predicts_and_scores_from_python():
    fleet = tinyml.fit_many(linear(), {"hall": home(6), "attic": home(5)}, n_jobs=1)
    logs = {"Hall": with_cells(home(8), "indoor", -1, 85), "shed": home(8)}
    with pytest.warns(UserWarning) as caught:
        forecasts = fleet.predict(logs)
    assert list(forecasts) == ["Hall"]
    assert [str(each.message)[:22] for each in caught] == [
        "'Hall': 'indoor': left",
        "left out 'shed': the f",
    ]
    pd.testing.assert_frame_equal(
        fleet.backtest({"attic": home(8)})["attic"], fleet["attic"].backtest(home(8))
    )
