"""The README's commands, as it shows them."""
import os
import re

import pytest

from harness import ONIONMQ, ONIONMQD, SOURCE, free_address, run
from networks import BOOT_TIMEOUT

README = (SOURCE / "README.md").read_text()


@pytest.mark.tor
def test_the_walk_through_passes_an_event_at_the_default_parameters(tor_net, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", README, re.S)
    [script] = [block for block in blocks if " host " in block]
    host = free_address()[0]
    (tmp_path / "alice").mkdir()
    (tmp_path / "alice/onionmq.conf").write_text(f"[gateway]\nsocks = {host}:9883\n")
    script = "trap 'kill $(jobs -p); wait' EXIT\n" + script.replace("127.0.0.1", host)
    path = f"{ONIONMQ.parent}:{ONIONMQD.parent}:{os.environ['PATH']}"
    done = run("bash", "-eo", "pipefail", "-c", script, cwd=tmp_path, timeout=BOOT_TIMEOUT,
               env={**os.environ, "PATH": path})
    assert done.stdout.endswith("\nhello\n")


def test_every_link_in_the_manual_leads_somewhere():
    pages = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]
    targets = {(page.parent / target).resolve() for page in pages
               for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())}
    assert [target for target in targets if not target.exists()] == []
    assert set(SOURCE.glob("docs/*.md")) <= targets
