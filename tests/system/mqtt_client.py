"""An MQTT client that does only what it is told, written from the specifications."""
import contextlib
import io
import socket
import struct
import uuid
from dataclasses import dataclass, field

from harness import TIMEOUT, wait_until

(CONNECT, CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBSCRIBE, SUBACK, UNSUBSCRIBE,
 UNSUBACK, PINGREQ, PINGRESP, DISCONNECT) = range(1, 15)

GAP_TOPIC = "$SYS/onionmq/gap"
NO_LOCAL, AS_PUBLISHED, RETAINED_IF_NEW, NO_RETAINED = 4, 8, 16, 32

# Settings for a test network on which little time goes in mixing.
QUICK = {"network.delay": "1ms", "network.packet": "16KiB"}

# Each property's id and form: a struct code, or s(tring), b(inary), v(arint), p(air).
PROPERTIES = {
    "utf8": (0x01, "B"), "expiry": (0x02, "I"), "content_type": (0x03, "s"),
    "response_topic": (0x08, "s"), "correlation": (0x09, "b"), "ids": (0x0b, "v"),
    "session_expiry": (0x11, "I"), "assigned_id": (0x12, "s"), "keep_alive": (0x13, "H"),
    "auth_method": (0x15, "s"), "problems": (0x17, "B"), "will_delay": (0x18, "I"),
    "reason": (0x1f, "s"), "receive_max": (0x21, "H"), "alias_max": (0x22, "H"),
    "alias": (0x23, "H"), "user": (0x26, "p"), "max_packet": (0x27, "I"),
}
NAMES = {code: (name, form) for name, (code, form) in PROPERTIES.items()}
LISTS = ("ids", "user")


def unique():
    """A topic level or client id that no other test uses."""
    return uuid.uuid4().hex[:16]


def varint(n):
    return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)


def raw(value):
    return value.encode() if isinstance(value, str) else value


def string(value):
    return struct.pack("!H", len(raw(value))) + raw(value)


def frame(kind, body=b"", flags=0):
    return bytes([kind << 4 | flags]) + varint(len(body)) + body


def encode_properties(properties):
    encoders = {"s": string, "b": string, "v": varint, "p": lambda p: string(p[0]) + string(p[1])}
    out = b""
    for name, value in properties.items():
        code, form = PROPERTIES[name]
        encode = encoders.get(form, lambda n: struct.pack("!" + form, n))
        for item in value if name in LISTS else [value]:
            out += bytes([code]) + encode(item)
    return varint(len(out)) + out


def read_varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 128 else byte & 127 | read_varint(stream) << 7


def read_value(stream, form):
    if form == "v":
        return read_varint(stream)
    if form == "p":
        return read_value(stream, "s"), read_value(stream, "s")
    if form in "sb":
        data = stream.read(read_value(stream, "H"))
        return data.decode() if form == "s" else data
    return struct.unpack("!" + form, stream.read(struct.calcsize(form)))[0]


def read_properties(stream):
    size = read_varint(stream)
    block, properties = io.BytesIO(stream.read(size)), {}
    while block.tell() < size:
        name, form = NAMES[block.read(1)[0]]
        if name in LISTS:
            properties.setdefault(name, []).append(read_value(block, form))
        else:
            assert name not in properties
            properties[name] = read_value(block, form)
    return properties


@dataclass
class Packet:
    kind: int
    flags: int
    id: int = 0
    code: int = 0
    present: bool = False
    topic: str = ""
    payload: bytes = b""  # of a SUBACK or UNSUBACK, its codes
    properties: dict = field(default_factory=dict)

    qos = property(lambda self: self.flags >> 1 & 3)
    retain = property(lambda self: bool(self.flags & 1))
    dup = property(lambda self: bool(self.flags & 8))


def decode(first, body, version):
    p, stream = Packet(first >> 4, first & 15), io.BytesIO(body)
    if p.kind == CONNACK:
        p.present = bool(read_value(stream, "B"))
    elif p.kind == PUBLISH:
        p.topic = read_value(stream, "s")
        p.id = read_value(stream, "H") if p.qos else 0
    elif p.kind not in (PINGRESP, DISCONNECT):
        p.id = read_value(stream, "H")
    if p.kind not in (PUBLISH, SUBACK, UNSUBACK) and stream.tell() < len(body):
        p.code = read_value(stream, "B")
    if version == 5 and stream.tell() < len(body):
        p.properties = read_properties(stream)
    p.payload = stream.read()
    return p


