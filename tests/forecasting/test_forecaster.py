import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from forecast_logs import home, linear, plain_model, planning_model, ragged, small

import tinyml
from tinyml.forecasting.backtest import replay, rows_and_origins
from tinyml.forecasting.logs import open_log
from tinyml.forecasting.members import networks
from tinyml.readings.report import Report


def replayed(model, log):
    """The backtest's forecasts, by the time at which they are issued."""
    rows, origins = rows_and_origins(model._fitted, open_log(log, "", Report()), None, Report())
    times = model._fitted.grid.time_of(rows.ticks[origins])
    parts = [part.forecasts["model"] for part in replay(model._fitted, rows, origins)]
    return pd.DataFrame(np.concatenate(parts), times)


def test_the_default_beats_the_baselines_and_its_interval_holds():
    table = tinyml.Forecaster("indoor").fit(home(22)).backtest(home())
    means = table.mean()
    assert means["model"] < 0.8 * min(means["last_value"], means["yesterday"])
    assert means["model"] < min(means["linear"], means["without_lstm"])
    assert 0.7 < means["coverage"] < 0.9
    assert not table.attrs["refitted"]


def test_the_networks_learn_what_no_linear_model_can():
    rng = np.random.default_rng(0)
    push = rng.normal(size=(3000, 2))
    # The target answers, two steps later, to the product of two inputs.
    target = np.roll(np.sign(push[:, 0]) * push[:, 1], 2)
    times = pd.date_range("2024-01-01", periods=3000, freq="1h")
    log = pd.DataFrame({"y": target.cumsum(), "a": push[:, 0], "b": push[:, 1]}, times)
    model = tinyml.Forecaster("y", "2h").fit(log[:2500])
    means = model.backtest(log).mean()
    assert means["model"] < 0.8 * means["without_lstm"]


def test_the_backtest_scores_what_predict_gives():
    log, model = home(11), plain_model()
    log.iloc[1000:1003, 0] = np.nan
    origins = [at for at in range(959, len(log) - 12) if not 1000 <= at < 1003]
    forecast, lower, upper = np.array([model.predict(log[: at + 1]) for at in origins]).T
    values, ahead = log["indoor"].to_numpy(), np.arange(1, 13)[:, None] + origins
    truth, table = values[ahead], model.backtest(log)
    inside = np.where(np.isnan(truth), np.nan, (lower <= truth) & (truth <= upper))
    expected = {
        "model": np.abs(forecast - truth),
        "last_value": np.abs(values[origins] - truth),
        "yesterday": np.abs(values[ahead - 96] - truth),
        "coverage": inside,
    }
    for name, errors in expected.items():
        np.testing.assert_allclose(table[name], np.nanmean(errors, axis=1), rtol=1e-5)
    assert list(table.index) == list(pd.timedelta_range("15min", "3h", freq="15min"))


def test_a_backtest_never_scores_what_the_model_learnt_from():
    log = home(10)
    table = linear().fit(log).backtest(log)
    assert table.attrs["refitted"]
    expected = linear().fit(log[: table.attrs["first"]]).backtest(log)
    pd.testing.assert_frame_equal(table, expected)
    later = linear().fit(log).backtest(log, start="2024-07-07")
    assert later.attrs["first"] == "2024-07-07 00:00:00"


def test_another_room_on_the_same_days_is_scored_only_on_request():
    other = home()[960:1920].set_axis(home(10).index)
    assert plain_model().backtest(other).attrs["refitted"]
    assert not plain_model().backtest(other, other_room=True).attrs["refitted"]


def test_it_says_plainly_when_a_baseline_wins():
    log = home(1)[["indoor"]]
    repeating = pd.DataFrame({"indoor": np.tile(log["indoor"], 8)}, home(8).index)
    verdict = linear().fit(repeating).backtest(repeating).attrs["verdict"]
    assert verdict.startswith("A baseline wins: the same time yesterday")


