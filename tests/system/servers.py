"""What the tests of onionmqd share."""
import json

from harness import free_address, onionmqd
from mqtt_client import Client, unique

# Epochs of a second, so that a change starts within two.
SHORT_EPOCHS = {"network.epoch": "1s", "network.delay": "5ms", "network.lead": "50ms"}
QUICK = {"network.delay": "2ms"}


def tcp_options():
    return ["--set", "tor.transport=tcp", "--set", "node.listen=%s:%d" % free_address()]


def init_node(directory, address, role="mix", *options):
    """Makes a node on the tcp transport, and returns its line."""
    return onionmqd(directory, "init", "--role", role, "--network", address, *tcp_options(),
                    *options).stdout.strip()


def overview(directory):
    return json.loads(onionmqd(directory, "network", "show", "--json").stdout)


def fails(directory, *words, status=1, **options):
    """The error message of a command that must fail."""
    return onionmqd(directory, *words, status=status, **options).stderr


class Channel:
    """A publisher on one gateway and a subscriber on another, with a topic of their own."""

    def __init__(self, source, target):
        self.topic = unique()
        self.subscriber = Client(target).connect().subscribe(self.topic)
        self.publisher = Client(source).connect()
        self.sent = self.received = 0

    def send(self, count=1):
        for _ in range(count):
            assert self.publisher.publish(self.topic, str(self.sent)) == 0
            self.sent += 1

    def check(self, count=1):
        """Sends more, and waits for everything so far: once each, and in order."""
        self.send(count)
        expected = [str(number).encode() for number in range(self.received, self.sent)]
        assert self.subscriber.payloads(len(expected)) == expected
        self.received = self.sent
