from itertools import pairwise

import pytest
from live_logs import EXAMPLES, messages, served, values

import tinyml
from tinyml.forecasting.fitted import Fitted
from tinyml.forecasting.forecaster import Forecaster


@pytest.fixture(autouse=True)
def fits(monkeypatch):
    """The last time of each log that is fitted to. The fits are kept quick."""
    ends, fit = [], Forecaster.fit

    def quick_fit(self, log):
        ends.append(int(log.times[-1]))
        return fit(self.set_params(networks=0), log)

    monkeypatch.setattr(Forecaster, "fit", quick_fit)
    return ends


@pytest.fixture
def seed(write_file):
    """The first ten days."""
    return write_file("".join((EXAMPLES / "home.csv").read_text().splitlines(True)[:961]))


def test_it_forecasts_from_the_first_hour_and_learns(cli, tmp_path, fits):
    sent = messages(0, 96 * 6)
    lines, _ = served(cli, sent, "--target", "indoor", "--state", tmp_path)
    assert [line["time"] for line in lines] == [each["time"] for each in sent]
    assert all(line["forecast"] for line in lines[4:])
    errors = lines[-1]["recent_error"]
    assert errors["model"] < errors["last_value"]
    assert 8 <= len(fits) <= 13  # As the history doubles, and then daily.


def test_a_replay_and_a_restart_give_the_same_lines(cli, tmp_path):
    sent, options = messages(0, 330), ("--target", "indoor", "--state")
    whole, _ = served(cli, sent, *options, tmp_path / "a")
    assert served(cli, sent, *options, tmp_path / "b")[0] == whole
    # Some of these restarts cut a refit short, and each is given old messages again.
    cuts = [0, 9, 33, 66, 129, 225, 226, 330]
    parts = [
        line
        for first, end in pairwise(cuts)
        for line in served(cli, sent[max(first - 20, 0) : end], *options, tmp_path / "c")[0]
    ]
    assert [(it["time"], it["forecast"]) for it in parts] == [
        (it["time"], it["forecast"]) for it in whole
    ]


@pytest.mark.parametrize("bias", [3, -3])
def test_only_a_model_that_is_no_worse_is_adopted(bias, cli, tmp_path, monkeypatch):
    """A positive bias spoils the new model's forecasts, and a negative one the old model's."""
    options = "--target", "indoor", "--step", "1h", "--state", tmp_path
    served(cli, messages(0, 240)[::4], *options)
    (path,) = tmp_path.glob("*.tinyml")
    before, period, forecast = path.read_bytes(), tinyml.load(path)._fitted.period, Fitted.forecast

    def spoilt(self, *arguments, **options):
        found = forecast(self, *arguments, **options)
        is_spoilt = (self.period != period) == (bias > 0)
        return found._replace(forecast=found.forecast + bias * is_spoilt)

    monkeypatch.setattr(Fitted, "forecast", spoilt)
    _, stderr = served(cli, messages(240, 350)[::4], *options)
    assert ("a new one did worse" in stderr) == (path.read_bytes() == before) == (bias > 0)


def test_an_exported_log_seeds_it(cli, tmp_path, seed):
    sent, options = messages(960, 1010, zone=""), ("--target", "indoor", "--state")
    seeded, _ = served(cli, sent, *options, tmp_path / "a", "--seed", seed)
    assert seeded[0]["time"] == sent[0]["time"]
    assert abs(values(seeded[0])[0] - sent[1]["indoor"]) < 0.5
    unseeded, _ = served(cli, sent, *options, tmp_path / "b")
    assert seeded[-1]["recent_error"]["model"] < unseeded[-1]["recent_error"]["model"]
