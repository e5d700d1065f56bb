"""Crashes, full disks and slow readers end in back-pressure or a visible gap, never in silence."""
import contextlib
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import free_address, wait_until
from mqtt_client import (DISCONNECT, GAP_TOPIC, PINGREQ, PINGRESP, PUBACK, PUBCOMP, PUBLISH, PUBREC,
                         PUBREL, QUICK, Client, clients, frame, space_status, wait_until_sent)

KEEP = {"clean": False, "session_expiry": 600}
ROUNDS = int(os.environ.get("OMQ_CRASH_ROUNDS", 1))


class Endpoint:
    """One side of a QoS 2 flow, which resumes its session whenever its gateway is back."""

    def __init__(self, address):
        self.address = address
        self.stopping = threading.Event()

    def reconnect(self):
        with contextlib.suppress(OSError):
            client = Client(self.address)
            if client.connect(name=type(self).__name__, **KEEP).connack:
                assert client.connack.present
                return client
        return self.stopping.is_set()

    def run(self):
        while not self.stopping.is_set():
            client = wait_until(self.reconnect, "the gateway")
            if client is not True:
                with contextlib.closing(client), contextlib.suppress(ConnectionError):
                    self.talk(client)


class Sender(Endpoint):
    def __init__(self, address, may_send):
        super().__init__(address)
        self.may_send = may_send
        self.count = 0
        self.open = {}  # packet id: the payload, or None once the gateway has it

    def talk(self, client):
        for packet_id, payload in self.open.items():
            if payload is None:
                client.ack(PUBREL, packet_id)
            else:
                client.send(client.encode_publish("flow", payload, 2, False, True, packet_id))
        while not self.stopping.is_set():
            while len(self.open) < 10 and self.may_send(self.count):
                # Ids come round quickly, so that a stale one on the gateway's disk would show.
                packet_id = min(set(range(1, 12)) - set(self.open))
                self.open[packet_id] = str(self.count)
                self.count += 1
                client.send(client.encode_publish("flow", self.open[packet_id], 2,
                                                  packet_id=packet_id))
            if not self.open:
                self.stopping.wait(0.01)
            elif not (packet := client.read()):
                return
            elif packet.kind == PUBREC:
                self.open[packet.id] = None
                client.ack(PUBREL, packet.id)
            else:
                assert packet.kind == PUBCOMP and self.open.pop(packet.id) is None


class Receiver(Endpoint):
    def __init__(self, address):
        super().__init__(address)
        self.got = []
        self.held = set()

    def talk(self, client):
        while packet := client.read():
            if packet.kind == PUBREL:
                self.held.discard(packet.id)
                client.ack(PUBCOMP, packet.id)
            elif packet.kind == PUBLISH:
                if packet.id not in self.held:
                    self.got.append(int(packet.payload))
                self.held.add(packet.id)
                client.ack(PUBREC, packet.id)


def test_killing_each_node_under_qos_2_traffic_loses_doubles_and_reorders_nothing(testnet):
    network = testnet(settings=QUICK)
    far, near = Receiver(network.mqtt(2)), Receiver(network.mqtt(1))
    with clients(network) as connect:
        connect(1, name="Sender", **KEEP).disconnect()
        for gateway in (1, 2):
            connect(gateway, name="Receiver", **KEEP).subscribe("flow", qos=2).disconnect()
    finishing = threading.Event()
    sender = Sender(network.mqtt(1), lambda n: not finishing.is_set() and n < len(far.got) + 100)
    endpoints = (sender, far, near)
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(endpoint.run) for endpoint in endpoints]

        def await_arrival(goal):
            wait_until(lambda: any(task.done() for task in running) or
                       min(len(far.got), len(near.got)) >= goal(), "events to arrive")
        try:
            for node in network.nodes * ROUNDS:
                network.kill(node)
                network.start(node)
                newer = sender.count + 20
                await_arrival(lambda: newer)
            finishing.set()
            await_arrival(lambda: sender.count + len(sender.open))
        finally:
            for endpoint in endpoints:
                endpoint.stopping.set()
            for gateway in ("gateway1", "gateway2"):
                network.kill(gateway, signal.SIGTERM)
    for task in running:
        task.result()
    assert far.got == near.got == list(range(sender.count))


def test_gateways_move_to_the_next_cascade(testnet):
    network = testnet(cascades=2, settings=QUICK)
    with clients(network) as connect:
        reader, writer = connect(2).subscribe("t"), connect(1)
        writer.publish("t", "before")
        assert reader.receive().payload == b"before"
        before = space_status(network, 1)["network"]
        network.kill(before["path"][1]["operator"])
        payloads = [str(n).encode() for n in range(50)]
        writer.publish_many("t", payloads)
        assert reader.payloads(50) == payloads
    after = space_status(network, 1)["network"]
    assert after["cascade"] != before["cascade"] and after["failovers"] > 0


