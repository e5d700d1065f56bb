"""MQTT over WebSocket, on every listener."""
import contextlib
import os
import queue
import socket
import struct

import paho.mqtt.client as paho
import pytest
import socks

from gateways import CONNACK, CONNECT
from harness import TIMEOUT, free_address, wait_until
from mqtt_client import PINGREQ, PINGRESP, PUBLISH, QUICK, Client, frame, string, unique
from web import refusal

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
HANDSHAKE = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket",
             "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==", "Sec-WebSocket-Version": "13",
             "Sec-WebSocket-Protocol": "other, mqtt"}


@pytest.fixture(scope="module")
def network(module_testnet):
    return module_testnet(settings=QUICK)


def wrap(opcode, data, final=True):
    """A frame, masked with zeros."""
    size = bytes([0x80 | len(data)]) if len(data) < 126 else struct.pack("!BH", 0xfe, len(data))
    return bytes([final << 7 | opcode]) + size + bytes(4) + data


class WebSocket:
    def __init__(self, connection, early=b"", **headers):
        self.socket, self.stream = connection, connection.makefile("rb")
        lines = "".join(f"{name}: {value}\r\n" for name, value in {**HANDSHAKE, **headers}.items())
        connection.sendall(f"GET /mqtt HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n".encode() + early)
        head = b"".join(iter(self.stream.readline, b"\r\n"))
        assert head.startswith(b"HTTP/1.1 101") and b"Protocol: mqtt\r\n" in head
        assert b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" in head  # the example of RFC 6455

    def close(self):
        self.stream.close()
        self.socket.close()

    def read(self):
        """The next short frame."""
        first, size = self.stream.read(2)
        return first & 15, self.stream.read(size)


@pytest.fixture
def websocket():
    with contextlib.ExitStack() as stack:
        def start(address, *args, **headers):
            made = WebSocket(socket.create_connection(address, TIMEOUT), *args, **headers)
            return stack.enter_context(contextlib.closing(made))
        yield start


def paho_client(network, gateway, listener, stack):
    client, heard = paho.Client(transport="websockets"), queue.Queue()
    client.on_subscribe = lambda *_: heard.put("subscribed")
    client.on_message = lambda _, __, message: heard.put(message.payload)
    if listener == "socks":
        host, port = network.socks(gateway)
        client.proxy_set(proxy_type=socks.SOCKS5, proxy_addr=host, proxy_port=port)
        client.connect("demo.omq.alt", 80)
    else:
        client.connect(*getattr(network, listener)(gateway))
    client.loop_start()
    stack.callback(client.loop_stop)
    stack.callback(client.disconnect)
    return client, heard


@pytest.mark.parametrize("listener", ["socks", "http", "mqtt"])
def test_paho_across_two_gateways(network, listener):
    topic, payloads = unique(), [os.urandom(size) for size in (1, 126, 65536, 300_000)]
    with contextlib.ExitStack() as stack:
        reader, heard = paho_client(network, 2, listener, stack)
        reader.subscribe(topic, 2)
        assert heard.get(timeout=TIMEOUT) == "subscribed"
        writer, _ = paho_client(network, 1, listener, stack)
        for payload in payloads:
            writer.publish(topic, payload, 2)
        assert [heard.get(timeout=TIMEOUT) for _ in payloads] == payloads


def test_packets_need_not_align_with_frames(network, websocket):
    """MQTT-6.0.0-2."""
    ws = websocket(network.http(1), wrap(BINARY, CONNECT[:1], final=False))
    ws.socket.sendall(wrap(PING, b"between") + wrap(CONTINUATION, CONNECT[1:]))
    assert [ws.read(), ws.read()] == [(PONG, b"between"), (BINARY, CONNACK)]
    ws.socket.sendall(wrap(BINARY, b"") + wrap(BINARY, frame(PINGREQ) * 2))
    assert ws.read() == (BINARY, frame(PINGRESP) * 2)


@pytest.mark.parametrize("last, code", [
    (wrap(TEXT, frame(PINGREQ)), 1003),  # MQTT-6.0.0-1
    (bytes([0x82, 2]) + frame(PINGREQ), 1002),  # not masked
    (wrap(CLOSE, struct.pack("!H", 1001)), 1001),
    (wrap(BINARY, CONNECT), 1000),  # MQTT's own error
], ids=["text", "unmasked", "goodbye", "second CONNECT"])
def test_how_a_connection_ends(network, websocket, last, code):
    ws = websocket(network.http(1), wrap(BINARY, CONNECT))
    assert ws.read() == (BINARY, CONNACK)
    ws.socket.sendall(last)
    assert ws.read() == (CLOSE, struct.pack("!H", code))
    assert ws.stream.read() == b""
    wait_until(lambda: network.status("gateway1")["spaces"]["demo"]["apps"] == 0, "the app to go")


def test_publishes_sent_just_before_closing_arrive(network, websocket):
    topic = unique()
    with contextlib.closing(Client(network.mqtt(2))) as reader:
        reader.connect().subscribe(topic)
        ws = websocket(network.http(1), wrap(BINARY, CONNECT))
        assert ws.read() == (BINARY, CONNACK)
        payloads = [b"%500d" % n for n in range(300)]
        ws.socket.sendall(b"".join(wrap(BINARY, frame(PUBLISH, string(topic) + payload))
                                   for payload in payloads))
        ws.close()
        assert reader.payloads(len(payloads)) == payloads


@pytest.mark.parametrize("listener", ["http", "mqtt"])
def test_bad_handshakes(network, listener):
    address = getattr(network, listener)(1)
    for change, status in [({"Origin": "http://other.example"}, 403),
                           ({"Host": "rebound.example"}, 403),
                           ({"Sec-WebSocket-Protocol": "chat"}, 400),
                           ({"Sec-WebSocket-Key": "c2hvcnQ="}, 400),
                           ({"Sec-WebSocket-Version": "8"}, 426)]:
        refusal(address, "/mqtt", status, {**HANDSHAKE, **change})


def test_the_password_comes_in_the_handshake_or_in_connect(gateway, websocket):
    address = free_address()
    gateway.configure("[space demo]\nhttp = %s:%d" % address)
    gateway.run("password", "set", "ann", input="pw\n")
    login = frame(1, CONNECT[2:9] + b"\xc2" + CONNECT[10:] + string("ann") + string("pw"))
    for connect, headers, let_in in [(CONNECT, {}, False), (login, {}, True),
                                     (CONNECT, {"Authorization": "Basic YW5uOnB3"}, True),
                                     (CONNECT, {"Authorization": "Basic YW5uOng="}, False)]:
        _, connack = websocket(address, wrap(BINARY, connect), **headers).read()
        assert connack[:3] == CONNACK[:3] and (connack == CONNACK) == let_in
    assert gateway.process.stop() == 0
