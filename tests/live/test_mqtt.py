"""The service against a real Mosquitto, which each test starts on loopback."""

import json
import os
import queue
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from live_logs import started

mqtt = pytest.importorskip("paho.mqtt.client")
MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")

PATIENCE = 90  # Seconds. Only a failing test waits so long.
STATE, STATUS = "tinyml/home/indoor/state", "tinyml/home/status"


class Broker:
    def __init__(self, folder):
        self.folder, self.process, self.client = folder, None, None
        self.made = time.monotonic()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def start(self, settings="allow_anonymous true", watch=True):
        text = f"user root\nlistener {self.port} 127.0.0.1\n{settings}\n"
        (path := self.folder / "mosquitto.conf").write_text(text)
        self.process = subprocess.Popen([MOSQUITTO, "-c", path], stderr=subprocess.DEVNULL)
        for _ in range(PATIENCE * 20):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    break
            time.sleep(0.05)
        if watch:
            self.inbox, self.seen = queue.Queue(), {}
            self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
            self.client.on_message = lambda _, __, message: self.inbox.put(message)
            subscribed = threading.Event()
            self.client.on_subscribe = lambda *_: subscribed.set()
            self.client.connect("127.0.0.1", self.port)
            self.client.subscribe("#")
            self.client.loop_start()
            assert subscribed.wait(PATIENCE)

    def stop(self):
        if self.client:
            self.client.disconnect()
            self.client.loop_stop()
        if self.process:
            self.process.kill()
            self.process.wait()

    def wait_for(self, topic, accepts=bool, meanwhile=lambda: None):
        end = time.monotonic() + PATIENCE
        while time.monotonic() < end:
            try:
                message = self.inbox.get(timeout=0.1)
            except queue.Empty:
                meanwhile()
                continue
            self.seen[message.topic] = text = message.payload.decode(errors="replace")
            if message.topic == topic and accepts(text):
                return text
        raise TimeoutError(f"nothing on {topic}; the last was {self.seen.get(topic)}")

    def wait_for_line(self, accepts, meanwhile=lambda: None):
        return json.loads(self.wait_for(STATE, lambda text: accepts(json.loads(text)), meanwhile))


@pytest.fixture
def broker(tmp_path):
    yield (broker := Broker(tmp_path))
    broker.stop()


@contextmanager
def service(broker, sensors, settings="", target="indoor", **options):
    text = f'[mqtt]\nhost = "localhost"\nport = {broker.port}\n{settings}\n[sensors]\n{sensors}\n'
    (path := broker.folder / "tinyml.toml").write_text(text, "utf-8")
    arguments = "--config", path, "--state", broker.folder / "state", "--target", target
    with started(*arguments, "--step", "250ms", "--horizon", "2s", **options) as process:
        try:
            yield process
        finally:
            process.kill()


def warming(broker, topic="zigbee2mqtt/hall"):
    def publish():
        value = round(21 + min(time.monotonic() - broker.made, 100) / 100, 3)
        broker.client.publish(topic, json.dumps({"temperature": value, "battery": 97}))

    return publish


HALL = 'indoor = { topic = "zigbee2mqtt/hall", key = "temperature", unit = "°C" }'


