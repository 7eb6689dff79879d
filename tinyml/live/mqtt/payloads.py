"""A payload on a subscribed topic, as a message."""

from typing import Any

from tinyml.live.config import Subscription
from tinyml.live.expected import MOST_POINTS, Course
from tinyml.live.history import value_of
from tinyml.live.json_lines import parse_json
from tinyml.live.timeline import Message
from tinyml.live.times import Times
from tinyml.readings.clock import HOUR
from tinyml.readings.report import quoted

_OLDEST_READING = HOUR


def message_of(
    subscription: Subscription, payload: bytes, is_retained: bool, now: int, times: Times
) -> Message | None:
    """None for a retained reading that is old, or of unknown age: it may be from last year."""
    name, content = subscription.name, _content(payload, must_be_json=bool(subscription.key))
    cell = _at(content, subscription.key) if subscription.key else content
    if subscription.is_future:
        if is_retained and not subscription.takes_retained:
            return None
        return Message(now, {}, {name: _course(cell, subscription, times)})
    if subscription.time_key:
        time = times.instant(_at(content, subscription.time_key), now)
        if time < now - _OLDEST_READING:
            if is_retained:
                return None
            raise ValueError(
                f"it is dated {times.spell(time)}, over an hour ago; "
                "set the device's clock or the timezone, or remove time_key"
            )
        now = min(now, time)
    elif is_retained and not subscription.takes_retained:
        return None
    if isinstance(cell, dict):
        raise ValueError("it is a JSON object; name the reading in it with key")
    return Message(now, {name: value_of(cell)}, {})


def _content(payload: bytes, must_be_json: bool) -> Any:
    try:
        return parse_json(payload)
    except ValueError:
        if must_be_json:
            raise
    try:
        return payload.decode()
    except UnicodeDecodeError:
        raise ValueError("it is not text") from None


def _at(content: Any, path: str) -> Any:
    """`path` is a key, or keys with dots between them. A key may hold dots of its own."""
    if isinstance(content, dict):
        if path in content:
            return content[path]
        for key, inner in content.items():
            if path.startswith(f"{key}."):
                return _at(inner, path[len(key) + 1 :])
    raise ValueError(f"it has no key {quoted(path)}")


def _course(cell: Any, subscription: Subscription, times: Times) -> Course:
    if not isinstance(cell, list):
        return value_of(cell)
    if len(cell) > MOST_POINTS:
        raise ValueError(f"it has over {MOST_POINTS:,} points")
    time_key, value_key = subscription.time_key or "time", subscription.value_key
    return [(times.instant(_at(item, time_key)), value_of(_at(item, value_key))) for item in cell]
