"""What a watcher of a gateway's link sees under the steady pace."""
import collections
import contextlib
import socket
import threading
import time

from harness import free_address, wait_until
from networks import split_address

RATE, ROUNDS = 5, 15
# The lengths of TLS records: a frame's body, its header of 4, and TLS's own 17.
LARGE, SMALL, PING, PONG = 4096 + 21, 1024 + 21, 21, 9 + 21
EMPTY_CERTIFICATE = 8 + 17


class Tap:
    """Relays one connection, and notes the length of each TLS record in each direction."""

    def __init__(self, near, far):
        self.opened = time.time()
        self.records = {"up": [], "down": []}
        for way, ends in (("up", (near, far)), ("down", (far, near))):
            ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._relay, args=(way, *ends), daemon=True).start()

    def _relay(self, way, source, sink):
        with contextlib.suppress(OSError), source, source.makefile("rb") as stream:
            while len(header := stream.read(5)) == 5:
                body = stream.read(int.from_bytes(header[3:], "big"))
                self.records[way].append(len(body))
                sink.sendall(header + body)
            sink.shutdown(socket.SHUT_RDWR)

    @property
    def is_gateway(self):
        return EMPTY_CERTIFICATE in self.records["up"][:3]


@contextlib.contextmanager
def tapped_entry(net):
    """Moves the entry mix to another port, and relays its old one. Yields the gateways' taps."""
    public = net.status("gateway1")["spaces"]["demo"]["network"]["path"][0]["address"]
    hidden, taps = free_address(), []
    net.kill("mix1")
    net.configure("mix1", "[node]\nlisten = %s:%d\naddress = %s" % (*hidden, public))
    net.start("mix1")

    def accept(server):
        with contextlib.suppress(OSError):
            while True:
                taps.append(Tap(server.accept()[0], socket.create_connection(hidden)))

    with socket.create_server(split_address(public)) as server:
        threading.Thread(target=accept, args=(server,), daemon=True).start()
        wait_until(lambda: sum(tap.is_gateway for tap in taps) == 2, "both gateways' links")
        yield [tap for tap in taps if tap.is_gateway]
        server.shutdown(socket.SHUT_RDWR)


def watch(taps):
    """Records a round, by link, direction and length, over ROUNDS rounds."""
    ways = [(n, way, tap.records[way]) for n, tap in enumerate(taps) for way in tap.records]
    starts, began = [len(records) for _, _, records in ways], time.time()
    time.sleep(ROUNDS / RATE)
    seen = collections.Counter((n, way, length) for (n, way, records), start in zip(ways, starts)
                               for length in records[start:] if length not in (PING, PONG))
    return {key: count / ((time.time() - began) * RATE) for key, count in seen.items()}


def test_neither_a_flood_nor_a_rotation_changes_a_link(testnet, spawn, tmp_path):
    net = testnet(pace="steady", settings={"network.rate": RATE, "network.delay": "200ms"})
    flood = tmp_path / "flood"
    flood.write_text(("x" * 999 + "\n") * 2000)  # a hundred seconds' worth
    expected = {(n, way, size) for n in (0, 1) for way in ("up", "down") for size in (LARGE, SMALL)}

    def at_full_pace():
        """A stalled machine skips rounds, so a watch may have to be repeated."""
        seen = watch(taps)
        assert set(seen) <= expected
        return set(seen) == expected and all(abs(rate - 1) < 2 / ROUNDS for rate in seen.values())

    with tapped_entry(net) as taps:
        wait_until(lambda: all(LARGE in tap.records["down"] for tap in taps), "replies")
        wait_until(at_full_pace, "one packet of each size a round, while idle")

        subscriber = spawn("mosquitto_sub", *net.mosquitto(2), "-t", "#")
        wait_until(lambda: net.status("gateway2")["spaces"]["demo"]["subscriptions"])
        with flood.open() as lines:
            spawn("mosquitto_pub", *net.mosquitto(1), "-t", "flood", "-q", 1, "-l", stdin=lines)
        received = len(subscriber.wait_for_lines(1))
        wait_until(at_full_pace, "one packet of each size a round, under the flood")
        assert len(subscriber.lines) > received + ROUNDS
        assert net.status("gateway1")["spaces"]["demo"]["outbox"]["events"] > 100

        def rotated():
            return net.status("gateway2")["spaces"]["demo"]["generation"] == 2
        net.command("gateway1", "space", "rotate", "demo")
        wait_until(lambda: at_full_pace() and rotated(), "the same through a rotation of the keys")

        for tap in taps:
            for records in tap.records.values():
                most = max(records.count(LARGE), records.count(SMALL))
                assert most <= (time.time() - tap.opened) * RATE + 2
                assert records.count(PING) <= (time.time() - tap.opened) / 10 + 2
