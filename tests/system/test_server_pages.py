"""Under steady, reading goes on when a server restarts, loses its pages or is replaced."""
import signal

from harness import wait_until
from mqtt_client import Client
from servers import QUICK, Channel
from test_log import Stream, gaps, logged, needs_nats

MIXES = ("mix1", "mix2", "mix3")


def lose_pages(net, node):
    for file in (net.dir / node).glob("pages.db*"):
        file.unlink()


def wait_for_copies(net, matcher="matcher1"):
    def copied():
        pages = net.status(matcher)["matcher"]["pages"]
        mixes = [net.status(mix)["mix"] for mix in MIXES]
        return all(mix["pages"] == pages > 0 == mix["pages_missing"] for mix in mixes)
    wait_until(copied, "every mix to have every page")


def test_a_matcher_keeps_its_edition_or_else_makes_another(testnet):
    net = testnet(pace="steady")
    stream = Stream(net)
    stream.publisher.publish("kept", b"value", retain=True)
    stream.check(3)
    net.kill("matcher1")
    stream.send(3)
    net.start("matcher1")
    stream.check()

    stream.leave()
    stream.store(3)
    net.kill("matcher1")
    lose_pages(net, "matcher1")
    lose_pages(net, "gateway2/spaces/demo")
    net.start("matcher1")
    stream.come_back()
    stream.check()
    assert Client(net.mqtt(2)).connect().subscribe("kept").payloads(1) == [b"value"]
    assert gaps(net) == 0 and net.status("matcher1")["matcher"]["mailboxes"] == 0


def test_mixes_that_crash_or_lose_their_pages_serve_again(testnet):
    net = testnet(pace="steady")
    events = Channel(net.mqtt(1), net.mqtt(2))
    events.check(20)
    for mix in MIXES:
        net.kill(mix, signal.SIGTERM if mix == "mix1" else signal.SIGKILL)
    events.send(3)
    lose_pages(net, "mix1")
    (net.dir / "mix2/pages.db").write_bytes(b"damaged" * 1000)
    for mix in MIXES:
        net.start(mix)
    events.check()
    wait_for_copies(net)
    net.kill("mix2", signal.SIGTERM)
    events.send(3)
    net.start("mix2")
    events.check()
    assert gaps(net) == 0


def test_a_log_that_is_trimmed_past_a_reader_is_one_gap(testnet):
    net = testnet(pace="steady", settings={"matcher.log_size": "16KiB", "matcher.min_age": "0"})
    stream = Stream(net)
    stream.check()
    stream.leave()
    stream.store(150)
    assert logged(net) < 150
    stream.come_back()
    wait_until(lambda: gaps(net), "a gap")
    stream.publisher.publish(stream.topic, b"last")
    numbers = [int(payload) for payload in iter(lambda: stream.subscriber.payloads(1)[0], b"last")]
    assert numbers == list(range(numbers[0], stream.sent)) and numbers[0] > 1
    assert gaps(net) == 1


@needs_nats
def test_a_cascade_reads_on_from_the_next_matchers_pages(testnet):
    net = testnet(pace="steady", store="nats", matchers=2)
    events = Channel(net.mqtt(1), net.mqtt(2))
    events.publisher.publish("kept", b"value", retain=True)
    events.check(10)
    used, other = sorted(("matcher1", "matcher2"),
                         key=lambda matcher: -net.status(matcher)["packets"]["accepted"])
    events.send(10)
    net.kill(used)
    events.check(10)
    wait_for_copies(net, other)
    assert Client(net.mqtt(2)).connect().subscribe("kept").payloads(1) == [b"value"]
    assert gaps(net) == 0


def test_a_mix_discards_its_pages_under_eager(testnet):
    net = testnet(gateways=0, settings=QUICK)
    pages = net.dir / "mix2/pages.db"
    pages.write_bytes(b"from a time under steady")
    wait_until(lambda: not pages.exists(), "the pages to go")
