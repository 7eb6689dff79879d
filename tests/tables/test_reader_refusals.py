import gzip
import io
import subprocess
import sys
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinyml import read_log, read_table

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
STRINGS_PART = (
    b'<Override PartName="/xl/strings.xml" ContentType="application/'
    b'vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"/>'
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n ,\n", "no rows"),
        (b"time,x\n", "no rows"),
        (b'{"time": 1}', "JSON"),
        (bytes(range(256)) * 9, "neither text"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "old .xls"),
        (b"PK\x03\x04 cut short", "not a readable .xlsx"),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-9], "damaged"),
        (b"time,x\n2024-01-01,19,8\n2024-01-02,19,9\n", "line 2 has more cells"),
        (b"a,b\n" + b"1,2\n" * 400 + b"1,2,3,4,5\n", "line 402 has 5 cells"),
        (b'a,b\n1,2\n3,"4\n5,6\n', "quote that opens on line 3"),
        (b"a," * 20_001 + b"\n1\n", "limit of 20,000 columns"),
        (b"a" * 2**21, "first lines are over the limit"),
        (gzip.compress(b"0" * 2**25), "unpacks to more than its limit of 16 MiB"),
        (
            b"a," * 9_999 + b"a\n" + (b"1," * 9_999 + b"1\n") * 60 + b"1\n" * 50_000,
            "400,000,000 cells",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(write_file, content, message):
    with pytest.raises(ValueError, match=rf"bad\.csv: .*({message})"):
        read_table(write_file(content, "bad.csv"))


def test_file_over_the_size_limit(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(ValueError, match="limit of 2 GiB"):
        read_table(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        (b'<row><c r="XFD1"><v>1</v></c></row>' * 9000, "unpacks to more than"),
        (b'<row><c t="s"><v>0</v></c></row>' * 9000, "unpacks to more than"),
        (b" " * 2**25, "unpacks to more than"),
    ],
    ids=["far column", "one long string", "padding"],
)
def test_workbook_that_would_exhaust_memory(cases_dir, write_file, addition, message):
    packed = io.BytesIO()
    with (
        zipfile.ZipFile(cases_dir / "logs/workbook.xlsx") as source,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as copy,
    ):
        for name in source.namelist():
            part = source.read(name).replace(b"</sheetData>", addition + b"</sheetData>")
            copy.writestr(name, part.replace(b"</Types>", STRINGS_PART + b"</Types>"))
        copy.writestr("xl/strings.xml", f'<sst xmlns="{MAIN}"><si><t>{"x" * 30_000}</t></si></sst>')
    with pytest.raises(ValueError, match=message):
        read_table(write_file(packed.getvalue()))


def test_bad_options(cases_dir):
    path = cases_dir / "logs/german.csv"
    for options, message in [
        ({"encoding": "utf-8"}, "--encoding"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"decimal": ";"}, "decimal must be"),
        ({"year": 24}, "year must be"),
        ({"start": "01/02/2024"}, "start must be"),
        ({"time": "Datun"}, "the nearest: 'Datum'"),
        ({"time": "Fenster"}, "'Fenster': 96 rows have only 4 different"),
        ({"time_format": "%Q"}, "%Q"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_log(path, **options)
    with pytest.raises(ValueError, match="no sheet is named 'Data'; there are 'Sheet1'"):
        read_log(cases_dir / "logs/workbook.xlsx", sheet="Data")
    with pytest.raises(ValueError, match="no file"):
        read_log([])
    for source in (3, io.StringIO("a\n1\n"), None):
        with pytest.raises(TypeError):
            read_log(source)


def test_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['pandas'] = None; import tinyml; tinyml.read_log"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install pandas openpyxl chardet tqdm" in result.stderr


CELLS = [
    "", " ", "time", "value", "sensor", "#", "# x", "a b", "on", "n/a", "Total", '"', "1", "-2.5",
    "3,5", "1e999", "2024-01-13 10:00", "2024-01-13 11:00Z", "01/02/24", "10:30", "1705017600", "é",
]  # fmt: skip


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=7), st.sampled_from(",;\t "))
def test_any_jumble_is_read_or_refused_by_name(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "jumble.csv"
    path.write_text("\n".join(separator.join(row) for row in rows), encoding="utf-8")
    for read in (read_table, read_log):
        try:
            assert len(read(path, warn=False))
        except ValueError as error:
            assert "jumble.csv" in str(error)


def test_advice_on_the_encoding_works(write_file):
    path = write_file("室温,x\n1,2\n".encode("cp932"))
    with pytest.raises(ValueError, match="--encoding"):
        read_table(path, encoding="utf-8")
    assert list(read_table(path, encoding="cp932")) == ["室温", "x"]


def test_a_letter_far_down_decides_the_encoding(write_file):
    path = write_file(("x,room\n" + "1,hall\n" * 50_000 + "2,Küche\n").encode("cp1252"))
    assert read_table(path)["room"].iloc[-1] == "Küche"


@pytest.mark.parametrize("row", range(330, 336))
def test_a_long_row_is_refused_wherever_a_piece_starts(write_file, monkeypatch, row):
    monkeypatch.setattr("tinyml.tables.parsing._PIECE_A_COLUMN", 1)
    monkeypatch.setattr("tinyml.tables.parsing._PIECE", 4 * 332)
    lines = ["1,2,,,5" if number == row else "1,2" for number in range(700)]
    with pytest.raises(ValueError, match=f"line {row + 2} has 5 cells"):
        read_table(write_file("\n".join(["a,b", *lines, ""])))
