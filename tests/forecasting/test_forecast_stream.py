import json
import subprocess
import sys
from datetime import UTC

import numpy as np
import pandas as pd
import pytest
from forecast_logs import as_changes, home, plain_model, planning_model, ragged, small


def fed(stream, log):
    for time, row in zip(log.index, log.to_dict("records"), strict=True):
        stream.add(time, row)
    return stream


def assert_same(streamed, predicted):
    np.testing.assert_array_equal(streamed.time, predicted.index.to_numpy("datetime64[us]"))
    np.testing.assert_array_equal(np.transpose(streamed[1:]), predicted)


@pytest.mark.parametrize("held", [False, True])
def test_raw_readings_give_what_predict_gives(held):
    raw = ragged(6)
    # A long gap, which both must look across.
    raw = raw[(raw.index < "2024-07-02 12:00") | (raw.index > "2024-07-03 18:00")]
    log = as_changes(raw) if held else raw
    model = small().fit(log)
    stream, answers = model.stream(), []
    for at, (time, row) in enumerate(zip(raw.index, raw.to_dict("records"), strict=True)):
        stream.add(time, {name: value for name, value in row.items() if pd.notna(value)})
        if at % 13 == 0:
            answers.append(stream.forecast())
            if answers[-1] is not None:
                assert_same(answers[-1], model.predict(log[: at + 1]))
            else:
                with pytest.raises(ValueError, match=stream.waiting[:14]):
                    model.predict(log[: at + 1])
    assert sum(answer is None for answer in answers) <= 2


def test_it_answers_at_once_and_its_size_levels_off():
    log, stream = home(18), plain_model().stream()
    assert None not in [stream.update(time, row) for time, row in log[:4].iterrows()]
    assert fed(stream, log[4:-20]).state.shape == fed(stream, log[-20:]).state.shape
    assert_same(stream.forecast(coverage=0.5), plain_model().predict(log, coverage=0.5))


def test_a_restart_continues_with_the_same_bits():
    log = home(3)
    first, second = fed(plain_model().stream(), log[:200]), plain_model().stream()
    second.state = json.loads(json.dumps(first.state.tolist()))
    np.testing.assert_array_equal(fed(first, log[200:]).state, fed(second, log[200:]).state)
    assert_same(second.forecast(), plain_model().predict(log))
    second.reset()
    assert second.forecast() is None


def test_sensors_may_report_one_by_one_at_one_time():
    log = home(1)
    stream = fed(plain_model().stream(), log[:-1])
    stream.add(log.index[-1], {"indoor": 99})
    for name, value in log.iloc[-1].items():
        stream.add(str(log.index[-1]), {name.upper(): value, "people": None, "other": "text"})
    stream.add(
        log.index[-1].to_datetime64(), {"people": log["people"].iloc[-1], "window": "closed"}
    )
    log.loc[log.index[-1], "window"] = 0
    assert_same(stream.forecast(), plain_model().predict(log))


@pytest.mark.parametrize(
    ("time", "readings", "message"),
    [
        ("2024-07-02 00:00+02:00", {"indoor": 20}, "has a time zone"),
        ("yesterday", {"indoor": 20}, "must be a datetime"),
        (pd.NaT, {"indoor": 20}, "must be a datetime"),
        ("2024-07-02 00:00", {"indoor": "warm"}, "should hold numbers"),
        ("2024-07-02 00:00", [20, 30, 0, 0, 0], "dict by sensor name"),
    ],
)
def test_a_refused_reading_leaves_the_state_alone(time, readings, message):
    stream = fed(plain_model().stream(), home(1))
    before = stream.state
    with pytest.raises((ValueError, TypeError), match=message):
        stream.update(time, readings)
    np.testing.assert_array_equal(stream.state, before)


def test_another_forecasters_state_is_refused():
    state = fed(plain_model().stream(), home(1)).state
    for wrong in (state[:, :-1], state[::-1], state + 1, np.zeros(3)):
        with pytest.raises(ValueError, match="not the state of a stream"):
            plain_model().stream().state = wrong


def test_a_missing_plan_is_an_error_but_the_reading_is_kept():
    log, plan = home(1), {"outdoor": 25, "ac_power": [0] * 6 + [500] * 6}
    stream = fed(planning_model().stream(), log[:-1])
    with pytest.raises(ValueError, match="plan is needed"):
        stream.update(log.index[-1], log.iloc[-1])
    assert_same(stream.forecast(plan), planning_model().predict(log, plan))


GATEWAY = """
import json, sys
sys.modules.update(dict.fromkeys(["pandas", "joblib", "matplotlib", "chardet", "tqdm"]))
import tinyml
stream = tinyml.load(sys.argv[1]).stream()
for seconds, readings in json.load(sys.stdin):
    answer = stream.update(seconds, readings, {"outdoor": 25})
print(json.dumps(answer.forecast.tolist()))
"""


def test_a_gateway_needs_numpy_alone(tmp_path):
    log = ragged(4)
    model = small(known=["outdoor"]).fit(log)
    model.save(tmp_path / "model")
    recent = log[-300:]
    seconds = [time.astimezone(UTC).timestamp() for time in recent.index]
    feed = json.dumps(list(zip(seconds, recent.to_dict("records"), strict=True)))
    command = [sys.executable, "-c", GATEWAY, tmp_path / "model"]
    done = subprocess.run(command, input=feed, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    expected = model.predict(recent, {"outdoor": 25})["forecast"]
    np.testing.assert_allclose(json.loads(done.stdout), expected, rtol=1e-12)
