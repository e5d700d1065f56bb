"""Conformance of connections, sessions and flows, on one gateway.

Statements are numbered as in MQTT 5.0, or as in 3.1.1 where that is said. The rules of each
packet's form are in tests/unit/mqtt_packet.c, and those of routing in test_mqtt_routing.py.
"""
import time

import pytest

from harness import wait_until
from mqtt_client import (DISCONNECT, GAP_TOPIC, NO_LOCAL, PUBACK, PUBCOMP, PUBLISH, PUBREC, PUBREL,
                         QUICK, SUBSCRIBE, clients, frame, string, unique)

K = bytes.fromhex("100c00044d515454040200000000")
KEEP = {"clean": False, "session_expiry": 600}
every_version = pytest.mark.parametrize("version", [3, 4, 5])


@pytest.fixture(scope="module")
def network(module_testnet):
    settings = {"mqtt.deny": "no/entry", "mqtt.max_keepalive": 60, **QUICK}
    return module_testnet(gateways=1, settings=settings)


@pytest.fixture
def connect(network):
    with clients(network) as make:
        yield make


@pytest.fixture
def topic():
    return unique()


@every_version
@pytest.mark.parametrize("qos", [0, 1, 2])
def test_each_qos_in_each_version(connect, topic, version, qos):
    """MQTT-3.3.4-1, 3.8.4-1, 3.8.4-2, 3.8.4-8, 3.12.4-1, 4.3.2-4, 4.3.3-8, 4.3.3-11"""
    client = connect(version=version, name=unique()).subscribe(topic, qos=qos)
    for sent in range(3):
        client.publish(topic, "x", sent)
        got = client.receive()
        assert (got.topic, got.payload, got.qos, got.dup) == (topic, b"x", min(qos, sent), False)
    assert client.is_idle()


def test_a_connect_that_comes_a_byte_at_a_time(connect):
    """MQTT-3.2.0-1"""
    client = connect(version=4, greet=False)
    for byte in K:
        client.send(bytes([byte]))
    assert client.stream.read(4) == bytes.fromhex("20020000")


@pytest.mark.parametrize("sent, answer", [
    pytest.param("c000", "", id="MQTT-3.1.0-1"),
    pytest.param(K.hex() * 2, "20020000", id="MQTT-3.1.0-2"),
    pytest.param("100c00044d515454060200000000", "20020001", id="MQTT-3.1.2-2"),
    pytest.param("100c00044d515454040300000000", "", id="MQTT-3.1.2-3"),
    pytest.param("100c00044d515454040000000000", "20020002", id="3.1.1-MQTT-3.1.3-8"),
    pytest.param(K.hex() + "820b0001000673706f72742300", "20020000", id="MQTT-4.7.1-1"),
    pytest.param(K.hex() + "82070001000261" + "2b00", "20020000", id="MQTT-4.7.1-2"),
    pytest.param(K.hex() + "30040001" + "2378", "20020000", id="MQTT-3.3.2-2"),
    pytest.param(K.hex() + "3003000078", "20020000", id="MQTT-4.7.3-1"),
    pytest.param(K.hex() + "30ffffffff", "20020000", id="length-of-five-bytes"),
    pytest.param(K.hex() + "30ffffff7f", "20020000", id="largest-length"),
])
def test_what_closes_a_connection(connect, sent, answer):
    client = connect(greet=False)
    client.send(bytes.fromhex(sent))
    assert client.stream.read().hex() == answer


@pytest.mark.parametrize("options, code", [
    ({"auth_method": "SCRAM-SHA-1"}, 0x8c),  # MQTT-4.12.0-1
    ({"name": "x" * 1025}, 0x85),  # MQTT-3.1.3-8
    ({"receive_max": 0}, 0x82),
    ({"will": {"topic": "a/#", "payload": ""}}, 0x90),
    ({"will": {"topic": GAP_TOPIC, "payload": ""}}, 0x87),
])
def test_a_refused_connect_is_told_why(connect, options, code):
    """MQTT-3.2.2-6, 3.2.2-7"""
    client = connect(greet=False).connect(**options)
    assert (client.connack.code, client.connack.present) == (code, False)
    assert client.connack.properties["reason"]
    client.expect_end()


