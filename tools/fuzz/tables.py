"""`read_table` and `read_log`. The first byte picks the reader and its options."""

import io
import re
import zipfile

import numpy as np

import tinyml
from tools.fuzz.verdict import ROOT, as_file

RAW_SHARE, MOST_BYTES = 0.35, 8192
CELLS = """|"|""|#|-|0|-1|1e400|1e308|99999999999999999999|1,5|1.234,5|21 °C|5%|²|٣|nan|inf|on|off|\
time|date|value|state|unit|name|year|month|day|hour|timezone|Europe/Berlin|UTC+25|24:00|23:59:60|\
1:00 PM|0000-00-00|0001-01-01 00:00|9999-12-31 23:59:59-12:00|2262-04-12|1677-09-21|29/02/2023|\
2024-03-31 02:30|2024-10-27 02:30|2024-01-01T00:00:00.123456789012Z|2024-01-01 00:00+99:99|\
1 Jan 24|Mon Jan 1 00:00:00 CET 2024|20240101|1700000000|1700000000000000000|45292.5|\
1.01 K|2 kW|68 °F|1.5 NTU|02/29 24:00|01:00 odp.|----|tags: room=a|\
Time (EST/EDT)|2024-12-06""".split("|")  # noqa: SIM905
OPTIONS = [
    {},
    {"year": 2023},
    {"start": "2024-01-31 08:00"},
    {"timezone": "Europe/Berlin"},
    {"timezone": "America/Sao_Paulo", "time_format": "%d/%m/%Y"},
    {"time": "time"},
    {"time": "time", "time_format": "%Y-%m-%d %H:%M:%S"},
    {"decimal": ","},
]


def seeds():
    paths = [
        *ROOT.glob("tests/cases/logs/*"),
        *ROOT.glob("tests/cases/misread/*"),
        *ROOT.glob("examples/*.csv"),
    ]
    texts = [path.read_bytes() for path in sorted(paths)]
    texts += [
        b"year,month,day,hour,t\n2024,1,1,0,5\n2024,1,1,1,6\n2024,1,1,2,7\n",
        b"time,a,time,b\n1700000000,1,1700000030,2\n1700000060,3,1700000090,4\n",
        b"time name value unit\n45292.5 a 1 C\n45292.5 b on -\n45292.6 a 3 C\n45292.6 b off -\n",
    ]
    for text in texts:
        if not text.startswith(b"PK"):
            text = b"".join(text.splitlines(keepends=True)[:24]) + b"\0" * text.startswith(b"\xff")
        yield from (bytes([options]) + text for options in (0, 1))


def mutate(data, rng):
    options, text = data[:1] if rng.random() < 0.8 else rng.randbytes(1), data[1:]
    if text.startswith(b"PK"):
        return options + mutate_workbook(text, rng)
    rows = [re.split(rb"([,;\t])", line) for line in text.split(b"\n")]
    row = rng.choice(rows)
    at, cell = rng.randrange(0, len(row), 2), rng.choice(CELLS).encode()
    match rng.randrange(7):
        case 0:
            rows.insert(rng.randrange(len(rows)), row)
        case 1:
            start = rng.randrange(len(rows))
            del rows[start : start + rng.choice([1, 3, 20])]
        case 2:
            for other in rows[1:]:
                other[at : at + 1] = [cell]
        case 3:
            for other in rows:
                other[at : at + 2] = other[at : at + 2] * (cell > b"2") * 2
        case 4:
            rows[0][at : at + 1] = [cell]
        case _:
            row[at] = cell
    return options + b"\n".join(map(b"".join, rows))


def mutate_workbook(data, rng):
    """Change one value or attribute, behind valid checksums."""
    out = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w", 8) as new:
            chosen = rng.choice([name for name in old.namelist() if name.startswith("xl/w")])
            for name in old.namelist():
                part = old.read(name)
                if name == chosen:
                    start, end = rng.choice(
                        [*re.finditer(rb'(?<=[>"])[\w.]+(?=[<"])', part)]
                    ).span()
                    word = rng.choice([*CELLS, "XFD1048576", "A1", "s", "b", "e", "d"])
                    part = part[:start] + word.encode() + part[end:]
                new.writestr(name, part)
    except Exception:  # A raw mutation has broken it already.
        return data
    return out.getvalue()


def check(data):
    choice = (data or b"\0")[0]
    options = OPTIONS[choice >> 1 & 7]
    with as_file(data[1:], "log.csv") as path:
        table = (tinyml.read_log if choice & 1 else tinyml.read_table)(path, **options)
    assert table.columns.is_unique and table.size
    assert not np.isinf(table.select_dtypes("number").to_numpy(float)).any()
    if choice & 1:
        assert table.index.is_monotonic_increasing and table.index.is_unique
        assert not table.index.hasnans
