"""A forecast needs a recent target and nothing else, and its interval is honest."""

import numpy as np
import pandas as pd
import pytest
from forecast_logs import home, linear, plain_model

import tinyml
from tinyml.readings.report import ReadingWarning


def width(forecast):
    return (forecast["upper"] - forecast["lower"]).mean()


def outcomes(predict, log, origins, leads=12):
    """The errors of the forecast and of the last value, and how often the interval held."""
    answers = np.array([predict(log[: origin + 1]) for origin in origins])
    target = log.iloc[:, 0].to_numpy()
    truth = target[np.array(origins)[:, None] + np.arange(1, leads + 1)]
    held = (answers[..., 1] <= truth) & (truth <= answers[..., 2])
    errors = (np.abs(each - truth).mean() for each in (answers[..., 0], target[origins, None]))
    return *errors, held.mean()


@pytest.mark.parametrize(("rows", "share"), [(4, 1.0), (96, 0.9)])
def test_an_hour_or_a_day_of_log_beats_the_last_value(rows, share):
    def predict(history):
        return tinyml.Forecaster("indoor").fit(history[-rows:]).predict(history[-rows:])

    error, last_value, held = outcomes(predict, home(), range(200, 2800, 43))
    assert error < share * last_value
    assert 0.65 < held < 0.95


def test_a_short_log_says_that_nothing_was_fitted():
    model = tinyml.Forecaster("indoor", "24h").fit(home(1))
    assert (model.weights_["pretrained"], model.inputs_) == (1, [])
    assert "the pretrained network forecasts alone" in "".join(model.report_)


def test_an_hour_in_which_nothing_changed_still_has_an_interval():
    times = np.arange("2024-01-01T00", "2024-01-01T01", 15, "datetime64[m]")
    log = {"time": times, "indoor": [21.0] * 4}
    forecast = tinyml.Forecaster("indoor").fit(log).predict(log)
    np.testing.assert_allclose(forecast["forecast"], 21, atol=0.3)
    assert 0.1 < forecast["upper"][-1] - forecast["lower"][-1] < 3


def test_a_first_lively_day_does_not_make_a_still_night_a_stuck_sensor():
    history = home(5)
    history.iloc[-24:, 0] = history.iloc[-25, 0]
    assert len(linear().fit(home(1)).predict(history)) == 12


def test_a_log_with_no_run_as_long_as_the_horizon_is_fitted():
    log = home(12)
    log = log[np.arange(len(log)) % 24 < 8]
    assert np.isfinite(linear(max_gap="15min").fit(log).predict(log)).all(axis=None)


def test_after_an_outage_the_days_before_it_still_count():
    def after_outage(history):
        return plain_model().predict(history.drop(history.index[-50:-2]))

    def alone(history):
        return plain_model().predict(history[-2:])

    across, without = (outcomes(f, home(), range(1200, 2800, 37)) for f in (after_outage, alone))
    assert across[0] < 0.95 * without[0]
    assert across[2] > 0.7


@pytest.mark.parametrize("how", ["silent", "absent"])
def test_a_dead_input_is_named_and_done_without(how):
    def predict(history):
        if how == "absent":
            history = history.drop(columns="people")
        else:
            history = history.assign(people=history["people"][:-60])
        with pytest.warns(ReadingWarning, match="'people' has had no reading"):
            return plain_model().predict(history)

    origins = range(1200, 2800, 67)
    dead, whole = (outcomes(f, home(), origins) for f in (predict, plain_model().predict))
    assert dead[0] < 1.1 * whole[0]
    widths = [[width(f(home(d))) for d in range(12, 18)] for f in (predict, plain_model().predict)]
    assert np.mean(np.divide(*widths)) > 1