def test_connack_states_the_limits(connect):
    """MQTT-3.1.3-6, 3.1.3-7, 3.2.2-16, 3.2.2-21"""
    first, second = (connect(keep_alive=n).connack.properties for n in (120, 30))
    assert first["assigned_id"] != second["assigned_id"]
    assert (first["keep_alive"], "keep_alive" in second) == (60, False)
    assert (first["receive_max"], first["alias_max"]) == (1024, 64)
    assert first["max_packet"] > 1 << 20


def test_silence_ends_a_connection_only_if_it_has_a_keep_alive(connect, topic):
    """MQTT-3.1.2-22, 3.1.2-8"""
    patient = connect(version=4).subscribe(topic)
    began = time.monotonic()
    connect(keep_alive=1, will={"topic": topic, "payload": "gone"}).expect_end(0x8d)
    assert time.monotonic() - began >= 1.4
    assert patient.receive().payload == b"gone"


@every_version
def test_takeover(connect, topic, version):
    """MQTT-3.1.4-3"""
    watcher, name = connect().subscribe(topic), unique()
    old = connect(version=version, name=name, will={"topic": topic, "payload": "old"})
    new = connect(version=version, name=name)
    old.expect_end(0x8e)
    assert watcher.receive().payload == b"old"
    assert new.is_idle()


@pytest.mark.parametrize("version", [4, 5])
def test_a_session_is_kept_until_a_clean_start(connect, topic, version):
    """MQTT-3.1.2-4, 3.1.2-5, 3.1.2-6, 3.1.2-23, 3.2.2-2, 3.2.2-3, 4.5.0-1"""
    me = {"version": version, "name": unique()}
    client = connect(**me, **KEEP).subscribe(topic, qos=2)
    assert not client.connack.present
    client.disconnect()
    for qos in range(3):
        connect().publish(topic, str(qos), qos)
    client = connect(**me, **KEEP)
    assert client.connack.present
    assert client.until("2")[-1].payload == b"1"
    client = connect(**me)
    client.publish(topic)
    assert not client.connack.present and client.is_idle()
    assert not connect(**me, **KEEP).connack.present


def test_session_expiry(connect, topic):
    """MQTT-4.1.0-2, 3.1.2-8: the will shows when the session ends."""
    watcher, name = connect().subscribe(topic), unique()
    will = {"topic": topic, "payload": "over", "will_delay": 600}
    connect(name=name, will=will, **KEEP).disconnect(0x04, session_expiry=1)
    assert watcher.receive().payload == b"over"
    client = connect(name=name, **KEEP)
    assert not client.connack.present
    client.disconnect(session_expiry=0)
    client = connect(name=name, clean=False)
    assert not client.connack.present
    client.send(frame(DISCONNECT, b"\0" + client.properties({"session_expiry": 1})))
    client.expect_end(0x82)


def test_what_was_in_flight_is_sent_again_on_resuming_and_only_then(connect, topic):
    """MQTT-4.4.0-1, 3.3.1-1, 4.3.3-6, 4.4.0-2; 3.1.1 MQTT-4.6.0-6"""
    name = unique()
    client = connect(name=name, **KEEP).subscribe(topic, qos=2)
    for qos in (2, 2, 1, 2):
        client.publish(topic, "x", qos)
    received, refused, *unanswered = (client.expect(PUBLISH) for _ in range(4))
    client.ack(PUBREC, received.id)
    client.expect(PUBREL)
    client.ack(PUBREC, refused.id, 0x80)
    assert client.is_idle()
    client.drop()
    client = connect(name=name, **KEEP)
    again = [client.read() for _ in range(3)]
    assert [(p.kind, p.id, p.dup) for p in again] == [
        (PUBREL, received.id, False), *((PUBLISH, p.id, True) for p in unanswered)]
    assert client.is_idle()


def test_a_repeated_qos_2_publish_is_delivered_once(connect, topic):
    """MQTT-4.3.3-10, 4.3.3-12"""
    watcher, name = connect().subscribe(topic), unique()
    for dup in (False, True):
        client = connect(name=name, **KEEP)
        client.send(client.encode_publish(topic, "once", 2, dup=dup, packet_id=9))
        client.expect(PUBREC)
    for code in (0, 0x92):
        client.ack(PUBREL, 9)
        assert client.expect(PUBCOMP).code == code
    client.send(client.encode_publish(topic, "new", 2, packet_id=9))
    assert watcher.payloads(2) == [b"once", b"new"]