class Client:
    """One connection. Deliveries that arrive while it awaits an answer are kept for later."""

    def __init__(self, address, version=5):
        self.socket = socket.create_connection(address, TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.version = version
        self.early = []
        self.last_id = 0

    def close(self):
        self.stream.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def read(self):
        """The next packet on the wire, or None at its end."""
        try:
            first = self.stream.read(1)
            body = first and self.stream.read(read_varint(self.stream))
        except ConnectionResetError:
            return None
        return decode(first[0], body, self.version) if first else None

    def expect(self, kind):
        for packet in self.early:
            if packet.kind == kind:
                self.early.remove(packet)
                return packet
        while (packet := self.read()) and packet.kind != kind:
            assert packet.kind in (PUBLISH, PUBREL), f"wanted type {kind}, got {packet}"
            self.early.append(packet)
        assert packet, f"closed while waiting for type {kind}"
        return packet

    def expect_end(self, code=None):
        """Waits for the server to close, in version 5 after a DISCONNECT with this code."""
        goodbye = self.expect(DISCONNECT) if code and self.version == 5 else None
        assert not goodbye or goodbye.code == code, goodbye
        assert self.read() is None
        return goodbye

    def properties(self, properties):
        return encode_properties(properties) if self.version == 5 else b""

    def new_id(self):
        self.last_id = self.last_id % 65535 + 1
        return self.last_id

    def connect(self, name="", clean=True, keep_alive=0, will=None, login=(), **properties):
        """`will` is a dict of topic, payload, qos, retain and its properties."""
        flags, tail = 2 * clean + (0xc0 if login else 0), string(name)
        if will:
            will = dict(will)
            flags |= 4 | will.pop("qos", 0) << 3 | will.pop("retain", False) << 5
            message = string(will.pop("topic")) + string(will.pop("payload"))
            tail += self.properties(will) + message
        head = string("MQIsdp" if self.version == 3 else "MQTT")
        head += struct.pack("!BBH", self.version, flags, keep_alive) + self.properties(properties)
        self.send(frame(CONNECT, head + tail + b"".join(map(string, login))))
        self.connack = self.read()
        return self

    def disconnect(self, code=0, **properties):
        body = bytes([code]) + self.properties(properties) if self.version == 5 else b""
        self.send(frame(DISCONNECT, body))
        while self.read():
            pass

    def drop(self):
        """Leaves without DISCONNECT, and returns once the server has noticed."""
        self.socket.shutdown(socket.SHUT_WR)
        while self.read():
            pass

    def ack(self, kind, packet_id, code=None):
        body = struct.pack("!H", packet_id) + (bytes([code]) if code else b"")
        self.send(frame(kind, body, 2 if kind == PUBREL else 0))

    def encode_publish(self, topic, payload=b"", qos=0, retain=False, dup=False, packet_id=None,
                       **properties):
        body = string(topic) + (struct.pack("!H", packet_id or self.new_id()) if qos else b"")
        body += self.properties(properties) + raw(payload)
        return frame(PUBLISH, body, dup << 3 | qos << 1 | retain)

    def publish(self, topic, payload=b"", qos=1, **options):
        """Publishes, sees the exchange through, and returns the reason code."""
        self.send(self.encode_publish(topic, payload, qos, **options))
        if qos == 0:
            return 0
        answer = self.expect(PUBACK if qos == 1 else PUBREC)
        assert answer.id == self.last_id
        if qos == 2 and answer.code < 0x80:
            self.ack(PUBREL, answer.id)
            assert self.expect(PUBCOMP).id == answer.id
        return answer.code

    def send_filters(self, kind, entries, properties):
        head = struct.pack("!H", self.new_id()) + self.properties(properties)
        self.send(frame(kind, head + b"".join(entries), 2))

    def try_subscribe(self, *filters, qos=1, options=0, **properties):
        entries = [string(text) + bytes([qos | options]) for text in filters]
        self.send_filters(SUBSCRIBE, entries, properties)
        answer = self.expect(SUBACK)
        assert answer.id == self.last_id
        return answer

    def subscribe(self, *filters, qos=1, **options):
        answer = self.try_subscribe(*filters, qos=qos, **options)
        assert list(answer.payload) == [qos] * len(filters), answer
        return self

    def unsubscribe(self, *filters):
        self.send_filters(UNSUBSCRIBE, map(string, filters), {})
        answer = self.expect(UNSUBACK)
        assert answer.id == self.last_id
        return list(answer.payload)

    def ping(self):
        self.send(frame(PINGREQ))
        self.expect(PINGRESP)

    def publish_many(self, topic, payloads, batch=500):
        """At QoS 1, without waiting for each."""
        for start in range(0, len(payloads), batch):
            some = payloads[start:start + batch]
            self.send(b"".join(self.encode_publish(topic, payload, 1) for payload in some))
            assert [self.expect(PUBACK).code for _ in some] == [0] * len(some)

    def receive(self):
        """The next delivery, acknowledged."""
        message = self.expect(PUBLISH)
        if message.qos == 1:
            self.ack(PUBACK, message.id)
        elif message.qos == 2:
            self.ack(PUBREC, message.id)
            assert self.expect(PUBREL).id == message.id
            self.ack(PUBCOMP, message.id)
        return message

    def payloads(self, count):
        return [self.receive().payload for _ in range(count)]

    def until(self, last):
        """The deliveries before the one with this payload."""
        messages = []
        while (message := self.receive()).payload != raw(last):
            messages.append(message)
        return messages

    def is_idle(self):
        """True if nothing is sent in the time of two pings."""
        self.ping()
        self.ping()
        return not self.early


@contextlib.contextmanager
def clients(network):
    """Gives connect(gateway=1, version=5, greet=True, **options), and closes all that it made."""
    with contextlib.ExitStack() as stack:
        def connect(gateway=1, version=5, greet=True, **options):
            client = Client(network.mqtt(gateway), version)
            stack.callback(client.close)
            if greet:
                assert client.connect(**options).connack.code == 0
            return client
        yield connect


def space_status(network, gateway):
    return network.status(f"gateway{gateway}")["spaces"]["demo"]


def wait_until_sent(network, gateway):
    wait_until(lambda: space_status(network, gateway)["outbox"]["events"] == 0, "an empty outbox")
