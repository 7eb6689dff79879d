import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import tinyml
from tinyml.readings.report import ReadingWarning

ROW = {"load_kw": 700, "outside_temp": 21.5, "humidity": 60, "rack_inlet_temp": 24, "mode": "mixed"}


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    x, mode = random.normal(size=200), random.choice(["eco", "full"], 200, p=[0.25, 0.75])
    y = np.where(x + (mode == "eco") + random.normal(size=200) > 0, "up", "down")
    return pd.DataFrame({"x": x, "mode": mode, "y": y})


def test_only_usable_columns_are_inputs(table):
    rows = np.arange(200)
    table = table.assign(
        n=rows[::-1] + 1,
        ticket=50_000 + rows * 3 // 2,
        SampleID=rows * 7919 % 1009,
        note=[f"visit {n}" for n in rows],
        when=pd.date_range("2024-01-01", periods=200),
        site="A",
        spare=np.nan,
        chiller_id=rows % 3,
        pumps=rows % 4,
    )
    features = tinyml.TableClassifier("y").fit(table).drivers().features
    machines = [f"chiller_id = {n}" for n in range(3)]
    assert features == ["x", "mode = eco", "mode = full", *machines, "pumps"]
    assert tinyml.TableClassifier("y", inputs=["N"]).fit(table).drivers().features == ["n"]


def test_rule_for_missing_cells(table):
    model = tinyml.TableClassifier("y").fit(table)

    def log_odds(x, mode):
        return np.diff(np.log(model.predict_proba({"x": x, "mode": mode})))[0, 0]

    share = (table["mode"] == "eco").mean()
    mix = share * log_odds(1, "eco") + (1 - share) * log_odds(1, "FULL")
    with pytest.warns(ReadingWarning, match="training median"):
        assert log_odds(None, "eco") == log_odds(table["x"].median(), "eco")
    with pytest.warns(ReadingWarning, match="training mix"):
        assert log_odds(1, "turbo") == log_odds(1, None) == pytest.approx(mix)


def test_drivers_are_log_odds_for_one_standard_deviation(table):
    model = tinyml.TableClassifier("y", inputs="x").fit(table)
    odds = np.diff(np.log(model.predict_proba({"x": [0, table["x"].std(ddof=0)]})))[:, 0]
    np.testing.assert_allclose(model.drivers().effects[:, 0], np.diff(odds) * [-1, 1])


def test_spellings_of_one_step_are_one_class():
    steps = ["+0.5", "+0.5", "0.50", "hold", "hold", "Hold", "-1", "-1", "−1", "a", "A", None]
    with pytest.warns(ReadingWarning, match="1 row with no 'step'"):
        model = tinyml.TableClassifier("step").fit({"x": np.arange(12) / 3, "step": steps})
    assert model.classes_.tolist() == ["-1", "A", "a", "hold", "+0.5"]
    assert "'step': read '0.50' as '+0.5'" in model.report_


def test_numbers_as_column_names(write_file):
    rows = "".join(f"{'ab'[n % 2]},{n % 2 * 5 + n % 3},{n % 4},{n % 5}\n" for n in range(40))
    model = tinyml.TableClassifier("label").fit(write_file("label,1,2,3\n" + rows))
    assert model.predict(write_file("3,1,2\n0,7,1\n0,0,0\n")).tolist() == ["b", "a"]


def test_saved_model_predicts_alike(table, tmp_path):
    model = tinyml.TableClassifier("y").fit(table)
    model.save(tmp_path / "model")
    loaded = tinyml.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    np.testing.assert_array_equal(loaded.drivers().effects, model.drivers().effects)


def test_file_of_version_1_predicts_with_numpy_alone(cases_dir):
    code = (
        "import sys; sys.modules['pandas'] = None; import tinyml;"
        f"model = tinyml.load(sys.argv[1]); row = {ROW};"
        "print(*model.predict(row), *model.predict_proba(row)[0].round(3))"
    )
    command = [sys.executable, "-c", code, cases_dir / "models/version-1/table-classifier.tinyml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "-0.5 0.165 0.748 0.086 0.0 0.0\n", result.stderr


def test_bad_tables(table):
    model = tinyml.TableClassifier("y")
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(table)
    with pytest.raises(TypeError, match="a path, a DataFrame or a dict"):
        model.fit(np.ones((3, 3)))
    with pytest.raises(ValueError, match="differ in length"):
        model.fit({"x": [1, 2], "y": ["a"]})
    with pytest.raises(ValueError, match="same name"):
        model.fit(table.set_axis(["x", "x", "y"], axis=1))


@pytest.mark.filterwarnings("ignore:.*missing cell")
@pytest.mark.parametrize(("kind", "gap"), [(float, None), (float, pd.NA), (Decimal, None)])
def test_numbers_held_as_objects_are_numbers(table, kind, gap):
    objects = table.assign(x=pd.Series([gap, *map(kind, table["x"][1:])], dtype=object))
    table.loc[0, "x"] = np.nan
    expected = tinyml.TableClassifier("y").fit(table).predict_proba(table)
    assert np.array_equal(tinyml.TableClassifier("y").fit(objects).predict_proba(objects), expected)
