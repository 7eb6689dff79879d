"""Forecasts under plans that are unlike the log's habit, against homes whose truth is known."""

import warnings

import numpy as np
import pytest
from fitted_homes import HIDDEN, SETBACK, forecaster, home, true_effect

import tinyml


def at_3_hours(model, made, **plan):
    forecast = model.predict(made.log(), {"outdoor": made.future(3)["outdoor"], **plan})
    return [forecast[name][-1] for name in ("lower", "forecast", "upper")]


@pytest.mark.parametrize(
    "kind",
    [
        SETBACK,
        (502, True, "on/off", "fixed"),
        (503, True, "modulating", "setback"),
        (504, False, "modulating", "varied"),
    ],
)
def test_the_effect_of_power_is_the_true_one_and_the_interval_holds(kind):
    model, made, held = forecaster(*kind), home(*kind).copy(), []
    full, off = (at_3_hours(model, made, power=power)[1] for power in (made.most_power, 0))
    assert (full - off) / made.most_power == pytest.approx(true_effect(made), rel=0.15)
    for _ in range(12):
        made.run(hours=7)
        for power in (made.most_power, 0):
            with warnings.catch_warnings(action="error"):
                lower, _, upper = at_3_hours(model, made, power=power)
            held.append(lower <= made.outcome(power=[power] * 12)[-1] <= upper)
    assert np.mean(held) >= 0.7


def test_two_plans_differ_by_the_response_to_their_difference():
    model, log = forecaster(*SETBACK), home(*SETBACK).log()
    rng, response = np.random.default_rng(0), model.response()
    one, other = ({"outdoor": rng.uniform(0, 8, 12), "power": rng.uniform(0, 2, 12)} for _ in "12")
    expected = sum(
        np.convolve(np.diff(response[name], prepend=0), one[name] - other[name])[:12]
        for name in one
    )
    found = model.predict(log, one)["forecast"] - model.predict(log, other)["forecast"]
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("known", ["set_point", "mode"])
def test_a_set_point_or_a_mode_works_as_power_does(known):
    errors = []
    for kind in (
        SETBACK,
        (503, True, "modulating", "setback"),
        (505, False, "modulating", "setback"),
    ):
        model, made = forecaster(*kind, known=known), home(*kind).copy()
        set_points = made.usual, made.set_point[made.saving.argmax()]
        values = set_points if known == "set_point" else ("comfort", "eco")
        found = true = 0
        for _ in range(8):
            made.run(hours=9)
            # Means of the last two hours, since a relay's cycle is in any one reading.
            for sign, value, set_point in zip((1, -1), values, set_points, strict=True):
                plan = {"outdoor": made.future(3)["outdoor"], known: value}
                found += sign * model.predict(made.log(), plan)["forecast"][4:].mean()
                true += sign * made.outcome(set_point=[set_point] * 12)[4:].mean()
        errors.append(abs(found / true - 1))
    assert np.median(errors) < 0.15 and np.max(errors) < 0.25


def test_where_the_log_cannot_tell_a_new_plan_is_warned_of_and_its_interval_is_wide():
    model, made = forecaster(*HIDDEN), home(*HIDDEN)
    (line,) = [line for line in model.report_ if line.startswith("effect of 'power'")]
    assert "cannot tell" in line and "move the set-point" in line
    response = model.response().iloc[-1]
    assert np.isnan(response["power"])
    assert response["power_lower"] < true_effect(made) < response["power_upper"]
    for power in (0, made.most_power):
        with pytest.warns(UserWarning, match="'power' is unlike the log's habit"):
            lower, _, upper = at_3_hours(model, made, power=power)
        assert lower < made.outcome(power=[power] * 12)[-1] < upper
    later = made.copy()
    later.run(hours=3)
    with warnings.catch_warnings(action="error"):
        lower, _, upper = at_3_hours(model, made, power=later.log(12)["power"])
    assert upper - lower < 1


