"""Invented exports: several tables in a file, aligned columns, units, changes and cut lines."""

import warnings

import numpy as np
import pandas as pd
import pytest

from tinyml import read_log, read_table
from tinyml.readings.report import ReadingWarning

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.readings.report.ReadingWarning")

TIMES = pd.date_range("2024-03-13 20:00", periods=30, freq="20min")
A, B = list(np.round(20.1 + 0.3 * np.arange(30), 1)), list(60.0 - np.arange(30))
NAN = np.nan


def rows(template, part=slice(None)):
    cells = list(zip(TIMES, A, B, strict=True))[part]
    return "".join(template.format(t=t, a=a, b=b, ns=t.value) + "\n" for t, a, b in cells)


EARLY, LATE = slice(12), slice(12, None)
PREAMBLE = "Model,TH-2\nSerial,4711\nStart,{}\nMax,28.8,60\n\ntime,hall,attic\n"
TWO_SENSORS = {
    "columns change places": "time,hall,attic\n"
    + rows("{t},{a},{b}", EARLY)
    + "time,attic,hall\n"
    + rows("{t},{b},{a}", LATE),
    "a table for each sensor": "Time,hall\n" + rows("{t},{a}") + "\nZeit,attic\n" + rows("{t},{b}"),
    "time moves": "time,hall\n" + rows("{t},{a}") + "attic,time\n" + rows("{b},{t}"),
    "titles": "hall\ntime,temp\n" + rows("{t},{a}") + "\nattic\ntime,temp\n" + rows("{t},{b}"),
    "titles under one header": "time;temp\nSensor: hall\n"
    + rows("{t};{a}")
    + "Sensor: attic\n"
    + rows("{t};{b}"),
    "comments as titles": "# room=hall\ntime,temp\n"
    + rows("{t},{a}")
    + "# room=attic\ntime,temp\n"
    + rows("{t},{b}"),
    "settings as titles": "Point Name:,hall\nUnits:,deg\nDate,Value\n"
    + rows("{t},{a}")
    + "\nPoint Name:,attic\nUnits:,deg\nDate,Value\n"
    + rows("{t},{b}"),
    "totals under each": "time,hall\n"
    + rows("{t},{a}")
    + "Average,24.4\n\ntime,attic\n"
    + rows("{t},{b}")
    + "Average,45\n",
    "tags over epoch times": "name: t\ntags: at=hall\ntime v\n---- -\n"
    + rows("{ns} {a}")
    + "\nname: t\ntags: at=attic\ntime v\n---- -\n"
    + rows("{ns} {b}"),
    "exports joined with their settings": PREAMBLE.format(TIMES[0])
    + rows("{t},{a},{b}", EARLY)
    + PREAMBLE.format(TIMES[12])
    + rows("{t},{a},{b}", LATE),
    "pages": "Page 1\ntime,hall,attic\n"
    + rows("{t},{a},{b}", EARLY)
    + "Page 2\ntime,hall,attic\n"
    + rows("{t},{a},{b}", LATE),
    "a remark among the rows": "time,hall,attic\n"
    + rows("{t},{a},{b}", EARLY)
    + "WiFi lost, retrying\n"
    + rows("{t},{a},{b}", LATE),
    "blocks under an unknown tag": "time,place,value,source\n"
    + rows("{t},hall,{a},x")
    + rows("{t},attic,{b},x"),
    "database shell": "        time         | hall | attic\n---------------------+------+------\n"
    + rows(" {t} | {a} |  {b}")
    + "(30 rows)\n",
    "boxed": "+------+------+\n| time | hall | attic |\n+------+------+\n"
    + rows("| {t} | {a} | {b} |")
    + "+------+------+\n",
    "a key as comments": "# CH1: hall\n# CH2: attic\ntime,CH1,CH2\n" + rows("{t},{a},{b}"),
    "spaces before AM and PM": "date time hall attic\n" + rows("{t:%m/%d/%Y %I:%M %p} {a} {b}"),
    "no final newline": "time,hall,attic\n" + rows("{t},{a},{b}").rstrip(),
}


