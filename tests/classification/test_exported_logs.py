"""Steps from logs as plants export them, against the same simulated plant as one wide table."""

import io

import numpy as np
import pandas as pd
import pytest
from classifier_logs import example

import tinyml

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.ReadingWarning")


def readings(log, seconds_apart=0):
    long = log.reset_index().melt("time", var_name="sensor")
    delays = long["sensor"].map(list(log).index) * seconds_apart
    return long.assign(time=long["time"] + pd.to_timedelta(delays, "s"))


def changes_of(column):
    return column[column != column.shift()]


def polled(log):
    return [readings(log)]


def polled_in_turn(log):
    return [readings(log, 2).sort_values("time")]


def log_of_changes(log):
    long = pd.concat(readings(changes_of(log[name]).to_frame()) for name in log)
    return [long.set_axis(["last_changed", "entity_id", "state"], axis=1)]


def set_point_on_change(log):
    return [log.assign(setpoint=changes_of(log["setpoint"])).reset_index()]


def operators_own_file(log):
    """They act at some moment between two rows."""
    moves = changes_of(log["setpoint"])
    moves.index -= pd.to_timedelta(np.random.default_rng(0).integers(60, 1700, len(moves)), "s")
    return [log.drop(columns="setpoint").reset_index(), moves.reset_index()]


def two_periods(log):
    return [log[len(log) // 2 :].reset_index(), log[: len(log) // 2].reset_index()]


def exported(layout, name, folder):
    paths = []
    for number, part in enumerate(layout(example(name))):
        paths.append(folder / f"{name}-{number}.csv")
        part.to_csv(paths[-1], index=False)
    return paths


@pytest.mark.parametrize(
    "layout",
    [polled, polled_in_turn, log_of_changes, set_point_on_change, operators_own_file, two_periods],
)
def test_any_export_gives_the_wide_tables_decisions(layout, plant_model, tmp_path):
    model = tinyml.TableClassifier("setpoint", steps=True).fit(exported(layout, "plant", tmp_path))
    assert "load_kw, change over 1h" in model.drivers().features
    np.testing.assert_allclose(model._fitted.class_counts, plant_model._fitted.class_counts, atol=6)

    later, wide = exported(layout, "plant-later", tmp_path), example("plant-later")
    labels = model.predict(later)
    if layout is two_periods:
        labels = np.roll(labels, len(wide) // 2)
    assert len(labels) == len(wide)
    assert np.mean(labels == plant_model.predict(wide)) > 0.97
    expected = plant_model.evaluate(wide).accuracy
    assert model.evaluate(later).accuracy == pytest.approx(expected, abs=0.03)


def test_commands_take_several_files_and_print_the_rows_times(cli, tmp_path):
    log, later = (exported(operators_own_file, n, tmp_path) for n in ("plant", "plant-later"))
    options = "--target", "setpoint", "--folds", "1"
    assert cli("classify", *log, *options, "--steps", "--save", tmp_path / "m").status == 0
    status, stdout, stderr = cli("predict", tmp_path / "m", *later)
    times = pd.read_csv(io.StringIO(stdout), parse_dates=["time"])["time"]
    assert status == 0
    assert "gathered the readings into 144 rows, 30min apart" in stderr
    assert (times.dt.floor("30min") == example("plant-later").index).all()
    assert "only --steps joins several" in cli("classify", *log, *options).stderr


def test_a_frame_from_read_log_is_gathered_too(plant_model, tmp_path):
    log = tinyml.read_log(exported(polled_in_turn, "plant", tmp_path))
    model = tinyml.TableClassifier("setpoint", steps=True).fit(log)
    assert model.drivers().features == plant_model.drivers().features


def test_a_misspelt_sensor_is_named(tmp_path):
    with pytest.raises(ValueError, match="the nearest: 'setpoint'"):
        tinyml.TableClassifier("setpont", steps=True).fit(exported(polled, "plant", tmp_path))


def test_a_log_of_the_steps_alone_cannot_teach_holding():
    log = example("plant")
    with pytest.warns(tinyml.ReadingWarning, match="cannot learn when to hold"):
        tinyml.TableClassifier("setpoint", steps=True).fit(log.loc[changes_of(log.setpoint).index])