@pytest.mark.filterwarnings("ignore:.*habit", "ignore:left out")
def test_a_given_sign_narrows_our_ignorance():
    made = home(*HIDDEN)
    model = tinyml.Forecaster(
        "indoor", known=["outdoor", "power"], effects={"Power": "lowers"}, networks=0
    )
    model.fit(made.log())
    assert model.response()["power_upper"].max() == 0
    full, off = (at_3_hours(model, made, power=power) for power in (made.most_power, 0))
    assert full[1] < off[1] - 1
    assert full[0] < made.outcome(power=[made.most_power] * 12)[-1] < full[2]


def test_a_sign_that_the_log_contradicts_is_not_believed():
    model = tinyml.Forecaster("indoor", known="power", effects={"power": "lowers"}, networks=0)
    with pytest.warns(UserWarning, match="the opposite of what effects= says"):
        model.fit(home(*SETBACK).log())
    assert model.response()["power"].isna().all()


@pytest.mark.parametrize(
    ("effects", "message"),
    [
        ({"outdoor": "raises"}, "not a known column"),
        ({"power": "up"}, "'raises' or 'lowers'"),
        ({"mode": "raises"}, "is text"),
        (["power"], "must be a dict"),
    ],
)
def test_bad_effects_are_refused(effects, message):
    model = tinyml.Forecaster("indoor", known=["power", "mode"], effects=effects, networks=0)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(home(*SETBACK).log())


def test_an_ordinary_thermostats_log(cases_dir):
    folder = cases_dir / "control"
    model = tinyml.Forecaster("indoor", known=["outdoor", "ac_kw"]).fit(folder / "thermostat.csv")
    for plan, truth in (("plan-off.csv", 25.79), ("plan-full.csv", 20.42)):
        end = model.predict(folder / "thermostat.csv", folder / plan).iloc[-1]
        assert end["lower"] < truth < end["upper"] < end["lower"] + 2
    assert 2.5 * model.response()["ac_kw"].iloc[-1] == pytest.approx(20.42 - 25.79, rel=0.15)
    assert any("'ac_kw': 1 more moves 'indoor' by -2." in line for line in model.report_)


def test_more_cooling_does_not_warm_a_real_lecture_room(data_dir):
    known = ["chilled_water_energy", "dry_bulb_temp"]
    log = tinyml.read_log(data_dir / "robod" / "combined_Room1.csv")[["air_temperature", *known]]
    model = tinyml.Forecaster("air_temperature", known=known, networks=0).fit(log)
    off = model.predict(log, {known[0]: 0, known[1]: 27}).iloc[-1]
    with pytest.warns(UserWarning, match="unlike the log's habit"):
        full = model.predict(log, {known[0]: log[known[0]].max(), known[1]: 27}).iloc[-1]
    assert full["forecast"] <= off["forecast"] and full["lower"] < off["forecast"] - 3
    assert not (model.response()["dry_bulb_temp"] < 0).any()


def test_a_forecaster_of_the_first_version_says_to_fit_again(cases_dir):
    old = tinyml.load(cases_dir / "models" / "version-1" / "forecaster.tinyml")
    with pytest.raises(ValueError, match="fit it again"):
        old.response()
    with pytest.raises(ValueError, match="fit it again"):
        old.plan({}, control={"ac_power": (0, 1)}, comfort=(20, 25))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rows", [2, 13, 150])
def test_a_new_log_whose_control_has_not_varied_is_fitted_and_tells_nothing(rows):
    log = {name: values[:rows] for name, values in home(*SETBACK).log().items()}
    log |= {"indoor": log["indoor"] + np.arange(rows) / 100, "power": np.zeros(rows)}
    model = tinyml.Forecaster("indoor", known=["outdoor", "power"]).fit(log)
    assert model.response()["power"].isna().all()
    with pytest.warns(UserWarning, match="'power' is unlike the log's habit"):
        forecast = model.predict(log, {"outdoor": log["outdoor"][-1], "power": 2})
    assert forecast["upper"][-1] > forecast["forecast"][-1] + 3


def test_the_command_takes_effects(cli, cases_dir):
    log = cases_dir / "control" / "thermostat.csv"
    options = "--target", "indoor", "--known", "ac_kw", "--future", log
    status, _, err = cli("forecast", log, *options, "--effects", "ac_kw=cools")
    assert status == 2 and "'ac_kw' must be 'raises' or 'lowers', not 'cools'" in err
