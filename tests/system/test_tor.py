"""What the programs ask of tor, and how they do with a tor that is shared, filtered or limited."""
import contextlib
import re
import shutil
import signal
import socket
import threading
from collections import Counter
from pathlib import Path

import pytest
import socks

from gateways import receive, silent_network
from harness import SOURCE, TIMEOUT, free_address, onionmq, onionmqd, run, wait_until
from networks import split_address
from test_path import TOR_TIMEOUT, start_gateway, start_host, status


class Tor:
    """A client of the private network that one test has to itself, and may reconfigure."""

    def __init__(self, spawn, tor_net, directory):
        self.spawn = spawn
        self.socks, self.control = ("%s:%d" % free_address() for _ in range(2))
        self.argv = ["tor", "--defaults-torrc", "/dev/null", "-f", tor_net.torrc,
                     "--DataDirectory", directory, "--SocksPort", self.socks,
                     "--ControlPort", self.control]

    def start(self):
        self.process = self.spawn(*self.argv)
        self.process.wait_for("Bootstrapped 100%", TOR_TIMEOUT)

    def ask(self, command):
        with socket.create_connection(split_address(self.control), TIMEOUT) as stream:
            stream.sendall(f"AUTHENTICATE\r\n{command}\r\nQUIT\r\n".encode())
            answer = stream.makefile().read()
        assert not re.search(r"^5\d\d", answer, re.MULTILINE), answer
        return answer

    def client_keys(self):
        return set(re.findall(r"CLIENT (\w{56})", self.ask("ONION_CLIENT_AUTH_VIEW")))

    def circuits(self):
        return set(re.findall(r"(\d+) BUILT", self.ask("GETINFO circuit-status")))

    def streams(self):
        """The (circuit, host, port) of each open stream to an onion."""
        return re.findall(r"SUCCEEDED (\d+) (\w+\.onion):(\d+)", self.ask("GETINFO stream-status"))


@pytest.fixture
def own_tor(spawn, tor_net, tmp_path):
    tor = Tor(spawn, tor_net, tmp_path / "tor")
    tor.start()
    return tor


def pass_an_event(home, alias, text):
    onionmq(home, "pub", alias, text, text, "--retain", timeout=TOR_TIMEOUT)
    received = onionmq(home, "sub", alias, text, "--count", 1, timeout=TOR_TIMEOUT)
    assert received.stdout == text + "\n"


def wait_until_ready(home):
    onionmq(home, "status", "--wait", f"{TOR_TIMEOUT}s", timeout=2 * TOR_TIMEOUT)


@pytest.mark.tor
def test_client_keys_outlast_any_setconf(own_tor, tor_net, spawn, tmp_path):
    home, server = tmp_path / "gateway", tmp_path / "server"
    host, address = start_host(spawn, server, "--private", *tor_net.settings(1))
    onionmq(home, "space", "new", "demo", "--network", address)
    start_gateway(spawn, home, f"--set=tor.control={own_tor.control}")
    wait_until_ready(home)
    keys = own_tor.client_keys()
    assert len(keys) == 5
    own_tor.ask("SETCONF MaxCircuitDirtiness=601")
    wait_until(lambda: own_tor.client_keys() == keys, "the keys to be given again")

    # Tor reports nothing of this one. The restart then makes it need new descriptors.
    own_tor.ask("SETCONF MaxCircuitDirtiness=601")
    host.stop()
    start_host(spawn, server)
    pass_an_event(home, "demo", "again")

    stranger = tmp_path / "socks-only"
    onionmq(stranger, "space", "new", "demo", "--network", address)
    verdict = onionmq(stranger, "doctor", f"--set=tor.socks_port={own_tor.socks}", "--timeout=2s",
                      status=1)
    assert "only by its control port" in verdict.stderr


@pytest.fixture(scope="module")
def servers(module_testnet):
    return module_testnet(transport="tor", gateways=1, settings={"network.delay": "1ms"})


@pytest.mark.tor
def test_links_use_a_long_lived_port(servers, own_tor, spawn, tmp_path):
    onionmq(tmp_path / "home", "space", "new", "demo", "--network", servers.address)
    start_gateway(spawn, tmp_path / "home", f"--set=tor.control={own_tor.control}")
    wait_until_ready(tmp_path / "home")
    entry = status(tmp_path / "home")["spaces"]["demo"]["network"]["path"][0]["address"]
    long_lived = re.search(r"LongLivedPorts=(\S+)", own_tor.ask("GETCONF LongLivedPorts"))[1]
    ports = {port for _, host, port in own_tor.streams() if host == split_address(entry)[0]}
    assert ports and ports <= set(long_lived.split(","))


@pytest.mark.tor
def test_a_circuit_with_too_many_streams_is_closed(servers, own_tor):
    entry = servers.status("gateway1")["spaces"]["demo"]["network"]["path"][0]["address"]
    with contextlib.ExitStack() as stack:
        def connect():
            stream = stack.enter_context(socks.socksocket())
            stream.set_proxy(socks.SOCKS5, *split_address(own_tor.socks))
            stream.settimeout(TOR_TIMEOUT)
            stream.connect(split_address(entry))

        # Tor may have built a spare circuit, and chooses among them as it likes.
        with pytest.raises(socks.ProxyError):
            for _ in range(16):
                connect()
                streams = Counter(circuit for circuit, _, _ in own_tor.streams())
                built = own_tor.circuits()
        full = {circuit for circuit, count in streams.items() if count == 4}
        assert max(streams.values()) == 4 and full <= built
        # The refusal of the stream comes first, in a cell of its own.
        wait_until(lambda: full - own_tor.circuits(), "the full circuit to be closed")


