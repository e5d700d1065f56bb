"""A minimal gateway on the second implementation: one request at a time, eager pace, tcp."""
import hashlib
import http.client
import os
import socket
import ssl
import time
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from second import (ANSWER, BACK, DELIVER, FORWARD, HEADER, ZEROS, Reader, add_layers, make_header,
                    open_reply, require, sized, u, verify)

HELLO, WELCOME, PACKET = 1, 2, 4
PUBLISH, CONTROL, FETCH = 1, 2, 3
SMALL, TIMEOUT = 1024, 60


def read_node(r):
    operator, start = r.sized(8).decode(), r.at
    node = SimpleNamespace(operator=operator, role=r.u(8), address=r.sized(8).decode(),
                           identity=r.take(32))
    first = r.u(32)
    node.keys = {first + n: r.take(32) for n in range(r.u(8))}
    node.signature = r.take(64)
    node.entry = r.data[start:r.at]
    node.id = hashlib.sha256(node.identity).digest()[:16]
    return node


def fetch_plan(address):
    """The nodes, the first plan's parameters and its first cascade, of a public network."""
    r = Reader(address)
    require(r.take(2) == b"\1\0", "version or flags")
    key, server = r.take(32), http.client.HTTPConnection(r.sized(8).decode(), timeout=TIMEOUT)
    server.request("GET", "/v1/directory")
    document = server.getresponse().read()
    server.close()
    verify(key, b"onionmq directory v1", document[:-64], document[-64:])
    r = Reader(document)
    require(r.u(8) == 1 and r.u(64), "version or serial")
    nodes = [read_node(r) for _ in range(r.u(16))]
    plan = SimpleNamespace(plans=r.u(8), start=r.u(32), pace=r.u(8), period=r.u(64), delay=r.u(64),
                           lead=r.u(64), packet=r.u(32), max_event=r.u(32), epoch=r.u(64))
    require(r.u(16), "no cascade")
    plan.nodes = nodes
    plan.mixes = [nodes[r.u(16)] for _ in range(3)]
    plan.matcher = [nodes[r.u(16)] for _ in range(r.u(8))][0]
    return plan


class Link:
    def __init__(self, node):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_alpn_protocols(["omq-mix/1"])
        host, port = node.address.rsplit(":", 1)
        self.tls = context.wrap_socket(socket.create_connection((host, int(port)), TIMEOUT))
        key = x509.load_der_x509_certificate(self.tls.getpeercert(True)).public_key()
        require(key.public_bytes(Encoding.Raw, PublicFormat.Raw) == node.identity, "identity")
        self.input, self.id = self.tls.makefile("rb"), os.urandom(16)
        require(self.exchange(HELLO, self.id) == (WELCOME, b""), "no welcome")

    def send(self, kind, body):
        self.tls.sendall(u(8, kind) + sized(24, body))

    def exchange(self, kind, body):
        self.send(kind, body)
        r = Reader(self.input.read(4))
        return r.u(8), self.input.read(r.u(24))


class Client:
    def __init__(self, space):
        self.space, self.plan = space, fetch_plan(space.network)
        self.link = Link(self.plan.mixes[0])
        self.mailbox, self.segments, self.records = os.urandom(16), 0, b""

    def request(self, kind, subject, number, data=b""):
        epoch = time.time_ns() // self.plan.epoch
        first, middle, last, matcher = *self.plan.mixes, self.plan.matcher
        out = [(first, FORWARD, middle.id), (middle, FORWARD, last.id), (last, FORWARD, matcher.id),
               (matcher, ANSWER, ZEROS)]
        back = [(last, BACK, middle.id), (middle, BACK, first.id), (first, DELIVER, self.link.id)]
        (header, keys, _), (reply_header, reply_keys, ciphertext) = (
            make_header(epoch, [(node.keys[epoch], command, 0, to) for node, command, to in path])
            for path in (out, back))
        key, size = os.urandom(32), SMALL if kind == FETCH else self.plan.packet
        body = (b"\1" + u(8, kind) + last.id + reply_header + key + self.space.id + subject
                + u(64, number) + u(64, 0) + sized(16, data))
        payload = add_layers(keys, (ZEROS + body).ljust(size - HEADER, b"\0"))
        frame, packet = self.link.exchange(PACKET, header + payload)
        require(frame == PACKET and packet[5:21] == ciphertext[:16], "not the reply")
        require(len(packet) == SMALL + self.plan.packet - size, "size of the reply")
        reply = open_reply(reply_keys, key, packet)
        require(reply.status == 0, "status")
        return reply

    def publish(self, topic, payload):
        event = self.space.seal(topic, payload, int(time.time()))
        self.request(PUBLISH, os.urandom(16), 0, sized(32, event))

    def subscribe(self, topic_filter):
        """From the start of the log."""
        change = b"\1" + u(64, 0) + u(64, 0) + sized(16, self.space.query(topic_filter))
        require(self.request(CONTROL, self.mailbox, 1, change).count == 1, "not applied")

    def fetch(self):
        """The events that one more segment completes, opened."""
        reply = self.request(FETCH, self.mailbox, self.segments)
        if reply.data:
            require(reply.detail == self.segments, "order of segments")
            self.segments, self.records = self.segments + 1, self.records + reply.data
        events = []
        while self.records:
            start = 13 if self.records[0] == 1 else 21
            end = start + int.from_bytes(self.records[start - 4:start], "big")
            if len(self.records) < end:
                break
            if self.records[0] == 1:
                events.append(self.space.open(self.records[start:end]))
            self.records = self.records[end:]
        return events
