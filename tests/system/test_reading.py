"""Reading under steady, as an app and the matcher see it: docs/spec/reading.md."""
import json
import re
import signal
import struct

import pytest

from harness import wait_until
from members import Member
from mqtt_client import clients, space_status, unique, wait_until_sent
from servers import Channel

SESSION = {"name": "kept", "clean": False, "session_expiry": 3600}
SAW_EVENT, SAW_REQUEST = 6, 8


def observations(path):
    """The kind, mark and name of each, in the layout of src/mixnet/trace/trace.h."""
    data, at, record = path.read_bytes(), len(b"omq-trace\2"), struct.Struct("!B14xQQ8x")
    while at + record.size <= len(data):
        if data[at]:
            yield record.unpack_from(data, at)
        at += record.size if data[at] else 42


def other_senders(net):
    """The uploads and mailboxes that the matcher has seen, but for those of gateway1's events."""
    seen = list(observations(net.dir / "matcher1/trace"))
    published = {mark for path in net.dir.glob("gateway1/spaces/*/trace")
                 for kind, mark, _ in observations(path) if kind == SAW_EVENT}
    return ({name for kind, _, name in seen if kind == SAW_REQUEST}
            - {name for kind, mark, name in seen if kind == SAW_EVENT and mark in published})


@pytest.fixture(scope="module")
def net(module_testnet):
    made = module_testnet("--trace", pace="steady",
                          settings={"network.rate": 20, "gateway.drain": 0})
    made.command("gateway2", "status", "--wait=55s")
    assert not other_senders(made), "joining a space tells the matcher nothing"
    return made


@pytest.fixture
def connect(net):
    with clients(net) as made:
        yield made


def test_the_matcher_hears_nothing_from_a_gateway_that_only_subscribes(net, connect):
    before, topic, publisher = other_senders(net), unique(), connect(1)
    sent = space_status(net, 2)["network"]["real_sent"]
    publisher.publish(f"{topic}/state", "retained", retain=True)
    wait_until_sent(net, 1)
    app = connect(2, **SESSION).subscribe(f"{topic}/#")
    publisher.publish(f"{topic}/news", "live")
    assert app.payloads(2) == [b"retained", b"live"]
    app.disconnect()
    assert space_status(net, 2)["network"]["real_sent"] == sent

    net.kill("gateway2", signal.SIGTERM)
    publisher.publish(f"{topic}/news", "while off")
    wait_until_sent(net, 1)
    net.start("gateway2")
    app = connect(2, **SESSION)
    publisher.publish(f"{topic}/news", "after")
    assert app.connack.present and app.payloads(2) == [b"while off", b"after"]
    assert connect(2).subscribe(f"{topic}/state").payloads(1) == [b"retained"]
    history = net.command("gateway2", "sub", "demo", f"{topic}/news", "--since=all", "--count=3")
    assert history.stdout.splitlines() == ["live", "while off", "after"]
    app.unsubscribe(f"{topic}/#")

    Channel(net.mqtt(1), net.mqtt(2)).check()  # by now any request of the above has arrived
    assert space_status(net, 2)["network"]["real_sent"] == 0
    assert other_senders(net) == before


def test_subscribing_again_to_retained_values_reads_no_page(net, connect):
    topic, publisher = unique(), connect(1)
    values = {f"{topic}/{n % 4}/{n}": b"%200d" % n for n in range(60)}
    channel = Channel(net.mqtt(1), net.mqtt(2))
    for name, value in values.items():
        publisher.publish(name, value, retain=True)

    def pages_read():
        """Up to an event that follows whatever was asked for before."""
        channel.check()
        return space_status(net, 2)["network"]["pages_wanted"]

    def subscribe_again(*filters):
        app = connect(2).subscribe(*filters)
        assert {m.topic: m.payload for m in (app.receive() for _ in values)} == values
        app.disconnect()

    start = space_status(net, 2)["network"]["pages_wanted"]
    subscribe_again(f"{topic}/#")
    first = pages_read()
    assert first > start
    for _ in range(3):
        subscribe_again(f"{topic}/#")
        subscribe_again(*(f"{topic}/{n}/+" for n in range(4)))
    assert pages_read() - first <= 3, "only what holds the channel's event"


