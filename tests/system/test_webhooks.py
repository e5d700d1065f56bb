"""Webhooks: in order, retried, durable, and through Tor."""
import contextlib
import email.header
import email.utils
import http.server
import json
import queue
import signal
import socket
import threading
import time
from dataclasses import dataclass

import pytest

from gateways import unused_endpoint
from harness import TIMEOUT, free_address, wait_until
from mqtt_client import Client
from web import post


@dataclass
class Call:
    path: str
    headers: dict
    body: bytes
    at: float

    message = property(lambda self: json.loads(self.body)["message"])


class Target(http.server.ThreadingHTTPServer):
    """Answers each of `statuses` in turn, then `otherwise`; records calls if that is 200."""

    def __init__(self):
        super().__init__(free_address(), Handler)
        self.url = "http://%s:%d/hook?token=secret" % self.server_address
        self.calls, self.statuses, self.otherwise = queue.Queue(), [], 200
        self.retry_after = None

    def take(self, count):
        return [self.calls.get(timeout=TIMEOUT) for _ in range(count)]

    def messages(self, count):
        return [call.message for call in self.take(count)]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        usual = self.server.otherwise
        status = self.server.statuses.pop(0) if self.server.statuses else usual
        if usual == 200:
            self.server.calls.put(Call(self.path, dict(self.headers), body, time.monotonic()))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        if self.server.retry_after:
            self.send_header("Retry-After", self.server.retry_after())
        self.end_headers()


@pytest.fixture
def target():
    with Target() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def section(url, topic="alerts/#", more=""):
    return (f"[webhook Pager]\nspace = Demo.omq.alt\ntopic = {topic}\nurl = {url}\n"
            f"max_wait = 50ms\n{more}")


def reload(gateway, config):
    before = gateway.process.stderr.count("reloaded")
    gateway.configure(config)
    gateway.process.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: gateway.process.stderr.count("reloaded") > before, "the reload")


def publish(gateway, *messages, topic="alerts/a"):
    gateway.run("pub", "demo", topic, "--lines", input="\n".join(messages))


def hook(gateway):
    return gateway.space()["webhooks"]["pager"]


def test_events_of_another_gateway_are_posted(testnet, target):
    network = testnet()
    network.configure("gateway2", section(target.url, more="where = priority >= 4\n"
                                                           "header = Authorization: Bearer abc"))
    network.send_signal("gateway2", signal.SIGHUP)
    wait_until(lambda: network.status("gateway2")["spaces"]["demo"]["webhooks"], "the webhook")
    post(network.http(1), "/v1/topic/alerts/disk?p=2", "too quiet")
    post(network.http(1), "/v1/topic/other?p=5", "elsewhere")
    receipt = post(network.http(1), "/v1/topic/alerts/disk?p=5", "full")
    [call] = target.take(1)
    assert call.path == "/hook?token=secret" and json.loads(call.body) == receipt
    assert call.headers["Authorization"] == "Bearer abc" and "User-Agent" not in call.headers
    assert call.headers["X-Event-Id"] == receipt["id"]

    wait_until(lambda: "1 delivered" in network.command("gateway2", "status").stdout, "the count")
    network.kill("gateway2", signal.SIGTERM)
    post(network.http(1), "/v1/topic/alerts/disk?p=5", "while it was off")
    network.start("gateway2")
    assert target.messages(1) == ["while it was off"]


def test_retries_keep_the_order_and_a_rejection_is_counted(gateway, target):
    target.statuses = [500, 302, 404, 429, 204, 413]
    reload(gateway, section(target.url))
    publish(gateway, "a", "b", "c")
    calls = target.take(7)
    assert [call.message for call in calls] == list("aaaaabc")
    assert len({call.headers["X-Event-Id"] for call in calls}) == 3
    wait_until(lambda: hook(gateway) == {"delivered": 2, "rejected": 1, "problem": None}, "counts")
    log = gateway.process.stderr
    assert "rejected an event with status 413" in log
    assert "secret" not in log and "alerts" not in log


@pytest.mark.parametrize("retry_after, max_wait, least", [
    (lambda: "2", "1h", 2),
    (lambda: email.utils.formatdate(time.time() + 4, usegmt=True), "1h", 2),
    (lambda: "86400", "2s", 2),
    (lambda: "soon", "1h", 0.5),
], ids=["seconds", "a date", "cut to max_wait", "malformed"])
def test_retry_after_delays_the_next_attempt(gateway, target, retry_after, max_wait, least):
    """Without the header, the first wait is from half a second to one."""
    target.statuses, target.retry_after = [429], retry_after
    reload(gateway, section(target.url).replace("50ms", max_wait))
    publish(gateway, "a", "b")
    first, second, third = target.take(3)
    assert [first.message, second.message, third.message] == list("aab")
    assert second.at - first.at >= least


