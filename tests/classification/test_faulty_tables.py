"""Readings that cannot be true change no answer, by whichever door they come in."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from classifier_logs import EXAMPLES, example, streamed

import tinyml
from tinyml.readings.clock import HOUR
from tinyml.readings.learning import learn_limits
from tinyml.readings.report import ReadingWarning

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.readings.report.ReadingWarning")

ROW = {"load_kw": 700, "outside_temp": 21.5, "humidity": 60, "rack_inlet_temp": 24, "mode": "mixed"}
# The file, the target and further options.
TABLES = {
    "chiller": (EXAMPLES / "chiller.csv", "step", []),
    "plant": (EXAMPLES / "plant.csv", "setpoint", ["--steps", "--folds", "2"]),
    "occupancy": ("occupancy/datatraining.txt", "Occupancy", []),
    "room-occupancy": ("room-occupancy/Occupancy_Estimation.csv", "Room_Occupancy_Count", []),
    "dry-bean": ("dry-bean/Dry_Bean_Dataset.csv", "Class", []),
    "letter": ("letter/letter-recognition.data", "Letter", []),
}


def with_faults(table, target, random):
    """A copy with faults in about 3% of its rows, and the same with those cells empty."""
    faulty, emptied = table.copy(), table.copy()
    names = [n for n in table.select_dtypes("number") if n not in (target, "record")]
    for number in range(len(table) // 60):
        name = random.choice(names)
        low, high = table[name].quantile([0.001, 0.999])
        is_temperature = "temp" in name.lower()
        codes = [-999, -9999, -32768, 2**32 - 1, np.inf] + [-127] * (low > -10 and high < 100)
        codes += (
            [65535] * int(high < 2000) + [85] * is_temperature + [0] * (is_temperature and low > 15)
        )
        wild = high + (abs(high) + high - low) * random.uniform(2e4, 3e4)
        wild = high + random.uniform(150, 300) if is_temperature else wild
        start = len(table) - 1 if number == 0 else random.integers(len(table))
        rows = table.index[start : start + random.integers(1, 4)]
        for frame, value in (faulty, random.choice([*codes, wild])), (emptied, np.nan):
            frame[name] = frame[name].astype(float)
            frame.loc[rows, name] = value
    return faulty, emptied


def labels_of(outcome):
    return pd.read_csv(io.StringIO(outcome.stdout), dtype=str).iloc[:, 0].to_numpy()


def accuracy_of(outcome):
    return float(re.search(r"Accuracy ([\d.]+)%", outcome.stderr)[1])


@pytest.mark.parametrize(
    ("name", "seed"), [*((name, 0) for name in TABLES), ("chiller", 1), ("plant", 1)]
)
def test_random_faults_leave_the_clean_answers(cli, request, tmp_path, write_file, name, seed):
    path, target, options = TABLES[name]
    path = request.getfixturevalue("data_dir") / path if isinstance(path, str) else path
    table = pd.read_csv(path, dtype={"step": str}).reset_index(drop=True)
    table = table[:: len(table) // 3000 + 1]
    faulty, emptied = with_faults(table, target, np.random.default_rng(seed))
    clean, broken, gaps = (
        write_file(each.to_csv(index=False)) for each in (table, faulty, emptied)
    )
    cut = write_file(broken.read_text() + broken.read_text().splitlines()[-2][:9])
    model = tmp_path / "model"

    def classify(training, *more):
        return cli("classify", training, "--target", target, *options, "--predict", clean, *more)

    expected, blank, found = classify(clean), classify(gaps), classify(cut, "--save", model)
    assert "left out" in found.stderr
    # Empty cells cost a little too. Faults may cost no more.
    assert np.mean(labels_of(found) == labels_of(blank)) > 0.995
    assert np.mean(labels_of(found) == labels_of(expected)) > 0.94
    assert accuracy_of(found) == pytest.approx(accuracy_of(blank), abs=1)
    on_faults, on_gaps = (tinyml.load(model).predict_proba(each) for each in (broken, gaps))
    np.testing.assert_array_equal(on_faults, on_gaps)


@pytest.mark.parametrize(
    ("name", "sensor"), [("plant", "rack_temp"), ("occupancy", "Temperature"), ("occupancy", "CO2")]
)
def test_stuck_sensor_and_small_spikes_are_not_learnt(request, name, sensor):
    path, target, options = TABLES[name]
    path = request.getfixturevalue("data_dir") / path if isinstance(path, str) else path
    table, random = tinyml.read_table(path), np.random.default_rng(0)
    faulty, emptied = table.copy(), table.copy()
    # At the foot of its range, a quantity that comes in bursts is allowed to rest.
    start = random.choice(table[: len(table) // 2][sensor].nlargest(len(table) // 8).index)
    stuck = table.index[start + 1 : start + len(table) // 8]
    spikes = random.choice(table.index[stuck[-1] + 5 : -5 : 10], 20 * (sensor != "CO2"))
    faulty.loc[stuck, sensor] = table.loc[start, sensor]
    faulty.loc[spikes, sensor] += random.choice([-9, 9], len(spikes))
    emptied.loc[[*stuck, *spikes], sensor] = np.nan
    model = tinyml.TableClassifier(target, steps=bool(options))
    expected = model.fit(emptied).predict_proba(table)
    with pytest.warns(ReadingWarning, match="stuck"):
        np.testing.assert_allclose(model.fit(faulty).predict_proba(table), expected, atol=0.01)


@pytest.mark.parametrize("name", ["chiller", "plant"])
@pytest.mark.parametrize("seed", range(2))
def test_file_frame_dict_and_stream_agree(request, write_file, name, seed):
    model, random = request.getfixturevalue(f"{name}_model"), np.random.default_rng(seed)
    log = example(name)[-150:].drop(columns=["record", "step"], errors="ignore")
    log = with_faults(with_faults(log, "", random)[0], "", random)[1 - seed]
    log.iloc[100:103, 0] = -999
    expected = model.predict_proba(log)
    columns = {"time": log.index.to_numpy()} | {name: log[name].to_numpy() for name in log}
    text = {"time": list(map(str, log.index))} | {n: list(map(str, log[n])) for n in log}
    for table in write_file(log.to_csv()), log.reset_index(), columns, text:
        np.testing.assert_allclose(model.predict_proba(table), expected, atol=1e-12)
    np.testing.assert_allclose(streamed(model.stream(), log)[1], expected, atol=1e-10)
    order = random.permutation(len(log))
    np.testing.assert_allclose(model.predict_proba(log.iloc[order]), expected[order], atol=1e-12)


@pytest.mark.parametrize("name", ["chiller", "plant"])
def test_every_door_trains_one_model(request, name):
    model, log = request.getfixturevalue(f"{name}_model"), example(name)
    text = pd.read_csv(EXAMPLES / f"{name}.csv", dtype=str, keep_default_na=False)
    for table in log, log[::-1].reset_index(), text.to_dict("list"):
        copy = tinyml.TableClassifier(**model.get_params()).fit(table)
        np.testing.assert_allclose(copy.drivers().effects, model.drivers().effects, atol=1e-6)


def test_dead_probe(cli, chiller_model, cases_dir, tmp_path):
    chiller_model.save(tmp_path / "model")
    predict = "predict", tmp_path / "model", cases_dir / "faults/dead-probe.csv"
    _, stdout, stderr = cli(*predict)
    assert stdout.splitlines()[1].startswith("-")  # Its load is heavy.
    assert "warning: 'rack_inlet_temp': left out 0 in row 1: a sensor's error code" in stderr
    held = cli(*predict, "--min-confidence", 0).stdout.splitlines()[1]
    assert held.startswith("hold,") and held.endswith(",0,'rack_inlet_temp' is implausible")


@pytest.mark.parametrize("reading", [0, 85, -127, -999, "1e999", 12, 73])
def test_lone_reading_that_cannot_be_true(chiller_model, reading):
    times = pd.date_range("2024-07-01", periods=3, freq="2h")
    for rows in ROW, pd.DataFrame(ROW, times).astype(object).to_dict("list") | {"time": times}:

        def ending_in(value, rows=rows):
            return rows | {"rack_inlet_temp": [22, 22.1, value] if "time" in rows else value}

        with pytest.warns(ReadingWarning, match="rack_inlet_temp"):
            found = chiller_model.predict_proba(ending_in(reading))
        np.testing.assert_array_equal(found, chiller_model.predict_proba(ending_in(None)))


def test_hot_rack_gets_the_strongest_cooling_at_once(chiller_model, plant_model):
    assert chiller_model.decide(ROW | {"rack_inlet_temp": 31})["label"].tolist() == ["-1"]
    for model, log, rack in (
        (chiller_model, example("chiller-today"), "rack_inlet_temp"),
        (plant_model, example("plant-later")[:20], "rack_temp"),
    ):
        log.loc[log.index[-2:], rack] = 22, 31
        for decisions in model.decide(log), streamed(model.stream(), log)[0]:
            assert decisions.iloc[-1][["label", "reason"]].tolist() == ["-1", ""]


def test_fall_is_believed_once_it_lasts(plant_model):
    log = example("plant-later")[:20]
    log.loc[log.index[10:], "rack_temp"] = 15 + np.arange(10) / 100
    assert plant_model.decide(log)["label"][10:16].tolist() == ["0"] * 3 + ["+1"] * 3


def test_stuck_sensor(plant_model):
    log = example("plant-later")
    log.loc[log.index[20:], "rack_temp"] = 22.2
    with pytest.warns(ReadingWarning, match="stuck"):
        reasons = plant_model.decide(log)["reason"]
    assert set(reasons[:25]) == {""} and set(reasons[-60:]) == {"'rack_temp' is implausible"}


def test_probe_that_was_often_dead_in_training_is_still_dead():
    log = example("plant").rename(columns={"rack_temp": "rack"})
    for start in 300, 900, 1500:
        log.iloc[start : start + 100, 3] = 0
    model = tinyml.TableClassifier("setpoint", steps=True).fit(log)
    assert set(model.decide(log)["reason"][900:1000]) == {"'rack' is implausible"}


def test_load_that_drops_to_zero_is_held_back_unless_it_switches_off(chiller_model):
    assert chiller_model.decide(ROW | {"load_kw": 0})["reason"][0] == "'load_kw' is implausible"
    assert chiller_model.decide(ROW | {"load_kw": 1500})["label"][0] == "-1"
    table = example("chiller")
    table.loc[table.index.day_of_week == 6, ["load_kw", "step"]] = 0, "+1"
    decision = tinyml.TableClassifier("step").fit(table).decide(ROW | {"load_kw": 0})
    assert decision["reason"][0] == ""


def test_one_error_code_spoils_neither_the_score_nor_the_model(cli, write_file, tmp_path):
    table = example("chiller")
    table.loc[table.index[549], "rack_inlet_temp"] = -127
    model = tmp_path / "model"
    stdout = cli("classify", write_file(table.to_csv()), "--target", "step", "--save", model).stdout
    assert 76 < float(re.match(r"Accuracy ([\d.]+)%", stdout)[1]) < 80
    scores = cli("evaluate", model, EXAMPLES / "chiller.csv", "--other-room", "--json").stdout
    assert json.loads(scores)["accuracy"] > 0.78


def test_units_belong_to_a_column(chiller_model, write_file):
    today = example("chiller-today")
    fahrenheit = today.assign(
        outside_temp=today["outside_temp"] * 1.8 + 32, load_kw=today["load_kw"] * 1e3
    )
    named = fahrenheit.rename(columns={"outside_temp": "outside_temp (°F)", "load_kw": "load (W)"})
    for table in named, write_file(named.to_csv()):
        np.testing.assert_allclose(
            chiller_model.predict_proba(table), chiller_model.predict_proba(today)
        )
    with pytest.raises(ValueError, match="was in kW in training, not in °C"):
        chiller_model.predict(today.rename(columns={"load_kw": "load (°C)"}))
    with pytest.raises(ValueError, match="if its unit differs"):
        chiller_model.predict(today.assign(rack_inlet_temp=today["rack_inlet_temp"] * 1.8 + 32))


def test_model_of_version_1_still_knows_error_codes(cases_dir):
    model = tinyml.load(cases_dir / "models/version-1/table-classifier.tinyml")
    blank = model.predict_proba(ROW | {"rack_inlet_temp": None})
    for code in 0, 85, -127, 65535:
        np.testing.assert_array_equal(model.predict_proba(ROW | {"rack_inlet_temp": code}), blank)
    assert model.predict(ROW | {"rack_inlet_temp": 31}).tolist() == ["-1"]
    with pytest.warns(ReadingWarning, match="no record of its training rows"):
        assert model.evaluate(EXAMPLES / "chiller.csv").as_dict()["rows"] == 600


def test_a_sensor_may_repeat_itself_for_four_times_its_longest_run():
    values = 20 + np.random.default_rng(0).normal(size=600).cumsum() / 10
    for start, rows in (100, 5), (300, 9):
        values[start : start + rows] = values[start]
    limits = learn_limits("rack_temp", "", values, np.arange(600) * HOUR // 2)
    assert limits.stuck_after == 4 * 4 * HOUR
