from itertools import pairwise

import numpy as np
import pytest
from live_logs import EXAMPLES, messages, served, values

from tinyml.forecasting.forecaster import Forecaster
from tinyml.live import refits


@pytest.fixture(autouse=True)
def fits(monkeypatch):
    """The last time of each log that is fitted to. The fits are kept quick."""
    ends, fit = [], Forecaster.fit

    def quick_fit(self, log):
        ends.append(int(log.times[-1]))
        return fit(self.set_params(networks=0), log)

    monkeypatch.setattr(Forecaster, "fit", quick_fit)
    return ends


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


def test_a_model_that_does_worse_is_not_adopted(cli, tmp_path, monkeypatch):
    options = "--target", "indoor", "--state"
    served(cli, messages(0, 400), *options, tmp_path)
    (path,) = tmp_path.glob("*.tinyml")
    before, fit = path.read_bytes(), Forecaster.fit

    def fit_to_noise(self, log):
        noise = np.random.default_rng(0).normal(0, 2, len(log.times))
        hours = log.times / 3.6e9
        wrong = 25 + 4 * np.sin(hours * np.pi / 6) + noise / 20
        return fit(self, log._replace(columns={**log.columns, "indoor": wrong}))

    monkeypatch.setattr(refits.Forecaster, "fit", fit_to_noise)
    _, stderr = served(cli, messages(400, 520), *options, tmp_path)
    assert "kept its model, since a new one did worse" in stderr
    assert path.read_bytes() == before


def test_an_exported_log_seeds_it(cli, tmp_path):
    lines = (EXAMPLES / "home.csv").read_text().splitlines(keepends=True)
    (seed := tmp_path / "export.csv").write_text("".join(lines[:961]))
    sent, options = messages(960, 1010, zone=""), ("--target", "indoor", "--state")
    seeded, _ = served(cli, sent, *options, tmp_path / "a", "--seed", seed)
    assert seeded[0]["time"] == sent[0]["time"]
    assert abs(values(seeded[0])[0] - sent[1]["indoor"]) < 0.5
    unseeded, _ = served(cli, sent, *options, tmp_path / "b")
    assert seeded[-1]["recent_error"]["model"] < unseeded[-1]["recent_error"]["model"]
