"""Each file in cases/misread stands for a way in which real exports can be read wrongly."""

import io
import re
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest

from tinyml import read_log, read_table
from tinyml.readings.names import find_column
from tinyml.readings.report import ReadingWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def misread(cases_dir):
    return cases_dir / "misread"


def hours(first, size):
    return list(pd.date_range(first, periods=size, freq="h"))


@pytest.mark.parametrize(
    ("name", "options", "first", "size", "warning"),
    [
        ("swapped-date-cells.xlsx", {}, "2023-06-10", 120, "swapped back 72 rows"),
        ("swapped-date-cells.xlsx", {"time_format": "%m/%d/%Y"}, "2023-06-10", 120, "swapped"),
        ("zip-times-differ.xlsx", {}, "2023-06-10", 48, None),
        ("unknown-am-pm.csv", {}, "2023-02-14", 96, "'ODP.' for PM"),
        ("no-year-24h.csv", {"year": 2023}, "2023-02-14 01:00", 96, None),
        ("elapsed-seconds.csv", {"start": "2023-01-01"}, "2023-01-11", 96, None),
    ],
)
def test_hourly_rows(misread, recwarn, name, options, first, size, warning):
    assert list(read_log(misread / name, **options).index) == hours(first, size)
    assert [warning in str(each.message) for each in recwarn] == [True] * bool(warning)


def test_serials_from_1904(misread):
    assert read_log(misread / "serials-from-1904.xlsx").index[0] == pd.Timestamp("2026-01-13")


def test_zone_in_header(misread):
    log = read_log(misread / "zone-in-header.csv", timezone="UTC")
    assert log.index[0] == pd.Timestamp("2026-01-13 05:00Z")


@pytest.mark.parametrize(
    ("name", "option"), [("no-year-24h.csv", "year"), ("elapsed-seconds.csv", "start")]
)
def test_the_missing_option_is_named(misread, name, option):
    with pytest.raises(ValueError, match=rf"--{option} \({option}= in Python\)"):
        read_log(misread / name)
    assert len(read_table(misread / name)) == 96


@pytest.mark.parametrize(
    ("name", "column", "row", "value", "unit"),
    [
        ("thousands-suffix.csv", "co2", 5, 1010, None),
        ("watts-and-kilowatts.csv", "power", 5, 1010, "W"),
        ("humidity-unit.csv", "humidity", 0, 50, "%"),
    ],
)
def test_units_in_cells(misread, name, column, row, value, unit):
    for frame in (read_log(misread / name), read_table(misread / name)):
        assert frame[column].iloc[row] == value
        assert frame[column].max() < 2 * frame[column].min()
        assert (frame.attrs["units"]["temp"], frame.attrs["units"].get(column)) == ("°C", unit)


def test_mixed_decimal_marks(misread):
    path = misread / "mixed-decimal-marks.csv"
    with pytest.raises(ValueError, match=r"'1\.250' could be 1250 or 1\.25"):
        read_log(path)
    with pytest.warns(ReadingWarning, match="mixes decimal marks"):
        assert read_log(path, decimal=".")["flow"].tolist() == [1.5, 1.25, 2.5]
    assert read_log(path, decimal=",")["flow"].tolist() == [1.5, 1250, 2.5]


@pytest.mark.parametrize(
    ("name", "first_row"),
    [
        (
            "two-headers.csv",
            {"indoor hum": 50, "indoor temp": 20, "outdoor temp": 5, "outdoor wind": 12.5},
        ),
        ("second-header-is-wider.csv", {"temp home": 20, "temp weather": 5}),
        ("tag-sections.txt", {"attic": 20, "hall": 25}),
    ],
)
def test_several_tables(misread, name, first_row):
    log = read_log(misread / name)
    assert log.iloc[0].to_dict() == first_row
    assert log.count().tolist() == [12] * len(first_row)


def test_padded_columns(misread):
    log = read_log(misread / "padded-columns.txt")
    np.testing.assert_equal(log.iloc[:3].to_numpy(), [[50, 20], [np.nan, 20.1], [49.9, 20.3]])
    assert (list(log), log["temp"].count()) == (["hum", "temp"], 24)


def test_no_header_and_epoch_in_the_second_column(misread):
    table = read_table(misread / "no-header-epoch-ms.csv", warn=False)
    assert (table.shape, table.attrs["time"]) == ((80, 5), ["column 2"])
    assert table.iloc[0, 2:].tolist() == [1, 21.04, 44.34]
    assert len(read_log(misread / "no-header-epoch-ms.csv", warn=False)) == 80


def test_first_column_with_no_header_is_an_input(misread, cli):
    _, out, err = cli("classify", misread / "no-header-first-column.tsv", "--target", "column 4")
    assert "identifiers" not in err + out
    assert re.search(r"\b100(\.0)?%", out)


def test_header_of_numbers(misread):
    with pytest.warns(ReadingWarning, match="numbers on line 1 for the header"):
        table = read_table(misread / "header-of-numbers.tsv")
    assert (len(table), table["5"].nunique()) == (90, 3)


def test_status_word_among_numbers(misread):
    with pytest.warns(ReadingWarning, match="25 cells .* 'Comm Fail'"):
        damper = read_log(misread / "status-word-in-numbers.csv")["damper"]
    assert (damper.dtype, damper.isna().sum()) == (float, 25)


