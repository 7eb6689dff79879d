import io
import json

import numpy as np
import pandas as pd
import pytest
from forecast_logs import EXAMPLES, home, planning_model

from tinyml.forecasting.members import networks


@pytest.fixture(autouse=True)
def brief_training(monkeypatch, tmp_path):
    monkeypatch.setattr(networks, "_USUAL_UPDATES", 20)
    monkeypatch.chdir(tmp_path)


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_forecast_then_predict_evaluate_and_info(cli, tmp_path):
    home(5).rename(columns={"indoor": "$x$"}).to_csv("log.csv")
    status, out, err = cli(
        "forecast", "log.csv", "--target", "$x$", "--save", "m", "--plot", "p.svg"
    )
    assert status == 0
    forecast = table(out)
    assert list(forecast) == ["time", "forecast", "lower", "upper"]
    assert forecast["time"].iloc[[0, -1]].tolist() == ["2024-07-06 00:00:00", "2024-07-06 02:45:00"]
    assert (forecast.eval("lower < forecast < upper")).all()
    for text in ("last value", "yesterday", "linear", "without LSTM", "coverage", "baseline"):
        assert text in err
    assert all(text in (tmp_path / "p.svg").read_text() for text in ("$x$", "80% interval"))
    assert cli("predict", "m", "log.csv").stdout == out
    assert cli("evaluate", "m", "log.csv").stdout in err

    home(7).rename(columns={"indoor": "$x$"}).to_csv("later.csv")
    scores = json.loads(cli("evaluate", "m", "later.csv", "--json", "--plot", "e.png").stdout)
    assert (scores["forecasts"], scores["refitted"]) == (2 * 96 - 11, False)
    assert scores["mean"]["model"] == pytest.approx(np.mean([x["model"] for x in scores["leads"]]))
    assert (tmp_path / "e.png").read_bytes().startswith(b"\x89PNG")
    assert "15min" in cli("info", "m").stdout


def test_the_example_plan(cli):
    planning_model().save("m")
    status, out, _ = cli("predict", "m", EXAMPLES / "home.csv", "--future", EXAMPLES / "plan.csv")
    expected = planning_model().predict(home(), EXAMPLES / "plan.csv")
    assert status == 0
    np.testing.assert_allclose(table(out).iloc[:, 1:], expected, rtol=1e-6)
    status, _, err = cli("predict", "m", EXAMPLES / "home.csv")
    assert status == 2
    assert "plan is needed" in err


def test_a_wrong_plan_does_not_lose_the_model(cli, tmp_path):
    home(3).to_csv("log.csv")
    options = "--known", "outdoor", "--future", EXAMPLES / "plan.csv", "--save", "m"
    status, out, err = cli("forecast", "log.csv", "--target", "indoor", *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "2024-07-04 00:00:00" in err
    assert (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--known", "outdoor"], "--future FILE"),
        (["--future", "log.csv"], "needs --known"),
        (["--horizon", "3"], "with its unit"),
        (["--horizon", "5min"], "at least 15min"),
        (["--inputs", "outdor"], "nearest: 'outdoor'"),
        (["--save", "log.csv"], "overwritten"),
        (["--by", "room"], "no column is named 'room'"),
    ],
)
def test_bad_input_is_one_line(cli, options, message):
    home(3).to_csv("log.csv")
    status, out, err = cli("forecast", "log.csv", "--target", "indoor", *options)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_too_little_for_a_backtest_still_gives_a_forecast(cli):
    home()[:8].to_csv("log.csv")
    status, out, err = cli("forecast", "log.csv", "--target", "indoor")
    assert (status, len(table(out))) == (0, 12)
    assert "a backtest needs" in err


def test_a_model_for_each_room(cli, tmp_path):
    log = home(3)
    rooms = {"=hall": log, "attic": log + 3, "cellar": log.assign(indoor=12.0)}
    pd.concat(rooms, names=["room"]).to_csv("rooms.csv")
    plan = home()[len(log) :][:12][["ac_power"]]
    plan.to_csv("shared.csv")
    pd.concat({"ATTIC": plan + 500}, names=["Room"]).to_csv("own.csv")
    options = "--target", "indoor", "--by", "room", "--known", "ac_power", "--jobs", "1"
    outputs = "--future", "shared.csv", "--save", "m", "--plot", "p.png"
    status, out, err = cli("forecast", "rooms.csv", *options, *outputs)
    assert status == 0
    assert table(out)["room"].tolist() == ["'=hall"] * 12 + ["attic"] * 12
    assert "left out 'cellar': 'indoor' is constant" in err
    assert (tmp_path / "p.png").exists()
    assert cli("predict", "m", "rooms.csv", "--future", "shared.csv").stdout == out

    status, own, err = cli("predict", "m", "rooms.csv", "--future", "own.csv")
    assert table(own)["room"].tolist() == ["attic"] * 12
    assert "left out '=hall': a plan is needed" in err
    assert cli("predict", "m", "rooms.csv").status == 2
    assert list(json.loads(cli("evaluate", "m", "rooms.csv", "--json").stdout)) == [
        "=hall",
        "attic",
    ]
