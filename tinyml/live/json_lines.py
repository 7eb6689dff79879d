"""Messages as lines of JSON, until they end."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO

from tinyml.live.expected import MOST_POINTS, Course
from tinyml.live.history import Value, value_of
from tinyml.live.service import Service
from tinyml.live.timeline import Message
from tinyml.live.times import Times
from tinyml.readings.report import quoted

LONGEST_LINE = 2**20


def serve_lines(
    service: Service, source: BinaryIO, say: Callable[[str], None], room_keys: Sequence[str] = ()
) -> None:
    """A bad line is reported and skipped. `room_keys` are the keys that name a fleet's room."""
    for number, line in enumerate(_lines(source), 1):
        try:
            if len(line) > LONGEST_LINE:
                raise ValueError(f"it is longer than {LONGEST_LINE:,} bytes")
            if not line.strip():
                continue
            message = message_of(line, service.site.times, service.timeline.now, room_keys)
        except ValueError as error:
            say(f"left out line {number:,}: {error}")
            continue
        service.receive(message)
    service.finish()


def _lines(source: BinaryIO) -> Iterator[bytes]:
    """Of an overlong line, only enough to show that it is one."""
    while line := source.readline(LONGEST_LINE + 1):
        yield line
        while line and not line.endswith(b"\n"):
            line = source.readline(LONGEST_LINE)


def parse_json(text: bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None


def message_of(line: bytes, times: Times, now: int | None, room_keys: Sequence[str]) -> Message:
    fields = parse_json(line)
    if not isinstance(fields, dict) or "time" not in fields:
        raise ValueError('it needs a "time"')
    time, future = times.instant(fields.pop("time"), now), fields.pop("future", {})
    if not isinstance(future, dict):
        raise ValueError('"future" must map names to values')
    prefix = "".join(f"{fields.pop(key)} " for key in room_keys if key in fields)
    moments = future.pop("time", None)
    return Message(
        time,
        {prefix + name: _named_value(name, cell) for name, cell in fields.items()},
        {prefix + name: _course(name, cells, moments, times) for name, cells in future.items()},
    )


def _named_value(name: str, cell: Any) -> Value:
    try:
        return value_of(cell)
    except ValueError as error:
        raise ValueError(f"{quoted(name)}: {error}") from None


def _course(name: str, cells: Any, moments: Any, times: Times) -> Course:
    if not isinstance(cells, list):
        return _named_value(name, cells)
    if not isinstance(moments, list) or not len(moments) == len(cells) <= MOST_POINTS:
        raise ValueError(
            f'the future of {quoted(name)} needs as many values as "time", up to {MOST_POINTS:,}'
        )
    points = zip(moments, cells, strict=True)
    return [(times.instant(moment), _named_value(name, cell)) for moment, cell in points]
