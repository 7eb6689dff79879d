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


@pytest.mark.parametrize("fault", [85.0, 45.3])
@pytest.mark.parametrize("place", [0, 1, 2, 12])
def test_a_fault_among_the_first_readings(cli, tmp_path, fault, place):
    sent = messages(0, 16, ["indoor"])
    sent[place]["indoor"] = fault
    lines, _ = served(cli, sent, "--target", "indoor", "--state", tmp_path)
    assert all(line["forecast"] for line in lines[3:])
    assert all(20 < value < 30 for line in lines if line["forecast"] for value in values(line))


def test_a_seed_finds_its_sensors_or_says_so(cli, tmp_path, write_file):
    """Home Assistant's history, in °F and with dates that need an option."""
    rows = (
        f"sensor.hall,{it['indoor'] * 1.8 + 32:.3f} °F,01/07/2024 {it['time'][11:16]}\n"
        for it in messages(0, 90)
    )
    export = write_file("entity_id,state,last_changed\n" + "".join(rows))
    config = write_file('[sensors]\nindoor = { entity = "sensor.hall", unit = "°C" }')
    sent = messages(90, 92, ["indoor"], zone="")
    options = "--target", "indoor", "--seed", export, "--time-format", "%d/%m/%Y", "--state"
    lines, stderr = served(cli, sent, *options, tmp_path / "a")
    assert "the seed has no column for 'indoor', but 'sensor.hall'" in stderr
    assert not lines[0]["forecast"]
    lines, stderr = served(cli, sent, *options, tmp_path / "b", "--config", config)
    assert not stderr and abs(values(lines[0])[0] - sent[1]["indoor"]) < 0.5


def test_a_seeds_column_may_be_spelt_otherwise(cli, tmp_path, seed, write_file):
    sent, options = messages(960, 961, ["indoor"], zone=""), ("--target", "indoor", "--state")
    other = write_file(seed.read_text().replace("indoor", "Indoor (°C)"))
    assert served(cli, sent, *options, tmp_path / "state", "--seed", other)[0][0]["forecast"]