@pytest.mark.parametrize("text", TWO_SENSORS.values(), ids=TWO_SENSORS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_two_sensors(write_file, text, newline):
    log = read_log(write_file(text.replace("\n", newline)))
    assert list(log.index.tz_localize(None)) == list(TIMES)
    assert log.to_dict("list") == {"hall": A, "attic": B}


def test_tagged_rooms_stay_apart_in_different_periods(write_file):
    text = "room: hall\ntime,t\n" + rows("{t},{a}", EARLY) + "room: attic\n" + rows("{t},{b}", LATE)
    assert read_log(write_file(text)).count().to_dict() == {"hall": 12, "attic": 18}


@pytest.mark.parametrize("header", ["time,x ({})\n", "time,x\n,{}\n"])
def test_a_later_table_in_another_unit(write_file, header):
    text = header.format("°C") + rows("{t},20", EARLY) + header.format("°F") + rows("{t},68", LATE)
    assert read_log(write_file(text)).to_numpy().tolist() == [[20]] * 30


def test_table_with_no_times_under_two_headers(write_file):
    table = read_table(
        write_file("x,y\n" + rows("{a},{b}", EARLY) + "y,x\n" + rows("{b},{a}", LATE))
    )
    assert table.to_dict("list") == {"x": A, "y": B}


def test_errors_count_lines_across_tables(write_file):
    text = "time,a\n" + rows("{t},{a}") + "\ntime,b\n" + rows("{t},{b}") + "2024-13-45 10:00,1\n"
    with pytest.warns(ReadingWarning, match="no readable time, the first on line 64"):
        read_log(write_file(text))


@pytest.mark.parametrize(
    ("header", "template", "names"),
    [
        ("time                 hum   temp", "{t}  {b:<5} {a}", ["hum", "temp"]),
        (
            "Date       Time        Rel hum   Air temp",
            "{t}  {b:>9}  {a:>9}",
            ["Rel hum", "Air temp"],
        ),
        ("time hum temp", "{t:%FT%T} {b} {a}", ["hum", "temp"]),
        ("", "{t}  {b:>6} {a:>6}", ["column 3", "column 4"]),
    ],
)
@pytest.mark.parametrize("blank", [0, 3, 400])
def test_position_tells_the_column(write_file, header, template, names, blank):
    times = pd.date_range("2024-03-13", periods=402, freq="h")
    lines = (template.format(t=t, a=n / 2, b="" if n == blank else 50) for n, t in enumerate(times))
    log = read_log(write_file(("\r\n" if blank else "\n").join([header, *lines, ""])))
    assert (list(log), list(log.index)) == (names, list(times))
    np.testing.assert_equal(log[names[0]].to_numpy(), np.where(np.arange(402) == blank, NAN, 50))
    np.testing.assert_equal(log[names[1]].to_numpy(), np.arange(402) / 2)


@pytest.mark.parametrize(
    ("name", "cells", "expected", "unit"),
    [
        ("x", ["900 mW", "1.2 W", "1.5 kW", "2 MW"], [0.9, 1.2, 1500, 2e6], "W"),
        ("x", ["20 °C", "68 °F", "293.15 K"], [20, 20, 20], "°C"),
        ("x (°F)", ["20 °C", "70"], [68, 70], "°F"),
        ("x", ["293.1 K", "294 K"], [293.1, 294], "K"),
        ("x", ["293.1 K", "294"], [293.1, 294], "K"),
        ("delta", ["4.5 K", "5.1 K"], [4.5, 5.1], "K"),
        ("lamp", ["2700 K", "4000 K"], [2700, 4000], "K"),
        ("co2", ["1.01 K", "1.2 K"], [1010, 1200], None),
        ("lux", ["12", "35.2k", "1.1 Mil"], [12, 35200, 1.1e6], None),
        ("x", ["1.5 NTU", "2 NTU"], [1.5, 2], "NTU"),
        ("x", ["12 µg/m³", "1.2 mg/m3"], [12, 1200], "µg/m³"),
        ("x", ["900 B/s", "1.5 kB/s"], [900, 1500], "B/s"),
        ("x", ["1st", "2nd", "1st"], ["1st", "2nd", "1st"], None),
        ("x", ["900 W", "12 %"], ["900 W", "12 %"], None),
    ],
)
def test_units_in_cells(write_file, name, cells, expected, unit):
    lines = (f"{time};{cell}\n" for time, cell in zip(TIMES, cells, strict=False))
    log = read_log(write_file(f"time;{name}\n" + "".join(lines)))
    assert (log[name].tolist(), log.attrs["units"].get(name)) == (expected, unit)


def test_units_row_and_unit_column(write_file):
    log = read_log(write_file("time,a,b\n,Deg F,[kW]\n" + rows("{t},{a},{b}")))
    assert log.attrs["units"] == {"a": "°F", "b": "kW"}
    text = (
        "time,sensor,value,unit\n" + rows("{t},hall,20,°C", EARLY) + rows("{t},hall,68,{{}}", LATE)
    )
    log = read_log(write_file(text.replace("{}", "degF")))
    assert (log.to_dict("list"), log.attrs["units"]) == ({"hall": [20] * 30}, {"hall": "°C"})
    with pytest.raises(ValueError, match=r"'hall': .*'%', '°C'"):
        read_log(write_file(text.replace("{}", "%")))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("hall (°C)", "20"), ("hall (°F)", "68")),
        (("hall", "20 °C"), ("hall", "68 °F")),
        (("Temp, °C (S/N: 1)", "20"), ("Temp, °F (S/N: 1)", "68")),
    ],
)
def test_files_in_different_units(write_file, first, second):
    paths = [
        write_file(f"time;{name}\n" + rows("{t};" + cell, part))
        for (name, cell), part in ((first, EARLY), (second, LATE))
    ]
    log = read_log(paths)
    assert (log.to_dict("list"), log.attrs["units"]) == ({first[0]: [20] * 30}, {first[0]: "°C"})