def test_changes_shrink_when_the_building_stops_following_its_pattern():
    times = pd.date_range("2024-01-01", periods=96 * 14, freq="15min")
    noise = np.random.default_rng(0).normal(0, 0.02, len(times))
    cycle = np.where(times.hour // 12 == 0, 0, 3.0) * (times < "2024-01-11")
    log = pd.DataFrame({"indoor": 20 + cycle + noise}, times)
    means = linear().fit(log[:"2024-01-10"]).backtest(log, start="2024-01-12").mean()
    assert means["model"] < 0.4 * means["linear"]


def test_changing_data_after_a_time_changes_no_forecast_issued_then():
    log = ragged(7)
    model = small().fit(log[:1500])
    before = replayed(model, log)
    # The second cut falls at the start of the outage, whose end comes later.
    for cut in (log.index[2000].floor("15min"), log.index[log.index.diff().argmax() - 1]):
        changed = log.copy()
        changed.loc[log.index > cut, ["indoor", "outdoor"]] += 1
        after, issued = replayed(model, changed), before.index <= cut.value // 1000
        np.testing.assert_array_equal(after[issued], before[issued])
        assert not np.allclose(after[~issued][:3], before[~issued][:3])


def test_results_are_the_same_bits_on_any_threads(set_threads):
    forecasts = []
    for threads in (1, 3):
        set_threads(threads)
        forecasts.append(small(networks=2).fit(home(4)).predict(home(5)))
    pd.testing.assert_frame_equal(*forecasts, check_exact=True)
    other = small(networks=2, random_state=1).fit(home(4)).predict(home(5))
    assert not other.equals(forecasts[0])


def test_units_do_not_matter():
    log = home(6)
    scaled = log.assign(indoor=log["indoor"] * 1e-6, outdoor=log["outdoor"] + 1e9)
    expected = linear().fit(log).predict(log)
    np.testing.assert_allclose(linear().fit(scaled).predict(scaled) * 1e6, expected, atol=1e-3)


def test_a_wild_reading_in_training_does_little_harm():
    log = home(12)
    log.iloc[500, :2] = 850, -1e30
    spoilt, clean = (linear().fit(each).backtest(home()).mean() for each in (log, home(12)))
    assert spoilt["model"] < 1.1 * clean["model"]


def test_windows_are_not_all_copied_out(monkeypatch):
    monkeypatch.setattr(networks, "_USUAL_UPDATES", 10)
    rows = 60_000
    log = home().iloc[np.arange(rows) % 2880]
    log = log.set_axis(pd.date_range("2020-01-01", periods=rows, freq="15min"))
    tracemalloc.start()
    model = small(lookback="7d").fit(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    every_window = rows * 672 * 5 * 4
    assert peak < every_window / 5
    assert np.isfinite(model.predict(log)).all(axis=None)


def test_inputs_that_cannot_help_are_left_out_and_named():
    log = home(6).assign(row=np.arange(576), flat=1.0, empty=np.nan)
    log["late"], log["dead"] = log["outdoor"][400:], log["outdoor"][:-120]
    model = linear().fit(log)
    assert model.inputs_ == ["outdoor", "ac_power", "window", "people"]
    report = "\n".join(model.report_)
    for name in ("row", "flat", "empty", "late", "dead"):
        assert f"left out '{name}'" in report


def test_of_many_inputs_the_promising_ones_stay():
    rng, log = np.random.default_rng(0), home(10)[["indoor"]]
    for number in range(30):
        log[f"noise {number}"] = rng.normal(size=len(log))
    log["hint"] = log["indoor"].shift(-6).ffill()
    inputs = linear().fit(log).inputs_
    assert len(inputs) == 12
    assert "hint" in inputs


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda log: log[:1], {}, "too little data"),
        (lambda log: log[:0], {}, "no rows"),
        (lambda log: log.assign(indoor=21.0), {}, "constant at 21.*target changes"),
        (lambda log: log.assign(indoor=np.nan), {}, "has no readings"),
        (lambda log: log.assign(indoor="warm"), {}, "does not hold numbers"),
        (lambda log: log.rename(columns={"indoor": "indor"}), {}, "nearest: 'indor'"),
        (lambda log: log.reset_index(drop=True), {}, "needs a DatetimeIndex"),
        (lambda log: log.to_numpy(), {}, "must be a DataFrame"),
        (lambda log: log, {"known": ["indoor"]}, "is the target"),
        (lambda log: log, {"horizon": "5min"}, "at least 15min"),
        (lambda log: log, {"horizon": "30d", "step": "15min"}, "limit of 1,000 steps"),
        (lambda log: log, {"lookback": "15min"}, "lookback must be from 4"),
        (lambda log: log, {"dtype": "int8"}, "dtype"),
    ],
)
def test_what_cannot_be_fitted_says_what_is_needed(change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        linear(**options).fit(change(home(4)))


def test_columns_are_matched_by_name():
    log, model = home(11), plain_model()
    renamed = log[log.columns[::-1]].rename(columns=str.upper).assign(note="text")
    pd.testing.assert_frame_equal(model.predict(renamed), model.predict(log))
    with pytest.raises(ValueError, match="lacks 'indoor'"):
        model.predict(log.drop(columns="indoor"))
    with pytest.raises(ValueError, match="not fitted"):
        linear().predict(log)


@pytest.mark.parametrize("model", [plain_model, planning_model])
def test_a_saved_or_pickled_forecaster_gives_the_same_bits(model, tmp_path):
    model, log = model(), home(25)
    plan = log[-12:] if model.known else None
    model.save(tmp_path / "model")
    for copy in (tinyml.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        found, expected = (each.predict(log[:-12], plan) for each in (copy, model))
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
        assert (copy.report_, copy.weights_) == (model.report_, model.weights_)


def test_files_of_version_1(cases_dir):
    folder = cases_dir / "models" / "version-1"
    model, case = tinyml.load(folder / "forecaster.tinyml"), np.load(folder / "forecaster.npz")
    log = pd.DataFrame(case["log"], pd.DatetimeIndex(case["times"], tz="UTC"), case["columns"])
    plan = {"outdoor": case["plan"]}
    np.testing.assert_allclose(model.predict(log, plan), case["y"], atol=1e-4)

    fleet = tinyml.load(folder / "fleet.tinyml")
    assert (fleet.by, fleet.errors) == ("room", {"cellar": "too little data"})
    np.testing.assert_allclose(fleet["hall"].predict(log), case["hall"], atol=1e-4)


def test_a_file_of_version_2(cases_dir):
    folder = cases_dir / "models" / "version-2"
    model, case = tinyml.load(folder / "forecaster.tinyml"), np.load(folder / "forecaster.npz")
    log = {"time": case["times"], **dict(zip(case["columns"], case["log"].T, strict=True))}
    found = model.predict(log, {"ac_power": case["plan"]}, coverage=0.9)
    bands = [found[name] for name in ("forecast", "lower", "upper")]
    np.testing.assert_allclose(bands, case["y"], atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"leads": 11},
        {"members": [{"kind": "Oracle"}]},
        {"members": []},
        {"lookback": 2**40},
        {"step": 2**62},
        {"period": (2**60, 2**60)},
        {
            "blend": {
                "weights": np.ones((3, 12)),
                "usual": np.ones(2),
                "widths": np.ones((2, 12)),
                "widening": 0.1,
            }
        },
    ],
)
def test_a_file_whose_parts_do_not_fit_together_is_refused(change, tmp_path, monkeypatch):
    fields = plain_model()._to_fields() | change
    monkeypatch.setattr(tinyml.Forecaster, "_to_fields", lambda _: fields)
    plain_model().save(tmp_path / "model")
    with pytest.raises(ValueError, match="is damaged"):
        tinyml.load(tmp_path / "model")
