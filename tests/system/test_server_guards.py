"""What a node refuses, shown on its own sockets with the second implementation."""
import http.client
import os
import signal
import struct
import time

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from harness import TIMEOUT, wait_until
from networks import is_running
from second import (ANSWER, BACK, DELIVER, FORWARD, HEADER, Refused, make_header, public,
                    read_line)
from second_client import PACKET, SMALL, Link, fetch_plan


def address_of(net):
    return read_line("omq-network", net.address)


def ask(net, method, path, body=None):
    connection = http.client.HTTPConnection(address_of(net)[35:].decode(), timeout=TIMEOUT)
    connection.request(method, path, body)
    answer = connection.getresponse()
    return answer.status, answer.read()


def one_layer(node, command, next_id, wait=0):
    """A packet that only this node can open. Under eager, `wait` is how long it is kept."""
    epoch = int(time.time()) // 3600
    header, *_ = make_header(epoch, [(node.keys[epoch], command, int(wait * 1e9), next_id)])
    return header + os.urandom(SMALL - HEADER)


@pytest.fixture(scope="module")
def net(module_testnet):
    settings = {"network.delay": "100ms", "mix.link_rate": 50}
    return module_testnet(gateways=0, cascades=2, settings=settings)


@pytest.fixture
def nodes(net):
    for node in net.nodes:
        net.command(node, "status", "--wait", "55s")
    return {node.operator: node for node in fetch_plan(address_of(net)).nodes}


def outcomes(net, node, send):
    """What became of the packets that `send` returns the number of."""
    def counts():
        status = net.status(node)
        return {**status["packets"], "over_rate": status["mix"].get("over_rate", 0)}

    def settled():
        change = {name: count - before[name] for name, count in counts().items()}
        change = {name: count for name, count in change.items() if count and name != "dropped"}
        return sum(change.values()) >= sent and change
    before = counts()
    sent = send()
    return wait_until(settled, f"{node} to count the packets")


def sending(link, *packets):
    return lambda: len([link.send(PACKET, packet) for packet in packets])


def test_only_an_entry_takes_gateways(nodes):
    Link(nodes["mix1"])
    for name in "mix2", "mix3", "matcher1":
        with pytest.raises(Refused, match="no welcome"):
            Link(nodes[name])


def test_an_entry_sends_only_to_its_successor(net, nodes):
    entry, link = nodes["mix1"], Link(nodes["mix1"])
    strays = [one_layer(entry, FORWARD, nodes[name].id) for name in ("mix3", "mix5", "matcher1")]
    strays += [one_layer(entry, kind, nodes["mix2"].id) for kind in (BACK, ANSWER)]
    strays += [one_layer(entry, DELIVER, link.id), bytes(100), bytes(1024)]
    assert outcomes(net, "mix1", sending(link, *strays)) == {"refused": len(strays)}
    good = one_layer(entry, FORWARD, nodes["mix2"].id)
    assert outcomes(net, "mix2", sending(link, good)) == {"refused": 1}


def test_a_replay_is_refused_after_a_crash(net, nodes):
    packet, fresh = (one_layer(nodes["mix1"], FORWARD, nodes["mix2"].id) for _ in range(2))
    assert outcomes(net, "mix1", sending(Link(nodes["mix1"]), packet)) == {"accepted": 1}
    net.kill("mix1")
    net.start("mix1")
    net.command("mix1", "status", "--wait", "55s")
    both = sending(Link(nodes["mix1"]), packet, fresh)
    assert outcomes(net, "mix1", both) == {"accepted": 1, "refused": 1}


def test_a_stopping_mix_keeps_its_release_times(net, nodes):
    link, pid = Link(nodes["mix1"]), net.pid("mix1")
    held = one_layer(nodes["mix1"], FORWARD, nodes["mix2"].id, wait=1.5)

    def send_and_stop():
        started = time.monotonic()
        outcomes(net, "mix1", sending(link, held))
        net.send_signal("mix1", signal.SIGTERM)
        wait_until(lambda: not is_running(pid), "the mix to drain")
        assert time.monotonic() - started >= 1.5
        return 1
    assert outcomes(net, "mix2", send_and_stop) == {"refused": 1}
    net.start("mix1")


def test_a_link_over_its_rate_loses_only_its_own_packets(net, nodes):
    flooder, other = Link(nodes["mix4"]), Link(nodes["mix4"])
    flood = outcomes(net, "mix4", sending(flooder, *[bytes(100)] * 5000))
    assert flood["over_rate"] > 0 and sum(flood.values()) == 5000
    packet = one_layer(nodes["mix4"], FORWARD, nodes["mix5"].id)
    assert outcomes(net, "mix4", sending(other, packet)) == {"accepted": 1}


def test_the_directory_takes_only_fresh_uploads_of_its_own_nodes(net, nodes):
    def upload(key, entry, when):
        body = struct.pack("!BQ", 1, int(when * 1e9)) + entry
        return ask(net, "POST", "/v1/keys", body + key.sign(b"onionmq upload v1\0" + body))[0]
    seed = read_line("omq-node-secret", (net.dir / "mix6/identity.key").read_text())[1:33]
    member, entry = ed25519.Ed25519PrivateKey.from_private_bytes(seed), nodes["mix6"].entry
    stranger, now = ed25519.Ed25519PrivateKey.generate(), time.time()
    claim = b"\0\3a:1" + public(stranger) + struct.pack("!IB32x", 0, 1)
    claim += stranger.sign(b"onionmq node v1\0" + address_of(net)[2:34] + claim)
    before = ask(net, "GET", "/v1/directory")

    assert upload(stranger, claim, now) == 403
    assert upload(stranger, entry, now) == 400
    assert [upload(member, entry, now + skew) for skew in (-700, 700, 0, 0)] == [409, 409, 204, 409]
    assert ask(net, "POST", "/v1/keys", b"")[0] == 400
    assert ask(net, "POST", "/v1/keys", bytes(2049))[0] == 413
    assert ask(net, "GET", "/v1/keys")[0] == 405
    assert ask(net, "GET", "/v1/directory") == before
