import numpy as np
import pandas as pd
import pytest

from tinyml import read_log
from tinyml.readings.report import ReadingWarning


def text(start, values, header="time,temp", form="%Y-%m-%d %H:%M"):
    times = pd.date_range(start, periods=len(values), freq="h")
    return header + "\n" + "".join(f"{t:{form}},{v}\n" for t, v in zip(times, values, strict=True))


def test_later_periods_join_in_any_order_and_letter_case(write_file):
    paths = [
        write_file(text("2024-01-01 04:00", [4, 5, 6, 7, 8])),
        write_file(text("2024-01-01", [0, 1, 2, 3, 4], "TIME,TEMP")),
    ]
    assert read_log(paths).to_dict("list") == {"temp": list(range(9))}


def test_longer_export_of_the_same_sensor_joins(write_file):
    paths = [write_file(text("2024-01-01", range(size))) for size in (10, 14)]
    assert read_log(paths).to_dict("list") == {"temp": list(range(14))}


def test_same_period_is_told_apart_by_file_name(write_file):
    paths = [
        write_file(
            text(f"2024-{month}-01", [f"{base + n},0" for n in range(5)], "time,temp,ac"),
            f"{room}_2024-{month}.csv",
        )
        for room, base in (("room1", 10), ("room2", 20))
        for month in ("01", "02")
    ]
    log = read_log(paths)
    assert sorted(log) == ["room1 ac", "room1 temp", "room2 ac", "room2 temp"]
    assert log["room2 temp"].tolist() == [20, 21, 22, 23, 24] * 2


def test_same_file_name_is_told_apart_by_folder(write_file):
    paths = [write_file(text("2024-01-01", [n] * 5), f"{d}/log.csv") for n, d in enumerate("ab")]
    assert read_log(paths).iloc[0].to_dict() == {"a": 0, "b": 1}


def test_ambiguous_day_follows_the_other_days(write_file):
    days = ("2024-02-01", "2024-02-13")
    log = read_log([write_file(text(day, [1, 2], form="%d/%m/%Y %H:%M")) for day in days])
    assert set(log.index.month) == {2}


def test_zoneless_file_takes_the_zone_of_the_others(write_file):
    instants = pd.date_range("2024-03-30 22:00", periods=8, freq="h", tz="Europe/Berlin")
    zoned = "time,a\n" + "".join(f"{t},{n}\n" for n, t in enumerate(instants))
    bare = "time,b\n" + "".join(f"{t:%F %T},{n}\n" for n, t in enumerate(instants))
    with pytest.warns(ReadingWarning, match="take that of the others"):
        log = read_log([write_file(zoned), write_file(bare)])
    assert list(log.index) == list(instants)
    assert log["a"].equals(log["b"])


def test_conflicts(write_file):
    rows = ["10:00,1,1", "10:00,2,", "11:00,,3", "11:00,4,3", "12:00,5,5"]
    path = write_file("time,a,b\n" + "".join(f"2024-01-01 {row}\n" for row in rows))
    with pytest.warns(ReadingWarning, match="1 conflict .* 'a'"):
        assert read_log(path).to_dict("list") == {"a": [2, 4, 5], "b": [1, 3, 5]}


def test_changes_hold_across_files_and_samples_do_not(write_file):
    changes = "entity,state,last_changed\nmode,heat,2024-01-01 00:30\nmode,off,2024-01-01 02:00\n"
    log = read_log([write_file(text("2024-01-01", range(4))), write_file(changes)])
    np.testing.assert_equal(log["mode"].tolist(), [np.nan, "heat", "heat", "off", "off"])
    np.testing.assert_equal(log["temp"].tolist(), [0, np.nan, 1, 2, 3])
    assert log.attrs["held"] == ["mode"]


def test_state_in_one_file_and_category_in_the_next(write_file):
    paths = [
        write_file(text("2024-01-01", ["off", "off"], "time,mode")),
        write_file(text("2024-01-02", ["heat", "off"], "time,mode")),
    ]
    assert read_log(paths, warn=False)["mode"].tolist() == ["off", "off", "heat", "off"]


def test_report_on_many_files_stays_short(write_file):
    days = pd.date_range("2024-01-01", periods=30)
    report = read_log([write_file(text(day, [1, 2])) for day in days]).attrs["report"]
    assert len(report) < 15
    assert sum(line.endswith("(and 24 more like this)") for line in report) == 2


def test_long_break_is_no_stray(write_file):
    paths = [write_file(text(day, range(24))) for day in ("2015-06-01", "2024-06-01")]
    assert len(read_log(paths)) == 48


@pytest.mark.parametrize(("rest", "event"), [(0, 1), ("idle", "heating")])
def test_sensors_that_mostly_rest_are_told_apart(write_file, rest, event):
    def door(name, opened, size=100):
        states = [event if row == opened else rest for row in range(size)]
        return write_file(text("2024-01-01", states, "time,door"), name)

    front = door("front.csv", 3)
    assert list(read_log([front, door("back.csv", 40)])) == ["front", "back"]
    assert list(read_log([front, door("again.csv", 3, size=120)])) == ["door"]
