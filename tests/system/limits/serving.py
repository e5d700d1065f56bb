"""A lone gateway with direct listeners, for trials of what its apps may do."""
import contextlib
import select
import socket
import sys
from pathlib import Path

from gateways import Gateway
from harness import TIMEOUT, free_address, wait_until
from mqtt_client import Client

KIB, MIB = 1 << 10, 1 << 20
KEEP = {"clean": False, "session_expiry": 600}


class Served(Gateway):
    """Its network never answers, so all that is published stays in the outbox."""

    def __init__(self, directory, spawn, stack):
        super().__init__(directory, spawn)
        self.mqtt, self.http, self.stack = free_address(), free_address(), stack

    def dial(self, address, narrow=False):
        """A socket that lasts for the test. If `narrow`, the kernel holds little of its input."""
        connection = self.stack.enter_context(socket.socket())
        if narrow:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
        connection.settimeout(TIMEOUT)
        connection.connect(address)
        return connection

    def feed(self, connection, data):
        """Sends the data, and returns once the gateway has read it."""
        ours, theirs = connection.getsockname(), connection.getpeername()
        connection.sendall(data)
        wait_until(lambda: queued(ours, theirs)[0] == 0, "the gateway's kernel to take it")
        wait_until(lambda: queued(theirs, ours)[1] == 0, "the gateway to read")

    def client(self, version=5):
        return self.stack.enter_context(contextlib.closing(Client(self.mqtt, version)))

    def connect(self, **options):
        client = self.client().connect(**options)
        assert client.connack.code == 0, client.connack
        return client


def queued(local, remote):
    """The bytes that the kernel holds for a socket: (to send, to be read).

    They come from its table of sockets, since a daemon hides its own counters from all but root.
    """
    ends = [f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
            for host, port in (local, remote)]

    def find():  # a listing can skip a row while other sockets come and go
        rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
        return next((row[4] for row in rows if row[1:3] == ends), None)
    return [int(size, 16) for size in wait_until(find, "the socket's row").split(":")]


def send_until_blocked(connection, data):
    """Returns how much of the data is taken before a second passes without progress."""
    view, sent = memoryview(data), 0
    connection.settimeout(1)
    with contextlib.suppress(TimeoutError):
        while sent < len(data):
            sent += connection.send(view[sent:sent + MIB])
    connection.settimeout(TIMEOUT)
    return sent


def wait_for_answers(connections, count):
    """The indexes of the connections that have input, once there are that many."""
    poller, index = select.poll(), {each.fileno(): n for n, each in enumerate(connections)}
    for fd in index:
        poller.register(fd, select.POLLIN)
    wait_until(lambda: len(poller.poll(0)) >= count, f"{count} answers")
    return [index[fd] for fd, _ in poller.poll(0)]
