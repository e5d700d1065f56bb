"""The second implementation against the stored samples, and against a running network."""
import json

import pytest
from cryptography.exceptions import InvalidTag

import second
from harness import SOURCE, run, wait_until
from second_client import Client

SAMPLES = SOURCE / "tests/samples"
HOP_SECRETS = [bytes([n]) * 32 for n in (1, 2, 3, 4)]


@pytest.fixture(scope="module")
def packets():
    lines = (SAMPLES / "packet-v1").read_text().splitlines()
    return {name: bytes.fromhex(text) for name, text in (line.split() for line in lines[1:])}


def travel(packet, secrets):
    hops = []
    for secret in secrets:
        hop, passed = second.unwrap(secret, packet)
        assert len(passed) == len(packet)
        hops, packet = hops + [hop], passed
    return hops, packet


def test_it_unwraps_our_request_and_our_reply(packets):
    hops, arrived = travel(packets["request"], HOP_SECRETS)
    assert [hop.command for hop in hops] == [second.FORWARD] * 3 + [second.ANSWER]
    request = second.read_request(arrived)
    assert (request.kind, request.data) == (1, packets["data"]) and not any(request.padding)

    assert packets["reply"].startswith(request.header)
    hops, delivered = travel(packets["reply"], HOP_SECRETS[2::-1])
    assert [hop.command for hop in hops] == [second.BACK, second.BACK, second.DELIVER]
    assert delivered == packets["delivered"]
    reply = second.open_reply([hop.payload_key for hop in hops], request.key, delivered)
    assert reply.status == 0 and not any(reply.padding)


@pytest.mark.parametrize("at, refusal", [(3, "mac"), (100, "mac"), (-1, "changed payload")])
def test_it_notices_a_changed_packet(packets, at, refusal):
    changed = bytearray(packets["request"])
    changed[at] ^= 1
    with pytest.raises(second.Refused, match=refusal):
        second.read_request(travel(bytes(changed), HOP_SECRETS)[1])


@pytest.mark.parametrize("which", [0, 1], ids=["ordinary", "signed"])
def test_it_opens_our_events_and_makes_our_queries(which):
    sample = json.loads((SAMPLES / "space-v1.json").read_text())[which]
    space = second.Space(sample["invite"])
    assert space.signed == which and sample["events"]
    for expected in sample["events"]:
        event = bytes.fromhex(expected.pop("submission"))
        assert space.query(expected.pop("filter")).hex() == expected.pop("query")
        if expected["retain"]:
            event, key = event[:-32], event[-32:]
            assert second.derive(key, b"S")[:16] == second.read_envelope(second.Reader(event)).slot
            assert space.signed or key == space.retain_key(expected["topic"])
        assert space.open(event) == expected
        with pytest.raises(InvalidTag):
            space.open(event[:-1] + bytes([event[-1] ^ 1]))


def test_it_exchanges_events_with_our_gateway_through_our_network(testnet, spawn):
    net = testnet(gateways=1)
    space = second.Space(net.command("gateway1", "space", "invite", "demo").stdout)
    client, events = Client(space), []
    subscriber = spawn("mosquitto_sub", *net.mosquitto(1), "-t", "from/+/python", "-v")
    wait_until(lambda: net.status("gateway1")["spaces"]["demo"]["subscriptions"])
    client.publish("from/plain/python", b"hello, C")
    assert subscriber.wait_for_lines(1) == ["from/plain/python hello, C"]

    client.subscribe("from/+/c")
    sent = [("from/short/c", "hello, Python"), ("from/long/c", "split " * 2000)]
    for topic, payload in [("from/other/topic", "unwanted"), *sent]:
        run("mosquitto_pub", *net.mosquitto(1), "-t", topic, "-m", payload, "-q", 1)
    wait_until(lambda: events.extend(client.fetch()) or len(events) >= 2, "two events")
    assert [(event["topic"], event["payload"]) for event in events] == sent
