"""Tree mode: gateways with no server between them."""
import os
import socket
import ssl
import subprocess
import urllib.error
import urllib.request

import pytest

from gateways import dial
from harness import TIMEOUT, wait_until


def overlay(net, number):
    return net.status(f"gateway{number}")["spaces"]["demo"]["network"]


def subscribe(net, spawn, number, *words):
    """Returns once the gateway has the subscription, which is all that an app can wait for."""
    def count():
        return net.status(f"gateway{number}")["spaces"]["demo"]["subscriptions"]
    before = count()
    process = spawn(*net.argv(f"gateway{number}", "sub", "demo", *words))
    wait_until(lambda: count() > before, "the subscription")
    return process


def stream_past_the_founders_death(net, spawn):
    """Gateway 2 publishes to 3, 4 and 5; gateway 1, which every invite names, is killed."""
    assert net.nodes == [f"gateway{n}" for n in range(1, 7)]
    subscribers = [subscribe(net, spawn, n, "feed/#") for n in (3, 4, 5)]
    publisher = spawn(*net.argv("gateway2", "pub", "demo", "feed/a", "--lines"),
                      stdin=subprocess.PIPE)
    lines = [f"event {n}" for n in range(300)] + ["end"]

    def send(part):
        publisher.popen.stdin.write("".join(f"{line}\n" for line in part).encode())
        publisher.popen.stdin.flush()

    send(lines[:100])
    for subscriber in subscribers:
        subscriber.wait_for_lines(50, timeout=3 * TIMEOUT)
    send(lines[100:200])
    net.kill("gateway1")
    send(lines[200:-1])
    for subscriber in subscribers:
        subscriber.wait_for_lines(300, timeout=3 * TIMEOUT)
    # Repeats would come with the repairs, so the last event waits until those are over.
    wait_until(lambda: all(overlay(net, n)["own_unplaced"] == 0 for n in (3, 4, 5)), "new paths")
    send(lines[-1:])
    publisher.popen.stdin.close()
    for subscriber in subscribers:
        subscriber.wait_for("end\n", timeout=3 * TIMEOUT)
        assert subscriber.lines == lines


@pytest.mark.tor
def test_six_gateways_over_tor_outlive_their_founder(testnet, spawn):
    net = testnet(mode="tree", gateways=6, transport="tor", pace="steady")
    assert overlay(net, 1)["address"].endswith(".onion:80")
    stream_past_the_founders_death(net, spawn)


def test_the_space_outlives_its_founder(testnet, spawn):
    net = testnet(mode="tree", gateways=6)
    stream_past_the_founders_death(net, spawn)

    # Its invite names only the founder, so it must have remembered the others.
    net.command("gateway2", "pub", "demo", "state", "kept", "--retain")
    net.kill("gateway6")
    net.start("gateway6")
    assert net.command("gateway6", "sub", "demo", "state", "-n1").stdout == "kept\n"


@pytest.fixture(scope="module")
def net(module_testnet):
    return module_testnet(mode="tree", gateways=3)


def test_the_largest_event_passes(net, spawn, tmp_path):
    payload = os.urandom(512 * 1024).hex()
    (tmp_path / "large").write_text(payload)
    subscriber = subscribe(net, spawn, 2, "large")
    net.command("gateway1", "pub", "demo", "large", "--file", tmp_path / "large")
    assert subscriber.wait_for_lines(1) == [payload]


def test_a_covered_subscription_floods_nothing(net, spawn):
    wide = subscribe(net, spawn, 3, "house/#")
    trees = overlay(net, 3)["own_trees"]
    narrow = subscribe(net, spawn, 3, "house/+/lamp")
    deep = subscribe(net, spawn, 3, "house/hall/door")
    assert overlay(net, 3)["own_trees"] == trees
    subscribe(net, spawn, 3, "garden")
    assert overlay(net, 3)["own_trees"] == trees + 1

    net.command("gateway1", "pub", "demo", "house/hall/lamp", "on")
    net.command("gateway1", "pub", "demo", "house/hall/door", "shut")
    assert wide.wait_for_lines(2) == ["on", "shut"]
    assert narrow.wait_for_lines(1) == ["on"]
    assert deep.wait_for_lines(1) == ["shut"]


def test_history_is_refused(net):
    done = net.command("gateway1", "sub", "demo", "past", "--since", "all", status=1)
    assert "history" in done.stderr
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen("http://%s:%d/past/json?poll=1" % net.http(1), timeout=TIMEOUT)
    assert "history" in refusal.value.read().decode()


def test_status_shows_neighbours_and_trees(net):
    text = net.command("gateway1", "status").stdout
    assert "neighbours  2, at the eager pace; 2 other members known" in text
    assert "await repair" in text


def test_a_stranger_gets_no_link(net):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols(["omq-tree/1"])
    with context.wrap_socket(dial(overlay(net, 1)["address"])) as link:
        try:
            assert link.recv(1) == b""
        except socket.timeout:
            pytest.fail("the link stayed open")
        except OSError:
            pass
    assert overlay(net, 1)["neighbours"] == 2


def test_a_relay_forwards_but_cannot_read(make_gateway):
    founder, relay, reader = (make_gateway(name) for name in ("founder", "relay", "reader"))
    for gateway in (founder, relay, reader):
        gateway.configure("[tree]\npace = eager")
    founder.run("space", "new", "demo", "--tree")
    assert "run 'onionmq gateway' first" in founder.fails("space", "invite", "demo")
    founder.start()

    def invite():
        return founder.run("space", "invite", "demo").stdout
    naming_the_founder = invite()
    relay.run("join", "demo", input=founder.run("space", "invite", "demo", "--relay").stdout)
    relay.start().run("status", "--wait", "60s")
    assert "relay" in relay.fails("sub", "demo", "#")
    assert "relay" in relay.fails("pub", "demo", "a", "b")
    assert "relay" in relay.fails("space", "invite", "demo")

    founder.run("pub", "demo", "note", "through the relay", "--retain")
    wait_until(lambda: relay.space()["network"]["retained"] == 1, "the value to spread")
    wait_until(lambda: invite() != naming_the_founder, "invites to name the relay too")
    reader.run("join", "demo", input=invite())
    founder.process.stop()
    assert reader.start().run("sub", "demo", "note", "-n1").stdout == "through the relay\n"


def test_a_publish_waits_in_the_outbox_for_a_neighbour(make_gateway):
    founder, other = make_gateway("founder"), make_gateway("other")
    founder.run("space", "new", "demo", "--tree")
    founder.start().run("pub", "demo", "note", "early", "--retain")
    assert founder.space()["outbox"]["events"] == 1
    other.run("join", "demo", input=founder.run("space", "invite", "demo").stdout)
    assert other.start().run("sub", "demo", "note", "-n1").stdout == "early\n"
    wait_until(lambda: founder.space()["outbox"]["events"] == 0, "the outbox to empty")


def test_wrong_usage_is_explained(gateway):
    assert "either" in gateway.fails("space", "new", "x", "--tree", "--network", "y", status=2)
    assert "tree" in gateway.fails("space", "invite", "demo", "--relay", status=None)
