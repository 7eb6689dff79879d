"""What `tinyml serve` reads: its TOML file, JSON lines and MQTT payloads.

The first line of an input says which it is. No broker is used.
"""

import io
import json
import re
import tempfile

from tinyml.live.config import Config, ModelSettings, Subscription, read_config, zone_named
from tinyml.live.expected import Expected
from tinyml.live.mqtt.payloads import message_of
from tinyml.live.serving import serve
from tinyml.live.times import Times
from tools.fuzz.use import may_refuse
from tools.fuzz.verdict import as_file

MOST_BYTES, RAW_SHARE = 2**14, 0.2
NOW = 1_768_291_200_000_000  # 2026-01-13 08:00 in UTC.
CONFIG = """timezone = "Europe/Berlin"
[sensors]
indoor = { unit = "°C", entity = "sensor.hall", expire_after = "1h" }
[[model]]
name = "hall"
target = "indoor"
horizon = "1h"
step = "15min"
inputs = ["mode"]
known = ["outdoor"]
effects = { heater = "raises" }
control = { heater = "0:2.5" }
comfort = [20, 23]
price = "price"
min_run = "30min"
"""
BROKER = """[mqtt]
port = 1883
name = "home"
statestream = "ha"
[sensors]
a = { topic = "hall", key = "t", retained = true }
b = { entity = "sensor.yard" }
"""
VALUES = ["0", "-1", "85", "1e308", "-1e308", "1e400", "9" * 400, "nan", "NaN", "true", "null"]
VALUES += ["[]", "[1]", "[[1]]", '["a", 1]', "{}", '""', '"on"', '"21,5"', '"1,234"', '"3 kW"']
VALUES += ['"70 °F"', '"1e999 W"', '"\\u0000"', '"\\ud800"', '"0s"', '"2:1"', '"time"', '"indoor"']
VALUES += ['"0001-01-01"', '"9000-12-31T23:59"', '"1970-01-01T00:00Z"', '"2026-10-25T02:30"']
VALUE = re.compile(rb'"[^"\n]*"|-?\d[\d.]*|\[[^][\n]*]|\{[^{}\n]*}')


def lines():
    times = [f"2026-01-13T{8 + n // 4:02}:{n % 4 * 15:02}" for n in range(10)]
    future = {"time": times[::4], "outdoor": [3, 4, 5], "price": 0.3}
    messages = [{"time": times[0], "future": future}]
    for n, time in enumerate(times[:5]):
        readings = {"indoor": 20 + n / 9, "outdoor": 3 + n, "heater": n % 2, "mode": "ab"[n % 2]}
        messages.append({"time": time, **readings})
    return "\n".join(map(json.dumps, messages)).encode()


def seeds():
    yield b"config\n" + CONFIG.encode()
    yield b"config\n" + BROKER.encode()
    yield b"lines\n" + lines()
    yield b'payload\n{"a": {"t": 21.5}, "time": "2026-01-13T07:59:00Z"}'
    yield b'payload\n[{"time": 1768291200000, "value": 3}, {"time": "2026-01-13", "value": "on"}]'


def mutate(data, rng):
    for _ in range(rng.choice([1, 1, 3])):
        if places := list(VALUE.finditer(data)):
            start, end = rng.choice(places).span()
            data = data[:start] + rng.choice(VALUES).encode() + data[end:]
    return data


def check(data):
    kind, _, text = data.partition(b"\n")
    if kind == b"config":
        with as_file(text, "tinyml.toml") as path:
            config = read_config(path)
        # Saved models have a target of their own.
        if not config.broker and not any(model.file for model in config.models):
            run(config, lines())
    elif kind == b"lines":
        settings = ModelSettings(
            forecaster={"target": "indoor", "known": ["outdoor"], "horizon": "1h"}
        )
        run(Config(zone_named("Europe/Berlin"), models=[settings]), text)
    else:
        for is_future, key, time_key in (
            (True, None, None),
            (False, None, None),
            (False, "a.t", "time"),
        ):
            subscription = Subscription("x", is_future, "topic", key, time_key, "value", True)
            with may_refuse():
                message = message_of(subscription, text, False, NOW, Times(None, True))
                for name, course in message.future.items():
                    Expected({}).update(name, course, NOW)


def run(config, text):
    out = io.StringIO()
    with tempfile.TemporaryDirectory() as folder:
        serve(config, folder, io.BytesIO(text), out, lambda _: None)
    for line in out.getvalue().splitlines():
        json.dumps(json.loads(line), allow_nan=False)
