"""The response on plain arrays, against simulated homes."""

import numpy as np
import pytest
from fitted_homes import SETBACK, home, true_effect

from tinyml.forecasting.response import Known, Response
from tinyml.runtime.model_file.fields import Fields

COLUMNS = [Known("outdoor"), Known("power")]


def arrays(made, column="power"):
    log = made.log()
    hours = log["time"].astype("datetime64[m]").astype(float) / 60
    return log["indoor"], np.column_stack([log["outdoor"], log[column]]), hours


def planned(known, hours, value):
    plan = np.tile([known[-1, 0], value], (12, 1))
    return np.vstack([known, plan]), np.append(hours, hours[-1] + np.arange(1, 13) / 4)


def test_units_do_not_matter():
    target, known, hours = arrays(home(*SETBACK))
    plain = Response.fit(target, known, hours, 0.25, 12, COLUMNS).table()
    other = Response.fit(target * 1.8 + 32, known * [1, 1000], hours, 0.25, 12, COLUMNS).table()
    np.testing.assert_allclose(other[:, 1], plain[:, 1] * 1.8 / 1000, rtol=1e-3)


def test_gaps_and_coarse_rounding_are_borne():
    made = home(*SETBACK)
    target, known, hours = arrays(made)
    rng = np.random.default_rng(0)
    target = np.where(rng.random(len(target)) < 0.03, np.nan, np.round(target * 2) / 2)
    target[700:1000] = known[1500:1560, 1] = known[300:303] = np.nan
    response = Response.fit(target, known, hours, 0.25, 12, COLUMNS)
    assert response.table()[0, 1, -1] == pytest.approx(true_effect(made), rel=0.15)
    assert np.isfinite(response.contribution(known, hours)).all()


def test_a_column_that_does_nothing_is_not_given_an_effect():
    target, known, hours = arrays(home(*SETBACK))
    noise = np.random.default_rng(0).random(len(target))
    columns = [*COLUMNS, Known("lamp"), Known("stuck")]
    more = np.column_stack([known, noise, np.ones(len(target))])
    effects = Response.fit(target, more, hours, 0.25, 12, columns).table()[0, :, -1]
    assert np.isnan(effects[2:]).all()
    assert effects[1] == pytest.approx(true_effect(home(*SETBACK)), rel=0.15)


def test_a_missing_record_of_the_power_widens_the_interval():
    target, known, hours = arrays(home(*SETBACK))
    response = Response.fit(target, known, hours, 0.25, 12, COLUMNS)
    whole = response.doubt(*planned(known, hours, 1)).spread
    known[-24:, 1] = np.nan
    assert response.doubt(*planned(known, hours, 1)).spread[-1] > whole[-1] + 0.1


@pytest.mark.parametrize("rows", [1, 5, 30, 200])
def test_a_short_log_gives_finite_answers(rows):
    target, known, hours = (each[:rows] for each in arrays(home(*SETBACK)))
    response = Response.fit(target, known, hours, 0.25, 12, COLUMNS)
    assert np.isfinite(response.contribution(*planned(known, hours, 2))).all()
    assert np.isfinite(response.doubt(*planned(known, hours, 2)).spread).all()
    assert np.isnan(response.table()[0, 1]).all() == (rows < 200)


@pytest.mark.parametrize("column", ["power", "set_point"])
def test_the_contribution_is_causal_and_survives_saving(column):
    target, known, hours = arrays(home(*SETBACK), column)
    response = Response.fit(target, known, hours, 0.25, 12, [Known("outdoor"), Known(column)])
    assert (response.effects.thermostat is not None) == (column == "set_point")
    whole = response.contribution(known, hours)
    np.testing.assert_allclose(
        response.contribution(known[:900], hours[:900]), whole[:900], atol=1e-9
    )
    fields = Fields(response.to_fields())
    np.testing.assert_array_equal(Response.from_fields(fields).contribution(known, hours), whole)
    assert fields.left_over() == []


@pytest.mark.parametrize(
    ("name", "is_weather"),
    [
        *[(name, True) for name in ("Outdoor (°C)", "T_out", "dry_bulb_temp", "Außentemperatur")],
        *[(name, False) for name in ("ac_kw", "outdoor_unit_power", "heat output", "setting")],
    ],
)
def test_weather_is_known_by_name(name, is_weather):
    assert Known(name).is_weather == is_weather


@pytest.mark.parametrize("kind", [SETBACK, (502, True, "on/off", "fixed")])
def test_the_weathers_effect_is_near_the_true_one_for_half_a_day(kind):
    made = home(*kind)
    warmer = made.copy()
    warmer.outdoor = [each + 1 for each in made.outdoor]
    true = warmer.outcome(power=[1] * 48) - made.outcome(power=[1] * 48)
    found = Response.fit(*arrays(made), 0.25, 48, COLUMNS).table()[0, 0]
    np.testing.assert_allclose(found[[11, 47]], true[[11, 47]], rtol=0.35)


@pytest.mark.parametrize("channels", [slice(2), slice(1, 2)])
def test_a_controller_that_hunts_does_not_turn_the_sign(channels):
    """Its power is highest just when the room is coldest, as if it cooled the room."""
    made = home(11010, False, "modulating", "fixed")
    target, known, hours = arrays(made)
    assert np.corrcoef(target, known[:, 1])[0, 1] < -0.7 and target.std() > 0.3
    response = Response.fit(
        target, known[:, channels], hours, 0.25, 12, COLUMNS[channels], "indoor"
    )
    assert not response.table()[0, -1, -1] < 0