def test_wills(connect, topic):
    """MQTT-3.1.2-8, 3.1.2-10, 3.1.2-15, 3.1.3-10, 3.14.4-3"""
    watcher = connect().subscribe(topic, qos=2)
    connect(will={"topic": topic, "payload": "polite"}).disconnect()
    connect(will={"topic": topic, "payload": "asked"}).disconnect(0x04)
    extras = {"user": [("b", "1"), ("a", "2")], "content_type": "text/plain"}
    connect(will={"topic": topic, "payload": "kept", "qos": 2, "retain": True, **extras}).drop()
    assert watcher.receive().payload == b"asked"
    got = watcher.receive()
    assert (got.payload, got.qos, got.retain, got.properties) == (b"kept", 2, False, extras)
    assert connect().subscribe(topic).receive().retain


def test_will_delay(connect, topic):
    """MQTT-3.1.3-9"""
    watcher, name = connect().subscribe(topic), unique()
    will = {"topic": topic, "payload": "cancelled", "will_delay": 1}
    connect(name=name, will=will, **KEEP)
    client = connect(name=name, will={**will, "payload": "late"}, **KEEP)
    began = time.monotonic()
    client.drop()
    assert watcher.receive().payload == b"late"
    assert time.monotonic() - began >= 0.9


def test_message_expiry(connect, topic):
    """MQTT-3.3.2-5, 3.3.2-6"""
    name = unique()
    connect(name=name, **KEEP).subscribe(topic).disconnect()
    publisher = connect()
    publisher.publish(topic, "stale", expiry=0, retain=True)
    publisher.publish(topic, "fresh", expiry=100)
    second = int(time.time())
    wait_until(lambda: int(time.time()) > second, "the next second")
    got = connect(name=name, **KEEP).receive()
    assert got.payload == b"fresh" and 0 < got.properties["expiry"] < 100


def test_the_server_keeps_within_the_receive_maximum(connect, topic):
    """MQTT-3.3.4-9, 3.3.4-10, 4.9.0-2, 4.9.0-3"""
    client = connect(receive_max=2).subscribe(topic, qos=2)
    for qos in (2, 1, 1, 1):
        client.publish(topic, "x", qos)
    first, second = client.expect(PUBLISH), client.expect(PUBLISH)
    client.ack(PUBREC, first.id)
    client.expect(PUBREL)
    for kind, packet in ((PUBCOMP, first), (PUBACK, second)):
        assert client.is_idle()
        client.ack(kind, packet.id)
        client.expect(PUBLISH)


def test_nothing_above_the_maximum_packet_size_is_sent(connect, topic):
    """MQTT-3.1.2-24, 3.1.2-25, 3.9.2-1"""
    client = connect(max_packet=64, receive_max=1).subscribe(topic)
    fits = 64 - len(client.encode_publish(topic, qos=1))
    for size in (fits + 1, fits):
        client.publish(topic, b"x" * size)
    assert len(client.receive().payload) == fits
    refusal = client.try_subscribe("$where/a =/x")
    assert (refusal.payload, refusal.properties) == (b"\x8f", {})


def test_topic_aliases(connect, topic):
    """MQTT-3.1.2-26, 3.1.2-27, 3.3.2-11, 3.3.2-12"""
    a, b = f"{topic}/a", f"{topic}/b"
    with_one, without = (connect(alias_max=n).subscribe(f"{topic}/+") for n in (1, 0))
    publisher = connect()
    for name in (a, "", b, ""):
        publisher.publish(name, alias=64)
    for client, want in ((with_one, [(a, 1), ("", 1), (b, None), (b, None)]),
                         (without, [(a, None), (a, None), (b, None), (b, None)])):
        got = [client.receive() for _ in want]
        assert [(p.topic, p.properties.get("alias")) for p in got] == want


@pytest.mark.parametrize("name, properties, code", [
    ("t", {"alias": 0}, 0x94),  # MQTT-3.3.2-8
    ("t", {"alias": 65}, 0x94),  # MQTT-3.3.2-9
    ("", {"alias": 1}, 0x82),
    ("t/+", {}, 0x90),  # MQTT-3.3.2-2
    ("t/" * 128, {}, 0x90),
    ("t", {"response_topic": "r/#"}, 0x82),  # MQTT-3.3.2-14
])
def test_a_bad_publish_is_told_why(connect, name, properties, code):
    client = connect()
    client.send(client.encode_publish(name, **properties))
    assert client.expect_end(code).properties["reason"]


