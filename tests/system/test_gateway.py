"""The running gateway: SOCKS, passwords, status, metrics, reloads and stops."""
import signal

import pytest

from gateways import CONNACK, CONNECT, dial, receive, unused_endpoint
from harness import run, wait_until

GRANTED = bytes.fromhex("05000001000000000000")
REFUSED = bytes.fromhex("05020001000000000000")


def request(host):
    return b"\5\1\0\3" + bytes([len(host)]) + host.encode() + b"\7\x5b"


def greeted(gateway):
    connection = dial(gateway.socks)
    connection.sendall(b"\5\1\0")
    assert receive(connection, 2) == b"\5\0"
    return connection


def curl(*words):
    """The status code."""
    return run("curl", "-so", "/dev/null", "-w", "%{http_code}", *words, status=None).stdout


def test_one_socks_port_serves_mqtt_and_http_a_byte_at_a_time(gateway):
    with greeted(gateway) as mqtt:
        for byte in request("Demo.OMQ.alt.") + CONNECT:
            mqtt.sendall(bytes([byte]))
        assert receive(mqtt, 14) == GRANTED + CONNACK
    with greeted(gateway) as http:
        http.sendall(request("demo.omq.alt") + b"POST /t HTTP/1.0\r\nContent-Length: 1\r\n\r\nx")
        assert receive(http, 22) == GRANTED + b"HTTP/1.1 200"


def test_what_is_sent_just_before_closing_is_published(gateway):
    with greeted(gateway) as connection:
        connection.sendall(request("demo.omq.alt"))
        assert receive(connection, 10) == GRANTED
        connection.sendall(CONNECT + bytes.fromhex("300400017478e000"))
    wait_until(lambda: gateway.space()["published"] == 1, "the event")


def test_any_login_will_do_while_no_password_is_set(gateway):
    with dial(gateway.socks) as connection:
        connection.sendall(b"\5\1\2")
        assert receive(connection, 2) == b"\5\2"
        connection.sendall(b"\1\1u\0" + request("demo.omq.alt"))
        assert receive(connection, 12) == b"\1\0" + GRANTED


def test_every_other_target_is_refused_and_the_log_says_why(gateway):
    own_port = int(gateway.socks.split(":")[1]).to_bytes(2, "big")
    own_address = bytes(map(int, gateway.socks.split(":")[0].split(".")))
    for message, logged in [
        (request("dmeo.omq.alt"), "did you mean demo.omq.alt?"),
        (request("demo"), "refused demo,"),
        (request("demo.private.invalid"), "refused a host"),
        (request("localhost"), "refused localhost"),
        (request("private.invalid"), "refused a host"),
        (b"\5\1\0\1" + own_address + own_port, "socks5h://"),
    ]:
        with greeted(gateway) as connection:
            connection.sendall(message)
            assert receive(connection, 11) == REFUSED
        gateway.process.wait_for(logged)
    assert "private.invalid" not in gateway.process.stderr
    assert gateway.process.stderr.count("did you mean") == 2
    greeted(gateway).close()
    gateway.process.wait_for("greeted and hung up")
    with dial(gateway.socks) as connection:
        connection.sendall(CONNECT)
        assert receive(connection, 1) == b""
    gateway.process.wait_for("direct listener")


def test_a_password_guards_every_way_in(gateway):
    mqtt, http = unused_endpoint(), unused_endpoint()
    gateway.configure(f"[space demo]\nmqtt = {mqtt}\nhttp = {http}")
    gateway.run("password", "set", "ann", input="\ufeffopen-sesame\r\n")
    assert gateway.run("password", "list").stdout == "ann\n"

    def publishes(*options):
        return run("mosquitto_pub", "-q", 1, "-t", "t", "-n", *options, status=None).returncode == 0

    def proxy(login=""):
        return "--proxy", f"socks5h://{login}{gateway.socks}"

    host, login = ("-h", "demo.omq.alt"), ("-u", "ann", "-P", "open-sesame")
    direct = "-h", mqtt.split(":")[0], "-p", mqtt.split(":")[1]
    assert publishes(*host, *proxy("ann:open-sesame@")) and publishes(*host, *proxy(), *login)
    assert not publishes(*host, *proxy("ann:wrong@")) and not publishes(*host, *proxy())
    assert publishes(*direct, *login) and not publishes(*direct)
    assert curl("-dx", *proxy("ann:open-sesame@"), "http://demo.omq.alt/t") == "200"
    for target in [["-dx", *proxy(), "http://demo.omq.alt/t"], ["-dx", f"http://{http}/t"],
                   [f"http://{gateway.socks}/status.json"]]:
        assert (curl(*target), curl("-u", "ann:open-sesame", *target)) == ("401", "200")
    gateway.run("pub", "demo", "t", "the owner needs none")
    gateway.run("password", "remove", "ann")
    assert publishes(*direct)