def test_a_trimmed_log_is_a_visible_gap(testnet):
    network = testnet(settings={"matcher.log_size": "4MiB", "matcher.min_age": 0, **QUICK})
    with clients(network) as connect:
        reader, writer = connect(2, name="reader", **KEEP).subscribe("t", GAP_TOPIC), connect(1)
        writer.publish("t", "first")
        assert reader.receive().payload == b"first"
        reader.disconnect()
        network.kill("gateway2", signal.SIGTERM)
        writer.publish("t", "trimmed")
        writer.publish_many("filler", [bytes(500000)] * 10)
        writer.publish("t", "last")
        wait_until_sent(network, 1)
        network.start("gateway2")
        assert [p.topic for p in connect(2, name="reader", **KEEP).until("last")] == [GAP_TOPIC]
    assert space_status(network, 2)["gaps"] == 1
    assert "no longer has some events" in network.log("gateway2")


@pytest.fixture(scope="module")
def cramped(module_testnet):
    return module_testnet(settings={"outbox.max_size": "64KiB", "outbox.max_queue": "256KiB",
                                    "outbox.max_stall": "200ms", **QUICK})


def acks_before_a_pong(client):
    client.send(frame(PINGREQ))
    count = 0
    while (kind := client.read().kind) != PINGRESP:
        count += kind == PUBACK
    return count


def test_a_full_outbox_pushes_back(cramped):
    payloads = [b"%04d" % n * 250 for n in range(150)]
    with clients(cramped) as connect:
        reader = connect(2).subscribe("full", "full/late")
        writer, brief = connect(1), connect(1)
        cramped.send_signal("matcher1", signal.SIGSTOP)
        try:
            writer.send(b"".join(writer.encode_publish("full", p, 1) for p in payloads))
            wait_until(lambda: space_status(cramped, 1)["outbox_full"], "a full outbox")
            acks = acks_before_a_pong(writer)
            brief.send(brief.encode_publish("full/late", "brief") + frame(DISCONNECT))
            brief.close()
            assert 0 < acks == space_status(cramped, 1)["outbox"]["events"] < 64
        finally:
            cramped.send_signal("matcher1", signal.SIGCONT)
        got = reader.payloads(len(payloads) + 1)
        got.remove(b"brief")
        assert got == payloads
        assert writer.expect(PUBACK).id == acks + 1


def test_a_disconnect_that_waits_its_turn_still_cancels_the_will(make_gateway):
    """MQTT-3.14.4-3"""
    gateway, address = make_gateway(), free_address()
    gateway.new_space()
    gateway.configure("drain = 0\n[outbox]\nmax_size = 4096\n[space demo]\nmqtt = %s:%d" % address)
    gateway.start()
    with closing(Client(address)) as first, closing(Client(address)) as second:
        first.connect(name="app", will={"topic": "will", "payload": "x"}).publish("t", bytes(5000))
        first.send(first.encode_publish("t", "held") + frame(DISCONNECT))
        first.ping()
        second.connect(name="app")
    gateway.process.stop()  # a kill could come before the disk has heard of the DISCONNECT
    gateway.configure("drain = 0")
    assert gateway.start().space()["outbox"]["events"] == 1


def test_a_stopping_gateway_keeps_wills_for_its_next_start(testnet):
    """One that went out just before the link ended would show whose link that was."""
    network = testnet(settings=QUICK)
    with clients(network) as connect:
        reader = connect(2).subscribe("t")
        connect(1, will={"topic": "t", "payload": "will", "qos": 1}).publish("t", "before")
        assert reader.receive().payload == b"before"
        head = network.status("matcher1")["matcher"]["head"]
        network.kill("gateway1", signal.SIGTERM)
        assert network.status("matcher1")["matcher"]["head"] == head
        network.start("gateway1")
        assert reader.receive().payload == b"will"


def test_a_full_disk_holds_acknowledgements_until_there_is_room(cramped):
    pid, unlimited = cramped.pid("gateway1"), resource.RLIM_INFINITY
    with clients(cramped) as connect:
        reader, writer = connect(2).subscribe("disk"), connect(1)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, unlimited))
        try:
            writer.send(writer.encode_publish("disk", "patient", 1))
            wait_until(lambda: "broker.db" in str(space_status(cramped, 1)["problem"]))
            assert acks_before_a_pong(writer) == 0
            assert reader.is_idle()
        finally:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        writer.expect(PUBACK)
        assert reader.receive().payload == b"patient"


def test_a_slow_subscriber_gets_a_visible_gap_and_the_others_get_everything(cramped):
    payloads = [b"%04d" % n * 2500 for n in range(60)]
    with clients(cramped) as connect, ThreadPoolExecutor() as pool:
        told = connect(2, receive_max=1).subscribe("slow", GAP_TOPIC, ids=[7])
        dismissed = connect(2, receive_max=1).subscribe("slow")
        keeping_up = pool.submit(connect(2).subscribe("slow").payloads, len(payloads))
        connect(1).publish_many("slow", payloads)
        assert keeping_up.result() == payloads
        status = space_status(cramped, 2)
        assert status["gaps"] == 2 and status["queued"]["bytes"] < 512 * 1024
        kept = len(payloads) - status["dropped"] // 2
        assert told.payloads(kept) == dismissed.payloads(kept) == payloads[:kept]
        notice = told.receive()
        assert (notice.topic, notice.properties["ids"]) == (GAP_TOPIC, [7])
        assert "missed events" in dismissed.expect_end(0x97).properties["reason"]
