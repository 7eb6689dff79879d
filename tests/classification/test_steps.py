"""Steps from a set-point, the terms of the history, and holding back."""

import io
import runpy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from classifier_logs import EXAMPLES, example

import tinyml
from tinyml.classification.history import History, Term
from tinyml.classification.inputs import Input
from tinyml.classification.recipe import Recipe, Rows
from tinyml.readings.clock import HOUR, MINUTE, Clock
from tinyml.readings.report import ReadingWarning
from tinyml.readings.sensors import Sensor

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.readings.report.ReadingWarning")
PLANT = runpy.run_path(EXAMPLES / "simulate_plant.py")
STEPS = ["-1", "-0.5", "0", "+0.5", "+1"]


def fit(log, **settings):
    return tinyml.TableClassifier("setpoint", steps=True, **settings).fit(log)


def steps_found(model):
    return next(line for line in model.report_ if line.startswith("steps of"))


def test_examples_come_from_their_script(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", str(tmp_path)])
    runpy.run_path(EXAMPLES / "simulate_plant.py", run_name="__main__")
    for name in "plant.csv", "plant-later.csv":
        assert (tmp_path / name).read_text() == (EXAMPLES / name).read_text()


def test_finds_the_rule_that_made_the_example(plant_model):
    assert plant_model.classes_.tolist() == STEPS
    assert plant_model.history_ == "1h"
    terms = ["load_kw, change over 1h", "time of day, after 07:00", "time of day, after 19:00"]
    assert plant_model.drivers().features[5:] == terms


def test_whole_degree_steps_are_found(cases_dir):
    scores = tinyml.TableClassifier("setpoint", steps=True).validate(
        cases_dir / "steps/plant.csv", folds=1
    )
    assert scores.accuracy > 0.92
    assert scores.confusion[[0, -1]].sum() == 31
    assert scores.confusion[0, 0] + scores.confusion[-1, -1] >= 17
    assert scores.step_errors["wrong_way"] == 0


def test_is_close_to_a_regression_that_is_told_the_rule():
    linear = pytest.importorskip("sklearn.linear_model")
    random = np.random.default_rng(5)
    log = PLANT["surroundings"](200, 30, random, further=4)
    reasons = [
        log["outside_temp"].diff(4).fillna(0) / 3,
        log["humidity"].rolling("8h").mean() / 20 - 3,
    ]
    PLANT["operate"](log, sum(reasons), random)
    truth, steps = (
        np.column_stack([*reasons, log["rack_temp"] - 23]),
        2 * log["setpoint"].diff().shift(-1),
    )
    peer = linear.LogisticRegression(C=100, max_iter=500).fit(truth[:4000], steps[:4000])
    told, ours = peer.predict(truth), 2 * fit(log[:4000]).predict(log).astype(float)
    recalls = [(steps == guess)[4000:].groupby(steps).mean().mean() for guess in (told, ours)]
    assert recalls[1] > recalls[0] - 0.03 > 0.4
    assert not (ours * steps < 0).any()


@pytest.mark.parametrize("offset", [0, -7, -40])
def test_drop_outs_gaps_and_glitches_are_not_steps(offset):
    log = PLANT["simulate"](20)
    log["setpoint"] += offset
    steps = log["setpoint"].diff().shift(-1)
    for start in range(100, 900, 100):
        log.iloc[start : start + 15, -1] = 0
        steps.iloc[start - 1 : start + 15] = np.nan
    log.iloc[50, -1] += 4.5
    steps.iloc[[49, 50, 59, 60]] = np.nan
    counts = steps.value_counts().sort_index()
    expected = ", ".join(f"{n} of {name}" for name, n in zip(STEPS, counts, strict=True))
    assert steps_found(fit(log.drop(log.index[60]))).endswith(expected)


def test_set_point_that_passes_through_zero_keeps_its_zeros():
    log = PLANT["simulate"](20)
    assert steps_found(fit(log.assign(setpoint=log["setpoint"] - 12))) == steps_found(fit(log))


def test_steps_of_a_converted_set_point_are_few():
    log = PLANT["simulate"](20)
    assert len(fit(log.assign(setpoint=(log["setpoint"] / 1.8).round(2))).classes_) == 5


def test_flicker_is_no_step():
    log = PLANT["simulate"](20)
    flicker = np.random.default_rng(0).normal(0, 0.004, len(log)).round(3)
    assert steps_found(fit(log.assign(setpoint=log["setpoint"] + flicker))) == steps_found(fit(log))


def test_controller_that_acts_every_half_hour():
    random = np.random.default_rng(0)
    log = PLANT["surroundings"](20, 10, random)
    model = fit(PLANT["operate"](log, log["load_kw"].diff(6).fillna(0) / 40, random, looks=3))
    assert "time of day, once in 30min" in model.drivers().features
    acts = np.flatnonzero(model.predict(log) != "0")
    assert len(acts) > 100 and not (acts % 3).any()


def test_meter_acts_through_its_changes_alone():
    log = PLANT["simulate"](20)
    log["energy_kwh"] = (log["load_kw"] / 7).cumsum()
    model = fit(log, history="2h")
    years_later = log.assign(energy_kwh=log["energy_kwh"] + 5e6)
    np.testing.assert_allclose(
        model.predict_proba(years_later), model.predict_proba(log), atol=1e-6
    )


def test_row_with_no_time_is_held_back(plant_model):
    log = example("plant-later").reset_index()
    log.loc[9, "time"] = pd.NaT
    assert plant_model.decide(log).iloc[9].tolist() == ["0", 0, "the time is missing"]
    assert len(plant_model.decide(log[:0])) == 0


def test_refusals():
    log = PLANT["simulate"](10)
    for table, settings, message in [
        (log.assign(setpoint=np.repeat([12, 0, 12.5, 12], 120)), {}, "1 real change in 480 rows"),
        (log.assign(setpoint=log["load_kw"]), {}, "like a measurement"),
        (log.reset_index(drop=True), {}, "needs each row's time"),
        (pd.concat([log, log + 1]), {}, "one machine's log"),
        (log, {"history": "5min"}, "less than the time between rows"),
        (log, {"history": "long"}, "length of time"),
        (log, {"class_weight": {"up": 2}}, "class_weight names"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(table, **settings)
    with pytest.raises(ValueError, match="needs each row's time"):
        fit(log).predict(log.iloc[0].to_dict())
    with pytest.raises(ValueError, match="give --steps"):
        tinyml.TableClassifier("outside_temp").fit(log)


def terms_of(times, values, terms, zone=None):
    recipe = Recipe(
        (Input(Sensor("x"), (5.0,)),), Clock(zone), True, History(10 * MINUTE, 5 * MINUTE, terms)
    )
    rows = Rows(np.asarray(times), np.array(values, float)[:, None])
    return recipe.matrix(rows, recipe.filled(rows)[0])[:, 1:].T


def test_terms_are_those_of_pandas_on_an_even_log():
    times = pd.date_range("2024-03-29", periods=600, freq="10min", tz="Europe/Berlin").as_unit("us")
    x = pd.Series(np.random.default_rng(0).integers(0, 2, 600).cumsum(), times)
    kinds = [
        ("change", 6, 0),
        ("mean", 6, 0),
        ("moved", 2, 0),
        ("after", 7),
        ("weekend",),
        ("sine", 2),
    ]
    expected = [
        x - x.shift(6).fillna(x.iloc[0]),
        x.rolling(6, min_periods=1).mean(),
        x.rolling(3, min_periods=1).std() > 1e-3,
        times.hour >= 7,
        times.day_of_week >= 5,
        np.sin((times.hour + times.minute / 60) * np.pi / 6),
    ]
    found = terms_of(times.asi8, x, tuple(Term(*kind) for kind in kinds), times.tz)
    np.testing.assert_allclose(found, np.array(expected, float), atol=1e-9)


def test_trend_bridges_a_short_gap_and_starts_anew_after_a_long_one():
    minutes = np.array([0, 10, 40, 50, 61, 600, 610, 620])
    [change] = terms_of(HOUR + minutes * MINUTE, minutes // 10, (Term("change", 2, 0),))
    np.testing.assert_allclose(change, [0, 1, 2, 2, 2, 0, 1, 2])


def test_no_row_depends_on_a_later_one():
    model, log = fit(example("plant"), history="4h"), example("plant-later")
    log.iloc[40:46, 3] = 15
    log.iloc[60:63, 0] = np.nan
    whole = model.predict_proba(log)
    for end in 1, 41, 43, 45, 61, 64:
        np.testing.assert_allclose(model.predict_proba(log[:end]), whole[:end], atol=1e-12)


def test_stated_history_serves_labels_too():
    log = PLANT["simulate"](30)
    table = log.assign(step=log["setpoint"].diff().shift(-1)).drop(columns="setpoint")
    model = tinyml.TableClassifier("step", history="2h").fit(table)
    asked = {"humidity, change over 2h", "humidity, mean over 2h", "time of day, near 06:00"}
    assert {"load_kw, change over 1h", *asked} <= set(model.drivers().features)
    assert model.history_ == "2h"
    assert (
        model.validate(table, folds=2).accuracy
        > tinyml.TableClassifier("step").validate(table, folds=2).accuracy + 0.03
    )
    with pytest.warns(ReadingWarning, match="looks back over 2h"):
        model.predict(table[:2])


def test_class_weight(plant_model):
    log = example("plant")
    plain = (plant_model.predict(log) == "+1").sum()
    for weights in "balanced", {1: 20}:
        assert (fit(log, class_weight=weights).predict(log) == "+1").sum() > 1.5 * plain


def test_holding_back(plant_model):
    log = example("plant-later")
    labels, confidence = plant_model.predict(log), plant_model.predict_proba(log).max(axis=1)
    decisions = plant_model.decide(log, min_confidence=0.8, otherwise="ask")
    assert list(decisions) == ["label", "confidence", "reason"] and decisions.index.equals(
        log.index
    )
    assert decisions["label"].tolist() == np.where(confidence < 0.8, "ask", labels).tolist()
    assert set(decisions["reason"][confidence < 0.8]) == {"the confidence is below 0.8"}

    row = np.flatnonzero(labels == "-1")[0]
    log.iloc[row, 2] = np.nan  # The operator pays humidity no heed.
    assert plant_model.decide(log).iloc[row]["label"] == "-1"
    log.iloc[row, [0, 3]] = np.nan, 85
    reason = "'load_kw' is missing; 'rack_temp' is implausible"
    assert plant_model.decide(log).iloc[row].tolist() == ["0", 0, reason]
    with pytest.raises(ValueError, match="from 0 to 1"):
        plant_model.decide(log, min_confidence=80)


def test_labels_that_are_no_steps_fall_back_on_none():
    table = {"x": np.arange(60) / 7, "y": ["cat"] * 30 + ["dog"] * 30}
    decisions = tinyml.TableClassifier("y").fit(table).decide({"x": [0.5, None]})
    assert decisions["label"].tolist() == ["cat", None]


def test_slow_sensor_is_not_missing_between_its_readings():
    log = PLANT["simulate"](30)
    log.loc[np.arange(len(log)) % 2 > 0, "rack_temp"] = np.nan
    model = fit(log)
    log.iloc[-6:, 3] = np.nan
    assert (model.decide(log)["reason"] != "").tolist() == [False] * (len(log) - 5) + [True] * 5


def test_commands(cli, tmp_path, write_file):
    model, later = tmp_path / "model", EXAMPLES / "plant-later.csv"
    arguments = "--target", "setpoint", "--steps", "--history", "1h", "--class-weight", "balanced"
    status, stdout, stderr = cli(
        "classify", EXAMPLES / "plant.csv", *arguments, "--folds", 3, "--save", model
    )
    assert status == 0 and "in 3 folds over time" in stdout and "load_kw, change over 1h" in stdout
    assert "warning: 'setpoint': left out 4 readings, the last 0" in stderr

    def predicted(*more):
        return pd.read_csv(io.StringIO(cli("predict", model, *more).stdout), dtype={0: str})

    whole = predicted(later, "--min-confidence", 0.9, "--otherwise", "ask")
    assert list(whole) == ["setpoint", *(f"p({step})" for step in STEPS), "confidence", "reason"]
    assert ((whole["setpoint"] == "ask") == (whole["confidence"] < 0.9)).all()
    halves = [
        write_file(part.to_csv())
        for part in (example("plant-later")[:50], example("plant-later")[50:])
    ]
    pd.testing.assert_frame_equal(predicted(*halves), predicted(later))
    assert "trained on: 2024-05-01 00:00:00 to 2024-06-29 23:30:00" in cli("info", model).stdout


def test_saved_model_answers_alike(plant_model, cases_dir, tmp_path):
    log = example("plant-later")
    plant_model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        tinyml.load(tmp_path / "model").decide(log), plant_model.decide(log)
    )
    kept = cases_dir / "models/version-2"
    with np.load(kept / "step-classifier.npz") as saved:
        rows = {name: saved[name] for name in ["time", *log]}
        found = tinyml.load(kept / "step-classifier.tinyml").predict_proba(rows)
        np.testing.assert_allclose(found, saved["probabilities"], atol=1e-9)


def test_a_row_stamped_a_moment_early_is_still_that_hours_row():
    times = 7 * HOUR + np.array([-10 * MINUTE, -MINUTE // 4, 10 * MINUTE])
    [after] = terms_of(times, [1, 2, 3], (Term("after", 7),))
    assert after.tolist() == [0, 1, 1]


def test_the_time_of_day_can_be_ruled_out():
    features = fit(example("plant"), time_of_day=False).drivers().features
    assert "load_kw, change over 1h" in features
    assert not any("time of day" in name or name == "weekend" for name in features)


def test_a_saved_term_whose_input_is_true_means_the_second(plant_model, tmp_path):
    recipe = plant_model._fitted.recipe
    terms = (Term("change", 2, True), *recipe.history.terms[1:])
    recipe = replace(recipe, history=replace(recipe.history, terms=terms))
    model = tinyml.TableClassifier("setpoint", steps=True)
    model._adopt(replace(plant_model._fitted, recipe=recipe), None)
    model.save(tmp_path / "model")
    assert len(tinyml.load(tmp_path / "model").predict(example("plant-later"))) == 144