def test_status_says_what_is_wrong_and_what_protects(gateway):
    gateway.run("pub", "demo", "t", "x")
    status, text = gateway.status(), gateway.run("status").stdout
    space = status["spaces"]["demo"]
    assert status["transport"] == dict(kind="tcp", up=True, hides_address=False, problem=None)
    assert status["socks"] == gateway.socks and not status["ready"] and not space["ready"]
    assert "directory" in space["problem"]["cause"] and space["outbox"]["events"] == 1
    for words in ["hides no address", "demo: NOT READY", "directory", "1 events to send"]:
        assert words in text
    assert "demo is not ready after 200ms" in gateway.fails("status", "--wait", "200ms")


def test_without_tor_events_wait_and_status_says_why(make_gateway):
    gateway = make_gateway()
    gateway.new_space()
    control = unused_endpoint()
    gateway.start("--set", "tor.transport=tor", "--set", f"tor.control={control}")
    gateway.process.wait_for(control)
    assert "events wait" in gateway.run("pub", "demo", "t", "x").stderr
    text = gateway.run("status").stdout
    assert "DOWN, so nothing is sent" in text and control in text and "next step" in text
    assert gateway.space()["network"]["real_sent"] == 0


def test_metrics_do_not_move_with_traffic(gateway):
    before = run("curl", "-sf", f"http://{gateway.socks}/metrics").stdout
    assert 'onionmq_ready{space="demo"} 0\n' in before and "\nonionmq_running 1\n" in before
    gateway.run("pub", "demo", "t", "--lines", input="x\n" * 50)
    assert gateway.run("status", "--metrics").stdout == before


def test_sighup_moves_listeners_and_keeps_apps(gateway):
    app = gateway.spawn("sub", "demo", "t")
    wait_until(lambda: gateway.space()["subscriptions"] == 2, "the subscription")
    old, gateway.socks, mqtt = gateway.socks, unused_endpoint(), unused_endpoint()
    gateway.configure(f"page = no\n[space demo]\nmqtt = {mqtt}")
    gateway.process.popen.send_signal(signal.SIGHUP)
    gateway.process.wait_for("reloaded")
    with dial(mqtt) as connection:
        connection.sendall(CONNECT)
        assert receive(connection, 4) == CONNACK
    with pytest.raises(ConnectionRefusedError):
        dial(old)
    greeted(gateway).close()
    assert curl(f"http://{gateway.socks}/") == "000"
    gateway.run("pub", "demo", "t", "still here")
    assert app.wait_for_lines(1) == ["still here"]


def test_a_listener_that_cannot_move_stays(gateway, make_gateway):
    kept, gateway.socks = gateway.socks, make_gateway("other").start().socks
    gateway.configure("")
    gateway.socks = kept
    assert "already in use" in gateway.fails("reload")
    greeted(gateway).close()


def test_a_bad_reload_changes_nothing_and_shows_in_status(gateway):
    gateway.configure(f"[space demo]\nmqtt = {unused_endpoint()}\nhtpp = 1")
    assert "htpp" in gateway.fails("reload")
    assert "htpp" in gateway.status()["problem"]["cause"] and gateway.space()["mqtt"] is None
    assert "the change is saved" in gateway.fails("space", "remove", "demo")
    assert gateway.status()["spaces"] == {}
    gateway.configure("[tor]\ntransport = tor")
    assert "restart" in gateway.fails("reload")
    gateway.configure("")
    gateway.run("reload")
    assert gateway.status()["problem"] is None


def test_what_cannot_be_sent_waits_for_the_next_start(gateway):
    gateway.run("pub", "demo", "t", "x")
    assert gateway.process.stop() == 0
    assert "1 unsent events wait on disk" in gateway.process.stderr
    assert gateway.start().space()["outbox"]["events"] == 1


def test_sigterm_sends_the_outbox_first(testnet, spawn):
    network = testnet(pace="steady", settings={"gateway.drain": "6s"})
    reader = spawn(*network.argv("gateway2", "sub", "demo", "t", "--count", 20))
    wait_until(lambda: network.status("gateway2")["spaces"]["demo"]["subscriptions"] == 2)
    lines = [f"{number:03}" + "x" * 1000 for number in range(20)]
    network.command("gateway1", "pub", "demo", "t", "--lines", input="\n".join(lines))
    network.kill("gateway1", signal.SIGTERM)
    assert "unsent" not in network.log("gateway1")
    assert reader.wait_for_lines(20) == lines


def test_sub_reports_what_it_missed_and_the_gateways_end(make_gateway):
    gateway = make_gateway()
    gateway.new_space()
    gateway.start("--set", "outbox.max_queue=16k", "--set", "outbox.max_stall=0")
    reader = gateway.spawn("sub", "demo", "t")
    wait_until(lambda: gateway.space()["subscriptions"] == 2, "the subscription")
    reader.popen.send_signal(signal.SIGSTOP)
    gateway.run("pub", "demo", "t", "--lines", input=("x" * 1000 + "\n") * 600)
    reader.popen.send_signal(signal.SIGCONT)
    reader.wait_for("events are missing here")
    assert "apps that fell behind" in gateway.run("status").stdout
    gateway.process.stop()
    assert reader.wait() == 1 and "the gateway closed the connection" in reader.stderr
    assert set(reader.lines) == {"x" * 1000} and len(reader.lines) < 600
