"""Times must make sense as a series, and the advice in each refusal must work."""

import re
import shlex
import warnings

import pandas as pd
import pytest

from tinyml import read_log
from tinyml.readings.report import ReadingWarning

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.readings.report.ReadingWarning")


def hours(first, size=96, **settings):
    return pd.date_range(first, periods=size, freq="h", **settings)


def log_text(cells, header="time"):
    return f"{header},x\n" + "".join(f"{cell},{n}.5\n" for n, cell in enumerate(cells))


def assert_times(log, times):
    assert list(log.index) == list(times)
    assert log["x"].tolist() == [n + 0.5 for n in range(len(times))]


def swapped(times):
    return [t.replace(month=t.day, day=t.month) if t.day <= 12 else t for t in times]


@pytest.fixture
def workbook(tmp_path):
    def write(times):
        book = pytest.importorskip("openpyxl").Workbook()
        for row in [("time", "x"), *((time, n + 0.5) for n, time in enumerate(times))]:
            book.active.append(row)
        book.save(tmp_path / "log.xlsx")
        return tmp_path / "log.xlsx"

    return write


@pytest.mark.parametrize("first", ["2023-06-10", "2023-01-30", "2023-12-12", "2022-12-30"])
def test_swapped_days_and_months(write_file, first):
    assert_times(read_log(write_file(log_text(swapped(hours(first))))), hours(first))


def test_real_gaps_are_not_swapped(write_file):
    for days in (["01-05", "02-05", "03-05"], ["03-04", "04-13"], ["01-05", "02-05", "02-20"]):
        times = [time for day in days for time in hours(f"2023-{day}", 24)]
        assert_times(read_log(write_file(log_text(times))), times)
    months = pd.date_range("2023-01-01", periods=12, freq="MS")
    assert_times(read_log(write_file(log_text(months.date))), months)


def test_workbook_that_leaps_by_months_needs_an_option(workbook):
    path = workbook(swapped(hours("2023-06-02")))
    with pytest.raises(ValueError, match="leap by months") as refusal:
        read_log(path)
    swap, keep = re.findall("'(%.*?)'", str(refusal.value))
    assert_times(read_log(path, time_format=swap), hours("2023-06-02"))
    assert_times(read_log(path, time_format=keep), swapped(hours("2023-06-02")))


@pytest.mark.parametrize(("am", "pm"), [("fm", "em"), ("π.μ.", "μ.μ."), ("ص", "م"), ("du.", "de.")])
def test_unknown_words_for_the_halves_of_a_day(write_file, am, pm):
    times = hours("2023-02-14 09:00", 8)
    cells = [f"{t:%d.%m.%Y %I:%M} {pm if t.hour >= 12 else am}" for t in times]
    assert_times(read_log(write_file(log_text(cells))), times)


@pytest.mark.parametrize("midnight", ["24:00", "00:00"])
def test_midnight_under_the_day_that_it_ends(write_file, midnight):
    times = hours("2023-02-14 01:00")
    cells = [f"{t - pd.Timedelta('1h'):%F} {f'{t:%H:%M}' if t.hour else midnight}" for t in times]
    assert_times(read_log(write_file(log_text(cells))), times)


@pytest.mark.parametrize(
    ("header", "form", "time_format"),
    [
        ("time", "%m/%d  %H:%M:%S", None),
        ("time", "%b %d %H:%M:%S", None),
        ("time", "%d.%m. %H:%M", None),
        ("date,time", "%m/%d,%H:%M", None),
        ("month,day,hour", "%m,%d,%H", None),
        ("time", "%d/%m %H:%M", "%d/%m"),
        ("time", "%Hh %d|%m", "%Hh %d|%m"),
    ],
)
@pytest.mark.parametrize("first", ["2023-12-30", "2024-02-27", "2023-02-27"])
def test_year(write_file, header, form, time_format, first):
    path = write_file(log_text(hours(first).strftime(form), header))
    with pytest.raises(ValueError, match="--year"):
        read_log(path, time_format=time_format)
    assert_times(read_log(path, year=int(first[:4]), time_format=time_format), hours(first))


def test_year_without_the_leap_day(write_file):
    with pytest.raises(ValueError, match="29 February, but 2023 has none"):
        read_log(write_file(log_text(hours("2024-02-28").strftime("%m/%d %H:%M"))), year=2023)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("time", range(0, 96 * 3600, 3600)),
        ("Time (min)", range(0, 96 * 60, 60)),
        ("elapsed_ms", range(0, 96 * 3600_000, 3600_000)),
        ("Hours", range(96)),
        ("time", hours("2024-01-01 08:00").strftime("%H:%M")),
        ("elapsed", hours("2024-01-01").strftime("%H:%M:%S")),
    ],
)
@pytest.mark.parametrize("start", ["2024-01-31 08:00", "2024-01-31T08:00+01:00"])
def test_start(write_file, header, cells, start):
    path = write_file(log_text(cells, header))
    with pytest.raises(ValueError, match="--start"):
        read_log(path)
    assert_times(read_log(path, start=start), hours(start))


