"""Each file in cases/logs holds the rows of clean.csv, and public data reads with no options."""

import gzip
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from tinyml import read_log, read_table
from tinyml.readings.report import ReadingWarning


@pytest.fixture
def logs(cases_dir):
    return cases_dir / "logs"


@pytest.fixture
def clean(logs):
    return pd.read_csv(logs / "clean.csv", index_col=0, parse_dates=True)


def assert_same(log, clean):
    index = log.index if log.index.tz is None else log.index.tz_convert(None)
    assert list(index) == list(clean.index)
    np.testing.assert_array_equal(log.iloc[:, :5].to_numpy(), clean.to_numpy())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "first", "zone"),
    [
        ("clean.csv", "indoor", "None"),
        ("newest-first.csv", "INDOOR", "None"),
        ("german.csv", "Innen [°C]", "None"),
        ("chinese.csv", "室内温度", "None"),
        ("thermostat-report.csv", "Current Temp (C)", "None"),
        ("logger-title-row.csv", "Temp, °C (S/N: 1)", "None"),
        ("weather-station.csv", "Indoor", "UTC"),
        ("excel-unicode.txt", "indoor", "None"),
        ("workbook.xlsx", "indoor", "None"),
        ("influxdb.csv", "indoor", "UTC"),
        ("grafana.csv", "indoor", "UTC+01:00"),
    ],
)
def test_same_readings(logs, clean, write_file, name, first, zone):
    for path in (logs / name, write_file(gzip.compress((logs / name).read_bytes()))):
        with pytest.warns(match="events in 'End Of File'") if "logger" in name else nullcontext():
            log = read_log(path)
        assert_same(log, clean)
        assert (log.columns[0], str(log.index.tz)) == (first, zone)
        assert log.shape[1] == 5 + (name == "thermostat-report.csv")
        assert log.attrs["held"] == []


def test_changes_hold_until_the_next_row(logs, clean):
    log = read_log(logs / "home-assistant.csv")
    assert log.attrs["held"] == list(log.columns)
    gap = log["sensor.outdoor"].isna()
    assert list(log.index[gap].strftime("%H:%M:%S.%f")) == ["15:05:00.120000", "15:06:00.480000"]
    assert_same(log[~gap], clean)


def test_stray_row_is_reported_and_left_out(logs, clean):
    with pytest.warns(ReadingWarning, match="1 row .* 1970-01-01 00:00:07"):
        assert_same(read_log(logs / "stray-1970.csv"), clean)


def test_autumn_clock_change(logs, clean):
    path = logs / "autumn-clock-change.csv"
    for zone in (None, "Asia/Tokyo"):
        with pytest.raises(ValueError, match=r"2024-10-27 02:00 comes twice.*--timezone"):
            read_log(path, timezone=zone)
    log = read_log(path, timezone="Europe/Berlin")
    assert set(log.index[1:] - log.index[:-1]) == {pd.Timedelta("30min")}
    np.testing.assert_array_equal(log.to_numpy(), clean.to_numpy())


@pytest.mark.parametrize("read", [read_log, read_table])
def test_ambiguous_date_gives_both_readings(logs, read):
    with pytest.raises(ValueError, match=r"1 February 2024.*%d/%m/%Y.*2 January 2024.*%m/%d/%Y"):
        read(logs / "ambiguous-date.csv")


@pytest.mark.parametrize(
    ("time_format", "month"), [("%d/%m/%Y", 2), ("%m/%d/%Y", 1), ("%d/%m/%Y %H:%M", 2)]
)
def test_time_format_settles_it(logs, time_format, month):
    log = read_log(logs / "ambiguous-date.csv", time_format=time_format)
    assert (len(log), set(log.index.month)) == (48, {month})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "time_format", "settings"),
    [
        ("ett/ETTh1.csv", "ISO8601", {}),
        ("robod/combined_Room1.csv", "%Y-%m-%d %H:%M %z", {}),
        ("chiller-energy/HVAC Energy Data.csv", "%m/%d/%Y %H:%M", {}),
        ("building-trends/S-7_OA-T.csv", "%m/%d/%Y %H:%M", {}),
        ("traffic-keras/train.csv", "%d/%m/%Y %H:%M", {}),
        ("traffic-keras/test.csv", "%d/%m/%Y %H:%M", {}),
        ("occupancy/datatest.txt", "ISO8601", {}),
        ("occupancy/datatest2.txt", "ISO8601", {}),
        ("occupancy/datatraining.txt", "ISO8601", {}),
        ("room-occupancy/Occupancy_Estimation.csv", "%Y/%m/%d %H:%M:%S", {}),
        ("sml2010/NEW-DATA-1.T15.txt", "%d/%m/%Y %H:%M", {"sep": " ", "comment": "#"}),
        ("sml2010/NEW-DATA-2.T15.txt", "%d/%m/%Y %H:%M", {"sep": " ", "comment": "#"}),
    ],
)
def test_public_logs_match_pandas_told_the_format(data_dir, name, time_format, settings):
    expected = pd.read_csv(data_dir / name, header=None if settings else 0, **settings)
    texts = expected.select_dtypes(exclude="number")
    times = pd.to_datetime([" ".join(row) for row in texts.to_numpy()], format=time_format)
    log = read_log(data_dir / name)
    assert (log.index == times).all()
    np.testing.assert_array_equal(log.to_numpy(), expected.select_dtypes("number").to_numpy())


@pytest.mark.parametrize(
    "name", ["dry-bean/Dry_Bean_Dataset.csv", "letter/letter-recognition.data"]
)
def test_public_tables_match_pandas(data_dir, name):
    table, expected = read_table(data_dir / name), pd.read_csv(data_dir / name)
    assert list(table.columns) == list(expected.columns)
    assert (table.to_numpy() == expected.to_numpy()).all()


def test_public_file_for_each_point(data_dir):
    with pytest.warns(ReadingWarning, match="S-7_OA-T.csv: times with no zone take"):
        log = read_log(sorted((data_dir / "building-trends").iterdir()))
    assert log.count().to_dict() == {"S-7_OA-T": 8640, "S-7_ZN-T": 8640, "S-7_OCC-C": 8839}
    assert log.attrs["held"] == ["S-7_OCC-C"]  # Its 196 rows are the changes of a timetable.
    assert log.loc[pd.Timestamp("2022-05-07 12:15-05:00")].tolist()[:2] == [69, 72.6]
