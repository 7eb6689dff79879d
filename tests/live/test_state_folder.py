import json
import shutil
import signal
import sqlite3

import pytest
from live_logs import as_lines, messages, served, started, values

from tinyml.live import service
from tinyml.live.store import Store

resource = pytest.importorskip("resource")


def stored_readings(folder):
    store = Store(folder)
    times = [time for batch in store.batches() for time, _ in batch["readings"].get("indoor", ())]
    store.close()
    return times


def feed(process, sent):
    for message in sent:
        print(json.dumps(message), file=process.stdin, flush=True)
        process.stdout.readline()


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0)])
def test_it_goes_on_after_being_stopped(stop, status, cli, saved, tmp_path):
    with started(saved, "--state", tmp_path / "state") as process:
        feed(process, messages(960, 1020))
        assert "in use by another" in cli("serve", saved, "--state", tmp_path / "state").stderr
        process.send_signal(stop)
    assert process.returncode == status
    assert len(stored_readings(tmp_path / "state")) >= 59
    lines, _ = served(cli, messages(1019, 1030), saved, "--state", tmp_path / "state")
    expected, _ = served(cli, messages(960, 1030), saved, "--state", tmp_path / "whole")
    assert values(lines[-1]) == values(expected[-1])


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_loses_nothing(saved, tmp_path):
    with started(saved, "--state", tmp_path) as process:
        feed(process, messages(960, 970))
        most = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)[1]
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, most))
        feed(process, messages(970, 1000))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (most, most))
        stdout, stderr = process.communicate(as_lines(messages(1000, 1010)))
    assert (process.returncode, len(stdout.splitlines())) == (0, 10)
    assert stderr.count("cannot save") == stderr.count("saved again") == 1
    assert len(set(stored_readings(tmp_path))) == 50


def test_the_history_is_bounded(cli, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "KEPT_DAYS", 2)
    served(cli, messages(960, 1360), saved, "--state", tmp_path)
    assert 96 <= len(stored_readings(tmp_path)) <= 2 * 96


def test_a_damaged_or_newer_state_is_refused_and_left_alone(cli, saved, tmp_path):
    (path := tmp_path / "state.sqlite").write_text("notes " * 100)
    assert "not a database" in cli("serve", saved, "--state", tmp_path).stderr
    assert path.read_text() == "notes " * 100
    path.unlink()
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    assert "needs a newer tinyml" in cli("serve", saved, "--state", tmp_path).stderr


def test_a_state_folder_of_version_1_opens(cli, cases_dir, tmp_path):
    """It was made from the first day of the simulated home, and is never remade."""
    shutil.copytree(cases_dir / "serve" / "version-1", tmp_path / "state")
    lines, stderr = served(
        cli, messages(96, 97), "--target", "indoor", "--state", tmp_path / "state"
    )
    assert stderr == ""
    assert len(stored_readings(tmp_path / "state")) == 97
    assert abs(values(lines[0])[0] - messages(97, 98)[0]["indoor"]) < 0.5
