"""Invented files in the manner of other devices. All hold the same two sensors."""

import re

import numpy as np
import pandas as pd
import pytest

from tinyml import read_log, read_table
from tinyml.tables.log import read_logs_by

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.readings.report.ReadingWarning")

TIMES = pd.date_range("2024-03-13 20:00", periods=30, freq="20min")
TEMP, HUM = np.round(20.1 + 0.3 * np.arange(30), 1), 60.0 - np.arange(30)


def rows(template):
    cells = enumerate(zip(TIMES, TEMP, HUM, strict=True), 1)
    return "".join(
        template.format(n=n, t=t, a=a, b=int(b), comma=str(a).replace(".", ","), s=t.value // 10**9)
        + "\n"
        for n, (t, a, b) in cells
    )


PLAIN = rows("{t},{a},{b}")
WIDE = {
    "four header rows": '"TOA5","Site","CR300","12","Std.07","CPU:a.CR3","99","Table1"\n'
    '"TIMESTAMP","RECORD","temp","hum"\n"TS","RN","Deg C","%"\n"","","Avg","Smp"\n'
    + rows('"{t}",{n},{a},{b}'),
    "long preamble with dates": "Model,TH-2\nSerial,4711\nStart,2024-03-13 20:00:00\n"
    "Stop,2024-03-14 05:40:00\nInterval,1200\nMax,28.8,60\n\nNo.,Time,temp,hum\n"
    + rows("{n},{t},{a},{b}"),
    "preamble under the time column": "Exported,by,version\n2024-04-01 10:00,admin,3\n\n"
    "time,temp,hum\n" + PLAIN,
    "units row": "time,temp,hum\nyyyy-mm-dd hh:mm,°C,%RH\n" + PLAIN,
    "group row": ",Living room,\ntime,temp,hum\n" + PLAIN,
    "sep line": "sep=;\ntime;temp;hum\n" + rows("{t};{comma};{b}"),
    "quoted decimal commas": "time,temp,hum\n" + rows('{t},"{comma}",{b}'),
    "bars": "time | temp | hum\n" + rows("{t} | {a} | {b}"),
    "aligned": "  date       time       temp   hum\n" + rows("  {t}   {a}    {b}"),
    "one name for date and time": "time temp hum\n" + rows("{t} {a} {b}"),
    "spaces and decimal commas": "date time temp hum\n" + rows("{t} {comma} {b}"),
    "commented header": "# made by a script\n# time,temp,hum\n" + PLAIN,
    "tabs with spaces in names": "Local time now\ttemp\thum\n"
    + rows("{t:%m/%d/%Y %I:%M %p}\t{a}\t{b}"),
    "units in cells": "Time,temp,hum\n" + rows("{t},{a} °C,{b}%"),
    "calendar columns": "Year,Month,Day,Hour,Minute,temp,hum\n"
    + rows("{t:%Y,%m,%d,%H,%M},{a},{b}"),
    "time before date": "Time,Date,temp,hum\n" + rows("{t:%I:%M %p},{t:%d-%b-%Y},{a},{b}"),
    "midnight date beside time": "Date,Time,temp,hum\n"
    + rows("{t:%Y-%m-%d} 00:00:00,{t:%H:%M},{a},{b}"),
    "compact": "MESS_DATUM;temp;hum\n" + rows("{t:%Y%m%d%H%M};  {a};  {b}"),
    "milliseconds": "ts,temp,hum\n" + rows("{s}000,{a},{b}"),
    "nanoseconds": "time,temp,hum\n" + rows("{s}000000000,{a},{b}"),
    "epoch under any name": "when,temp,hum\n" + rows("{s},{a},{b}"),
    "entry numbers": "created_at,entry_id,temp,hum\n" + rows("{t} UTC,{n},{a},{b}"),
    "saved index": ",time,temp,hum\n" + rows("{n},{t},{a},{b}"),
    "unnamed time": ",temp,hum\n" + PLAIN,
    "joined exports": "time,temp,hum\n" + PLAIN + "# restart\n\ufefftime,temp,hum\n" + PLAIN,
    "footer": "time,temp,hum\n" + PLAIN + ",,\nAverage,24.4,45\nMax,28.8,60\nEnd of report\n",
    "long run of comments": "# note, to be skipped\n" * 600 + "time,temp,hum\n" + PLAIN,
    "logger's name over row numbers": "Office,Time,temp,hum\n" + rows("{n},{t},{a},{b}"),
    "guarded from spreadsheets": "time,temp,hum\n" + rows('="{t}",="{a}",{b}'),
    "date once a day": "date,time,temp,hum\n"
    + re.sub(r"(?<=\n)[\d-]+(?=,(?!00:00))", "", rows("{t:%F,%H:%M},{a},{b}")),
    "power cut": "time,temp,hum\n" + PLAIN + "\0" * 500,
    "blank lines everywhere": "\n\ntime,temp,hum\n\n" + rows("{t},{a},{b}\n"),
    "doubled returns": ("time,temp,hum\n" + PLAIN).replace("\n", "\r\r\n"),
}
LONG = {
    "plain": "time,sensor,value\n" + rows("{t},temp,{a}\n{t},hum,{b}"),
    "unknown words": "Aika;Anturi;Arvo\n" + rows("{t};temp;{comma}\n{t};hum;{b}"),
    "described": "id,Point Name,Timestamp,Value,Unit,Quality\n"
    + rows("{n}1,temp,{t},{a},°C,good\n{n}2,hum,{t},{b},%,good"),
    "a block each": "name,time,reading\n" + rows("temp,{t},{a}") + rows("hum,{t},{b}"),
    "units in cells": "time,metric,value\n" + rows("{t},temp,{a} °C\n{t},hum,{b} %"),
    "annotated blocks": "#datatype,long,dateTime,double,string\n,table,_time,_value,_field\n"
    + rows(",0,{t},{a},temp")
    + "\n#datatype,long,dateTime,long,string\n,table,_time,_value,_field\n"
    + rows(",1,{t},{b},hum"),
    "sparse wide": "time,temp,hum\n" + rows("{t},{a},\n{t},,{b}"),
}


@pytest.mark.parametrize("text", [*WIDE.values(), *LONG.values()], ids=[*WIDE, *LONG])
def test_same_log(write_file, text):
    log = read_log(write_file(text))
    assert list(log.index.tz_localize(None)) == list(TIMES)
    assert log.to_dict("list") == {"temp": list(TEMP), "hum": list(HUM)}


def test_no_header(write_file):
    log = read_log(write_file(PLAIN))
    assert log.to_dict("list") == {"column 2": list(TEMP), "column 3": list(HUM)}
    assert read_table(write_file(rows("{a},{b},hold"))).shape == (30, 3)


def test_numbers_as_names(write_file):
    assert list(read_log(write_file("time,101,205\n" + PLAIN))) == ["101", "205"]
    assert list(read_table(write_file("0,1\n" + rows("{a},{b}")))) == ["0", "1"]


def test_repeated_names_keep_both_columns(write_file):
    assert list(read_log(write_file("time,temp,temp\n" + PLAIN))) == ["temp", "temp (2)"]
    grouped = write_file(",Hall,Attic\ntime,temp,temp\n" + PLAIN)
    assert list(read_log(grouped)) == ["Hall temp", "Attic temp"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("load\n1,5\n2,5\n", {"load": [1.5, 2.5]}),
        ("mode\nheat on\ncool on\n", {"mode": ["heat on", "cool on"]}),
        ("a,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("a,b\n1,2\n   \n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("Report\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ("mode,x\nmin,1\nlow,2\nmax,3\n", {"mode": ["min", "low", "max"], "x": [1, 2, 3]}),
        ('note,x\n"two\nlines",1\n"a, b",2\n', {"note": ["two lines", "a, b"], "x": [1, 2]}),
        ("s,x\nhold,\n-1,2\n+1,3\nhold,\n", {"s": ["hold", "-1", "+1", "hold"], "x": [0, 2, 3, 0]}),
        ("x,s\nn/a,up\n1,up\n2,down\n3,up\n", {"x": [0, 1, 2, 3], "s": ["up", "up", "down", "up"]}),
        ("tag,x\n#1,1\n#2,2\n", {"tag": ["#1", "#2"], "x": [1, 2]}),
        ("x,y\n#N/A,1\n2,2\n#N/A,3\n", {"x": [0, 2, 0], "y": [1, 2, 3]}),
        ("x,y\nn/a,n/a\n2,2\nn/a,n/a\n", {"x": [0, 2, 0], "y": [0, 2, 0]}),
    ],
)
def test_small_tables(write_file, text, expected):
    table = read_table(write_file(text))
    assert {n: [0 if pd.isna(v) else v for v in c] for n, c in table.items()} == expected


def test_sensors_with_times_of_their_own(write_file):
    text = "when,what,x\n" + rows("{t:%F %H:%M}:01,temp,{a}\n{t:%F %H:%M}:02,hum,{b}")
    assert read_log(write_file(text)).count().to_dict() == {"temp": 30, "hum": 30}


def test_a_column_of_times_for_each_sensor(write_file):
    text = "Time,temp,Time,hum\n" + rows("{t},{a},{t:%F %H:%M}:40,{b}") + ",,2024-03-15 00:00,7\n"
    log = read_log(write_file(text))
    assert list(log["temp"].dropna().index) == list(TIMES)
    assert list(log["hum"].dropna().index[:-1]) == list(TIMES + pd.Timedelta("40s"))


def test_workbook_with_typed_cells(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active["A1"] = "Notes"
    sheet = book.create_sheet("Data")
    sheet.append([None, "Date", "Time", "temp", "open", "power"])
    for n, time in enumerate(TIMES):
        sheet.append(
            [None, time.date(), time.time(), 1.125 + n if n else "#DIV/0!", n > 3, "1.499,5"]
        )
    book.save(tmp_path / "log.xlsx")
    log = read_log(tmp_path / "log.xlsx")
    assert list(log.index) == list(TIMES)
    np.testing.assert_equal(log.iloc[[0, 4]].to_numpy(), [[np.nan, 0, 1499.5], [5.125, 1, 1499.5]])


def test_a_mode_is_no_sensor_name(write_file):
    lines = (f"{t},{a},{'heat' if a < 24 else 'idle'}\n" for t, a in zip(TIMES, TEMP, strict=True))
    log = read_log(write_file("time,value,mode\n" + "".join(lines)))
    assert list(log) == ["value", "mode"]
    assert list(log["mode"].cat.categories) == ["heat", "idle"]


def test_export_of_one_sensor_names_it(write_file):
    log = read_log(write_file("entity_id,state,last_changed\n" + rows("sensor.hall,{a},{t}")))
    assert log.attrs["held"] == list(log) == ["sensor.hall"]


@pytest.mark.parametrize(
    ("column", "one", "other"), [("room", "hall", "attic"), ("Raum", "1", "2")]
)
def test_rooms(write_file, column, one, other):
    text = rows(f"{{t}},{one},{{a}},{{b}}\n{{t}},{other},{{b}},{{a}}")
    path = write_file(f"time,{column},temp,hum\n{text}")
    log = read_log(path)
    assert list(log) == [f"{room} {name}" for room in (one, other) for name in ("temp", "hum")]
    logs, _ = read_logs_by(path, column.upper())
    assert {room: list(log["temp"]) for room, log in logs.items()} == {
        one: list(TEMP),
        other: list(HUM),
    }


def test_rooms_in_a_long_layout(write_file):
    text = rows("{t},hall,temp,{a}\n{t},hall,hum,{b}\n{t},attic,temp,{b}")
    path = write_file("time,place,sensor,value\n" + text)
    logs, _ = read_logs_by(path, "place")
    assert {room: list(log) for room, log in logs.items()} == {
        "hall": ["temp", "hum"],
        "attic": ["temp"],
    }
    assert list(read_log(path)) == ["temp hall", "hum hall", "temp attic"]


def test_short_rows_are_reported(write_file):
    report = read_log(write_file("time,temp,hum\n" + PLAIN + "2024-03-14 06:00:00,2\n")).attrs[
        "report"
    ]
    assert any("1 row with fewer cells than the header, the first on line 32" in r for r in report)


@pytest.mark.parametrize("threads", [1, 3])
def test_large_file_is_read_in_pieces(write_file, set_threads, threads):
    set_threads(threads)
    size = 120_000
    lines = [f'{n},"say ""{n % 7}""\nplease",{n % 2},2024-01-13 10:00\n' for n in range(size)]
    lines[-1] = f"{size - 1},é,on,2024-01-13 10:00:30.123456\n"
    table = read_table(write_file("n,note,state,time\n" + "".join(lines)))
    assert (table["n"] == np.arange(size)).all()
    assert (table["state"] == np.arange(size) % 2).all()
    assert list(table["note"][[8, size - 1]]) == ['say "1" please', "é"]
    assert table["time"].iloc[-1] == pd.Timestamp("2024-01-13 10:00:30.123456")


@pytest.mark.parametrize(
    ("header", "first", "second", "names"),
    [
        ("unit,reading", "AHU-1", "AHU-2", ["AHU-1", "AHU-2"]),
        ("sensor,unit,value", "hall,°C", "hall,%", ["hall °C", "hall %"]),
        ("unit,kind,value", "°C,temp", "%,hum", ["temp", "hum"]),
    ],
)
def test_a_unit_is_a_key_only_where_nothing_else_is(write_file, header, first, second, names):
    cells = zip(TIMES, TEMP, HUM, strict=True)
    body = "".join(f"{t},{first},{temp}\n{t},{second},{hum}\n" for t, temp, hum in cells)
    log = read_log(write_file(f"time,{header}\n{body}"))
    assert log.to_dict("list") == dict(zip(names, [list(TEMP), list(HUM)], strict=True))
