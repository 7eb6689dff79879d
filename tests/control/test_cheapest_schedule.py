"""`Forecaster.plan` and `tinyml plan`."""

import io
import subprocess
import sys

import closed_loop
import numpy as np
import pandas as pd
import pytest
from fitted_homes import HIDDEN, SETBACK, forecaster, home

import tinyml

pytest.importorskip("highspy")


def frame(columns):
    return pd.DataFrame(columns).set_index("time")


def future(made, hours=12):
    columns = made.future(hours)
    return {name: columns[name] for name in ("time", "outdoor")} | {
        "price": closed_loop.tariff(columns["time"])
    }


def plan(coming=None, **changes):
    made = home(*SETBACK)
    goal = {"control": {"power": (0, made.most_power)}, "comfort": (18, 23), "price": "price"}
    coming = frame(future(made)) if coming is None else coming
    return forecaster(*SETBACK, horizon="12h").plan(frame(made.log()), coming, **goal | changes)


def test_a_schedule_is_its_own_forecast_and_is_cheaper_than_a_thermostat():
    made, schedule = home(*SETBACK), plan()
    assert list(schedule)[:5] == ["power", "forecast", "lower", "upper", "set_point"]
    coming = frame(future(made)).assign(power=schedule["power"].to_numpy())
    forecast = forecaster(*SETBACK, horizon="12h").predict(frame(made.log()), coming)
    pd.testing.assert_frame_equal(schedule[list(forecast)], forecast)
    assert schedule["forecast"].between(18, 23).all() and schedule.attrs["discomfort"] == 0
    assert schedule.attrs["cost"] == pytest.approx((coming["power"] * coming["price"]).sum() / 4)
    assert schedule.attrs["cost"] < 0.9 * schedule.attrs["thermostat_cost"]


@pytest.mark.filterwarnings("ignore:comfort cannot be kept")
def test_planning_again_and_again_on_the_home_itself_saves_most_of_what_can_be_saved():
    made = home(*SETBACK).copy()
    made.run(set_point=[made.usual] * 96)
    plain, perfect = (
        closed_loop.by_thermostat(made, 2),
        closed_loop.by_perfect_knowledge(made, 2, 12),
    )
    ours = closed_loop.by_planner(made, 2, forecaster(*SETBACK, horizon="12h"), 12)
    assert plain.cost - ours.cost > 0.75 * (plain.cost - perfect.cost) > 0
    assert ours.discomfort < 0.3


def test_the_band_may_change_and_the_room_is_warm_in_time():
    coming = frame(future(home(*SETBACK))).assign(low=np.repeat([16, 21], 24))
    schedule = plan(coming, comfort=("Low", None))
    assert schedule["forecast"].iloc[24:].min() > 21 > schedule["forecast"].iloc[:20].min()
    assert schedule.attrs["thermostat_discomfort"] > 0.1


def test_an_hourly_tariff_holds_from_each_hour_on():
    hourly = frame(future(home(*SETBACK), 13))[3::4]
    hourly["price"] = np.where(hourly.index.hour == 16, 3, 1)
    hourly.index -= pd.Timedelta("1h")
    dear = plan(hourly).query("price == 3").index
    assert dear.strftime("%H:%M").tolist() == ["15:15", "15:30", "15:45", "16:00"]


def test_a_plan_that_will_not_be_corrected_keeps_further_from_the_edge():
    assert plan(replan=None)["forecast"].iloc[-1] > plan()["forecast"].iloc[-1] + 0.05


def test_levels_keep_their_least_run():
    power = plan(control={"power": [0, 2.5]}, min_run="45min")["power"].to_numpy()
    assert set(power) == {0, 2.5}
    assert np.diff(np.flatnonzero(np.diff(power))).min() >= 3


def test_comfort_that_cannot_be_kept_gets_the_best_attempt_and_its_shortfall():
    with pytest.warns(
        UserWarning, match=r"cannot be kept: at best, 'indoor' is \d.* below"
    ) as caught:
        schedule = plan(control={"power": (0, 0.5)}, comfort=(22, 24))
    assert (schedule["power"] == 0.5).all()
    shortfall = (22 - schedule["forecast"]).sum() / 4
    assert schedule.attrs["discomfort"] == pytest.approx(shortfall)
    assert f"{shortfall:.3g} degree-hours" in str(caught[0].message)