def test_read_matched_saves_pages_and_says_that_it_is_publishing(net, tmp_path):
    (tmp_path / "schema").write_text("[attribute price]\nmin = 0\nmax = 100\nstep = 1\n")
    net.configure("gateway2", "[space busy]\nread = matched")
    before = other_senders(net)
    with Member(net, 1, "busy") as whole, Member(net, 2, "busy") as matched:
        whole.run("space new", "--network", net.address, "--schema", tmp_path / "schema")
        matched.join(whole.run("space invite").stdout)
        publisher = whole.connect()
        publisher.publish("alarm/1/fire", "retained", retain=True)
        by_topic = matched.connect().subscribe("alarm/+/fire")
        by_content = matched.connect().subscribe("$where/price >= 96/stock/#")
        everything = whole.connect().subscribe("#")
        assert by_topic.payloads(1) == everything.payloads(1) == [b"retained"]

        def is_served():
            link = matched.status["network"]
            return link["registered_queries"] >= 2 and not link["unserved_queries"]
        wait_until(is_served, "the queries' own feeds")
        assert other_senders(net) > before

        starts = [member.status["network"]["pages_wanted"] for member in (matched, whole)]
        prices = [json.dumps({"price": n, "note": "x" * 600}).encode() for n in range(0, 100, 2)]
        publisher.publish_many("stock/acme", prices)
        for topic in "alarm/2/flood", "alarm/2/fire/drill", "alarm/2/fire":
            publisher.publish(topic, topic)
        assert by_content.payloads(2) == prices[-2:]
        assert by_topic.payloads(1) == [b"alarm/2/fire"] and by_content.is_idle()
        assert len(everything.until("alarm/2/fire")) == len(prices) + 2
        few, many = (member.status["network"]["pages_wanted"] - start
                     for member, start in zip((matched, whole), starts))
        print(f"pages read: {few} matched, {many} whole")
        assert 3 * few < many

        for member in matched, whole:
            says = "registering one is publishing" in net.command(member.node, "status").stdout
            assert says == (member is matched)
            assert member.status["network"]["read"] == ("matched" if says else "whole")
        for member in matched, whole:
            member.run("space remove", "--force")


def test_status_says_how_far_behind_a_space_is_and_what_is_hidden(net):
    def behind():
        return int(re.search(r"behind +(\d+) s", net.command("gateway2", "status").stdout)[1])

    wait_until(lambda: behind() == 0, "the gateway to catch up")
    text = net.command("gateway2", "status").stdout
    assert "what you read is hidden from the matcher and from observers, unless all three" in text
    assert "hides when and how much you send" in text and "sees your queries" not in text
    net.send_signal("matcher1", signal.SIGSTOP)
    try:
        wait_until(lambda: behind() >= 2, "the lag to show")
        assert space_status(net, 2)["network"]["lag_seconds"] >= 2
    finally:
        net.send_signal("matcher1", signal.SIGCONT)
    wait_until(lambda: behind() == 0, "the gateway to catch up again")


def test_a_change_of_pace_loses_and_repeats_nothing(testnet):
    """Gateway 2 stays on, and gateway 3 is off during each change."""
    net = testnet(gateways=3, settings={"network.epoch": "1s", "network.delay": "5ms",
                                        "gateway.drain": 0})
    events, received = Channel(net.mqtt(1), net.mqtt(2)), 0

    def has_changed(pace):
        events.send()
        return all(space_status(net, n)["network"]["pace"] == pace for n in (1, 2))

    with clients(net) as connect:
        app = connect(3, **SESSION).subscribe(events.topic)
        wait_until(lambda: space_status(net, 3)["network"]["subscribed"])
        for pace in "steady", "eager":
            app.disconnect()
            net.kill("gateway3", signal.SIGTERM)
            events.publisher.publish("state", pace, retain=True)
            net.configure("directory", f"[network]\npace = {pace}")
            net.command("directory", "reload")
            wait_until(lambda: has_changed(pace), pace)
            net.start("gateway3")
            app = connect(3, **SESSION)
            events.check()
            assert app.payloads(events.sent - received) == [
                b"%d" % n for n in range(received, events.sent)]
            received = events.sent
            for gateway in 2, 3:
                assert connect(gateway).subscribe("state").payloads(1) == [pace.encode()]
                space = space_status(net, gateway)
                assert (space["gaps"], space["network"]["pace"]) == (0, pace)
                assert ("sees your queries" in str(space["protection"])) == (pace == "eager")
        assert app.is_idle() and events.subscriber.is_idle()
