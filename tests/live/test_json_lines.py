import json
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from live_logs import EXAMPLES, as_lines, messages, served, started, values

import tinyml


def test_a_saved_forecaster_gives_what_predict_gives_at_each_step(cli, saved, home, tmp_path):
    lines, stderr = served(cli, messages(960, 1100), saved, "--state", tmp_path)
    assert stderr == ""
    assert [line["time"] for line in lines] == [each["time"] for each in messages(960, 1100)]
    expected = tinyml.load(saved).predict(home[960:1100])
    found = pd.DataFrame(lines[-1]["forecast"])
    assert list(found) == ["time", "value", "lower", "upper"]
    assert pd.to_datetime(found.pop("time")).tolist() == expected.index.tolist()
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert (lines[-1]["target"], lines[-1]["warnings"]) == ("indoor", [])


def test_the_recent_errors_are_those_of_the_lines_before(cli, saved, home, tmp_path):
    lines, _ = served(cli, messages(960, 1060), saved, "--state", tmp_path)
    truth, errors = home["indoor"][960:1060].tolist(), {}
    for at, line in enumerate(lines):
        for lead, value in enumerate(values(line)[: 99 - at] if line["forecast"] else (), 1):
            misses = abs(value - truth[at + lead]), abs(truth[at] - truth[at + lead])
            errors.setdefault(at + lead, []).append(misses)
    expected = np.mean([np.mean(each, axis=0) for each in errors.values()], axis=0)
    np.testing.assert_allclose(list(lines[-1]["recent_error"].values()), expected, rtol=1e-4)


def test_it_says_when_the_last_value_has_been_winning(cli, saved, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, 300).cumsum()
    still = [
        each | {"indoor": 25 + it} for each, it in zip(messages(960, 1260), noise, strict=True)
    ]
    lines, _ = served(cli, still, saved, "--state", tmp_path)
    assert "repeating the last value has done better" in "".join(lines[-1]["warnings"])


def test_bad_lines_are_reported_and_change_nothing(cli, saved, tmp_path):
    good = messages(960, 1020)
    bad = ["{", "[]", '{"indoor": 20}', '{"time": "soon"}', "[" * 10**5, "x" * 2**21, "\x1b[2J"]
    bad += [{"time": good[30]["time"], "indoor": [1]}, {"time": "2024-07-11 07:30", "indoor": 1}]
    bad += [{"time": "2036-02-07T06:28:00Z", "indoor": 9}, {"time": "1970-01-01T00:00:09Z"}]
    bad += [{"time": "2024-07-14T00:00:00Z", "indoor": 9}]
    clean, _ = served(cli, good, saved, "--state", tmp_path / "clean")
    lines, stderr = served(cli, [*good[:30], "", *bad, *good[30:]], saved, "--state", tmp_path)
    assert lines == clean
    assert len(stderr.splitlines()) == len(bad)
    assert "left out line 32: it is not JSON" in stderr


def test_a_faulty_reading_is_told_once_and_a_dead_sensor_gives_null(cli, saved, tmp_path):
    sent = messages(960, 1100)
    sent[70]["indoor"] = 85
    for message in sent[100:]:
        del message["indoor"]
    lines, _ = served(cli, sent, saved, "--state", tmp_path)
    assert [at for at, line in enumerate(lines) if "85 at" in "".join(line["warnings"])] == [70]
    assert max(values(lines[70])) < 32
    assert lines[-1]["forecast"] is None
    assert "'indoor' has had no reading since" in lines[-1]["reason"]


def test_steps_with_no_message_have_their_lines(cli, saved, tmp_path):
    lines, _ = served(cli, messages(960, 1000) + messages(1050, 1060), saved, "--state", tmp_path)
    assert [line["time"] for line in lines] == [each["time"] for each in messages(960, 1060)]


def test_a_clock_that_leaps_and_comes_back_erases_nothing(cli, saved, tmp_path):
    sent = messages(960, 1100)
    wrong = [each | {"time": each["time"].replace("2024", "2036")} for each in sent[100:106]]
    lines, stderr = served(cli, sent[:100] + wrong + sent[106:], saved, "--state", tmp_path)
    expected, _ = served(cli, sent[:100] + sent[108:], saved, "--state", tmp_path / "holed")
    assert "the clock was set back" in stderr
    assert values(lines[-1]) == values(expected[-1])


def test_sensors_may_report_apart_and_faster_than_the_grid(cli, saved, home, tmp_path):
    raw = home[960:1060].resample("5min").interpolate().round(3)
    sent = [
        {"time": time.timestamp(), name.upper(): row[name]}
        for time, row in raw.iterrows()
        for name in raw
    ]
    lines, _ = served(cli, sent, saved, "--state", tmp_path)
    assert len(lines) == 100
    np.testing.assert_allclose(values(lines[-1]), tinyml.load(saved).predict(raw)["forecast"], 1e-6)


