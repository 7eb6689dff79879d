"""The doors that take no file: stream messages, a stored state, and a dict of columns."""

import functools
import json

import numpy as np

import tinyml
from tools.fuzz.use import home_log, may_refuse

VALUES = [0, 85, -127, 25.5, -999, 1e308, -1e308, 5e-324, 10**400, True, None, float("nan")]
VALUES += [float("inf"), "", "on", "21,5", "1,234", "77 °F", "3 kW", "1e999", "\x1b[2J", [1], {}]
NAMES = ["indoor", "Indoor (°F)", "outdoor [K]", "ac_power (kW)", "people", "time", "", "x" * 999]
TIMES = ["0001-01-01", "9999-12-31 23:59:59.999999", "1970-01-01", "2036-02-07", "2024-07-02", 0]
TIMES += ["2024-07-01 00:00:00.000001", "2024-07-01T05:00Z", None, 1e300]


@functools.cache
def forecaster():
    return tinyml.Forecaster("indoor", networks=0).fit(home_log()[:400])


def seeds():
    log = home_log()[:60]
    yield json.dumps([[str(time), dict(row)] for time, row in log.iterrows()]).encode()


def mutate(data, rng):
    try:
        messages = json.loads(data)
        for _ in range(rng.choice([1, 3, 30])):
            message = rng.choice(messages)
            match rng.randrange(4):
                case 0:
                    message[0] = rng.choice([*TIMES, rng.choice(messages)[0]])
                case 1:
                    message[1][rng.choice(NAMES)] = rng.choice(VALUES)
                case 2:
                    message[1].pop(rng.choice(NAMES), None)
                case 3:
                    name, value = rng.choice(NAMES), rng.choice(VALUES)
                    for other in messages[rng.randrange(len(messages)) :]:
                        other[1][name] = value
        return json.dumps(messages).encode()
    except Exception:  # A raw mutation has broken it already.
        return next(seeds())


def check(data):
    try:
        messages = [(time, dict(readings)) for time, readings in json.loads(data)]
    except (ValueError, TypeError, RecursionError):
        return
    stream = forecaster().stream()
    for time, readings in messages:
        with may_refuse():
            stream.add(time, readings)
    (restarted := forecaster().stream()).state = stream.state
    if (forecast := restarted.forecast()) is not None:
        assert np.isfinite(forecast[1:]).all()
    names = {name for _, readings in messages for name in readings}
    log = {name: [readings.get(name) for _, readings in messages] for name in sorted(names)}
    log["time"] = [time for time, _ in messages]
    with may_refuse():
        assert np.isfinite(forecaster().predict(log)["forecast"]).all()
    tinyml.Forecaster("indoor", "15min", networks=0).fit(log)