def test_an_input_is_learnt_from_wherever_it_is_present():
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=1200, freq="1h")
    push = rng.normal(size=1200)
    log = pd.DataFrame({"y": np.roll(push, 1).cumsum(), "push": push}, times)
    log.loc[np.arange(1200) % 300 > 200, "push"] = np.nan
    models = (linear("y", horizon="1h", inputs=each).fit(log[:1000]) for each in (None, []))
    with_it, without = (model.backtest(log)["model"].mean() for model in models)
    assert with_it < 0.96 * without


def test_each_coverage_holds_and_the_intervals_nest():
    model, log = plain_model(), home()
    for coverage, tolerance in ((0.5, 0.1), (0.95, 0.05)):
        held = outcomes(
            lambda history, c=coverage: model.predict(history, coverage=c),
            log,
            range(960, 2860, 19),
        )[2]
        assert held == pytest.approx(coverage, abs=tolerance)
    answers = np.array([model.predict(log, coverage=c) for c in (0.01, 0.5, 0.8, 0.99, 0.9999)])
    assert (answers[..., 0] == answers[0, :, 0]).all()
    assert (np.diff(answers[..., 1], axis=0) < 0).all()
    assert (np.diff(answers[..., 2], axis=0) > 0).all()


@pytest.mark.parametrize("coverage", [0, 1, 80, np.nan, "0.8", None])
def test_a_coverage_that_is_no_share_is_refused(coverage):
    with pytest.raises(ValueError, match="coverage must be between 0 and 1"):
        plain_model().predict(home(), coverage=coverage)


def bursts():
    rng, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=600, freq="1h")
    return pd.DataFrame({"power": rng.exponential(1, 600) * (rng.random(600) < 0.4)}, times)


def test_an_amount_is_never_forecast_below_zero_and_its_interval_leans_upwards():
    model = linear("power").fit(bursts()[:500])
    answers = np.array([model.predict(bursts()[:end], coverage=0.9) for end in range(500, 600, 9)])
    assert answers.min() == 0
    forecast, lower, upper = answers.mean(axis=(0, 1))
    assert upper - forecast > 3 * (forecast - lower)


def test_a_temperature_may_freeze_though_it_never_has():
    times = pd.date_range("2024-11-01", periods=48, freq="1h")
    log = pd.DataFrame({"outdoor temperature": np.linspace(10, 0.1, 48)}, times)
    assert linear("outdoor temperature").fit(log).predict(log)["forecast"].iloc[-1] < 0


def test_the_interval_widens_when_it_stops_holding():
    log = home(16)[["indoor"]]
    log.iloc[1000:, 0] += np.random.default_rng(0).normal(0, 0.6, len(log) - 1000)
    table = linear().fit(log[:960]).backtest(log, start=log.index[1096])
    assert 0.7 < table["coverage"].mean() < 0.92


def test_the_verdict_says_when_the_interval_has_not_held(cases_dir):
    log = tinyml.read_log(cases_dir / "faults" / "interval-too-narrow.csv")
    model = tinyml.Forecaster("snug").fit(log[:118])
    assert "The 80% interval has not held" in model.backtest(log[:130]).attrs["verdict"]
    assert model.backtest(log, start=log.index[130])["coverage"].mean() > 0.5


def test_a_log_of_under_a_day_has_no_yesterday(cases_dir, cli):
    status, _, report = cli(
        "forecast", cases_dir / "faults" / "under-a-day.csv", "--target", "snug"
    )
    assert status == 0
    assert "the same time yesterday" not in report
    assert [line.split()[3] for line in report.splitlines() if line.split()[:1] == ["all"]] == ["-"]


def test_the_backtests_copy_chooses_its_inputs_without_the_rows_that_it_is_scored_on():
    log = home(8)
    walks = np.random.default_rng(0).normal(size=(len(log), 150)).cumsum(axis=0)
    log = log.join(pd.DataFrame(walks, log.index).add_prefix("walk "))
    whole = linear().fit(log)
    table = whole.backtest(log)
    honest = linear().fit(log[: table.attrs["first"]])
    assert honest.inputs_ != whole.inputs_
    pd.testing.assert_frame_equal(table, honest.backtest(log))
