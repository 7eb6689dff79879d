"""The connection to the broker, and the loop that runs the service by the wall clock."""

import ssl
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from threading import Event
from typing import Any, NamedTuple

from tinyml.live.config import Broker, Subscription
from tinyml.live.mqtt import discovery
from tinyml.live.mqtt.payloads import message_of
from tinyml.live.runner import Line, Runner
from tinyml.live.service import Service
from tinyml.live.timeline import Message
from tinyml.readings.clock import SECOND
from tinyml.readings.report import quoted
from tinyml.runtime.extras import needs

with needs("mqtt"):
    from paho.mqtt.client import Client, MQTTMessage
    from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
    from paho.mqtt.packettypes import PacketTypes
    from paho.mqtt.properties import Properties

LARGEST_PACKET, MOST_WAITING_BYTES = 2**18, 2**23
_BOOKKEEPING_BYTES = 200  # What a waiting message takes beside its payload.
_SHORTEST_EXPIRY = 10 * SECOND
_TICK = 0.25  # Seconds.


class _Arrival(NamedTuple):
    time: int
    topic: str
    payload: bytes
    is_retained: bool


def _now() -> int:
    return time.time_ns() // 1000


def _properties(packet: int) -> Properties:
    return Properties(packet)  # type: ignore[no-untyped-call]


class Connection:
    """paho's thread only fills `_waiting` and sets flags. All else happens in `run`."""

    def __init__(
        self, broker: Broker, subscriptions: Sequence[Subscription], say: Callable[[str], None]
    ) -> None:
        self._broker, self._say = broker, say
        self._subscriptions: dict[str, list[Subscription]] = defaultdict(list)
        for each in subscriptions:
            self._subscriptions[each.topic].append(each)
        self._waiting: deque[_Arrival] = deque()
        self._bytes_in = self._bytes_out = 0  # One for each thread to count.
        self._has_news, self._should_announce = Event(), Event()
        self._refusal: str | None = None
        self._has_connected = False
        self._faulty: set[object] = set()  # What has been complained of, so as to do it once.
        self._latest: dict[str, tuple[int, str]] = {}  # By topic: when a line runs out, and it.
        self._announced: dict[str, str] = {}
        self._client = self._new_client()

    def give(self, runner: Runner, line: Line) -> None:
        topic = discovery.state_topic(self._broker, runner)
        runs_out = _now() + max(2 * runner.step, _SHORTEST_EXPIRY)
        self._latest[topic] = runs_out, discovery.state_payload(runner, line)
        if not discovery.configs(self._broker, runner).items() <= self._announced.items():
            self._should_announce.set()  # A new model has brought a unit or an entity.
        self._publish_line(topic)

    def run(self, service: Service) -> None:
        """Until an exception, such as Ctrl-C's."""
        service.skip_missed_steps()
        self._announced = dict.fromkeys(service.store.fact("announced", []), "")
        self._connect()
        try:
            while not self._refusal:
                self._has_news.wait(_TICK)
                self._has_news.clear()
                for _ in range(len(self._waiting)):
                    self._receive(service, self._waiting.popleft())
                service.receive(Message(self._waiting[0].time if self._waiting else _now(), {}, {}))
                if self._should_announce.is_set():
                    self._should_announce.clear()
                    self._announce(service)
            raise ValueError(self._refusal)
        finally:
            self._client.publish(discovery.status_topic(self._broker), "offline", retain=True)
            self._client.disconnect()
            self._client.loop_stop()

    def _new_client(self) -> Client:
        broker = self._broker
        client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTProtocolVersion.MQTTv5)
        if broker.username:
            client.username_pw_set(broker.username, broker.password)
        if broker.tls:
            client.tls_set_context(ssl.create_default_context(cafile=broker.ca_file))
        client.will_set(discovery.status_topic(broker), "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, 15)
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_disconnect = self._on_disconnect
        return client

    def _connect(self) -> None:
        broker, limits = self._broker, _properties(PacketTypes.CONNECT)
        limits.MaximumPacketSize = LARGEST_PACKET  # The broker drops larger ones for us.
        place = f"the broker at {broker.host}:{broker.port}"
        try:
            self._client.connect(broker.host, broker.port, properties=limits)
        except ssl.SSLError as error:
            raise ValueError(f"no TLS with {place}: {error}") from None
        except OSError as error:  # It may still be starting.
            plain = "; if it has no TLS, set tls = false" if broker.tls else ""
            self._complain("broker", f"cannot reach {place}, and will keep trying: {error}{plain}")
            self._client.connect_async(broker.host, broker.port, properties=limits)
        self._client.loop_start()

    def _on_connect(self, client: Client, _: Any, __: Any, reason: Any, ___: Any) -> None:
        if not reason.is_failure:
            self._has_connected = True
            self._faulty.discard("broker")
            client.subscribe([(topic, 0) for topic in self._subscriptions])
            self._should_announce.set()
        elif self._has_connected:
            self._complain("broker", f"the broker refused to connect again: {reason}")
        else:
            self._refusal = f"the broker refused the connection: {reason}"
        self._has_news.set()

    def _on_disconnect(self, _: Client, __: Any, ___: Any, reason: Any, ____: Any) -> None:
        if reason.is_failure and not self._refusal:
            self._complain("broker", "lost the connection to the broker, and will keep trying")

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        size = len(message.payload) + _BOOKKEEPING_BYTES
        if size > LARGEST_PACKET or self._bytes_in - self._bytes_out > MOST_WAITING_BYTES:
            self._complain("flood", "messages are too large or too many; leaving some out")
            return
        self._bytes_in += size
        self._waiting.append(
            _Arrival(_now(), message.topic, bytes(message.payload), message.retain)
        )
        self._has_news.set()

    def _receive(self, service: Service, arrival: _Arrival) -> None:
        now, topic, payload, is_retained = arrival
        self._bytes_out += len(payload) + _BOOKKEEPING_BYTES
        for subscription in self._subscriptions.get(topic, ()):
            try:
                message = message_of(subscription, payload, is_retained, now, service.site.times)
            except ValueError as error:
                what = f"a message for {quoted(subscription.name)} on {quoted(topic)}"
                self._complain(subscription, f"left out {what}: {error}")
                continue
            # A device's own time may make its reading late, but never sets the service's clock.
            if message:
                if message.time < now:
                    service.receive(Message(now, {}, {}))
                service.receive(message)

    def _announce(self, service: Service) -> None:
        """For a broker that has just started, and may have kept nothing of ours."""
        configs: dict[str, str] = {}
        for runner in service.runners:
            configs |= discovery.configs(self._broker, runner)
        # An empty message removes an entity that an earlier configuration had.
        for topic, payload in (dict.fromkeys(self._announced, "") | configs).items():
            self._client.publish(topic, payload, retain=True)
        self._announced, service.further_facts["announced"] = configs, sorted(configs)
        self._client.publish(discovery.status_topic(self._broker), "online", retain=True)
        for topic in self._latest:
            self._publish_line(topic)

    def _publish_line(self, topic: str) -> None:
        """Retained, for a Home Assistant that starts later, but only for as long as it is fresh."""
        (runs_out, payload), expiry = self._latest[topic], _properties(PacketTypes.PUBLISH)
        if (seconds := (runs_out - _now()) // SECOND) > 0:
            expiry.MessageExpiryInterval = seconds
            self._client.publish(topic, payload, retain=True, properties=expiry)

    def _complain(self, subject: object, text: str) -> None:
        if subject not in self._faulty:
            self._faulty.add(subject)
            self._say(text)
