"""Stock MQTT clients, by the recipes in docs/clients.md."""
import os
import re
import shlex
import sys

import pytest

from harness import free_address, run, wait_until
from manual import examples
from mqtt_client import QUICK, clients, space_status, unique, wait_until_sent

MOSQUITTO = examples("clients.md", "mosquitto_sub")
PAHO = examples("clients.md", "import paho")
MQTT_JS = examples("clients.md", "const mqtt")
BRIDGE = examples("clients.md", "connection onionmq")


@pytest.fixture(scope="module")
def network(module_testnet):
    return module_testnet(settings=QUICK)


def recipe(text, network, gateway=1):
    """With a gateway's addresses in it."""
    for port, listener in ((9883, network.socks), (1883, network.mqtt)):
        host, number = listener(gateway)
        text = text.replace(f"127.0.0.1:{port}", f"{host}:{number}")
        text = text.replace(f'"127.0.0.1", proxy_port={port}', f'"{host}", proxy_port={number}')
    assert "127.0.0.1" not in text
    return text


def subscriber(spawn, *argv):
    process = spawn("stdbuf", "-oL", *argv, "-d")
    process.wait_for("received SUBACK")
    return process


@pytest.mark.parametrize("version", ["mqttv31", "mqttv311", "mqttv5"])
def test_mosquitto_clients(network, spawn, version):
    sub = shlex.split(recipe(MOSQUITTO, network, 2).splitlines()[0])
    pub = shlex.split(recipe(MOSQUITTO, network, 1).splitlines()[1])
    reader = subscriber(spawn, *sub, "-V", version, "-q", 2, "-C", 3)
    for qos in range(3):
        run(*pub, "-V", version, "-q", qos)
    assert reader.wait() == 0
    assert reader.lines.count("news/today hello") == 3


def test_mosquitto_sub_with_a_condition_and_history(network):
    topic = unique()
    run("mosquitto_pub", *network.mosquitto(1), "-t", topic, "-q", 1, "-l",
        input='{"t": 20}\n{"t": 21}\n')
    wait_until_sent(network, 1)
    got = run("mosquitto_sub", *network.mosquitto(2), "-t", f"$where/t > 20/{topic}/#", "-C", 1,
              "-V", 5, "-D", "subscribe", "user-property", "$since", "1h")
    assert got.stdout == '{"t": 21}\n'


def passes_a_message(network, *argv, **options):
    with clients(network) as connect:
        far = connect(2).subscribe("news/#")
        assert run(*argv, **options).stdout == "news/today hello\n"
        assert far.receive().payload == b"hello"


@pytest.mark.parametrize("transport", ["tcp", "websockets"])
def test_paho(network, transport):
    program = recipe(PAHO, network).replace("Client(", f"Client(transport='{transport}', ")
    passes_a_message(network, sys.executable, "-c", program)


@pytest.mark.parametrize("transport", ["tcp", "websockets"])
def test_mqtt_js(network, transport):
    program = recipe(MQTT_JS, network)
    if transport == "websockets":
        program = re.sub("mqtt://[^']+", "ws://%s:%d/mqtt" % network.http(1), program)
    path = os.environ.get("NODE_PATH", "/usr/share/nodejs")
    passes_a_message(network, "node", "-e", program, env={**os.environ, "NODE_PATH": path})


def test_a_mosquitto_bridge(network, spawn, tmp_path):
    host, port = free_address()
    config = tmp_path / "mosquitto.conf"
    config.write_text(f"listener {port} {host}\nallow_anonymous true\n" +
                      recipe(BRIDGE, network))
    wait_until(lambda: space_status(network, 1)["subscriptions"] == 0, "earlier apps to leave")
    network.configure("gateway1", "[gateway]\nusers = mosquitto")  # whom it becomes, if run by root
    network.command("gateway1", "reload")
    spawn("/usr/sbin/mosquitto", "-c", config)
    wait_until(lambda: space_status(network, 1)["subscriptions"] == 1, "the bridge")
    there = ("-h", host, "-p", port, "-q", 1)
    reader = subscriber(spawn, "mosquitto_sub", *there, "-t", "shared/#", "-C", 2)
    with clients(network) as connect:
        far = connect(2).subscribe("shared/out")
        run("mosquitto_pub", *there, "-t", "shared/out", "-m", "outward")
        assert far.receive().payload == b"outward"
        far.publish("shared/in", "inward")
    assert reader.wait() == 0
    assert [line for line in reader.lines if line.endswith("ward")] == ["outward", "inward"]
