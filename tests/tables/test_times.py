from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinyml import read_log, read_table
from tinyml.readings.report import ReadingWarning

FORMATS = [
    "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.000", "%Y/%m/%d %H:%M:%S", "%Y.%m.%d. %H:%M:%S",
    "%d.%m.%Y, %H:%M:%S", "%d/%m/%Y %H.%M.%S", "%m/%d/%Y %I:%M:%S %p", "%m-%d-%Y %I:%M:%S\u202f%p",
    "%d-%b-%y %I:%M:%S %p", "%b %d, %Y %H:%M:%S", "%A, %B %d, %Y at %I:%M:%S %p",
    "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%S", "%Y%m%d%H%M%S", "%Y年%m月%d日 %H时%M分%S秒",
    "%Y-%m-%d_%H-%M-%S", "%d%b%Y %H:%M:%S",
]  # fmt: skip


@pytest.fixture
def times(write_file):
    def read(cells, name="time", **options):
        text = "".join(f"{cell};{n}\n" for n, cell in enumerate(cells))
        return read_log(write_file(f"{name};x\n{text}"), **options)

    return read


@settings(max_examples=100)
@given(
    st.sampled_from(FORMATS),
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)), max_size=8),
)
def test_what_strftime_writes_is_read_back(tmp_path_factory, time_format, moments):
    moments = [moment.replace(microsecond=0) for moment in [datetime(2024, 2, 29), *moments]]
    path = tmp_path_factory.getbasetemp() / "times.csv"
    text = "".join(f"{moment.strftime(time_format)};1\n" for moment in moments)
    path.write_text("time;x\n" + text, encoding="utf-8")
    assert read_table(path)["time"].tolist() == moments


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (
            [f"01/02/2024 {10 + n // 60}:{n % 60:02}" for n in range(500)] + ["13/02/2024 10:00"],
            "2024-02-01 10:00:00",
        ),
        (["01/02/2024 23:00", "01/02/2024 23:30", "02/02/2024 00:00"], "2024-02-01 23:00:00"),
        (["01/02/2024 23:00", "01/02/2024 23:30", "01/03/2024 00:00"], "2024-01-02 23:00:00"),
        (["01.02.2024 10:00"], "2024-02-01 10:00:00"),
        (["03/03/2024 10:00"], "2024-03-03 10:00:00"),
        (["13/02/24 10:00", "14/02/24 10:00"], "2024-02-13 10:00:00"),
        (["24-02-13 10:00", "24-02-14 10:00"], "2024-02-13 10:00:00"),
        (["2024-01-01 24:00"], "2024-01-02 00:00:00"),
        (["2024/1/2 下午 3:04:05"], "2024-01-02 15:04:05"),
        (["3. März 2024 10:00"], "2024-03-03 10:00:00"),
        (["45303.5", "45303.75"], "2024-01-12 12:00:00"),
        (["1705017600.25"], "2024-01-12 00:00:00.250000+00:00"),
        (["2024-01-01 10:00+0530"], "2024-01-01 10:00:00+05:30"),
        (["2024-01-01 10:00-05:00", "2024-07-01 10:00-04:00"], "2024-01-01 15:00:00+00:00"),
        (["2024-07-01 10:00 CEST"], "2024-07-01 10:00:00+02:00"),
        (["01-Jan-24 10:00 AM CST"], "2024-01-01 10:00:00-06:00"),
        (
            ["Fri Jan 12 2024 10:00:00 GMT+0100 (Central European Time)"],
            "2024-01-12 10:00:00+01:00",
        ),
    ],
)
def test_first_time(times, cells, first):
    assert str(times(cells, warn=False).index[0]) == first


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024", "01/03/2024"], "could be 1 February"),
        (["13/01/2024 10:00", "01/14/2024 10:00"], "has the day first but"),
        (["2024-02-30 10:00"], "cannot read '2024-02-30 10:00' on line 2"),
        (["10:00", "10:30"], "found no dates"),
        (["0", "43200", "86400"], "found no dates"),
    ],
)
def test_refusals(times, cells, message):
    with pytest.raises(ValueError, match=message):
        times(cells)


