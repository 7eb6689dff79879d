"""Whatever a caller gives as a log, as a `Log`. Only DataFrames and files need pandas."""

from collections.abc import Mapping
from typing import Any

from tinyml.readings.clock import Clock, Integers
from tinyml.readings.log import Log, rows_before_leap
from tinyml.readings.report import Report, count


def loaded(table: Any, what: str, clock: Clock | None = None) -> Any:
    """A `Log`, or a DataFrame in order, so that `open_log` need not read or sort it twice."""
    if isinstance(table, Log):
        return table
    if isinstance(table, Mapping):
        return Log.from_dict(table, what, clock)
    from tinyml.tables.frames import as_frame

    return as_frame(table, what)


def open_log(
    table: Any, what: str, report: Report, clock: Clock | None = None, span: int | None = None
) -> Log:
    """`clock` is the model's, if it has one. With `span`, only the log's last microseconds.

    One earlier row comes with those, for the states that were held as they began.
    """

    def choose_rows(times: Integers) -> slice:
        end = rows_before_leap(times)
        if end < len(times):
            report.caution(
                f"left out the last {count(len(times) - end, 'row')} of {what}: dated over a month "
                "after the rest, so the clock was probably wrong"
            )
        first = 0 if span is None else int(times.searchsorted(times[end - 1] - span)) - 1
        return slice(max(first, 0), end)

    table = loaded(table, what, clock)
    if isinstance(table, Log):
        log = table.rows(choose_rows(table.times))
    else:
        from tinyml.tables.frames import as_log

        log = as_log(table, choose_rows)
    if clock is not None:
        clock.require_alike(log.clock.zone is not None, what)
    return log