def test_text_attribute_is_data(misread):
    log = read_log(misread / "thermostat-attributes.csv")
    assert list(log["climate.snug hvac_action"].cat.categories) == ["heating", "idle"]
    assert "sensor.yard hvac_action" not in log


def test_change_only_column_holds(misread):
    with pytest.warns(ReadingWarning, match="'valve' seems to be logged on change"):
        log = read_log(misread / "change-only-input.csv")
    assert log.attrs["held"] == ["valve"]
    assert (
        log["valve"].tolist()
        == pd.read_csv(misread / "change-only-input.csv")["valve"].ffill().tolist()
    )


def test_key_above_the_table(misread):
    log = read_log(misread / "key-above-table.csv")
    assert list(log) == ["WING.R12.TEMP", "WING.R12.VALVE"]
    assert log.attrs["aliases"] == {"Ch_1": "WING.R12.TEMP", "Ch_2": "WING.R12.VALVE"}
    assert read_table(misread / "key-above-table.csv", text=["ch_2"])["WING.R12.VALVE"][0] == "7"


def test_unit_after_a_comma(misread):
    log = read_log(misread / "unit-after-comma.csv")
    assert log.attrs["units"][find_column("Air", log)] == "°C"


def test_half_written_last_line(cases_dir):
    with pytest.warns(ReadingWarning, match="unfinished: '2023-02-20 00:00,1'"):
        log = read_log(cases_dir / "faults/cut-last-line.csv")
    assert log["snug"].iloc[-1] == 20.09


@pytest.mark.parametrize(
    "cell", [b'<c r="AU1048576"><v>1</v></c>', b'<c r="BZ1048576" s="0"/>'], ids=["value", "style"]
)
def test_workbook_with_one_far_cell(cases_dir, write_file, cell):
    path, packed = cases_dir / "logs/workbook.xlsx", io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(packed, "w") as copy:
        for name in source.namelist():
            part = re.sub(rb'(<dimension ref=")[^"]*', rb"\1A1:BZ1048576", source.read(name))
            row = b'<row r="1048576">' + cell + b"</row></sheetData>"
            copy.writestr(name, part.replace(b"</sheetData>", row))
    expected = read_log(path)
    tracemalloc.start()
    log = read_log(write_file(packed.getvalue()), warn=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert log.equals(expected)
    assert peak < 10e6
    assert any("far below" in line for line in log.attrs["report"]) == (b"<v>" in cell)


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("key-above-table.csv", ["--target", "Ch_1"], "WING.R12.TEMP"),
        ("unit-after-comma.csv", ["--target", "Air"], "Air, °C"),
        ("no-year-24h.csv", ["--target", "attic:air temperature", "--year", "2023"], "2023-02-18"),
        ("elapsed-seconds.csv", ["--target", "zone_k", "--start", "2023-01-01"], "2023-01-15"),
        ("change-only-input.csv", ["--target", "snug"], "logged on change"),
    ],
)
def test_forecast_command(misread, cli, name, arguments, shown):
    status, out, err = cli("forecast", misread / name, "--horizon", "2h", *arguments)
    assert (status, "too many gaps" in out + err) == (0, False), err
    assert shown in out + err


def test_workbook_with_a_note_beside_and_a_smaller_sheet(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [("time", "x"), *zip(hours("2024-01-13", 400), range(400), strict=True)]:
        book.active.append(row)
    book.active["XFD390"] = "checked"
    book.create_sheet("Other").append(["time", "y"])
    book["Other"].append(["2024-01-13 10:00", 7])
    book.save(tmp_path / "log.xlsx")
    with pytest.warns(ReadingWarning, match="not 'Other'; --sheet"):
        assert read_log(tmp_path / "log.xlsx")["x"].tolist() == list(range(400))
    assert read_log(tmp_path / "log.xlsx", sheet="Other")["y"].tolist() == [7]


@pytest.mark.parametrize(
    ("pattern", "quirk"),
    [
        (rb"<fill>.*?</fill>", b"<fill/>"),
        (rb'<color theme="1"', b'<color rgb="F00"'),
        (rb"<workbookView ", b'<workbookView WindowWidth="3" '),
        (rb"<selection ", b'<selection pane="topleft" '),
        (rb"(?<=>)20\d\d-[^<]*Z(?=<)", b"yesterday"),
        (rb'(?<=<c) r="\w+"', b""),
        (rb'(?<=<dimension ref=")[^"]*', b"A1"),
        (rb"schemas.openxmlformats.org/(spreadsheetml)/2006", rb"purl.oclc.org/ooxml/\1"),
    ],
)
def test_workbooks_as_other_programs_write_them(cases_dir, write_file, pattern, quirk):
    path, packed = cases_dir / "logs/workbook.xlsx", io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(packed, "w") as copy:
        parts = {name: re.subn(pattern, quirk, source.read(name)) for name in source.namelist()}
        for name, (part, _) in parts.items():
            copy.writestr(name, part)
    assert any(changes for _, changes in parts.values())
    assert read_log(write_file(packed.getvalue())).equals(read_log(path))