def test_unreadable_time_is_reported(times):
    with pytest.warns(ReadingWarning, match="1 row with no readable time, the first on line 3"):
        assert times(["2024-01-01 10:00", "2024-01-01 1", "2024-01-01 12:00"])["x"].tolist() == [
            0,
            2,
        ]


def test_own_format_and_column(times):
    log = times(["2024 032 10h", "2024 033 11h"], "at", time="AT", time_format="%Y %j %Hh")
    assert list(log.index) == [datetime(2024, 2, 1, 10), datetime(2024, 2, 2, 11)]
    log = times(["2024 032 +0200"], time_format="%Y %j %z")
    assert str(log.index[0]) == "2024-02-01 00:00:00+02:00"


def test_timezone_converts_or_localises(times):
    def first(cell, zone, name="time"):
        return str(times([cell], name, timezone=zone).index[0])

    assert first("2024-01-01 10:00Z", "europe/berlin") == "2024-01-01 11:00:00+01:00"
    assert first("2024-01-01 10:00", "UTC+8") == "2024-01-01 10:00:00+08:00"
    assert first("2024-01-01 10:00 CST", "Asia/Shanghai") == "2024-01-01 10:00:00+08:00"
    assert first("2024-01-01 10:00", "UTC", "Time (GMT+8h)") == "2024-01-01 02:00:00+00:00"
    with pytest.raises(ValueError, match="'Mars' is no time zone"):
        first("2024-01-01 10:00", "Mars")
    with pytest.raises(ValueError, match="skipped 2024-03-31 02:30"):
        first("2024-03-31 02:30", "Europe/Berlin")


def test_abbreviation_of_several_zones_is_not_guessed(times):
    with pytest.warns(ReadingWarning, match="'IST' names no one zone"):
        assert times(["2024-01-01 10:00 IST"]).index.tz is None


@pytest.mark.parametrize("step", ["60min", "15min", "7min"])
@pytest.mark.parametrize("direction", [1, -1])
def test_repeated_hour(times, step, direction):
    instants = pd.date_range(
        "2023-11-04 20:00", "2023-11-05 06:00", freq=step, tz="America/Chicago"
    )
    cells = instants.strftime("%Y-%m-%d %H:%M")[::direction]
    with pytest.raises(ValueError, match="2023-11-05 01:00 comes twice"):
        times(cells)
    log = times(cells, timezone="America/Chicago")
    assert list(log.index) == list(instants)
    assert log["x"].tolist() == list(range(len(cells)))[::direction]


def test_repeated_hour_for_each_sensor(write_file):
    instants = pd.date_range("2024-10-27", periods=12, freq="30min", tz="Europe/Berlin")
    lines = (f"{t:%F %T},{name},{n}\n" for n, t in enumerate(instants) for name in "ab")
    log = read_log(write_file("time,sensor,value\n" + "".join(lines)), timezone="Europe/Berlin")
    assert log.to_dict("list") == {"a": list(range(12)), "b": list(range(12))}


def test_sorted_repeated_hour(times):
    instants = pd.date_range("2024-10-27", periods=12, freq="30min", tz="Europe/Berlin")
    cells = sorted(instants.strftime("%Y-%m-%d %H:%M"))
    with pytest.raises(ValueError, match="02:00 comes twice"):
        times(cells)
    assert list(times(cells, timezone="Europe/Berlin").index) == list(instants)


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_times_that_always_come_twice_are_conflicts(times, zone):
    cells = pd.date_range("2024-10-27", periods=600, freq="30s").strftime("%Y-%m-%d %H:%M")
    with pytest.warns(ReadingWarning, match="300 conflicts"):
        assert len(times(cells, timezone=zone)) == 300


def test_rows_out_of_order_are_no_clock_change(times):
    cells = list(pd.date_range("2024-01-10", periods=12, freq="30min"))
    cells[4], cells[5] = cells[5], cells[4]
    assert times(cells)["x"].tolist()[3:7] == [3, 5, 4, 6]


