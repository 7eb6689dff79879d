"""A table classifier's C against `decide`, on simulated logs with faults and gaps."""

import re
import warnings
from dataclasses import replace
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from c_export.programs import CPP, Program, assert_close, compiled, needs_compiler, run

import tinyml
from tinyml.classification.history import OF_AN_INPUT, OF_THE_TIME, Term
from tinyml.classification.recipe import Rows
from tinyml.readings.clock import Clock

pytestmark = [needs_compiler, pytest.mark.filterwarnings("ignore::tinyml.ReadingWarning")]

DECIDED, MISSING, IMPLAUSIBLE, UNSURE, DOUBTFUL_TIME = range(5)
MODES = ["eco", 'full "*/', "night"]
START, PACE = 1_711_000_000, 600  # Ten days before Europe's clocks went forward in 2024.
NUMBERS = "load_kw", "rack_temp", "humidity"


def plant(rows, seed):
    rng, hours = np.random.default_rng(seed), np.arange(rows) / 6

    def wander(size):
        return np.convolve(rng.normal(0, size, rows + 29), np.hanning(30) / 3, "valid")

    log = {
        "time": (START + PACE * np.arange(rows)).astype("datetime64[s]"),
        "load_kw": np.round(600 + 80 * np.sin(hours / 24 * 2 * np.pi) + wander(30), 1),
        "rack_temp": np.round(23 + wander(0.6) + rng.normal(0, 0.05, rows), 2),
        "humidity": np.where(np.arange(rows) % 3, np.nan, np.round(50 + wander(5), 1)),
        "mode": np.array(MODES, object)[np.arange(rows) // 40 % 3],
    }
    urge = log["rack_temp"] - 23 + (log["mode"] == "eco") / 2 + (log["load_kw"] - 600) / 99
    return log | {"step": np.array(["+0.5", "0", "-0.5"])[np.digitize(urge, [-0.6, 0.8])]}


def faulty(seed):
    log, rng = plant(2500, seed), np.random.default_rng(seed)
    for name in NUMBERS:
        column, size = log[name], np.nanstd(log[name])
        for row in rng.integers(0, 2400, 12):
            column[row : row + rng.integers(1, 12)] = np.nan
        for row in rng.integers(0, 2400, 14):
            column[row : row + rng.integers(1, 7)] += size * rng.choice([-30, -9, -6, 6, 9])
        column[rng.integers(0, 2500, 10)] = rng.choice([0, 85, -127, 3276.7, np.inf], 10)
        column[(row := rng.integers(0, 2400)) : row + 90] = np.nanmedian(column)
    log["mode"][rng.integers(0, 2500, 30)] = "new"
    delays = np.sort(rng.integers(0, 9000, 2500)) + rng.integers(0, 590, 2500)
    log["time"] = log["time"] + delays.astype("timedelta64[s]")
    kept = (rng.random(2500) > 0.1) & (np.arange(2500) // 50 != 9)
    return {name: column[kept] for name, column in log.items()}


def with_every_term(log):
    """Training picks a few terms. This has each kind, with weights at random, in a zone."""
    model = tinyml.TableClassifier("step", history="2h").fit(log)
    fitted = model._fitted
    terms = [Term(kind, size, n) for kind in OF_AN_INPUT for n in range(3) for size in (1, 7)]
    terms += [Term(kind, size) for kind in OF_THE_TIME for size in (2, 6)]
    terms += [Term("every", 3, offset=2)]
    history = replace(fitted.recipe.history, terms=tuple(terms))
    recipe = replace(fitted.recipe, history=history, clock=Clock(ZoneInfo("Europe/Berlin")))
    rows = Rows(log["time"].astype("datetime64[us]").astype(np.int64), rows_of(log))
    features = recipe.matrix(rows, recipe.filled(rows)[0])
    spreads = features.std(0) + 0.1
    coef = np.random.default_rng(0).normal(0, 0.4, (3, len(spreads))) / spreads
    changes = {"coef": coef, "intercept": -coef @ features.mean(0), "spreads": spreads}
    model._adopt(replace(fitted, recipe=recipe, **changes), None)
    return model


@pytest.fixture(scope="module")
def models():
    log = plant(2000, 0)
    untimed = {name: it for name, it in log.items() if name != "time"}
    untimed["step"] = np.where(log["step"] == "0", "rest ??/", "act \\")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            "untimed": tinyml.TableClassifier("step").fit(untimed),
            "series": tinyml.TableClassifier("step").fit(log),
            "history": tinyml.TableClassifier("step", history="2h").fit(log),
            "every term": with_every_term(log),
        }


@pytest.fixture(scope="module")
def program(models, tmp_path_factory):
    return Program(tmp_path_factory.mktemp("classifiers"), models)


def rows_of(log):
    modes = [MODES.index(it) if it in MODES else 7 for it in log["mode"]]
    return np.column_stack([*(log[name] for name in NUMBERS), modes])


def reason_of(text):
    first = text.split(";")[0]
    words = {"missing": MISSING, "implausible": IMPLAUSIBLE, "confidence": UNSURE}
    return next((code for word, code in words.items() if word in first), DECIDED)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", ["untimed", "series", "history", "every term"])
def test_decisions_equal_pythons_on_a_faulty_log(models, program, name, seed):
    model, log = models[name], faulty(seed)
    seconds, table = log["time"].astype(np.int64), log
    if name == "every term":
        table = pytest.importorskip("pandas").DataFrame(log)
        table["time"] = table["time"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    expected = model.decide(table, min_confidence=0.8)
    labels, confidences, reasons, inputs = program.decide(name, seconds, rows_of(log), 0.8).T

    assert reasons.tolist() == [reason_of(it) for it in expected["reason"]]
    assert {DECIDED, MISSING, IMPLAUSIBLE, UNSURE} == set(reasons)
    assert np.array([*model.classes_, None])[labels.astype(int)].tolist() == list(expected["label"])
    assert_close(confidences, expected["confidence"], 1e-4)
    for place, reason in zip(inputs, expected["reason"], strict=True):
        assert place < 0 or reason.startswith(repr([*NUMBERS, "mode"][int(place)]))


def test_predict_and_step_give_the_probabilities(models, program):
    log = plant(300, 3)
    log["rack_temp"][[50, 90]] = 85, np.nan
    x, untimed = rows_of(log), {name: it for name, it in log.items() if name != "time"}
    assert_close(program.predict("untimed", x, (300, 2)), models["untimed"].predict_proba(untimed))
    assert_close(program.predict("series", x, (300, 3)), models["series"].predict_proba(untimed))
    assert_close(program.stream("series", x, (3,)), models["series"].predict_proba(log))
    assert np.isnan(program.stream("every term", x, (3,))).all()  # It was never told the time.


def test_a_model_that_reads_the_clock_takes_it_from_a_macro(models, program, tmp_path):
    log = plant(20, 3)
    x = rows_of(log)
    assert np.isnan(program.predict("every term", x, (20, 3))).all()
    with pytest.warns(UserWarning, match="define m_NOW"):
        tinyml.to_c(models["every term"], tmp_path / "m.h")
    numbers = ", ".join(f"{it}f".replace("nanf", "NAN") for it in x.ravel().tolist())
    source = f"""
        #include <stdio.h>
        static long now;
        #define m_NOW now
        #include "m.h"
        int main(void) {{
            static const float x[] = {{{numbers}}};
            float y[2][20 * 3];
            m_state state;
            m_reset(&state);
            for (int t = 0; t < 20; t++) {{
                now = {START} + {PACE} * t;
                m_step(&state, x + t * m_INPUTS, y[0] + 3 * t);
            }}
            m_predict(x, 20, y[1]);
            return !fwrite(y, sizeof y, 1, stdout);
        }}"""
    table = pytest.importorskip("pandas").DataFrame(log)
    table["time"] = table["time"].dt.tz_localize("UTC")
    for y in np.frombuffer(run(compiled(tmp_path, source)), np.float32).reshape(2, 20, 3):
        assert_close(y, models["every term"].predict_proba(table), 1e-4)


def test_a_placeholder_is_missing_in_c_a_table_and_a_stream(models, program):
    log, model = plant(5, 3), models["series"]
    log["rack_temp"][-1] = -999
    last = {name: it[-1] for name, it in log.items() if name not in ("time", "step")}
    assert program.decide("series", log["time"].astype(np.int64), rows_of(log), 0)[-1, 2] == MISSING
    assert reason_of(model.decide(log)["reason"][-1]) == MISSING
    assert reason_of(model.stream().update(START, last | {"humidity": 50}).reason) == MISSING


def test_a_doubtful_time_holds_back_and_a_reset_clock_is_followed(program):
    log = plant(60, 3)
    seconds, x = log["time"].astype(np.int64).astype(float), rows_of(log)
    seconds[[10, 15, 20]] = 0, np.nan, 4e9
    seconds[40:] -= 86_400
    decisions = program.decide("every term", seconds, x, 0)
    doubted = np.flatnonzero(decisions[:, 2] == DOUBTFUL_TIME)
    assert doubted.tolist() == [10, 15, 20, 40, 41, 42]
    assert decisions[doubted, :2].tolist() == [[1, 0]] * 6
    others = np.delete(np.arange(40), doubted[:3])
    assert_close(decisions[others], program.decide("every term", seconds[others], x[others], 0))


def test_names_categories_and_sizes_from_cpp(program):
    source = r"""
        #include <stdio.h>
        #include "m0.h"
        #include "m3.h"
        int main() {
            printf("%s|%s|%s|%g|%g|%g|%s|%d", m0_label(0), m0_label(m0_FALLBACK), m3_input(1),
                   (double)m3_category(3, "full \"*/"), (double)m3_category(3, "other"),
                   (double)m3_label_value(0), tinyml_reason_text(TINYML_INPUT_MISSING),
                   (int)sizeof(m3_state));
        }"""
    (folder := program.folder / "cpp").mkdir()
    *texts, size = run(compiled(folder, source, [*CPP, "-I", program.folder])).decode().split("|")
    assert texts == ["act \\", "", "rack_temp", "1", "nan", "-0.5", "an input is missing"]
    assert re.search(f"{size} bytes a state", program.text("every term").replace("\n *", ""))


def test_a_classifier_from_the_first_release(tmp_path, cases_dir):
    model = tinyml.load(cases_dir / "models" / "version-1" / "table-classifier.tinyml")
    inputs = model._fitted.recipe.inputs
    row = {it.name: [(it.sensor.categories or it.usual)[0]] for it in inputs}
    x = [[0 if it.sensor.categories else it.usual[0] for it in inputs]]
    expected = model.predict_proba(row)
    assert_close(Program(tmp_path, {0: model}).predict(0, x, expected.shape), expected)


def test_a_softmax_regression_fails_row_by_row(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 8)) / 100
    model = tinyml.SoftmaxRegression().fit(x, np.arange(60) % 5)
    expected = model.predict_proba(x)
    x[1, 2], x[2, 7], x[3] = np.nan, -np.inf, 3e38 * np.sign(model.coef_[0])
    expected[1:4] = np.nan
    program = Program(tmp_path, {0: model})
    assert "tinyml_softmax_regression(" in program.text(0)
    np.testing.assert_allclose(program.predict(0, x, (60, 5)), expected, atol=1e-5)
