"""The program for HiGHS, against a search of every schedule."""

from itertools import groupby, product

import numpy as np
import pytest

from tinyml.forecasting.planning.problem import Control, Problem
from tinyml.forecasting.planning.program import cheapest
from tinyml.forecasting.planning.thermostat import set_points, thermostat_schedule

pytest.importorskip("highspy")


def heater(leads, values, has_levels=False, **more):
    pulse = 0.5 * 0.8 ** np.arange(leads) - 0.3 * 0.3 ** np.arange(leads)
    return Control(pulse, np.array(values, float), has_levels, 0.25, **more)


def cooling_room(controls, price, band=(20, 23), margin=0.0, outdoor=17):
    leads = len(price)
    free = outdoor + (21 - outdoor) * 0.9 ** np.arange(1, leads + 1)
    comfort, margins = np.outer(band, np.ones(leads)), np.full((2, leads), margin)
    return Problem(controls, free, comfort, margins, np.array(price, float), 0.25)


def runs(values):
    return [len(list(run)) for _, run in groupby(values)]


@pytest.mark.parametrize("least_run", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_levels_cost_no_more_than_the_best_of_all_schedules(seed, least_run):
    price = np.random.default_rng(seed).uniform(1, 4, 10)
    problem = cooling_room([heater(10, [0, 2], True, least_run=least_run)], price)
    allowed = [
        np.array([each])
        for each in product([0.0, 2.0], repeat=10)
        # The first run goes on from the past if it is off, and the last may go on later.
        if min(runs([0] * least_run + list(each))[:-1], default=least_run) >= least_run
    ]
    comfortable = [each for each in allowed if problem.discomfort(each) == 0]
    chosen = cheapest(problem)
    assert any((chosen == each).all() for each in comfortable)
    assert problem.cost(chosen) <= 1.02 * min(map(problem.cost, comfortable))


def test_a_run_that_has_begun_is_finished_and_later_ones_are_long_enough():
    control = heater(40, [0, 1.5], True, least_run=4, now=1.5, steps_run=1)
    warm_enough = cheapest(cooling_room([control], [1] * 40, outdoor=21))[0]
    assert warm_enough.tolist() == [1.5] * 3 + [0] * 37
    chosen = cheapest(cooling_room([control], [1] * 40, outdoor=19))[0]
    assert min(runs(chosen)[1:-1]) >= 4


def test_a_range_heats_ahead_of_the_peak_and_keeps_its_margin():
    problem = cooling_room([heater(24, [0, 4])], [1] * 12 + [5] * 6 + [1] * 6, margin=0.3)
    chosen = cheapest(problem)
    temperatures = problem.temperatures(chosen)
    assert temperatures.min() == pytest.approx(20.3) and temperatures.max() > 22
    assert chosen[0, 12:15].sum() == 0
    assert problem.cost(chosen) < 0.8 * problem.cost(thermostat_schedule(problem, 1))
    np.testing.assert_allclose(set_points(problem, chosen)[12:15], 20.3)


def test_units_of_power_and_money_do_not_matter():
    price = np.array([1] * 12 + [5] * 6 + [1] * 6) + np.arange(24) / 100
    control = heater(24, [0, 4])
    in_watts = control._replace(pulse=control.pulse / 1000, values=control.values * 1000)
    np.testing.assert_allclose(
        cheapest(cooling_room([in_watts], price * 1e-7)) / 1000,
        cheapest(cooling_room([control], price)),
        atol=1e-6,
    )


@pytest.mark.parametrize(("outdoor", "sign"), [(15, 1), (29, -1)])
def test_one_signed_column_is_as_a_heater_and_a_cooler(outdoor, sign):
    warm = heater(16, [0, 4])
    pair = cheapest(
        cooling_room([warm, warm._replace(pulse=-warm.pulse)], [1] * 16, outdoor=outdoor)
    )
    signed = cheapest(cooling_room([heater(16, [-4, 4])], [1] * 16, outdoor=outdoor))
    assert (sign * signed >= 0).all() and signed.any()
    np.testing.assert_allclose(signed[0], pair[0] - pair[1], atol=1e-6)


def test_a_range_with_a_least_run_changes_no_oftener():
    chosen = cheapest(cooling_room([heater(20, [0, 4], least_run=4)], [1] * 20))[0]
    assert min(runs(chosen)) >= 4 and chosen.any()


def test_comfort_comes_first_when_it_cannot_be_kept():
    problem = cooling_room([heater(16, [0, 0.5])], [1] * 8 + [100] * 8, outdoor=10)
    assert (cheapest(problem) == 0.5).all()


def test_a_band_with_no_width_or_no_top_is_kept():
    for band in ((20.8, 20.8), (20.8, np.inf)):
        problem = cooling_room([heater(16, [0, 9])], [1] * 16, band, margin=0.2)
        assert problem.discomfort(cheapest(problem)) < 1e-6


def test_free_energy_is_not_wasted_but_paid_for_energy_is_used():
    def top(price):
        problem = cooling_room([heater(16, [0, 4])], [price] * 16)
        return problem.temperatures(cheapest(problem))[4:].max()

    assert top(0) < 20.5 and top(-1) == pytest.approx(23)