def test_a_model_of_local_times_is_told_their_zone(cli, home, tmp_path):
    local = home.tz_localize(None)
    (model := tinyml.Forecaster("indoor", networks=0).fit(local[:960])).save(tmp_path / "model")
    sent, options = messages(960, 1060, zone="+05:30"), (tmp_path / "model", "--state")
    lines, _ = served(cli, sent, *options, tmp_path / "a")
    assert "--timezone" in lines[-1]["reason"]
    lines, _ = served(cli, sent, *options, tmp_path / "b", "--timezone", "Asia/Kolkata")
    np.testing.assert_allclose(values(lines[-1]), model.predict(local[960:1060])["forecast"], 1e-6)


def test_a_weather_forecast_arrives_as_the_future(cli, home, tmp_path):
    model = tinyml.Forecaster("indoor", known="outdoor", networks=0).fit(home[:960])
    model.save(tmp_path / "model")
    sent, ahead = messages(960, 1060), messages(1059, 1072)
    sent[-1]["future"] = {
        "time": [each["time"] for each in ahead[:-1]],
        "outdoor": [each["outdoor"] for each in ahead[1:]],
    }
    lines, _ = served(cli, sent, tmp_path / "model", "--state", tmp_path)
    assert lines[-2]["forecast"] is None and "'outdoor'" in lines[-2]["reason"]
    expected = model.predict(home[960:1060], home[1060:1072][["outdoor"]])
    np.testing.assert_allclose(values(lines[-1]), expected["forecast"], 1e-6)


def test_a_fleet_has_a_line_for_each_room(cli, home, tmp_path):
    rooms = {"hall": home[:500], "attic": home[:500] + 3}
    fleet = tinyml.fit_many(tinyml.Forecaster("indoor", networks=0), rooms, n_jobs=1)
    fleet.by = "room"
    fleet.save(tmp_path / "fleet")
    sent = [
        {"time": str(time), "room": room, **log.loc[time]}
        for time in home.index[400:500]
        for room, log in rooms.items()
    ]
    lines, _ = served(cli, sent, tmp_path / "fleet", "--state", tmp_path)
    for line, (room, log) in zip(lines[-2:], rooms.items(), strict=True):
        assert line["name"] == room
        np.testing.assert_allclose(values(line), fleet[room].predict(log[400:])["forecast"], 1e-6)


def test_a_line_comes_as_soon_as_its_readings_have(saved, tmp_path):
    with started(saved, "--state", tmp_path) as service:
        for message in messages(960, 963):
            print(json.dumps(message), file=service.stdin, flush=True)
            assert json.loads(service.stdout.readline())["time"] == message["time"]
        service.stdin.close()


def test_it_needs_numpy_alone(tmp_path):
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['pandas', 'paho', 'joblib', 'highspy']));"
        "from tinyml.cli.main import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", program, "serve", "--target", "indoor", "--state", tmp_path]
    done = subprocess.run(command, input=as_lines(messages(0, 30)), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout.splitlines()[-1])["forecast"]) == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to run"),
        (["--horizon", "3h"], "goes with --target"),
        (["--target", "indoor", "--horizon", "soon"], "horizon must be"),
        (["--target", "indoor", "--timezone", "Mars/Olympus"], "is no time zone"),
        ([EXAMPLES / "home.csv"], "not a tinyml model"),
    ],
)
def test_wrong_arguments_are_refused_before_any_state_is_made(cli, arguments, message, tmp_path):
    status, _, stderr = cli("serve", *arguments, "--state", tmp_path / "state")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in stderr


@pytest.mark.parametrize(
    "spell", [lambda it: f"{it}".replace(".", ","), lambda it: f"{it * 1.8 + 32:.4f} °F"]
)
def test_numbers_as_text_are_not_states(cli, saved, tmp_path, spell, monkeypatch):
    monkeypatch.setattr("tinyml.live.history.MOST_TEXTS", 5)
    sent = messages(960, 990)
    sent[0]["indoor"] = f"{sent[0]['indoor']} °C"
    expected, _ = served(cli, sent, saved, "--state", tmp_path / "a")
    for number, message in enumerate(sent[1:]):
        message |= {"indoor": spell(message["indoor"])}
        sent[number + 1] = {"note": f"note {number}", "x" * 300: 1} | message
    lines, stderr = served(cli, sent, saved, "--state", tmp_path / "b")
    assert values(lines[-1]) == pytest.approx(values(expected[-1]), abs=1e-3)
    assert stderr.count("left out part") == 2  # The notes, and the long name.


def test_local_times_in_the_hour_that_clocks_repeat(cli, saved, home, tmp_path):
    times = home.index[:16] - home.index[0] + datetime(2024, 10, 26, 23, tzinfo=UTC)
    local = times.tz_convert("Europe/Berlin").tz_localize(None)
    spellings, found = (times, local, times.as_unit("ms").asi8.tolist()), []
    for number, stamps in enumerate(spellings):
        sent = [
            it | {"time": stamp if isinstance(stamp, int) else stamp.isoformat()}
            for it, stamp in zip(messages(0, 16), stamps, strict=True)
        ]
        options = "--timezone", "Europe/Berlin", "--state", tmp_path / str(number)
        found.append(served(cli, sent, saved, *options)[0])
    assert found[0] == found[1] == found[2]
