import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from classifier_logs import example, streamed

import tinyml
from tinyml.readings.report import ReadingWarning

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.readings.report.ReadingWarning")
LATER = example("plant-later")


@pytest.fixture(scope="module")
def every_term():
    """A model with means, and with a sensor that reports in every third row."""
    log = example("plant")
    log.loc[np.arange(len(log)) % 3 > 0, "outside_temp"] = np.nan
    return tinyml.TableClassifier("setpoint", steps=True, history="6h").fit(log)


@pytest.mark.parametrize("seed", range(3))
def test_equals_decide_on_an_uneven_and_broken_log(every_term, seed):
    random = np.random.default_rng(seed)
    log = LATER.mask(random.random(LATER.shape) < 0.1).mask(random.random(LATER.shape) < 0.03, -127)
    log.iloc[50:56, 3] = 15  # A fall that is confirmed in time.
    pauses = random.choice([0, 4, 30, 30, 30, 30, 47, 95, 700], len(log))
    log.index = log.index[0] + pd.to_timedelta(pauses.cumsum() * 60 + np.arange(len(log)), "s")
    decisions, probabilities = streamed(every_term.stream(min_confidence=0.7), log)
    expected = every_term.decide(log, min_confidence=0.7)
    np.testing.assert_allclose(probabilities, every_term.predict_proba(log), atol=1e-10)
    assert decisions["label"].tolist() == expected["label"].tolist()
    assert decisions["reason"].tolist() == expected["reason"].tolist()
    assert expected["reason"].nunique() > 3


def test_state_is_bounded_and_carries_on_after_a_restart(plant_model):
    stream, log = plant_model.stream(), example("plant")[:200]
    streamed(stream, log[:60])
    size = stream.state.shape
    streamed(stream, log[60:150])
    assert stream.state.shape == size
    restarted = plant_model.stream()
    restarted.state = stream.state.tolist()
    np.testing.assert_array_equal(streamed(restarted, log[150:])[1], streamed(stream, log[150:])[1])


def test_state_of_another_model_is_refused(plant_model):
    other = tinyml.TableClassifier("setpoint", steps=True).fit(
        example("plant").rename(columns={"humidity": "dew"})
    )
    theirs, ours = other.stream(), plant_model.stream()
    streamed(ours, LATER[:30])
    before = ours.state
    for state in theirs.state, before[:-1], before[::-1], np.ones(3):
        with pytest.raises(ValueError, match="not the state of a stream with this classifier"):
            ours.state = state
    np.testing.assert_array_equal(ours.state, before)


def test_late_row_takes_its_place(plant_model):
    order = [*range(40), 41, 40, *range(42, 50)]
    probabilities = streamed(plant_model.stream(), LATER.iloc[order])[1]
    np.testing.assert_allclose(
        probabilities[41:], plant_model.predict_proba(LATER)[order[41:]], atol=1e-10
    )


@pytest.mark.parametrize(("wrong", "reason"), [("2036-01-01", "leapt"), ("1970-01-01", "too late")])
def test_one_wrong_time_costs_no_history(plant_model, wrong, reason):
    stream = plant_model.stream()
    streamed(stream, LATER[:40])
    with pytest.warns(ReadingWarning, match=wrong):
        decision = stream.update(wrong, LATER.iloc[40].to_dict() | {"rack_temp": 30.0})
        probabilities = streamed(stream, LATER[40:50])[1]
    assert (decision.label, decision.confidence) == ("0", 0)
    assert reason in decision.reason
    np.testing.assert_allclose(probabilities, plant_model.predict_proba(LATER)[40:50], atol=1e-10)


@pytest.mark.parametrize("days", [-400, 400])
def test_follows_a_clock_that_was_set(plant_model, days):
    stream, moved = plant_model.stream(), LATER[40:60].shift(days, freq="D")
    streamed(stream, LATER[:40])
    decisions, probabilities = streamed(stream, moved)
    assert decisions["reason"].iloc[0] and not decisions["reason"].iloc[4:].any()
    np.testing.assert_allclose(probabilities[8:], plant_model.predict_proba(moved)[8:], atol=1e-10)


def test_a_mistake_is_reported_once(plant_model):
    log = LATER[:5].rename(columns={"rack_temp": "rak"})
    with pytest.warns(ReadingWarning) as caught:
        decisions, _ = streamed(plant_model.stream(), log)
    assert len(caught) == 1
    assert "left out 'rak'" in str(caught[0].message)
    assert set(decisions["reason"]) == {"'rack_temp' is missing"}


def test_needs_only_numpy(plant_model, tmp_path):
    plant_model.save(tmp_path / "model")
    log = LATER[:20]
    columns = {"time": list(map(str, log.index))} | log.to_dict("list")
    code = f"""
import sys; sys.modules['pandas'] = None
import tinyml
model, log = tinyml.load(sys.argv[1]), {columns}
print(*model.decide(log)["label"])
stream, times = model.stream(), log.pop("time")
print(*(stream.update(time, dict(zip(log, row))).label for time, *row in zip(times, *log.values())))
"""
    result = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "model"], capture_output=True, text=True
    )
    assert result.stdout.splitlines() == [" ".join(plant_model.predict(log))] * 2, result.stderr
