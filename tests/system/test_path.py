"""The main job: stock MQTT clients exchange events through Tor, three mixes and a matcher."""
import json
import os
import re
import signal
import socket
from pathlib import Path

import pytest

from harness import (BUILD, ONIONMQ, ONIONMQD, RELEASE, SOURCE, free_address, onionmq, run,
                     wait_until)
from networks import BOOT_TIMEOUT, is_running, read_env, split_address

QUICK = ["--set=network.rate=10", "--set=network.delay=50ms", "--set=network.lead=300ms"]
TOR_TIMEOUT = 240


def status(directory, program=ONIONMQ):
    return json.loads(run(program, "--dir", directory, "status", "--json").stdout)


def through(socks):
    return ["--proxy", f"socks5h://{socks}", "-h", "demo.omq.alt"]


def subscribe(spawn, directory, socks, *options):
    subscriber = spawn("mosquitto_sub", *through(socks), "-t", "news/#", "-q", 1, *options)
    wait_until(lambda: status(directory)["spaces"]["demo"]["subscriptions"], "the subscription")
    return subscriber


def publish(socks, lines, *options, topic="news/today"):
    run("mosquitto_pub", *through(socks), "-t", topic, "-q", 1, "-l", *options,
        input="".join(f"{line}\n" for line in lines))


def numbered(word, count):
    return [f"{word} {n}" for n in range(count)]


@pytest.mark.tor
@pytest.mark.parametrize("pace", ["steady", "eager"])
def test_the_installed_programs_pass_events_in_order(pace, tor_net, spawn, tmp_path):
    run("make", "-C", RELEASE, "install-exec", f"prefix={tmp_path}", timeout=BOOT_TIMEOUT)
    testnet, net = tmp_path / "bin/onionmq-testnet", tmp_path / "net"
    elsewhere = {"env": {"PATH": "/usr/bin:/bin"}, "cwd": "/", "timeout": BOOT_TIMEOUT}
    assert str(SOURCE) not in testnet.read_text()
    run(testnet, "up", net, "--pace", pace, "--tor-net", tor_net.dir, **elsewhere)
    try:
        env = read_env(net / "env")
        subscriber = subscribe(spawn, net / "gateway2", env["OMQ_SOCKS_2"])
        publish(env["OMQ_SOCKS_1"], ["unwanted"], topic="sport/today")
        publish(env["OMQ_SOCKS_1"], numbered("event", 200))
        assert subscriber.wait_for_lines(200, TOR_TIMEOUT) == numbered("event", 200)
        network = status(net / "gateway2")["spaces"]["demo"]["network"]
        assert network["pace"] == pace
        assert [".onion:" in hop["address"] for hop in network["path"]] == [True] * 4
    finally:
        run(testnet, "down", net, **elsewhere)


def start_host(spawn, directory, *options, program=ONIONMQD):
    host = spawn(program, "--dir", directory, "host", *QUICK, *options)
    host.wait_for("omq-network:", TOR_TIMEOUT)
    return host, re.search(r"omq-network:\w+", host.stdout)[0]


def start_gateway(spawn, directory, *options, program=ONIONMQ):
    socks = "%s:%d" % free_address()
    gateway = spawn(program, "--dir", directory, "gateway", f"--set=socks={socks}",
                    "--set=warm_up=1s", *options)
    gateway.wait_for("is running")
    return gateway, socks


def tor_pid(directory):
    return int((directory / "tor/pid").read_text())


@pytest.mark.tor
def test_by_hand_with_launched_tors_that_are_killed(tor_net, spawn, tmp_path):
    server, alice, bob = (tmp_path / name for name in ("server", "alice", "bob"))
    program = RELEASE / "proxy/onionmq"
    host, address = start_host(spawn, server, program=RELEASE / "mix/onionmqd")
    onionmq(alice, "space", "new", "demo", "--network", address)
    onionmq(bob, "join", "demo", input=onionmq(alice, "space", "invite", "demo").stdout)
    first, alice_socks = start_gateway(spawn, alice, program=program)
    _, bob_socks = start_gateway(spawn, bob, program=program)
    subscriber = subscribe(spawn, bob, bob_socks)
    publish(alice_socks, numbered("before", 20))
    assert subscriber.wait_for_lines(20, TOR_TIMEOUT) == numbered("before", 20)
    if "Tor version 0.4.9" in run("tor", "--version").stdout:
        assert "cannot ask for proof of work" not in host.stderr
    assert "Nothing is wrong" in onionmq(bob, "doctor", timeout=TOR_TIMEOUT).stdout

    old = {directory: tor_pid(directory) for directory in (server, bob)}
    for pid in old.values():
        os.kill(pid, signal.SIGKILL)
    publish(alice_socks, numbered("after", 20))
    assert subscriber.wait_for_lines(40, TOR_TIMEOUT)[20:] == numbered("after", 20)
    assert all(tor_pid(directory) != pid for directory, pid in old.items())

    tors = [tor_pid(server), tor_pid(alice)]
    assert host.stop() == 0
    first.stop(signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, tors)), "each tor to end with its owner")


