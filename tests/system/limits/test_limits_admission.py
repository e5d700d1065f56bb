"""The limits on apps that give their password after SOCKS, and on passphrases."""
import contextlib
import os
import time

import pytest

from gateways import CONNACK, receive
from harness import peak_memory
from mqtt_client import frame, string
from serving import KIB, MIB, wait_for_answers
from test_admission import connect_with, through_socks


@pytest.fixture
def guarded(serve):
    gateway = serve()
    gateway.run("password", "set", "ann", input="pw\n")
    return gateway


# limit: Gateway: Apps that have passed SOCKS
def test_1024_apps_that_have_yet_to_give_a_password(guarded):
    def begin(data):
        connection = guarded.stack.enter_context(through_socks(guarded, "demo"))
        connection.sendall(data)
        return connection

    login = connect_with("pw")
    oldest = begin(login[:1])
    guarded.feed(oldest, login[1:2])
    others = [begin(login[:1]) for _ in range(1024)]
    assert wait_for_answers([oldest, *others], 1) == [0] and oldest.recv(1) == b""
    others[-1].sendall(login[1:])
    assert receive(others[-1], 4) == CONNACK


# limit: Gateway: A CONNECT that brings
def test_the_largest_connect_with_a_password(guarded):
    def connect(size):
        """MQTT 5, filled with user properties."""
        def packet(padding):
            properties = b"".join(b"\x26" + string("k") + string("v" * n)
                                  for n in (65000, 65000, 65000, 60000, padding))
            with_length = frame(0, properties)[1:]
            return frame(1, string("MQTT") + b"\5\xc2\0\0" + with_length + string("") +
                         string("ann") + string("pw"))
        return packet(size - len(packet(0)))

    for size, welcome in (256 * KIB, True), (256 * KIB + 1, False):
        with through_socks(guarded, "demo") as connection:
            connection.sendall(connect(size))
            connack = receive(connection, 4)
            assert (connack[::3] == b"\x20\0") == welcome


# limit: Gateway: From an app's first byte to its password
@pytest.mark.slow
def test_the_wait_for_a_password(guarded):
    with contextlib.ExitStack() as stack:
        started = time.monotonic()
        waiting = [stack.enter_context(through_socks(guarded, "demo")) for _ in range(2)]
        for connection, start in zip(waiting, [b"\x10", b"GET "]):
            connection.sendall(start)
        assert [connection.recv(1) for connection in waiting] == [b"", b""]
        assert 29 < time.monotonic() - started < 45
    assert peak_memory(guarded.process.pid) < 64 * MIB


# limit: Gateway: A passphrase file
def test_the_longest_passphrase(make_gateway, tmp_path):
    gateway, words = make_gateway(), (tmp_path / "backup", "--passphrase-file", tmp_path / "phrase")
    gateway.new_space()
    (tmp_path / "phrase").write_text("x" * 4097)
    assert "limit" in gateway.fails("backup", *words)
    (tmp_path / "phrase").write_text("x" * 4096)
    gateway.run("backup", *words)
    make_gateway("fresh").run("restore", *words)
    (tmp_path / "phrase").write_text("x" * 4095)
    assert "wrong" in make_gateway("other").fails("restore", *words)


# limit: Gateway: A backup
@pytest.mark.slow
def test_the_largest_backup_can_be_encrypted(make_gateway, tmp_path):
    gateway, fresh = make_gateway(), make_gateway("fresh")
    words = tmp_path / "backup", "--passphrase-file", "-"
    gateway.new_space()
    (filler := gateway.dir / "spaces/demo/filler").touch()
    os.truncate(filler, size := 256 * MIB - len(gateway.run("backup", "-", text=False).stdout))
    gateway.run("backup", *words, input="open sesame")
    fresh.run("restore", *words, input="open sesame")
    assert (fresh.dir / "spaces/demo/filler").stat().st_size == size
