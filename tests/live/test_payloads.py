import json

import numpy as np
import pytest

from tinyml.live.config import Subscription
from tinyml.live.expected import Expected
from tinyml.live.mqtt.payloads import message_of
from tinyml.live.times import Times

HOUR = 3_600_000_000
NOW = 1_768_291_200_000_000  # 2026-01-13 08:00 in UTC.


def read(payload, retained=False, is_future=False, key=None, time_key=None, value_key="value"):
    subscription = Subscription("x", is_future, "topic", key, time_key, value_key, is_future)
    return message_of(subscription, payload.encode(), retained, NOW, Times(None, True))


@pytest.mark.parametrize(
    ("payload", "key", "value"),
    [
        ("21.5", None, 21.5),
        ("ON", None, 1),
        ("unavailable", None, None),
        ("", None, None),
        ('"heating"', None, "heating"),
        ("1e999", None, None),
        ('{"DS18B20": {"Temperature": 21.5}}', "DS18B20.Temperature", 21.5),
        ('{"pm2.5": true}', "pm2.5", 1),
    ],
)
def test_a_reading(payload, key, value):
    assert read(payload, key=key) == (NOW, {"x": value}, {})


@pytest.mark.parametrize("seen", ["2026-01-13T08:00:00+01:00", (NOW - HOUR) // 1000])
def test_a_retained_reading_counts_only_with_its_own_time(seen):
    payload = json.dumps({"t": 20, "last_seen": seen})
    assert read(payload, True, key="t") is None
    assert read(payload, True, key="t", time_key="last_seen") == (NOW - HOUR, {"x": 20}, {})


def test_tomorrows_prices_join_todays():
    expected = Expected({})
    for hours in (["08", "09"], ["10", "11"], ["09"]):
        items = [{"start": f"2026-01-13T{it}:00Z", "price": int(it) * len(hours)} for it in hours]
        message = read(json.dumps(items), True, True, time_key="start", value_key="price")
        expected.update("x", message.future["x"], NOW)
    halves = NOW + HOUR // 2 + HOUR * np.arange(5)
    assert expected.at("x", halves) == [16, 9, 20, 22, None]


def test_a_device_whose_clock_is_behind_is_reported():
    payload = json.dumps({"t": 20, "Time": "2026-01-13T06:00:00Z"})
    assert read(payload, True, key="t", time_key="Time") is None
    with pytest.raises(ValueError, match="dated 2026-01-13T06:00:00Z, over an hour ago"):
        read(payload, key="t", time_key="Time")


def test_a_payload_of_bytes_is_refused():
    subscription = Subscription("x", False, "topic", None, None, "value", False)
    with pytest.raises(ValueError, match="it is not text"):
        message_of(subscription, b"\xff", False, NOW, Times(None, True))
