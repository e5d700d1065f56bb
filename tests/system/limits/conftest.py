"""Fixtures for the trials of the limits."""
import contextlib
import resource

import pytest

from serving import Served
from test_webhooks import target  # noqa: F401


@pytest.fixture
def serve(tmp_path, spawn):
    """Starts a gateway with the space `demo` and this config."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        def start(config=""):
            gateway = Served(tmp_path / "served", spawn, stack)
            gateway.new_space()
            listeners = "mqtt = %s:%d\nhttp = %s:%d" % (*gateway.mqtt, *gateway.http)
            gateway.configure(f"drain = 0\n[space demo]\n{listeners}\n{config}")
            return gateway.start()
        yield start