def test_files_in_units_of_different_things(write_file):
    paths = [
        write_file("time,x\n" + rows("{t},5 W", EARLY)),
        write_file("time,x\n" + rows("{t},5 %", LATE)),
    ]
    with pytest.raises(ValueError, match="'W', '%'"):
        read_log(paths)


def test_only_logs_of_changes_are_held(write_file):
    random, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=2000, freq="5min")
    drift = pd.Series(20 + random.normal(0, 0.04, 2000).cumsum(), times).round(1)
    mode = pd.Series(np.where(np.arange(2000) // 144 % 2, "day", "night"), times)
    frame = pd.DataFrame(
        {
            "steady": drift,
            "hourly": drift[::12],
            "lossy": drift[random.random(2000) < 0.3],
            "noisy": pd.Series(random.normal(size=2000), times).round(2)[random.random(2000) < 0.3],
            "on change": drift[drift.diff() != 0],
            "mode": mode[::144],
        }
    )
    log = read_log(write_file(frame.to_csv()))
    assert log.attrs["held"] == ["on change", "mode"]
    assert (log["on change"].tolist(), log["mode"].tolist()) == (drift.tolist(), mode.tolist())
    assert log["lossy"].count() == frame["lossy"].count()


@pytest.mark.parametrize(
    "template",
    ["{t},{b},{a}", "{a},{b},{t}", '"{t}","{b}","{a}"', "{ns},{b},{a} °C", "{b},{a},{ns}"],
)
def test_a_last_line_that_is_cut_anywhere_gives_no_wrong_reading(write_file, template):
    header = "a,b,time\n" if template.endswith(("t}", "s}")) else "time,a,b\n"
    text = (header + rows(template)).encode()
    whole = read_log(write_file(text))
    last = text.rindex(b"\n", 0, -1) + 1
    for end in range(last + 2, len(text)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            log = read_log(write_file(text[:end], "cut.csv"))
        assert ((log == whole[: len(log)]) | log.isna()).all(axis=None), text[last:end]
        assert len(log) == 30 or caught
    assert len(log) == 30


@pytest.mark.parametrize("cells", [[1500] * 20 + [0], [20.5, 21] * 9 + [22], [12, 11, 10, 9]])
def test_a_short_last_number_may_be_whole(write_file, cells):
    lines = (f"{time},{cell}" for time, cell in zip(TIMES, cells, strict=False))
    assert read_log(write_file("\n".join(["time,x", *lines])))["x"].tolist() == cells


@pytest.mark.parametrize("first", ["0,0,0", "19.5,61.5,3.5", "20,85,3"])
def test_an_odd_first_row_is_no_header(write_file, first):
    assert len(read_table(write_file(f"{first}\n" + rows("{a},{b},3")))) == 31
