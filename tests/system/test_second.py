"""The second implementation against the stored samples, and against a running network."""
import contextlib
import json
import os

import pytest
from cryptography.exceptions import InvalidTag

import second
from harness import SOURCE, run, wait_until
from second_client import LIGHT, Client

SAMPLES = SOURCE / "tests/samples"
SECRETS = [bytes([n]) * 32 for n in (1, 2, 3, 4)]  # of mixes 2 and 3, and of two matchers
ROUND = 1000 * 3600 * 10**9


@pytest.fixture(scope="module")
def packets():
    lines = (SAMPLES / "packet-v2").read_text().splitlines()
    return {name: bytes.fromhex(text)
            for name, text in (line.split() for line in lines if not line.startswith("#"))}


def travel(network_key, round_time, packet, matcher=1):
    """Returns the request, the reply keys, and the packet's size at each hop."""
    keys, sizes = [], []
    for hop, secret, place in (2, SECRETS[0], None), (3, SECRETS[1], None), \
            (4, SECRETS[2 + matcher], matcher):
        sizes.append(len(packet))
        where = second.context(network_key, hop, round_time)
        packet, key = second.unwrap(secret, where, packet, place)
        keys.append(key)
    return packet, keys, sizes


@pytest.mark.parametrize("matcher", [0, 1])
def test_it_unwraps_our_request_and_our_reply(packets, matcher):
    plain, keys, sizes = travel(packets["network"], ROUND, packets["request"], matcher)
    size = sizes[0] + 16
    assert sizes[1:] + [len(plain)] == [size - 64, size - 112, size - 129 - 64 * 2]
    request = second.read_request(plain)
    assert (request.kind, request.data) == (1, packets["data"]) and not any(request.padding)

    assert len(packets["reply"]) == second.SMALL - 58
    from_mix_3 = second.add_report(keys[1], 30, 1, packets["reply"])
    assert second.add_report(keys[0], 20, 0, from_mix_3) == packets["delivered"]
    reply = second.open_reply(keys, packets["delivered"])
    assert (reply.status, reply.log, reply.head, reply.incarnation, reply.count) == (0, 9, 8, 7, 1)
    assert reply.reports == [(20, 0), (30, 1)] and not any(reply.padding)


def flip(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def test_it_notices_a_changed_or_misplaced_packet(packets):
    network, request = packets["network"], packets["request"]
    for wrong in [*((network, ROUND, flip(request, at)) for at in (3, 100, -1)),
                  (flip(network, 0), ROUND, request), (network, ROUND + 1, request)]:
        with pytest.raises(InvalidTag):
            travel(*wrong)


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


def space_of(net):
    return second.Space(net.command("gateway1", "space", "invite", "demo").stdout)


@pytest.fixture(scope="module")
def nets(module_testnet):
    return {pace: module_testnet(gateways=1, pace=pace) for pace in ("steady", "eager")}


@pytest.fixture(params=["steady", "eager"])
def net(request, nets):
    return nets[request.param]


def listen(net, spawn, topic_filter):
    def subscriptions():
        return net.status("gateway1")["spaces"]["demo"]["subscriptions"]
    wait_until(lambda: not subscriptions(), "the last test's subscriber to go")
    subscriber = spawn("mosquitto_sub", *net.mosquitto(1), "-t", topic_filter, "-v")
    wait_until(subscriptions)
    return subscriber


def test_it_exchanges_events_with_our_gateway_through_our_network(net, spawn):
    client, events = Client(space_of(net)), []
    subscriber = listen(net, spawn, "from/+/python")
    upload = client.upload(client.frame("from/plain/python", b"hello, C"))
    wait_until(lambda: client.committed(*upload) == 1, "the receipt")
    assert subscriber.wait_for_lines(1) == ["from/plain/python hello, C"]

    client.subscribe("from/+/c")
    sent = [("from/short/c", "hello, Python"), ("from/long/c", "split " * 2000)]
    for topic, payload in [("from/other/topic", "unwanted"), *sent]:
        run("mosquitto_pub", *net.mosquitto(1), "-t", topic, "-m", payload, "-q", 1)
    wait_until(lambda: events.extend(client.fetch()) or len(events) >= 2, "two events")
    assert [(event["topic"], event["payload"]) for event in events] == sent


def test_it_resumes_an_upload_on_a_new_link(net, spawn):
    first, payload = Client(space_of(net)), "resumed" * 2000
    subscriber = listen(net, spawn, "large")
    stream = first.frame("large", payload.encode())
    first.upload(stream[:2 * first.room])
    first.link.tls.close()

    client = Client(space_of(net))
    assert client.resume(flip(stream, 255))[1] == 0
    upload, held = client.resume(stream)
    assert held == 2 * first.room
    upload = client.upload(stream[held:], upload)
    wait_until(lambda: client.committed(*upload) == 1, "the receipt")
    assert subscriber.wait_for_lines(1) == [f"large {payload}"]


def test_a_light_gateway_shares_its_batch_with_ours(nets):
    client = Client(space_of(nets["steady"]), LIGHT)

    def batches():
        reply = client.request()
        return [reply.entry_batch, *(batch for batch, _ in reply.reports)]
    wait_until(lambda: batches() == [2, 2, 2], "every mix to report two gateways")
    wait_until(lambda: client.link.receive() and client.link.tick.received == client.round)


def test_one_innermost_layer_in_two_packets_spoils_only_the_second(nets):
    client, opened = Client(space_of(nets["steady"])), 0

    def attempt():
        client.await_round()
        return client.exchange({0: {}, 1: {}}, secret=os.urandom(32))
    replies = wait_until(attempt)
    for _, keys, packet in replies.values():
        with contextlib.suppress(InvalidTag):
            opened += second.open_reply(keys, packet).status == 0
    assert (len(replies), opened) == (2, 1)
