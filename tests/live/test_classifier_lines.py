import numpy as np
import pytest
from live_logs import EXAMPLES, served

import tinyml


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    log = tinyml.read_log(EXAMPLES / "plant.csv")
    model = tinyml.TableClassifier("setpoint", steps=True, history="1h").fit(log[:-200])
    model.save(path := tmp_path_factory.mktemp("models") / "plant.tinyml")
    return model, path, log[-200:]


def as_messages(log):
    return [{"time": str(time), **row} for time, row in log.astype(object).iterrows()]


def test_each_row_gets_what_decide_gives_it(cli, plant, tmp_path):
    model, path, log = plant
    lines, _ = served(cli, as_messages(log), path, "--state", tmp_path)
    expected = model.decide(log)
    assert [line["time"] for line in lines] == [time.isoformat() for time in log.index]
    assert [line["label"] for line in lines] == expected["label"].tolist()
    assert len({line["label"] for line in lines}) > 1
    np.testing.assert_allclose([it["confidence"] for it in lines], expected["confidence"], 1e-6)


def test_it_holds_back_on_a_dead_probe_and_on_request(cli, plant, tmp_path):
    _, path, log = plant
    sent = as_messages(log[:40])
    sent[-1] |= {name: -127 for name in log if log[name].dtype.kind == "f"}
    (config := tmp_path / "c.toml").write_text(f"[[model]]\nfile = '{path}'\nmin_confidence = 1")
    lines, _ = served(cli, sent, "--config", config, "--state", tmp_path)
    assert (lines[-2]["label"], lines[-2]["reason"]) == ("0", "the confidence is below 1")
    assert (lines[-1]["label"], lines[-1]["confidence"]) == ("0", 0)
    assert "is implausible" in lines[-1]["reason"] and "-127" in lines[-1]["warnings"][0]