def test_seconds_that_look_like_day_numbers(write_file):
    path = write_file(log_text(range(36000, 42000, 60)))
    with pytest.raises(ValueError, match="--start"):
        read_log(path)
    assert read_log(path, start="2024-01-31").index[0] == pd.Timestamp("2024-01-31 10:00")


def test_year_and_start_leave_written_dates_alone(write_file):
    path = write_file(log_text(hours("2024-01-31")))
    assert_times(read_log(path, year=2020, start="2020-01-01"), hours("2024-01-31"))


@pytest.mark.parametrize(
    ("header", "clock", "given"),
    [
        ("Time (CET)", "Etc/GMT-1", "UTC"),
        ("Time (CET/CEST)", "Europe/Berlin", "UTC"),
        ("Time [EST/EDT]", "America/New_York", "Europe/Berlin"),
        ("time_utc", "UTC", "Europe/Berlin"),
        ("Time (CST)", "Asia/Shanghai", "Asia/Shanghai"),
        ("Time (EST)", "Etc/GMT+5", "America/New_York"),
        ("Time (EST)", "America/New_York", "America/New_York"),
    ],
)
def test_zone_in_the_header(write_file, header, clock, given):
    times = hours("2024-10-26", 240, tz=clock)
    log = read_log(write_file(log_text(times.strftime("%F %T"), header)), timezone=given)
    assert_times(log, times)


@pytest.mark.parametrize(
    ("form", "size", "message"),
    [
        ("%F %I:%M", 96, "12-hour clock"),
        ("%F %I:%M", 18, "12-hour clock"),
        ("%F", 96, "96 rows have only 4 different times"),
    ],
)
def test_times_that_would_lose_rows_are_refused(write_file, form, size, message):
    with pytest.raises(ValueError, match=message):
        read_log(write_file(log_text(hours("2023-02-14", size).strftime(form))))


def test_a_coarse_clock_is_only_a_warning(write_file):
    cells = pd.date_range("2024-01-13", periods=600, freq="10s").strftime("%F %H:%M")
    with pytest.warns(ReadingWarning, match="500 conflicts"):
        assert len(read_log(write_file(log_text(cells)))) == 100


def test_a_column_for_each_time_of_day(write_file):
    times = hours("2023-02-14")
    days = pd.Series([n + 0.5 for n in range(96)], [times.date, times.strftime("%H:%M")]).unstack()
    assert_times(
        read_log(write_file(days.to_csv(index_label="Date"))).set_axis(["x"], axis=1), times
    )


@pytest.mark.parametrize(
    ("header", "form", "advice", "options"),
    [
        ("date,HE", "%F,%H", "--time", {"time": "HE"}),
        ("date,Std", "%F,%H%M", "--time", {"time": "Std"}),
        ("date,Std", "%F,%H.%M", "--time", {"time": "Std"}),
        ("date,at", "%F,kl %H:%M", "--time-format", {"time_format": "%Y-%m-%d kl %H:%M"}),
        ("date,at", "%F,%Hh%M", "--time-format", {"time_format": "%Y-%m-%d %Hh%M"}),
        ("at", "%Y+%j+%H", "--time-format", {"time": "at", "time_format": "%Y+%j+%H"}),
    ],
)
def test_clocks_never_become_sensors(write_file, header, form, advice, options):
    path = write_file(log_text(hours("2023-02-14").strftime(form), header))
    with pytest.raises(ValueError, match=advice):
        read_log(path)
    assert_times(read_log(path, **options), hours("2023-02-14"))


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d-%m-%y", "%d %m %Y", "%d/%m"])
def test_each_format_that_an_error_offers_gives_the_date_beside_it(write_file, form):
    path = write_file(log_text(hours("2024-02-01", 12).strftime(form + " %H:%M")))
    with pytest.raises(ValueError, match="could be") as refusal:
        read_log(path, year=2024)
    offers = re.findall(r"(\d+ [A-Z]\w+)[^,]* --time-format ([^,]+)", str(refusal.value))
    assert len(offers) >= 2
    for day, typed in offers:
        (time_format,) = shlex.split(typed)
        first = read_log(path, year=2024, time_format=time_format).index[0]
        assert f"{first.day} {first:%B}" == day


def test_day_numbers_above_written_dates_are_no_preamble(write_file):
    cells = [*(45087 + hour / 24 for hour in range(72)), *hours("2023-06-13", 48)]
    with pytest.raises(ValueError, match="cannot read"):
        read_log(write_file(log_text(cells)))


