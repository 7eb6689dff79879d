import sys

import pytest

from tinyml.live.config import read_config

SENSORS = '[sensors]\nindoor = "home/indoor"\n'


def test_each_form_of_a_sensor(write_file, monkeypatch):
    monkeypatch.setenv("TINYML_MQTT_PASSWORD", "hunter2")
    text = """\ufeff
        [mqtt]
        host = "homeassistant.local"
        username = "tinyml"
        statestream = "ha/"
        [sensors]
        a = "plain/topic"
        b = { topic = "zigbee2mqtt/hall", key = "temperature", unit = "deg C", expire_after = "1h" }
        c = { entity = "climate.hall", attribute = "current_temperature" }
        [[model]]
        target = "b"
        known = ["a"]
        control = { c = "0:2.5" }
        comfort = [20, 23]
    """
    config = read_config(write_file(text))
    topics = [each.topic for each in config.subscriptions]
    assert topics == ["plain/topic", "zigbee2mqtt/hall", "ha/climate/hall/current_temperature"]
    assert (config.units, config.lifetimes) == ({"b": "°C"}, {"b": 3_600_000_000})
    assert config.models[0].forecaster["known"] == ["a", "c"]
    assert config.models[0].goal == {"control": {"c": (0, 2.5)}, "comfort": (20, 23)}
    # A password does not cross the network in the clear by default.
    assert (config.broker.tls, config.broker.port) == (True, 8883)
    assert "hunter2" not in repr(config)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[mqtt", "line|end of document"),
        ("timezone = 3", "timezone cannot be of type int"),
        ("[mqtt]\nhots = 'x'\n" + SENSORS, "no key 'hots'; it takes .*'host'"),
        ("[mqtt]\npassword = 'hunter2'\n" + SENSORS, "keep the password out of here"),
        ("[mqtt]\nport = 70000\n" + SENSORS, "port from 1 to 65535"),
        ("[mqtt]\nname = 'heater/set'\n" + SENSORS, "small letters"),
        ("[mqtt]\n", r"needs \[sensors\]"),
        (SENSORS, "each need the other"),
        ("[mqtt]\n[sensors]\na = 'home/#'", "no wildcard"),
        ("[mqtt]\n[sensors]\na = { entity = 'sensor.a' }", "needs statestream"),
        ("[[model]]\nfile = 'a'\ntarget = 'b'", "either a file, or a target"),
        ("[[model]]\ntarget = 'b'\ncomfort = [1, 2]", "both control and comfort"),
        ("[[model]]\ntarget = 'b'\ncomfort = [1, 2]\ncontrol = { a = 3 }", "needs a range"),
        ("[[model]]\ntarget = 'b'\ncomfort = [1]\ncontrol = { a = [0, 1] }", "low, high"),
        ("[[model]]\ntarget = 'b'\ncomfort = [1, 2]\ncontrol = {}", "both control and comfort"),
        pytest.param("a = " + "[" * 10**5, "recursion", id="deep"),
        pytest.param("#" * 2**21, "over the limit", id="large"),
    ],
)
def test_a_mistake_is_named(text, message, write_file):
    with pytest.raises(ValueError, match=message) as caught:
        read_config(write_file(text))
    assert "hunter2" not in str(caught.value)


def test_a_schedule_needs_its_extra_from_the_start(cli, write_file, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "highspy", None)
    config = write_file("[[model]]\ntarget = 'b'\ncomfort = [1, 2]\ncontrol = { a = [0, 1] }")
    status, _, stderr = cli("serve", "--config", config, "--state", tmp_path / "state", stdin="")
    assert status == 2 and "highspy" in stderr
