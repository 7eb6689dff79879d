"""Scores, their baselines, and which rows they may include."""

import json

import numpy as np
import pandas as pd
import pytest
from classifier_logs import EXAMPLES, example

import tinyml
from tinyml.readings.report import ReadingWarning

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.readings.report.ReadingWarning")


@pytest.fixture
def untimed():
    return example("chiller").drop(columns="record").reset_index(drop=True)


def test_scores_are_those_of_scikit_learn(plant_model):
    metrics = pytest.importorskip("sklearn.metrics")
    log = example("plant-later")
    steps = 2 * log["setpoint"].diff().shift(-1)[:-1]
    guesses, confidence = (
        2 * plant_model.predict(log)[:-1].astype(float),
        plant_model.predict_proba(log)[:-1].max(axis=1),
    )
    scores, right = plant_model.evaluate(log).as_dict(), steps == guesses
    assert scores["accuracy"] == right.mean()
    assert scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(steps, guesses)
    )
    assert list(scores["recall"].values()) == pytest.approx(
        metrics.recall_score(steps, guesses, average=None)
    )
    assert scores["baseline_accuracy"] == (steps == 0).mean()
    assert scores["previous_label_accuracy"] == (steps == steps.shift(fill_value=0)).mean()
    assert scores["step_errors"]["mean_error"] == pytest.approx(
        metrics.mean_absolute_error(steps, guesses)
    )
    gaps = (right - confidence).groupby((10 * confidence).astype(int)).sum()
    assert scores["calibration_error"] == pytest.approx(gaps.abs().sum() / len(steps))
    sure = confidence >= 0.9
    assert {
        "min_confidence": 0.9,
        "decided": sure.mean(),
        "accuracy": right[sure].mean(),
    } in scores["holding_back"]


def test_steps_that_go_the_wrong_way_are_counted(plant_model):
    log = example("plant-later")
    mirrored = log.assign(mirror=24 - log["setpoint"])
    steps, guesses = mirrored["mirror"].diff().shift(-1), plant_model.predict(log).astype(float)
    errors = plant_model.evaluate(mirrored, target="mirror").step_errors
    assert errors["wrong_way"] == (steps * guesses < 0).sum() > 10
    assert errors["wrong_way_share"] == errors["wrong_way"] / (steps.abs() > 0).sum()


def test_each_fold_is_scored_by_a_model_of_the_rows_before_it():
    log = example("chiller")
    log.loc[log.index[450:], "rack_inlet_temp"] -= 10  # Only limits from later rows would allow it.
    expected = []
    for start in 300, 400, 500:
        copy = tinyml.TableClassifier("step").fit(log[:start])
        expected.append((copy.predict(log) == log["step"])[start : start + 100].mean())
    assert tinyml.TableClassifier("step").validate(log, folds=3).fold_accuracies == expected


def test_verdict_says_when_the_previous_label_wins(cli, write_file):
    random = np.random.default_rng(0)
    stage = np.repeat(random.integers(1, 5, 30), 50)
    table = pd.DataFrame(
        {"flow": stage + random.normal(0, 0.3, 1500), "stage": stage},
        pd.date_range("2024-01-01", periods=1500, freq="h", name="time"),
    )
    stdout = cli("classify", write_file(table.to_csv()), "--target", "stage").stdout
    assert "A baseline wins: the model does no better than repeating the previous label." in stdout


@pytest.mark.parametrize("leak", ["next set-point", "command", "text"])
def test_input_that_gives_the_label_away(leak):
    log = example("plant")[:600]
    step = log["setpoint"].diff().shift(-1)
    column = {
        "next set-point": log["setpoint"] + step,
        "command": 3 * step,
        "text": step.map("go {}".format),
    }[leak]
    with pytest.warns(ReadingWarning, match="'extra.*gives the label away"):
        tinyml.TableClassifier("setpoint", steps=True).fit(log.assign(extra=column))


def test_honest_inputs_give_nothing_away(plant_model, chiller_model):
    assert not [line for line in plant_model.report_ + chiller_model.report_ if "away" in line]


def test_rows_from_the_time_of_training_are_not_scored():
    log = example("chiller")
    model = tinyml.TableClassifier("step").fit(log[:400])
    right = model.predict(log) == log["step"]
    changed = log.assign(load_kw=log["load_kw"] + 1e-3)
    with pytest.warns(ReadingWarning, match="left out 400 rows that the model has seen"):
        assert model.evaluate(changed).accuracy == right[400:].mean()
    assert model.evaluate(log, other_room=True).accuracy == right.mean()


def test_stray_date_in_training_does_not_cover_the_future():
    log = example("chiller")
    model = tinyml.TableClassifier("step").fit(
        log[:400].rename({log.index[7]: pd.Timestamp("2036")})
    )
    assert model.evaluate(log).confusion.sum() == 200