def test_an_effect_that_is_unknown_or_has_no_cost_is_refused():
    for kind, known, message in (
        (HIDDEN, "power", "cannot tell what it does. To learn it, move the set-point"),
        (SETBACK, "set_point", "not its power"),
        (SETBACK, "mode", "is text"),
    ):
        made = home(*kind)
        with pytest.raises(ValueError, match=message):
            control = {known: (20, 21) if known == "set_point" else (0, 1)}
            forecaster(*kind, known=known).plan(
                made.log(), future(made), control=control, comfort=(20, 25)
            )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"control": {"fan": (0, 1)}}, "'fan' is not one of .* 'outdoor', 'power'"),
        ({"control": {}}, "control must give"),
        ({"control": {"power": (2, 0)}}, "runs backwards"),
        ({"control": {"power": 2}}, "needs a range"),
        ({"control": {"power": (0, np.inf)}}, "needs a range"),
        ({"control": {"power": (0, 2500)}}, "in another unit"),
        ({"control": {"power": np.linspace(0, 2, 17)}}, "over 16 levels"),
        ({"control": {"power": (0, 1), "Power": (0, 1)}}, "twice"),
        ({"comfort": 21}, r"must be \(low, high\)"),
        ({"comfort": (23, 20)}, "runs backwards, from 23 to 20"),
        ({"comfort": (68, 74)}, "in another unit"),
        ({"comfort": (np.nan, 23)}, "comfort needs a number"),
        ({"comfort": ("low", 23)}, "no column 'low'"),
        ({"price": [1, 2]}, "48 numbers"),
        ({"price": np.inf}, "finite"),
        ({"min_run": 30}, "length of time"),
        ({"coming": {"price": 1}}, "no column 'outdoor'"),
    ],
)
def test_bad_wishes_are_refused(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plan(**changes)


def test_a_saved_forecaster_plans_without_pandas(tmp_path):
    made = home(*SETBACK)
    forecaster(*SETBACK, horizon="12h").save(tmp_path / "model")
    np.savez(tmp_path / "log.npz", **made.log())
    np.savez(tmp_path / "future.npz", **future(made))
    program = f"""
import sys, numpy as np, tinyml
sys.modules["pandas"] = None
log, future = (dict(np.load(name)) for name in ("log.npz", "future.npz"))
control = {{"power": (0, {made.most_power})}}
model = tinyml.load("model")
print(model.plan(log, future, control=control, comfort=(18, 23), price="price")["cost"])
"""
    cost = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert float(cost) == pytest.approx(plan().attrs["cost"])


def test_a_stream_plans_as_its_forecaster_does():
    made, stream = home(*SETBACK), forecaster(*SETBACK, horizon="12h").stream()
    goal = {"control": {"power": (0, made.most_power)}, "comfort": (18, 23), "price": "price"}
    assert stream.plan(future(made), **goal) is None
    for time, row in frame(made.log())[["indoor", "outdoor", "power"]].iterrows():
        stream.add(time, row.to_dict())
    np.testing.assert_allclose(
        stream.plan(future(made), **goal)["power"], plan()["power"], atol=1e-6
    )


def test_watts_are_paid_for_by_the_kilowatt_hour():
    log = home(*SETBACK).log()
    log = {"time": log["time"], "indoor": log["indoor"], "heater (W)": 1000 * log["power"]}
    model = tinyml.Forecaster("indoor", known="heater (W)", networks=0).fit(log)
    schedule = model.plan(log, control={"heater": (1000, 1000)}, comfort=(10, 30), price=0.2)
    assert schedule["cost"] == pytest.approx(3 * 0.2)


@pytest.fixture
def command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    forecaster(*SETBACK, horizon="12h").save("model")
    frame(home(*SETBACK).log()).to_csv("log.csv")
    frame(future(home(*SETBACK))).to_csv("future.csv")
    return lambda *more: cli("plan", "model", "log.csv", "--future", "future.csv", *more)


def test_the_command_prints_and_draws_the_schedule(command, tmp_path):
    control = f"power=0:{home(*SETBACK).most_power}"
    status, out, err = command(
        "--control", control, "--comfort", "18:23", "--price", "price", "--plot", "plan.svg"
    )
    assert status == 0
    np.testing.assert_allclose(pd.read_csv(io.StringIO(out), index_col=0), plan(), atol=1e-4)
    assert (
        f"this plan: cost {plan().attrs['cost']:.4g}" in err and "a plain thermostat: cost" in err
    )
    assert all(
        word in (tmp_path / "plan.svg").read_text() for word in ("comfort", "price", "power")
    )
    status, out, _ = command("--control", "power=0,2.5", "--comfort", "18:", "--plot", "plan.svg")
    assert status == 0 and set(pd.read_csv(io.StringIO(out))["power"]) == {0, 2.5}


@pytest.mark.parametrize(
    ("control", "comfort", "more", "message"),
    [
        ("power", "18:23", (), "--control needs"),
        ("power=0-2", "18:23", (), "--control needs"),
        ("power=0:2,5", "18:23", (), "--control needs"),
        ("power=0:2", "18-23", (), "--comfort needs"),
        ("power=0:2", "18:23", ("--price", "tariff"), "no column 'tariff'"),
        ("power=0:2", "18:23", ("--plot", "log.csv"), "would be overwritten"),
    ],
)
def test_the_command_refuses_in_one_line(command, control, comfort, more, message):
    status, out, err = command("--control", control, "--comfort", comfort, *more)
    assert (status, out) == (2, "") and message in err and err.count("\n") == 1