@pytest.mark.tor
def test_a_gateway_runs_on_a_socks_port_alone(servers, testnet, own_tor, spawn, tmp_path):
    home, setting = tmp_path / "home", f"--set=tor.socks_port={own_tor.socks}"
    for alias, network in ("one", servers), ("two", testnet(transport="tor", gateways=0)):
        onionmq(home, "space", "new", alias, "--network", network.address)
    start_gateway(spawn, home, setting)
    pass_an_event(home, "one", "first")
    wait_until_ready(home)
    circuits = [circuit for circuit, _, _ in own_tor.streams()]
    assert len(set(circuits)) == len(circuits) >= 2
    assert "Nothing is wrong" in onionmq(home, "doctor", setting, timeout=TOR_TIMEOUT).stdout
    assert not (home / "tor").exists()

    own_tor.process.stop(signal.SIGKILL)
    problem = wait_until(lambda: status(home)["transport"]["problem"], "tor to be missed")
    assert "cannot reach tor's SOCKS port" in problem["cause"]
    own_tor.start()
    pass_an_event(home, "two", "second")


def test_a_socks_proxy_that_is_not_tor_is_given_no_address(spawn, tmp_path):
    commands = []

    def serve_as_rfc_1928_says(proxy):
        with contextlib.suppress(OSError):
            while True:
                with proxy.accept()[0] as client:
                    receive(client, 3)
                    client.sendall(b"\5\2")
                    client.recv(600)
                    client.sendall(b"\1\0")
                    commands.append(client.recv(300)[1:2])
                    client.sendall(b"\5\7\0\1" + bytes(6))

    onionmq(tmp_path, "space", "new", "demo", "--network", silent_network())
    with socket.create_server(free_address()) as proxy:
        thread = threading.Thread(target=serve_as_rfc_1928_says, args=[proxy], daemon=True)
        thread.start()
        setting = "--set=tor.socks_port=%s:%d" % proxy.getsockname()
        gateway, _ = start_gateway(spawn, tmp_path, setting)
        wait_until(lambda: len(commands) >= 5, "several tries")
        assert "does not answer as tor's" in status(tmp_path)["transport"]["problem"]["cause"]
        assert set(commands) == {b"\xf0"}
        gateway.stop()
        proxy.shutdown(socket.SHUT_RDWR)
        thread.join()


def test_what_needs_a_control_port_is_refused_without_one(tmp_path):
    setting, home = "--set=tor.socks_port=%s:%d" % free_address(), tmp_path / "home"
    assert "needs tor's control port" in onionmqd(tmp_path / "server", "host", setting,
                                                  status=1).stderr
    assert "both set" in onionmq(home, "check", setting, "--set=tor.control=9051", status=1).stderr
    named = "--set=tor.socks_port=whonix:9050"
    assert "not a numeric address" in onionmq(home, "check", named, status=1).stderr
    onionmq(home, "space", "new", "club", "--tree")
    refusal = onionmq(home, "gateway", setting, "--set=socks=%s:%d" % free_address(), status=1)
    assert "tree-mode space" in refusal.stderr and "set tor.control" in refusal.stderr


@pytest.mark.parametrize("line, warns", [("pow: no", True), ("", True), ("pow: yes", False)])
def test_a_tor_without_the_pow_module_is_reported(line, warns, spawn, tmp_path):
    program, asked = tmp_path / "tor", tmp_path / "asked"
    program.write_text(f"""#!/bin/sh
[ "$1" = --list-modules ] || exec {shutil.which("tor")} "$@"
printf 'relay: yes\\ndirauth: yes\\ndircache: yes\\n{line}\\n'
echo $$ >{asked}.new && mv {asked}.new {asked}
""")
    program.chmod(0o700)
    gateway, _ = start_gateway(spawn, tmp_path / "home", f"--set=tor.program={program}")
    wait_until(asked.exists, "the question")
    child = Path(f"/proc/{int(asked.read_text())}")
    wait_until(lambda: not child.exists(), "the answer to be read")
    gateway.stop()
    assert ("lacks the pow module" in gateway.stderr) == warns


def test_no_unit_keeps_a_launched_tor_from_compiling_its_proof_of_work():
    units = list((SOURCE / "contrib/systemd").glob("*.service.in"))
    assert len(units) == 2
    assert not any(re.search(r"(?m)^MemoryDenyWriteExecute", unit.read_text()) for unit in units)


@pytest.mark.parametrize("package, old, new, complaint", [
    ("libcurl", r"Version: .*", "Version: 7.84.0", "libcurl >= 7.85"),
    ("libcurl", r"UnixSockets", "", "built without UnixSockets"),
    ("inih", r"Cflags:.*", "Cflags: -I${pcfiledir}", "lacks run-time options"),
])
def test_configure_refuses_a_library_that_lacks_a_feature(package, old, new, complaint, tmp_path,
                                                          monkeypatch):
    original = run("pkg-config", "--variable=pcfiledir", package).stdout.strip()
    text = Path(original, f"{package}.pc").read_text()
    (tmp_path / f"{package}.pc").write_text(re.sub(old, new, text))
    if package == "inih":
        (tmp_path / "ini.h").write_text("int ini_parse_stream(void *, void *, void *, void *);\n")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(tmp_path))
    assert complaint in run(SOURCE / "configure", cwd=tmp_path, status=1, timeout=300).stderr