def test_training_table_alone_is_scored_by_copies(cli, chiller_model, tmp_path):
    chiller_model.save(tmp_path / "model")
    _, stdout, stderr = cli("evaluate", tmp_path / "model", EXAMPLES / "chiller.csv", "--json")
    assert "the model has seen all these rows" in stderr
    assert (
        json.loads(stdout)["confusion"]
        == chiller_model.validate(example("chiller")).confusion.tolist()
    )


def test_rows_without_times_are_known_by_their_contents(untimed, chiller_model):
    model = tinyml.TableClassifier("step").fit(untimed[:400])
    assert model.evaluate(untimed[::-1]).accuracy == model.score(untimed[400:])
    with pytest.warns(ReadingWarning, match="has seen all"):
        chiller_model.evaluate(untimed)
    with pytest.warns(ReadingWarning, match="has seen most"):
        model.score(untimed)


def test_equal_rows_stay_on_one_side():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(100, 40))).assign(y=random.choice(list("abcde"), 100))
    scores = tinyml.TableClassifier("y").validate(pd.concat([table] * 5), folds=5)
    assert scores.confusion.sum() == 500
    assert scores.accuracy < 0.3


def test_a_few_switches_are_still_scored():
    switches = np.random.default_rng(0).integers(0, 2, (400, 2))
    table = {"a": switches[:, 0], "b": switches[:, 1], "y": switches.all(axis=1)}
    model = tinyml.TableClassifier("y").fit(table)
    assert model.validate(table).accuracy == 1
    assert model.evaluate(table).confusion.sum() == 400


@pytest.mark.parametrize("routing", [False, True])
def test_scikit_learn_s_searches(untimed, routing):
    sklearn = pytest.importorskip("sklearn")
    from sklearn.metrics import log_loss
    from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_score
    from sklearn.pipeline import make_pipeline

    model, X, y = tinyml.TableClassifier("step"), untimed.drop(columns="step"), untimed["step"]
    halves = [(untimed[300:], untimed[:300]), (untimed[:300], untimed[300:])]
    copies = [(tinyml.TableClassifier("step").fit(training), held) for training, held in halves]
    expected = [np.mean(copy.predict(held) == held["step"]) for copy, held in copies]
    losses = [
        -log_loss(held["step"], copy.predict_proba(held)[:, copy.classes_.argsort()])
        for copy, held in copies
    ]
    with sklearn.config_context(enable_metadata_routing=routing):
        for data in (untimed,), (untimed, y), (X, y), (X, y.factorize()[0]):
            assert cross_val_score(model, *data, cv=KFold(2)).tolist() == expected
        assert cross_val_score(make_pipeline(model), X, y, cv=KFold(2)).tolist() == expected
        found = cross_val_score(model, X, y, cv=KFold(2), scoring="neg_log_loss")
        np.testing.assert_allclose(found, losses, rtol=1e-3)
        search = GridSearchCV(model, {"C": [1e-4, 10]}, cv=2, scoring="balanced_accuracy")
        assert search.fit(X, y.factorize()[0]).best_params_ == {"C": 10}
        steps = tinyml.TableClassifier("setpoint", steps=True)
        assert min(cross_val_score(steps, example("plant"), cv=TimeSeriesSplit(2))) > 0.8


def test_plot_of_steps(cli, tmp_path):
    matplotlib = pytest.importorskip("matplotlib")
    arguments = "--target", "setpoint", "--steps", "--folds", 2, "--plot", tmp_path / "plot.svg"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        assert cli("classify", EXAMPLES / "plant.csv", *arguments).status == 0
    picture = (tmp_path / "plot.svg").read_text("utf-8")
    assert all(text in picture for text in ("previous label", "Calibration", "change over 1h"))


def test_validate_alone_tells_of_a_leak():
    log = example("plant")
    log["supply"] = log["setpoint"].shift(-1)
    with pytest.warns(tinyml.ReadingWarning, match="'supply' gives the label away"):
        tinyml.TableClassifier("setpoint", steps=True).validate(log, folds=1)


def test_faster_rows_are_scored_at_the_models_pace(plant_model):
    later = example("plant-later")
    faster = later.resample("5min").ffill()
    with pytest.warns(tinyml.ReadingWarning, match="each step is for the next 30min"):
        plant_model.predict(faster)
    scores, expected = plant_model.evaluate(faster), plant_model.evaluate(later)
    assert scores.confusion.tolist() == expected.confusion.tolist()
    with pytest.raises(ValueError, match="further apart"):
        plant_model.evaluate(later[::2])


def test_an_input_that_stays_far_from_training_is_named(plant_model):
    later = example("plant-later")
    with pytest.warns(tinyml.ReadingWarning, match="'load_kw' is near 0.* check its unit"):
        plant_model.decide(later.assign(load_kw=later["load_kw"] / 1000), min_confidence=np.int8(0))
