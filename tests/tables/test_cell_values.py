import io

import numpy as np
import pandas as pd
import pytest

from tinyml import read_table
from tinyml.readings.names import find_column
from tinyml.readings.report import ReadingWarning
from tinyml.tables.writing import write_csv

NAN = np.nan


@pytest.fixture
def column(write_file):
    def read(cells, **options):
        text = "".join(f"{n};{cell}\n" for n, cell in enumerate(cells))
        return read_table(write_file("n;x\n" + text), **options)["x"]

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "-2,25", "3"], [1.5, -2.25, 3]),
        (["1.234,5", "12,5"], [1234.5, 12.5]),
        (["1,234.5", "2,000", "7"], [1234.5, 2000, 7]),
        (["1 234,5", "1'000"], [1234.5, 1000]),
        (["−1.5", "(2.5)", "3.5-", "+4", "１２"], [-1.5, -2.5, -3.5, 4, 12]),
        (["1.125", "2.250"], [1.125, 2.25]),
        (["21.5°C", "22 °C"], [21.5, 22]),
        (["On", "OFF", "unavailable", "1"], [1, 0, NAN, 1]),
        (["TRUE", "FALSE", ""], [1, 0, NAN]),
        (["1.5", "#VALUE!", "#DIV/0!", "N/A", "--", "None", "####", "2"], [1.5, *[NAN] * 6, 2]),
        (["-999", "-1200", "50"], [-999, -1200, 50]),
    ],
)
def test_numbers(column, cells, expected):
    np.testing.assert_array_equal(column(cells), expected)


@pytest.mark.parametrize(
    ("cells", "expected", "warning"),
    [
        (["1.5", "2.5", "about 3", "4.5"], [1.5, 2.5, NAN, 4.5], "1 cell .* 'about 3'"),
        (["1.5", "-9999", "inf"], [1.5, NAN, NAN], "2 cells with -9999, inf"),
        (["985", "990", "1.020", "1.499"], [985, 990, 1020, 1499], "separates thousands"),
        (["-1", "hold", "+0.5", "-1"], ["-1", "hold", "+0.5", "-1"], "read as text"),
        (["900 W", "12 %"], ["900 W", "12 %"], "mixes the units"),
    ],
)
def test_nothing_is_retyped_without_a_word(column, cells, expected, warning):
    with pytest.warns(ReadingWarning, match=warning):
        np.testing.assert_equal(column(cells).tolist(), expected)


def test_decimal_commas_that_start_late(column):
    assert column(["1"] * 400 + ["1.500", "982,5"]).tolist()[-2:] == [1500, 982.5]


def test_comma_that_could_be_either(column):
    with pytest.raises(ValueError, match=r"'1,250' could be 1250 or 1.25; .*--decimal"):
        column(["1,250", "2,500"])
    assert column(["1,250", "2,500"], decimal=",").tolist() == [1.25, 2.5]
    assert column(["1,250", "2,500"], decimal=".").tolist() == [1250, 2500]


def test_categories(column):
    found = column(["heat", " Heat", "heat", "off", "none", "n/a"])
    np.testing.assert_equal(found.tolist(), ["heat", "heat", "heat", "off", "none", NAN])


def test_text_stays_as_typed(column):
    assert column(["+0.50", "-1", "007"], text=["X"]).tolist() == ["+0.50", "-1", "007"]


def test_names_match_loosely_and_misspelt_ones_get_the_nearest():
    names = ["Indoor Temp (°C)", "ac_power", "Temp (in)", "Temp (out)"]
    assert find_column("indoor_temp", names) == "Indoor Temp (°C)"
    assert find_column("AC Power", names) == "ac_power"
    with pytest.raises(ValueError, match=r"'ac_powr'; the nearest: 'ac_power'$"):
        find_column("ac_powr", names)
    with pytest.raises(ValueError, match=r"the nearest: 'Temp \(in\)', 'Temp \(out\)'"):
        find_column("temp", names)


def test_written_text_is_no_formula():
    kept = ["-1", "+0.5", "-0,5", "+1 °C", "-", "hold", "$x$"]
    guarded = ["=1+1", "+1+1", "-A1", "@SUM(A1)", "\t=1", "-1+cmd|x"]
    out = io.StringIO()
    write_csv(pd.DataFrame({"=name": kept + guarded, "p": -0.25}), out)
    written = pd.read_csv(io.StringIO(out.getvalue()), dtype=str)
    assert written["'=name"].tolist() == kept + ["'" + cell for cell in guarded]
    assert set(written["p"]) == {"-0.25"}


def test_written_text_cannot_steer_a_terminal():
    out = io.StringIO()
    write_csv(pd.DataFrame({"a\x9b2J": ["\x1b[31mred", "two\nlines\t开\u200d"]}), out)
    assert out.getvalue() == 'a\ufffd2J\n\ufffd[31mred\n"two\nlines\t开\u200d"\n'
