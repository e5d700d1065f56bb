"""What an app gets first, and what is acknowledged before the network's limits are known."""
import signal

import pytest

from mqtt_client import NO_RETAINED, PUBACK, clients, space_status, unique, wait_until_sent
from web import post, refusal

FAST = {"network.delay": "1ms"}


@pytest.fixture(scope="module", params=["mix", "tree"])
def network(request, module_testnet):
    return module_testnet(mode=request.param, settings=FAST if request.param == "mix" else {})


@pytest.mark.parametrize("gateway", [1, 2], ids=["local", "remote"])
def test_retained_values_come_before_live_events(network, gateway):
    with clients(network) as connect:
        topics = [f"{unique()}/{n}" for n in range(20)]
        watcher = connect(2).subscribe("#", options=NO_RETAINED)
        publisher = connect(1)
        for topic in topics:
            publisher.publish(topic, "down", retain=True)
        watcher.payloads(len(topics))
        wait_until_sent(network, 1)
        for topic in topics:
            reader = connect(gateway).subscribe(topic)
            publisher.publish(topic, "up")
            assert reader.payloads(2) == [b"down", b"up"]


def test_local_events_pass_while_the_network_is_away_and_no_older_value_follows(testnet):
    network = testnet(settings=FAST)
    with clients(network) as connect:
        publisher = connect(1)
        for name in "ab":
            publisher.publish(f"r/{name}", "down", retain=True)
        wait_until_sent(network, 1)
        network.kill("mix1")
        reader = connect(1).subscribe("r/#")
        publisher.publish("r/a", "up")
        assert reader.receive().payload == b"up"
        network.start("mix1")
        late = reader.receive()
        assert (late.topic, late.payload, late.retain) == ("r/b", b"down", True)


def test_nothing_too_large_is_acknowledged_before_the_first_directory(testnet):
    network = testnet(settings={**FAST, "network.max_event": "64KiB"})
    network.kill("gateway1", signal.SIGTERM)
    network.kill("directory")
    for cached in (network.dir / "gateway1").rglob("directory*"):
        cached.unlink()
    network.configure("gateway1", "[http]\ntimeout = 1s")
    network.start("gateway1")
    with clients(network) as connect:
        reader = connect(2).subscribe("t")
        assert connect(1).publish("t", "ordinary") == 0
        post(network.http(1), "/t", b"x" * 100_000)
        assert "does not know yet" in refusal(network.http(1), "/t", 503, method="POST",
                                              body=b"x" * 900_000)
        large = connect(1)
        large.send(large.encode_publish("t", b"x" * 900_000, 1))
        network.start("directory")
        large.expect_end(0x95)
        assert not [packet for packet in large.early if packet.kind == PUBACK]
        assert reader.payloads(2) == [b"ordinary", b"x" * 100_000]
        assert space_status(network, 1)["published"] == 2


def test_a_large_event_that_waited_for_the_directory_goes_if_it_fits(testnet):
    network = testnet(settings=FAST)
    network.kill("gateway1", signal.SIGTERM)
    network.kill("directory")
    for cached in (network.dir / "gateway1").rglob("directory*"):
        cached.unlink()
    network.start("gateway1")
    with clients(network) as connect:
        reader, writer = connect(2).subscribe("t"), connect(1)
        writer.send(writer.encode_publish("t", b"x" * 900_000, 1))
        network.start("directory")
        writer.expect(PUBACK)
        assert len(reader.receive().payload) == 900_000
