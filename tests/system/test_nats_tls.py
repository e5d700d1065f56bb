"""A matcher that is told tls:// says nothing to NATS in the clear."""
import contextlib
import json
import os
import socketserver
import ssl
import threading

import pytest

from harness import ONIONMQD, free_address, onionmqd, run, wait_until
from servers import init_node, tcp_options
from test_nats import NATS, pytestmark  # noqa: F401


class Greeter(socketserver.BaseRequestHandler):
    """Greets as a NATS server does, and notes what it is told up to the first PING."""

    def handle(self):
        server, connection, heard = self.server, self.request, b""
        info = {"server_id": "x", "version": "2.9.10", "proto": 1, "max_payload": 1 << 22,
                "headers": True, "tls_required": bool(server.tls), "connect_urls": server.announces}
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            connection.sendall(b"INFO %s\r\n" % json.dumps(info).encode())
            if context := info["tls_required"] and server.tls:
                connection = stack.enter_context(context.wrap_socket(connection, server_side=True))
            while b"PING" not in heard and (more := connection.recv(4096)):
                heard += more
            connection.sendall(b"PONG\r\n")
            connection.recv(1)
        (server.sealed if info["tls_required"] else server.clear).append(heard)


@pytest.fixture
def greeter():
    with contextlib.ExitStack() as stack:
        def start(address=None, tls=None, announces=()):
            server = socketserver.TCPServer(address or free_address(), Greeter)
            server.tls, server.announces, server.clear, server.sealed = tls, announces, [], []
            server.endpoint = "%s:%d" % server.server_address
            threading.Thread(target=stack.enter_context(server).serve_forever, args=[0.02]).start()
            stack.callback(server.shutdown)
            return server
        yield start


@pytest.fixture
def matcher(tmp_path, spawn):
    """Starts a matcher with these URLs and no nats_ca. The system's authority is `ca`."""
    def start(*urls, ca=os.devnull):
        directory = tmp_path / "directory"
        address = onionmqd(directory, "network", "init", *tcp_options()).stdout.strip()
        onionmqd(directory, "network", "add", init_node(tmp_path / "matcher", address, "matcher"))
        spawn(ONIONMQD, "--dir", directory, "run").wait_for("running as")
        settings = ["store=nats", "nats_replicas=1", *(f"nats_url={url}" for url in urls)]
        return spawn(ONIONMQD, "--dir", tmp_path / "matcher", "run",
                     *(f"--set=matcher.{setting}" for setting in settings),
                     env={**os.environ, "SSL_CERT_FILE": str(ca)})
    return start


def certify(directory, host):
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=nats", "-addext",
        f"subjectAltName=IP:{host},DNS:{host}", "-keyout", "key.pem", "-out", "cert.pem",
        cwd=directory)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(directory / "cert.pem", directory / "key.pem")
    return context


@pytest.mark.parametrize("schemes", [["tls"], ["TLS"], ["nats", "tls"], ["tls", "nats"]], ids=str)
def test_a_plain_server_is_told_nothing(greeter, matcher, schemes):
    servers = [greeter() for _ in schemes]
    matcher(*(f"{scheme}://matcher:sesame@{server.endpoint}"
              for scheme, server in zip(schemes, servers)))
    wait_until(lambda: any(any(server.clear) for server in servers) or
               all(server.clear for server in servers), "an attempt at each server")
    assert {heard for server in servers for heard in server.clear} == {b""}


def test_the_operator_is_told_why(tmp_path, spawn, matcher):
    host, port = free_address()
    spawn(NATS, "-js", "-sd", tmp_path, "-a", host, "-p", port).wait_for("Server is ready")
    process = matcher(f"tls://matcher:sesame@{host}:{port}")
    wait_until(lambda: "offers no TLS" in process.stderr or (tmp_path / "jetstream/$G").exists())
    assert "offers no TLS" in process.stderr and "sesame" not in process.stderr


def test_nor_is_an_announced_server_or_one_that_drops_tls(tmp_path, greeter, matcher):
    announced, address = greeter(), free_address()
    first = greeter(address, certify(tmp_path, address[0]), [announced.endpoint])
    matcher(f"tls://matcher:sesame@{first.endpoint}", ca=tmp_path / "cert.pem")
    wait_until(lambda: first.sealed and announced.clear, "a move to the announced server")
    first.tls = None
    wait_until(lambda: first.clear, "a reconnect")
    assert b"sesame" in first.sealed[0] and set(first.clear + announced.clear) == {b""}


@pytest.mark.parametrize("fault", ["unknown authority", "another host"])
def test_a_certificate_is_checked(tmp_path, greeter, matcher, fault):
    address, trusted = free_address(), fault == "another host"
    server = greeter(address, certify(tmp_path, "127.0.0.1" if trusted else address[0]))
    matcher(f"tls://matcher:sesame@{server.endpoint}",
            ca=tmp_path / "cert.pem" if trusted else os.devnull)
    wait_until(lambda: server.sealed, "an attempt")
    assert set(server.sealed) == {b""}


@pytest.mark.parametrize("url, error", [
    ("nats://{0},tls://{0}", "more than one URL"), ("tls://{0} tls://{0}", "more than one URL"),
    ("ssl://{0}", "unknown scheme"), ("tls:/{0}", "unknown scheme")])
def test_a_url_that_would_be_misread_is_refused(greeter, matcher, url, error):
    server = greeter()
    process = matcher(url.format(f"matcher:sesame@{server.endpoint}"))
    wait_until(lambda: server.clear or process.popen.poll() is not None)
    assert not server.clear and error in process.stderr and "sesame" not in process.stderr
