"""Building, installing and running as the manual says, on a fresh Debian 12.

It needs root, debootstrap and systemd-container. $OMQ_DEBIAN_ROOT names the directory for the root,
which is made if it is missing, and kept.
"""
import os

import pytest

from fresh_root import TORRC, Root
from manual import examples

pytestmark = [pytest.mark.slow, pytest.mark.skipif("OMQ_DEBIAN_ROOT" not in os.environ,
                                                   reason="OMQ_DEBIAN_ROOT is not set")]

DEMO_AND_CHECK = examples("README.md", "contrib/demo")
DEVELOP = examples("CONTRIBUTING.md")
ATTACK = examples("lab.md", "#include")
FROM_SOURCE = examples("install.md", "./autogen.sh")
PACKAGE = examples("install.md", "sudo apt")
UNITS = examples("install.md", "systemctl")
SERVER = examples("install.md", "sudo -u")
SERVER_IN_MAN = examples("onionmqd.8.scd", "sudo -u")
REGISTER = examples("onionmqd.8.scd", "onionmqd network")
USE = examples("onionmq.1.scd")


@pytest.fixture(scope="module")
def root():
    made = Root(os.environ["OMQ_DEBIAN_ROOT"])
    if not made.dir.exists():
        made.create()
    return made


def test_the_readme_commands(root):
    root.clone()
    assert " passed, 0 failed" in root.shell(f"cd onionmq\n{DEMO_AND_CHECK}").splitlines()[-1]


def test_a_contributor_builds_and_adds_an_attack(root):
    root.clone()
    root.write("/home/dev/onionmq/lab/attacks/busiest.c", ATTACK)
    shown = root.shell(f"""cd onionmq; sudo chown dev: lab/attacks/busiest.c
        sed -i 's/omq_attack_frequency;/omq_attack_busiest, &/' lab/attacks/analysis.h
        sed -i 's/&omq_attack_frequency,/& \\&omq_attack_busiest,/' lab/study/registry.c
        echo 'lab_liblab_a_SOURCES += %D%/attacks/busiest.c' >>lab/include.am
        {DEVELOP}
        lab/onionmq-lab sweep --attack busiest --set trials=1 --set gateways=5""")
    assert "| steady |" in shown.split("PASS: clang-tidy")[1]


def test_an_install_from_source_can_be_undone(root):
    root.clone()
    shown = root.shell(f"cd onionmq\n{FROM_SOURCE}\ntype onionmq; sudo make uninstall")
    assert "onionmq is /usr/local/bin/onionmq" in shown
    assert root.shell("find /usr/local -type f -path '*onionmq*'") == ""


# The server under systemd is the third mix of this network.
NETWORK = f"""
    onionmq-tornet up tornet
    sudo tee {TORRC} <tornet/net.torrc >/dev/null
    onionmqd network init --set network.pace=eager --set network.delay=10ms >address
    setsid -f onionmqd run >directory.log 2>&1
    for node in mix:north mix:south matcher:matcher; do
        onionmqd --dir "$node" init --role "${{node%:*}}" --network "$(cat address)" |
            onionmqd network add - --operator "${{node#*:}}"
        setsid -f onionmqd --dir "$node" run >"$node.log" 2>&1
    done
    sudo loginctl enable-linger dev
    until systemctl --user is-system-running --wait; do sleep 0.1; done
"""
DEBIANS_TOR = f"""
    echo '%include {TORRC}' | sudo tee /etc/tor/torrc
    sudo systemctl start tor@default
    sudo adduser dev debian-tor
    sudo adduser onionmqd debian-tor
    mkdir -p .config/onionmq
    printf '[tor]\\ncontrol = unix:/run/tor/control\\n' |
        tee .config/onionmq/onionmq.conf | sudo tee -a /var/lib/onionmqd/onionmqd.conf
    sudo systemctl restart onionmqd user@1000
"""
ROUND_TRIP = """
    until onionmq status >/dev/null; do sleep 0.1; done
    onionmq status --wait 5m
    systemctl --user reload onionmq
    sudo systemctl reload onionmqd
    onionmq pub news "$$" 'and back'
    timeout 300 onionmq sub news "$$" --since all --count 1
"""
STATE = "show -p NRestarts -p Result -p ExecMainStatus"


def test_the_package_installs(root):
    root.clone()
    assert "/usr/bin/onionmq" in root.shell(f"""sudo dpkg --purge onionmq; cd onionmq
        {PACKAGE}
        sudo apt-get install mosquitto-clients
        sudo systemctl disable tor; cd; rm -rf onionmq; type onionmq""")


def test_the_installed_package_runs_under_systemd(root):
    assert SERVER == SERVER_IN_MAN
    root.write(TORRC, "DisableNetwork 1\n")
    root.shell("""sudo rm -rf tornet mix:* matcher:* .local .config
        sudo systemctl disable onionmqd; sudo find /var/lib/onionmqd -mindepth 1 -delete""")
    address = "export OMQ_NETWORK=$(cat ~/address)\n"
    with root.booted():
        root.shell(NETWORK)
        root.shell(f"{address}LINE=$(set -e; {SERVER})\n{REGISTER}")
        assert root.shell(address + USE).endswith("\nrain later\n")
        assert "is running" in root.shell(UNITS)
        assert root.shell(ROUND_TRIP).endswith("\nand back\n")
        root.shell(DEBIANS_TOR)
        assert root.shell(ROUND_TRIP).endswith("\nand back\n")
        tasks = root.shell("systemctl status onionmqd; systemctl --user status onionmq")
        assert "/tor " not in tasks.replace("/run/tor", "")
        for systemctl, unit in ("systemctl --user", "onionmq"), ("sudo systemctl", "onionmqd"):
            state = root.shell(f"{systemctl} stop {unit}; {systemctl} {STATE} {unit}")
            assert set(state.split()) == {"NRestarts=0", "Result=success", "ExecMainStatus=0"}
