import numpy as np
import pytest
from live_logs import served

import tinyml

pytest.importorskip("highspy")
CONFIG = """
[[model]]
{}
control = {{ ac_kw = "0:2.5" }}
comfort = [22, 25]
price = "price"
"""


@pytest.fixture(scope="module")
def log(cases_dir):
    return tinyml.read_log(cases_dir / "control" / "thermostat.csv")


def as_messages(log):
    return [{"time": str(time), **row} for time, row in log.iterrows()]


def test_a_line_has_the_schedule_that_plan_gives(cli, log, tmp_path):
    model = tinyml.Forecaster("indoor", known=["outdoor", "ac_kw"], networks=0).fit(log)
    model.save(tmp_path / "model")
    (config := tmp_path / "c.toml").write_text(CONFIG.format("file = 'model'"))
    sent = as_messages(log[-100:])
    sent[-2]["future"], sent[-1]["future"] = {"outdoor": 31}, {"price": 0.3}
    lines, _ = served(cli, sent, "--config", config, "--state", tmp_path)
    goal = {"control": {"ac_kw": (0, 2.5)}, "comfort": (22, 25), "price": 0.3}
    expected = model.plan(log[-100:], {"outdoor": 31}, **goal)
    for name in ("ac_kw", "set_point"):
        found = [row[name] for row in lines[-1]["schedule"]]
        np.testing.assert_allclose(found, expected[name], atol=1e-4)
    assert lines[-1]["schedule"][0]["time"] == lines[-1]["time"]
    assert lines[-1]["cost"] == pytest.approx(expected.attrs["cost"], rel=1e-5)
    # With no price yet there is no schedule, and the forecast follows the control's habit.
    assert "schedule" not in lines[-2] and lines[-2]["forecast"]
    assert "no schedule" in "".join(lines[-2]["warnings"])


def test_it_advises_nothing_before_it_knows_what_the_control_does(cli, log, tmp_path):
    (config := tmp_path / "c.toml").write_text(CONFIG.format("target = 'indoor'"))
    sent = as_messages(log[:20])
    sent[0]["future"] = {"price": 0.3}
    lines, _ = served(cli, sent, "--config", config, "--state", tmp_path)
    assert lines[-1]["forecast"] and not any("schedule" in line for line in lines)
    assert "the log cannot tell" in "".join(lines[-1]["warnings"])