def socks_verdict(proxy, onion):
    """Tor's reply code for a connection to HOST:PORT."""
    host, port = split_address(onion)
    with socket.create_connection(split_address(proxy), TOR_TIMEOUT) as stream:
        stream.sendall(b"\5\1\0")
        assert stream.recv(2) == b"\5\0"
        stream.sendall(b"\5\1\0\3" + bytes([len(host)]) + host.encode() + port.to_bytes(2, "big"))
        return stream.recv(2)[1]


def start_system_tor(spawn, tor_net, directory, password):
    """A tor with only unix sockets, as Debian sets one up, but behind a password."""
    directory.mkdir(mode=0o700)
    base = ["tor", "--defaults-torrc", "/dev/null", "-f", tor_net.torrc]
    hashed = run(*base, "--quiet", "--hash-password", password).stdout.strip()
    spawn(*base, "--DataDirectory", directory, "--HashedControlPassword", hashed,
          "--ControlSocket", directory / "c", "--SocksPort", f"unix:{directory}/s")
    return [f"--set=tor.control=unix:{directory}/c", f"--set=tor.password={password}"]


@pytest.mark.tor
def test_a_private_network_is_reachable_only_with_its_address(tor_net, spawn, tmp_path_factory):
    key_missing, home = 0xF4, tmp_path_factory.mktemp("p")  # short, for the sockets
    member, stranger = home / "member", tor_net.env["TOR_SOCKS_2"]
    settings = start_system_tor(spawn, tor_net, home / "tor", 'pass "word"')
    host, address = start_host(spawn, home / "server", "--private", *tor_net.settings(1))
    onionmq(member, "space", "new", "demo", "--network", address)
    start_gateway(spawn, member, *settings)
    onionmq(member, "status", "--wait", f"{TOR_TIMEOUT}s", timeout=2 * TOR_TIMEOUT)
    for hop in status(member)["spaces"]["demo"]["network"]["path"]:
        wait_until(lambda: socks_verdict(stranger, hop["address"]) == key_missing, "a refusal")


def test_servers_hold_no_topic_payload_or_client_name(testnet, spawn):
    net = testnet(settings={"log.level": "debug"})
    secrets = ["quokka-topic", "wombat-payload", "numbat-publisher", "bilby-subscriber"]
    subscriber = subscribe(spawn, net.dir / "gateway2", net.env["OMQ_SOCKS_2"], "-i", secrets[3])
    lines = numbered(secrets[1], 5)
    publish(net.env["OMQ_SOCKS_1"], lines, "-r", "-i", secrets[2], topic=f"news/{secrets[0]}")
    assert subscriber.wait_for_lines(5) == lines
    servers = [node for node in net.nodes if not node.startswith("gateway")]
    files = [path for node in servers for path in (net.dir / node).rglob("*") if path.is_file()]
    assert len(servers) == 5 and any(path.suffix == ".db" for path in files)
    seen = b"".join(path.read_bytes() for path in files)
    seen += "".join(json.dumps(net.status(node)) for node in servers).encode()
    forms = [form for secret in secrets for form in (secret, secret.encode().hex())]
    assert [form for form in forms if form.encode() in seen] == []


def test_nothing_passes_without_the_mixes_and_the_doctor_names_the_gap(testnet, spawn):
    net = testnet()
    subscriber = subscribe(spawn, net.dir / "gateway2", net.env["OMQ_SOCKS_2"])
    publish(net.env["OMQ_SOCKS_1"], ["first"])
    subscriber.wait_for_lines(1)
    assert "Nothing is wrong" in net.command("gateway1", "doctor").stdout

    net.kill("mix2")
    publish(net.env["OMQ_SOCKS_1"], ["second"])
    verdict = net.command("gateway1", "doctor", "--timeout", "2s", status=1)
    assert "second mix (run by mix2): Connection refused" in verdict.stderr
    assert "ok    clock" in verdict.stdout and "third mix" not in verdict.stdout
    for node in ("mix1", "mix3"):
        net.kill(node)
    wait_until(lambda: not net.status("gateway1")["spaces"]["demo"]["network"]["linked"])
    space = net.status("gateway1")["spaces"]["demo"]
    assert "entry mix" in space["problem"]["cause"]
    assert space["outbox"]["events"] >= 1 and subscriber.lines == ["first"]

    for node in ("mix1", "mix2", "mix3"):
        net.start(node)
    assert subscriber.wait_for_lines(2) == ["first", "second"]


def test_a_gateway_returns_to_its_entry_mix(testnet):
    net = testnet(gateways=1, cascades=2)
    entry = net.dir / "gateway1/spaces/demo/entry"

    def cascade():
        net.command("gateway1", "status", "--wait=1m")
        return net.status("gateway1")["spaces"]["demo"]["network"]["cascade"]

    def restart(stored=None):
        net.kill("gateway1")
        if stored:
            entry.write_bytes(stored)
        net.start("gateway1")
        return cascade()

    first, remembered = cascade(), entry.read_bytes()
    assert [restart() for _ in range(4)] == [first] * 4 and entry.read_bytes() == remembered
    restart((SOURCE / "tests/samples/entry-v1").read_bytes())
    assert "newer version" not in net.log("gateway1")
    restart(b"\2" + remembered[1:])
    assert "newer version" in net.log("gateway1")