SPRING = hours("2024-03-30", tz="Etc/GMT-1")
AUTUMN = hours("2024-10-26", tz="Europe/Berlin")
INDIAN = hours("2024-03-30", tz="Asia/Kolkata")


@pytest.mark.parametrize(
    ("header", "times", "form", "tried", "advice", "zone"),
    [
        ("time", SPRING, "%F %T", "Europe/Berlin", "--timezone UTC+01:00", "UTC+01:00"),
        ("Time (Europe/Berlin)", SPRING, "%F %T", "CET", "--timezone UTC+01:00", "UTC+01:00"),
        ("time", AUTUMN, "%F %T", None, "as in Europe/Berlin", "Europe/Berlin"),
        ("Time (GMT+1)", AUTUMN, "%F %T", None, "as in Europe/Berlin", "Europe/Berlin"),
        ("time", INDIAN, "%F %T IST", None, "give --timezone", "Asia/Kolkata"),
        ("time", SPRING, "%F %H:%M Uhr", None, "give --timezone", "UTC+01:00"),
    ],
)
def test_advice_on_zones_works(write_file, header, times, form, tried, advice, zone):
    path = write_file(log_text(times.strftime(form), header))
    refused = pytest.raises((ValueError, ReadingWarning), match=re.escape(advice))
    with refused, warnings.catch_warnings(action="error"):
        read_log(path, timezone=tried)
    assert_times(read_log(path, timezone=zone), times)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("year,doy,hour", "%Y,%j,%H"),
        ("Year,Day,Time", "%Y,%j,%H%M"),
        ("Year,Julian Day,Time", "%Y,%j,%H:%M"),
        ("Date,Time,AM/PM", "%Y-%m-%d,%I:%M,%p"),
        ("Time,Half", "%Y-%m-%d %I:%M,%p"),
        ("Year,Month,Day,Hour,AMPM", "%Y,%m,%d,%I,%p"),
        ("Time,Half", "%Y-%m-%d %H:%M,%p"),
    ],
)
def test_times_in_several_columns(write_file, header, form):
    times = hours("2024-12-30")  # Through day 366.
    log = read_log(write_file(log_text(times.strftime(form), header)))
    assert_times(log, times)
    assert list(log) == ["x"]


def test_numbers_that_are_not_since_1970(write_file):
    times = hours("2024-03-01")
    path = write_file(log_text(times.strftime("%y%m%d%H%M")))
    with pytest.raises(ValueError, match="--time-format"):
        read_log(path)
    assert_times(read_log(path, time_format="%y%m%d%H%M"), times)

    path = write_file(log_text((times - pd.Timestamp("2001-01-01")).total_seconds()))
    with pytest.warns(ReadingWarning, match="--start, as in '2001-01-01 00:00Z'"):
        read_log(path)
    assert_times(read_log(path, start="2001-01-01 00:00Z"), times.tz_localize("UTC"))


def test_periods_with_spaces_are_named_as_the_cause(write_file):
    cells = hours("2024-03-01").strftime("%Y-%m-%d,%H:00 - %H:59")
    with pytest.raises(ValueError, match="is a period"):
        read_log(write_file(log_text(cells, "date,time")))


@pytest.mark.parametrize("row", [0, 13, 500, 599])
@pytest.mark.parametrize("half", ["2024-03-01 12:30:00,", "2024-03-01 12:30:00,2"])
def test_a_half_written_line_that_the_next_row_continues(write_file, row, half):
    times = hours("2024-03-01", 600)
    text = log_text(times).replace(f"\n{times[row]}", f"\n{half}{times[row]}")
    with pytest.warns(ReadingWarning, match=f"line {row + 2}, where two rows run together"):
        log = read_log(write_file(text))
    assert log["x"].to_dict() == {time: n + 0.5 for n, time in enumerate(times) if n != row}


def test_readings_that_are_left_out_give_a_warning(write_file):
    rows = "".join(f"{time},{n},1,2,\n" for n, time in enumerate(hours("2024-03-01")))
    above = "time,hum\n2024-03-01 00:00,50\n2024-03-01 01:00,51\n\n"
    with pytest.warns(ReadingWarning, match="skipped 3 lines"):
        read_log(write_file(f"{above}time,a,b,c,\n{rows}"))
    with pytest.warns(ReadingWarning, match="events in 'door'"):
        read_log(write_file(f"time,a,b,c,door\n{rows}2024-03-09 00:00:00,,,,Logged\n"))


def test_superheat_is_in_kelvin(write_file):
    log = read_log(write_file("time,Superheat\n2024-03-01 00:00,6.9 K\n2024-03-01 01:00,7.2 K\n"))
    assert (log["Superheat"].tolist(), log.attrs["units"]) == ([6.9, 7.2], {"Superheat": "K"})
