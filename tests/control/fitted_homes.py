"""A few simulated homes, and forecasters fitted to them, made once for all the tests."""

from functools import cache

from simulated_homes import Home

import tinyml

SETBACK, HIDDEN = (500, False, "on/off", "setback"), (501, True, "modulating", "fixed")


@cache
def home(seed, cooled, controller, schedule):
    """Its log ends at 10:00."""
    made = Home(seed, cooled=cooled, controller=controller, schedule=schedule)
    made.run(hours=24 * 24 + 10)
    return made


@cache
def forecaster(*kind, known="power", horizon="3h"):
    model = tinyml.Forecaster("indoor", horizon, inputs=[], known=["outdoor", known], networks=0)
    return model.fit(home(*kind).log())


def true_effect(made):
    full, off = (made.outcome(power=[level] * 12)[-1] for level in (made.most_power, 0))
    return (full - off) / made.most_power