def test_short_epochs_roll_over_without_losing_an_event(testnet, spawn):
    net = testnet(pace="steady", settings={"network.epoch": "2s"})
    subscriber = subscribe(spawn, net.dir / "gateway2", net.env["OMQ_SOCKS_2"])
    sent, serials = [], set()
    while len(serials) < 3:
        sent.append(f"event {len(sent)}")
        publish(net.env["OMQ_SOCKS_1"], sent[-1:])
        assert subscriber.wait_for_lines(len(sent)) == sent
        serials.add(net.status("gateway2")["spaces"]["demo"]["network"]["directory"]["serial"])
        assert len(sent) < 100, "the directory never changed"


@pytest.mark.parametrize("setting, cause", [
    ("tor.control=CLOSED", "cannot reach tor's control port"),
    ("tor.program=/nonexistent/tor", "cannot run the program"),
    ("tor.torrc=OFFLINE", "Tor has not connected yet"),
])
def test_without_tor_nothing_is_sent_and_status_says_why(setting, cause, spawn, tmp_path):
    """The network's address is a port on loopback, which a leak would reach directly."""
    setting = setting.replace("CLOSED", "%s:%d" % free_address())
    setting = "--set=" + setting.replace("OFFLINE", os.environ["ONIONMQ_TORRC"])
    home = tmp_path / "gateway"
    with socket.create_server(free_address()) as directory:
        address = run(ONIONMQD, "--dir", tmp_path / "directory", "network", "init",
                      "--set=tor.transport=tcp", "--set=listen=%s:%d" % directory.getsockname())
        onionmq(home, "space", "new", "demo", "--network", address.stdout.strip())
        _, socks = start_gateway(spawn, home, setting)
        publish(socks, ["kept"])
        wait_until(lambda: cause in status(home)["transport"]["problem"]["cause"], cause)
        space = status(home)["spaces"]["demo"]
        assert space["outbox"]["events"] == 1 and not space["ready"]
        assert space["network"]["real_sent"] + space["network"]["cover_sent"] == 0
        assert cause in onionmq(home, "doctor", setting, "--timeout=1s", status=1).stderr
        directory.setblocking(False)
        pytest.raises(BlockingIOError, directory.accept)


def defined_symbols(*paths):
    listing = run("nm", "--defined-only", "--extern-only", *paths).stdout
    return set(re.findall(r" [A-Z] (omq_\w+)$", listing, re.MULTILINE))


def test_the_server_holds_no_code_for_spaces_and_no_daemon_a_seeded_generator():
    spaces = defined_symbols(BUILD / "src/libspace.a", BUILD / "src/libaccess.a")
    seeded = set(re.findall(r"\b(omq_\w+)\(", (SOURCE / "lab/sim/seeded.h").read_text()))
    server, gateway = defined_symbols(ONIONMQD), defined_symbols(ONIONMQ)
    assert spaces & gateway and seeded and "omq_layers_unwrap" in server
    assert not spaces & server
    assert not seeded & (server | gateway)


def test_a_reload_that_the_directory_refuses_changes_nothing(spawn, tmp_path):
    tcp = ["--set=tor.transport=tcp", "--set=node.listen=%s:16000" % free_address()[0]]
    host, _ = start_host(spawn, tmp_path, *tcp)
    with (tmp_path / "onionmqd.conf").open("a") as config:
        config.write("[network]\nepoch = 2h\n[log]\nlevel = error\n")
    assert "cannot change" in run(ONIONMQD, "--dir", tmp_path, "reload", status=1).stderr
    assert host.stop() == 0 and "draining" in host.stderr


def test_daemons_dump_no_core_and_filter_their_system_calls(spawn, tmp_path):
    tcp = "--set=tor.transport=tcp"
    listen = "--set=node.listen=%s:16000" % free_address()[0]
    host, _ = start_host(spawn, tmp_path / "server", tcp, listen, program=RELEASE / "mix/onionmqd")
    gateway, _ = start_gateway(spawn, tmp_path / "gateway", tcp, program=RELEASE / "proxy/onionmq")
    for daemon in (host, gateway):
        assert re.search(r"core file size +0 +0 ", Path(f"/proc/{daemon.pid}/limits").read_text())
    if "#define OMQ_SANITIZED" in (RELEASE / "config.h").read_text():
        pytest.skip("a build with sanitizers has no filter; set OMQ_FAST_BUILD")

    def filters(task):
        return int(re.search(r"Seccomp_filters:\s+(\d+)", Path(task, "status").read_text())[1])
    for daemon in (host, gateway):
        tasks = Path(f"/proc/{daemon.pid}/task")
        wait_until(lambda: all(filters(task) > filters("/proc/self") for task in tasks.iterdir()),
                   "a filter on every thread")
    assert host.stop() == 0
    assert (tmp_path / "server/mix2/served").exists()