def test_a_denied_publish(connect):
    """MQTT-3.1.2-29; 3.1.1 MQTT-3.3.5-2"""
    for problems in (0, 1):
        client = connect(problems=problems)
        client.send(client.encode_publish(GAP_TOPIC, qos=2))
        answer = client.expect(PUBREC)
        assert (answer.code, "reason" in answer.properties) == (0x87, problems)
    client = connect(version=4)
    client.send(client.encode_publish(GAP_TOPIC, qos=1))
    client.expect_end()


@pytest.mark.parametrize("version, bad", [(4, 0x80), (5, 0x8f)])
def test_each_filter_gets_its_own_code(connect, topic, version, bad):
    """MQTT-3.8.4-5, 3.8.4-6, 3.9.3-1, 4.8.2-1, 4.8.2-2"""
    answer = connect(version=version).try_subscribe(
        "no/entry", topic, "$share/g/$where/a=1/no/entry", "$share//t", "$share/+/t", "$share/g")
    assert list(answer.payload) == [0x80, 1, 0x80, bad, bad, bad]


def test_no_local(connect, topic):
    """MQTT-3.8.3-3, 3.8.3-4"""
    client = connect().subscribe(topic, options=NO_LOCAL)
    client.publish(topic, "mine")
    connect().publish(topic, "theirs")
    assert client.receive().payload == b"theirs"
    client.send_filters(SUBSCRIBE, [string("$share/g/t") + bytes([NO_LOCAL])], {})
    client.expect_end(0x82)


def test_replacing_and_removing_a_subscription(connect, topic):
    """MQTT-3.8.4-3, 3.10.4-1, 3.10.4-2, 3.10.4-4, 3.10.4-5, 3.11.3-1"""
    client = connect().subscribe(topic, qos=2, ids=[1]).subscribe(topic, qos=0)
    assert client.unsubscribe("#") == [0x11]
    client.publish(topic, qos=2)
    got = client.receive()
    assert (got.qos, got.properties) == (0, {})
    assert client.unsubscribe(topic, topic) == [0, 0x11]
    client.publish(topic)
    assert client.is_idle()


def test_a_shared_subscription_is_balanced(connect, topic):
    """MQTT-4.8.2-3; and no retained value goes to one"""
    publisher = connect()
    publisher.publish(topic, "retained", retain=True)
    a, b = (connect().subscribe(f"$share/g/{topic}", qos=qos) for qos in (0, 1))
    other = connect().subscribe(f"$share/h/{topic}")
    for n in range(4):
        publisher.publish(topic, str(n), 2)
    assert [(p.payload, p.qos) for p in (a.receive(), a.receive(), b.receive(), b.receive())] == [
        (b"0", 0), (b"2", 0), (b"1", 1), (b"3", 1)]
    assert other.payloads(4) == [b"0", b"1", b"2", b"3"]


def test_sessions_and_wills_outlive_a_killed_gateway(network, connect, topic):
    """MQTT-3.1.2-23, 3.1.2-8"""
    name = unique()
    connect(name=name, **KEEP).subscribe(topic, ids=[5]).disconnect()
    connect(will={"topic": topic, "payload": "will", "qos": 1}).publish(topic, "queued")
    network.kill("gateway1")
    network.start("gateway1")
    client = connect(name=name, **KEEP)
    got = [client.receive() for _ in range(2)]
    assert [(p.payload, p.properties["ids"]) for p in got] == [(b"queued", [5]), (b"will", [5])]


def test_passwords(network, connect):
    network.command("gateway1", "password", "set", "ann", input="secret\n")
    try:
        wait_until(lambda: network.status("gateway1")["passwords"])
        for version, login, code in ((5, (), 0x87), (4, ("ann", "wrong"), 4),
                                     (4, ("ann", "secret"), 0)):
            assert connect(version=version, greet=False).connect(login=login).connack.code == code
    finally:
        network.command("gateway1", "password", "remove", "ann")
