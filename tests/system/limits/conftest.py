"""Fixtures for the trials of the limits."""
import contextlib
import resource

import pytest

from harness import wait_until
from serving import Served
from test_webhooks import target  # noqa: F401


@pytest.fixture(scope="module")
def directory_alone(module_testnet):
    """A network that takes no events, but says how large they may be."""
    network = module_testnet(gateways=1)
    for node in set(network.nodes) - {"directory"}:
        network.kill(node)
    return network


@pytest.fixture
def serve(tmp_path, spawn, directory_alone):
    """Starts a gateway with the space `demo` and this config."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        def start(config=""):
            gateway = Served(tmp_path / "served", spawn, stack)
            gateway.run("space", "new", "demo", "--network", directory_alone.address)
            listeners = "mqtt = %s:%d\nhttp = %s:%d" % (*gateway.mqtt, *gateway.http)
            gateway.configure(f"drain = 0\n[space demo]\n{listeners}\n{config}")
            gateway.start()
            wait_until(lambda: "max_event" in gateway.space()["network"], "the directory")
            return gateway
        yield start