def test_from_readings_to_entities_through_a_restart_of_the_broker_and_a_kill(broker):
    broker.start()
    broker.client.publish("zigbee2mqtt/hall", '{"temperature": 5}', retain=True)  # Of unknown age.
    sensors = HALL + '\noutdoor = { entity = "sensor.yard" }'
    with service(broker, sensors, 'statestream = "ha"') as process:
        line = broker.wait_for_line(lambda _: True)
        assert line["entities"]["forecast"] is None and "no reading" in line["entities"]["status"]
        broker.client.publish("ha/sensor/yard/state", "4.5")
        for payload in (b"\xff", '{"temperature": [1]}', "x" * 2**19):
            broker.client.publish("zigbee2mqtt/hall", payload)
        line = broker.wait_for_line(lambda line: line["forecast"], warming(broker))
        assert 20 < line["entities"]["forecast"] == line["forecast"][-1]["value"] < 23

        broker.stop()
        broker.start()
        broker.wait_for(STATUS, lambda text: text == "online")
        # If the service was back before us, the retained messages come in any order.
        topic = "homeassistant/sensor/tinyml_home_indoor/forecast/config"
        config = json.loads(broker.seen.get(topic) or broker.wait_for(topic))
        assert (config["state_topic"], config["unit_of_measurement"]) == (STATE, "°C")
        broker.wait_for_line(lambda line: line["forecast"], warming(broker))

        broker.client.publish("zigbee2mqtt/hall", '{"temperature": null}')
        line = broker.wait_for_line(lambda line: not line["forecast"])
        assert line["entities"]["forecast"] is None
        process.kill()
        broker.wait_for(STATUS, lambda text: text == "offline")
        assert process.stderr.read().count("left out a message for 'indoor'") == 1


def test_a_silent_sensor_runs_out(broker):
    broker.start()
    with service(broker, HALL.replace("}", ', expire_after = "1s" }')):
        broker.wait_for_line(lambda line: line["forecast"], warming(broker))
        assert "no reading since" in broker.wait_for_line(lambda it: not it["forecast"])["reason"]


def test_no_name_reaches_another_topic_and_old_entities_go(broker):
    broker.start()
    name = "../../heater/set {{ 1 }} #"
    with service(broker, f'"{name}" = "a"', target=name) as process:
        broker.wait_for(STATUS, lambda text: text == "online")
        first = {topic for topic in broker.seen if topic.endswith("/config")}
        assert len(first) == 6 and not any("{{ 1" in topic or ".." in topic for topic in first)
        for topic in first:
            assert "{{ 1" not in json.loads(broker.seen[topic])["value_template"]
        broker.wait_for(json.loads(broker.seen[topic])["state_topic"])
        broker.wait_for(json.loads(broker.seen[topic])["state_topic"])
        process.terminate()
        broker.wait_for(STATUS, lambda text: text == "offline")
    with service(broker, HALL):
        broker.wait_for(STATUS, lambda text: text == "online")
    assert {broker.seen[topic] for topic in first} == {""}
    assert all(t.startswith(("tinyml/home/", "homeassistant/sensor/tinyml_")) for t in broker.seen)


def test_the_password_is_used_and_never_shown(broker):
    passwords = broker.folder / "passwords"
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "tinyml", "hunter2"], check=True)
    broker.start(f"allow_anonymous true\npassword_file {passwords}")
    wrong = os.environ | {"TINYML_MQTT_PASSWORD": "hunter3"}
    with service(broker, HALL, 'username = "tinyml"', env=wrong) as process:
        assert process.wait(PATIENCE) == 2
        said = process.stderr.read()
    assert "refused the connection" in said
    (broker.folder / "secret").write_text("hunter2\n")
    with service(broker, HALL, 'username = "tinyml"\npassword_file = "secret"') as process:
        broker.wait_for(STATE)
        process.terminate()
        said += "".join(process.communicate(timeout=PATIENCE)) + str(broker.seen)
    stored = b"".join(path.read_bytes() for path in (broker.folder / "state").iterdir())
    assert "hunter" not in said and b"hunter" not in stored


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_verifies_the_certificate(broker):
    key, certificate = broker.folder / "key.pem", broker.folder / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    names = "-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"
    files = "-keyout", key, "-out", certificate
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    watcher = Broker(broker.folder)
    watcher.start(
        f"allow_anonymous true\nlistener {broker.port} 127.0.0.1\n"
        f"certfile {certificate}\nkeyfile {key}"
    )
    try:
        with service(broker, HALL, "tls = true") as process:
            assert process.wait(PATIENCE) == 2
            assert "certificate verify failed" in process.stderr.read()
        with service(broker, HALL, 'ca_file = "certificate.pem"'):
            watcher.wait_for(STATUS, lambda text: text == "online")
    finally:
        watcher.stop()