QUARTERS = pd.date_range("2024-01-13", periods=150, freq="15min")


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("date,hour,minute", "{t:%Y-%m-%d},{t.hour},{t.minute}", {}),
        ("date,hh,min,sec", "{t:%Y%m%d},{t.hour},{t.minute},0", {}),
        ("date,time", "{t:%Y-%m-%d},{t:%H%M}", {}),
        ("date,time", "{t:%Y-%m-%d},{t:%H%M}", {"time": "time"}),
        ("date,time", "{t:%Y-%m-%d},{t:%H%M}", {"time_format": "%Y-%m-%d %H%M"}),
        ("date,time", "{t:%Y%m%d},{t:%H%M%S}", {}),
        ("Datum,Uhrzeit", "{t:%d.%m.%Y},{t:%H.%M}", {}),
        ("date,time", "{t:%Y-%m-%d},{hours}", {}),
        ("date,time", "{t:%Y-%m-%d},{fraction:.6f}", {}),
        ("date,time", "{t:%d %b %Y},{t:%H:%M}", {"time_format": "%d %b %Y"}),
        ("date,runtime,time", "{t:%Y-%m-%d},1:30,{t:%H:%M}", {}),
    ],
)
def test_time_of_day_beside_a_date(write_file, header, cells, options):
    lines = [f"{header},temp"]
    for row, t in enumerate(QUARTERS):
        hours = t.hour + t.minute / 60
        lines.append(f"{cells.format(t=t, hours=hours, fraction=hours / 24)},{row}.5")
    log = read_log(write_file("\n".join(lines)), **options)
    assert list(log.index) == list(QUARTERS)
    assert log["temp"].tolist() == [row + 0.5 for row in range(150)]


def test_durations_called_time_are_no_clock(write_file):
    rows = (f"2024-01-{13 + row // 20},{row * 7 % 11}.{row % 6}1,{row}\n" for row in range(60))
    table = read_table(write_file("date,time,lap\n" + "".join(rows)))
    assert table.attrs["time"] == ["date"]


@pytest.mark.parametrize(("lowest", "other"), [(18, "max"), (18.5, "mean")])
def test_min_may_be_a_reading(write_file, lowest, other):
    rows = "".join(f"2024,1,13,{hour},{lowest},21\n" for hour in range(6))
    log = read_log(write_file(f"year,month,day,hour,min,{other}\n{rows}"))
    assert list(log) == ["min", other]
    assert list(log.index) == list(QUARTERS[:24:4])


@pytest.mark.parametrize("hours", [12, 24])
def test_the_end_of_a_period_is_no_offset(write_file, hours):
    rows = "".join(f"2024-01-13,{h:02}:00-{(h + 1) % 24:02}:00,1.5\n" for h in range(hours))
    with pytest.raises(ValueError, match="these are periods"):
        read_log(write_file("date,time,kwh\n" + rows))


@pytest.mark.parametrize(
    ("header", "row", "options", "hours"),
    [
        ("date,tmax,sunrise", "2024-03-0{n},1{n},06:4{n}", {}, [0, 0, 0]),
        ("date,sunrise,sunset,tmax", "2024-03-0{n},06:4{n},18:0{n},1{n}", {}, [0, 0, 0]),
        ("date,sunrise,time,tmax", "2024-03-01,06:41,0{n}:00,1{n}", {}, [1, 2, 3]),
        ("date,sunrise,hour,tmax", "2024-03-01,06:41,{n},1{n}", {}, [1, 2, 3]),
        ("data,tmax,ora", "2024-03-01,1{n},0{n}:00", {}, [1, 2, 3]),
        ("data,ora,tmax", "2024-03-0{n},08:00,1{n}", {}, [8, 8, 8]),
        ("date,time,tmax,sunrise", "2024-03-0{n},12:00,1{n},06:41", {"time": "sunrise"}, [6, 6, 6]),
    ],
)
def test_a_time_of_day_may_be_a_reading(write_file, header, row, options, hours):
    text = "\n".join([header, *(row.format(n=n) for n in (1, 2, 3))])
    log = read_log(write_file(text), warn=False, **options)
    assert log.index.hour.tolist() == hours
    assert log["tmax"].tolist() == [11, 12, 13]


def test_a_format_without_a_year_is_refused(times):
    with pytest.raises(ValueError, match="no year; give it with --year"):
        times(["31/12 23:00", "01/01 00:00"], time_format="%d/%m %H:%M")