def test_waiting_events_survive_a_kill_and_a_new_config(gateway, target):
    reload(gateway, section(f"http://{unused_endpoint()}/"))
    publish(gateway, "a", "b", "c")
    assert wait_until(lambda: hook(gateway)["problem"], "the failure")["cause"]
    gateway.process.stop(signal.SIGKILL)
    gateway.start()
    reload(gateway, section(target.url, topic="news"))
    publish(gateway, "under the old topic")
    publish(gateway, "d", topic="news")
    assert target.messages(4) == list("abcd")


def test_events_at_qos_0_and_a_notice_survive_a_stop(gateway, target):
    address = free_address()
    more = "[gateway]\ndrain = 0\n[outbox]\nmax_queue = 4096\nmax_stall = 1ms\n"
    target.otherwise = 503
    gateway.process.stop()
    gateway.configure(section(target.url, more=more + "[space demo]\nmqtt = %s:%d" % address))
    gateway.start()
    with contextlib.closing(Client(address)) as client:
        client.connect().publish("alerts/a", "a" * 5000, qos=0)
        client.publish("alerts/a", "lost")
    for status in 204, 503:
        gateway.process.stop()
        target.statuses = [status]
        gateway.start()
        wait_until(lambda: hook(gateway)["problem"], "a failure")
        assert hook(gateway)["delivered"] == (status == 204)
    target.otherwise = 200
    assert target.take(1)[0].headers["X-Event"] == "gap"


def test_a_removed_webhook_leaves_nothing_behind(gateway, target):
    target.otherwise = 503
    reload(gateway, section(target.url))
    publish(gateway, "a", "b")
    assert "503" in wait_until(lambda: hook(gateway)["problem"], "the failure")["cause"]
    reload(gateway, "")
    space = gateway.space()
    assert (space["webhooks"], space["subscriptions"], space["queued"]["events"]) == ({}, 0, 0)


def test_raw_sends_the_payload_and_a_topic_cannot_forge_a_header(gateway, target):
    address, topic = free_address(), "alerts/é\r\nX-Forged: 1"
    reload(gateway, section(target.url, more="format = raw\n[space demo]\nmqtt = %s:%d" % address))
    with contextlib.closing(Client(address)) as client:
        client.connect().publish(topic, b"\0\xff")
        client.publish("alerts/plain", b"")
    odd, plain = target.take(2)
    assert odd.body == b"\0\xff" and "X-Forged" not in odd.headers
    assert email.header.decode_header(odd.headers["X-Topic"]) == [(topic.encode(), "utf-8")]
    assert (plain.body, plain.headers["X-Topic"]) == (b"", "alerts/plain")


@pytest.mark.parametrize("config, words", [
    ("[webhook a]\nspace = demo\ntopic = t", "url is not set"),
    (section("example.invalid/secret"), "not an http"),
    (section("file:///secret"), "not an http"),
    (section("http://localhost/", topic="a#"), "[webhook pager]"),
    (section("http://localhost/", more="where = a >"), "[webhook pager]"),
    (section("http://localhost/", more="header = Bearer secret"), "NAME: VALUE"),
    ("[http]\norigin = *", "not an origin"),
], ids=["no url", "no scheme", "file", "topic", "where", "header", "origin"])
def test_a_bad_config_is_explained(make_gateway, config, words):
    gateway = make_gateway()
    gateway.configure(config)
    error = gateway.fails("gateway")
    assert words in error and "secret" not in error


def test_without_tor_only_loopback_is_reached(make_gateway, target):
    gateway = make_gateway()
    gateway.new_space()
    far = f"[webhook far]\nspace = demo\ntopic = #\nurl = http://{'a' * 56}.onion/\n"
    gateway.configure(far + section(target.url))
    gateway.start("--set", "tor.transport=tor", "--set", f"tor.control={unused_endpoint()}")
    publish(gateway, "a")
    assert target.messages(1) == ["a"]
    problem = wait_until(lambda: gateway.space()["webhooks"]["far"]["problem"], "the failure")
    assert "tor" in problem["cause"].lower()


@pytest.mark.tor
def test_an_onion_is_reached_through_tor(make_gateway, target, tor_net):
    host, port = tor_net.env["TOR_CONTROL_2"].rsplit(":", 1)
    with open(tor_net.env["TOR_COOKIE_2"], "rb") as file:
        cookie = file.read().hex()
    with socket.create_connection((host, int(port)), TIMEOUT) as control:
        service = "ADD_ONION NEW:BEST Flags=DiscardPK Port=80,%s:%d" % target.server_address
        control.sendall(f"AUTHENTICATE {cookie}\r\n{service}\r\n".encode())
        with control.makefile() as replies:
            onion = next(line for line in replies if "ServiceID" in line).strip().split("=")[1]
        gateway = make_gateway()
        gateway.new_space()
        gateway.configure(section(f"http://{onion}.onion/").replace("50ms", "1s") + "timeout = 15s")
        gateway.start("--set", "tor.transport=tor", *tor_net.settings())
        publish(gateway, "over Tor")
        [call] = target.take(1)
    assert (call.message, call.headers["Host"]) == ("over Tor", f"{onion}.onion")
