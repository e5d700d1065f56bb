"""onionmq-lab on what real daemons recorded, set beside its simulation of the same scenario.

$OMQ_LAB_TRACE_SECONDS makes the comparison that docs/anonymity.md reports: that long a trace of
each pace, over the private Tor network.
"""
import json
import os
import random
import time

import pytest

from harness import LAB, SOURCE, run, wait_until
from mqtt_client import Client

SECONDS = float(os.environ.get("OMQ_LAB_TRACE_SECONDS", 0))
FIGURES = ["attacker_success", "entropy_bits", "latency_s", "bandwidth_bytes_per_s"]


def lab(*words):
    return json.loads(run(LAB, *words, "--json", timeout=900).stdout)


def play(network, gateways, seconds, interval):
    """The lab's own workload: a topic for each gateway, and events at random from anyone."""
    pick = random.Random(1)
    clients = [Client(network.mqtt(g + 1)) for g in range(gateways)]
    for topic, client in enumerate(clients):
        client.connect()
        client.subscribe(f"topic{topic}", qos=0, options=4)  # no local, so no echo is waiting
    due = time.monotonic()
    end = due + seconds
    while (due := due + pick.expovariate(gateways / interval)) < end:
        time.sleep(max(0, due - time.monotonic()))
        pick.choice(clients).publish(f"topic{pick.randrange(gateways)}", b"x" * 100, qos=0)
    for client in clients:
        client.close()


def test_a_trace_gives_up_subscribers_and_publishers_and_holds_no_secret(testnet, tmp_path):
    network = testnet("--trace", gateways=4, settings={"network.rate": 2, "network.delay": "10ms"})
    play(network, 4, 7, 0.5)
    short = ["--set", "duration=3s"]
    found = lab("analyze", network.dir, *short, "--out", tmp_path / "out")
    assert (found["source"], found["design"], found["gateways"]) == ("trace", "eager", 4)
    assert found["trials"] >= 4 and found["attacker_success"] >= 0.75
    assert found["latency_s"] > 0 and found["bandwidth_bytes_per_s"] > 10000
    # With every mix, nothing is hidden; with no view of the links, nothing is learnt.
    publisher = [*short, "--set", "target=publisher", "--set"]
    assert lab("analyze", network.dir, *publisher, "mixes=all")["attacker_success"] == 1
    blind = lab("analyze", network.dir, *publisher, "mixes=none", "--set", "observer=none")
    assert blind["entropy_bits"] == 2
    assert lab("run", tmp_path / "out/scenario.ini", "--set", "trials=1")["gateways"] == 4

    assert "passive" in run(LAB, "analyze", network.dir, "--attack", "n-1", status=2).stderr
    assert "duration" in run(LAB, "analyze", network.dir, "--set", "duration=1h", status=1).stderr
    assert "no anonymity" in network.log("mix2")
    traces = [path.read_bytes() for path in network.dir.rglob("trace")]
    assert len(traces) == 8
    assert not any(b"topic" in trace or b"xxxxxx" in trace for trace in traces)


def test_a_steady_trace_gives_up_everything_only_to_all_three_mixes(testnet):
    network = testnet("--trace", gateways=4, pace="steady",
                      settings={"network.rate": 2, "network.lead": "500ms"})
    play(network, 4, 12, 2)
    publisher = ["--set", "duration=5s", "--set", "target=publisher"]
    assert lab("analyze", network.dir, *publisher)["entropy_bits"] > 1
    assert lab("analyze", network.dir, *publisher, "--set", "mixes=all")["entropy_bits"] < 1
    subscriber = lab("analyze", network.dir, "--set", "duration=3s", "--set", "mixes=all")
    assert subscriber["attacker_success"] >= 0.75


def test_the_traces_of_the_first_release_give_its_figures(tmp_path):
    """Three gateways under steady. One was stopped for 2 s, so it is found and the others are not.
    """
    run("tar", "-xf", SOURCE / "tests/samples/traces-v1.tar.xz", "-C", tmp_path)
    for mixes, bits in (("1+3", 2 / 3), ("none", 2 / 3), ("all", 0)):
        found = lab("analyze", tmp_path, "--set", "duration=9s", "--set", f"mixes={mixes}")
        assert (found["design"], found["trials"]) == ("steady", 3)
        assert found["surprisal_bits"] == pytest.approx(bits, abs=0.01)
        assert found["latency_s"] == pytest.approx(2.15, abs=0.05)


def test_only_a_test_network_traces(testnet):
    network = testnet(gateways=1)
    assert not list(network.dir.rglob("trace"))
    assert "--trace" in run(LAB, "analyze", network.dir, status=1).stderr
    for node, path in (("mix2", "mix2/trace"), ("gateway1", "gateway1/spaces/demo/trace")):
        (network.dir / path).touch()
        network.kill(node)
        network.start(node)
        wait_until(lambda: "not tracing" in network.log(node), "the refusal")
        assert (network.dir / path).stat().st_size == 0


@pytest.mark.tor
@pytest.mark.skipif(not SECONDS, reason="set OMQ_LAB_TRACE_SECONDS")
@pytest.mark.parametrize("pace, publisher", [("steady", "20s"), ("eager", "5s")])
def test_a_trace_over_tor_agrees_with_the_simulation(testnet, tmp_path, pace, publisher):
    settings = {"network.rate": 1, "network.delay": "50ms", "network.lead": "3s"}
    network = testnet("--trace", gateways=8, transport="tor", pace=pace, settings=settings)
    play(network, 8, SECONDS, 5)
    disagreements = []
    for target, duration in (("subscriber", "15s"), ("publisher", publisher)):
        out = tmp_path / target
        live = lab("analyze", network.dir, "--set", f"target={target}",
                   "--set", f"duration={duration}", "--out", out)
        simulated = lab("run", out / "scenario.ini")
        for figure in FIGURES:
            a, b = ([found[figure + end] for end in ("", "_low", "_high")]
                    for found in (live, simulated))
            print(pace, target, figure, live["trials"], "live", a, "simulated", b)
            if figure in FIGURES[:2] and (a[1] > b[2] + 0.005 or b[1] > a[2] + 0.005):
                disagreements.append((target, figure))
    assert not disagreements
