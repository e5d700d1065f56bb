"""Made the archives beside it, with the programs and test modules of 9f2f369. See README.md.

usage: make.py tcp | make.py tor TORNET_DIR
"""
import calendar
import os
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import run, wait_until
from members import Member
from networks import Network

START = calendar.timegm((2026, 1, 1, 12, 10, 0))
SERVERS = ["directory", "mix1", "mix2", "mix3", "matcher1"]
SPACES = ["demo", "plant", "club"]
SESSION = {"name": "away", "clean": False, "session_expiry": 0xffffffff}
LOGIN = ("ann", "correct horse battery")

transport = sys.argv[1]
os.environ.update(LD_PRELOAD=str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
                  FAKETIME=f"{START - int(time.time()):+}", FAKETIME_DONT_FAKE_MONOTONIC="1",
                  NO_FAKE_STAT="1")
net = Network(Path(tempfile.mkdtemp(), "net"))
kept = net.dir / "kept"


def member(number, alias):
    return Member(net, number, alias)


def keep(name, text):
    (kept / name).write_text(text)
    return text


def publish(number, alias, topic, payload, **options):
    with member(number, alias) as sender:
        assert sender.connect().publish(topic, payload, 2, **options) == 0


def wait_until_queued(number, alias, count):
    wait_until(lambda: member(number, alias).status["queued"]["events"] == count)


def stop(*nodes):
    for node in nodes:
        net.kill(node, signal.SIGTERM)


def make_spaces():
    keep("network.address", net.address)
    keep("demo.invite", member(1, "demo").run("space invite").stdout)

    owner = member(1, "plant")
    owner.run("space new", "--guarded", "--network", net.address)
    owner.grant(member(2, "plant"), "--publish", "a/#", "--delegate")
    member(2, "plant").grant(member(3, "plant"), "--subscribe", "a/#")
    owner.grant(member(3, "revoked"), "--subscribe", "a/#")
    late = member(2, "late").key
    keep("late.grant", owner.run("grant", "--to", late, "--subscribe", "a/#").stdout)

    host = net.socks(1)[0]
    for number in (1, 2, 3):
        net.configure(f"gateway{number}", f"[space club]\ntree = {host}:{21000 + number}")
    member(1, "club").run("space new", "--tree")
    member(2, "club").join(keep("club.invite", member(1, "club").run("space invite").stdout))


def fill(alias):
    readers = [2] if alias == "club" else [2, 3]
    for number in readers:
        with member(number, alias) as reader:
            reader.connect(**SESSION).subscribe("a/#", qos=2).disconnect()
    publish(1, alias, "a/x", "before the rotation")
    for number in readers:
        wait_until_queued(number, alias, 1)
    publish(1, alias, "a/state", "retained", retain=True)
    for number in readers:
        wait_until_queued(number, alias, 2)
    if alias == "plant":
        member(1, alias).run("revoke", member(3, "revoked").key)
        member(3, "revoked").wait_for_generation(2)
    else:
        member(1, alias).run("space rotate")
    for number in [1, *readers]:
        member(number, alias).wait_for_generation(2)
    publish(1, alias, "a/x", "after the rotation")
    for number in readers:
        wait_until_queued(number, alias, 3)


def leave_events_on_their_way():
    net.command("gateway3", "password", "set", LOGIN[0], input=LOGIN[1] + "\n")
    stop("gateway3")
    for alias in SPACES:
        publish(1, alias, "a/x", "while gateway 3 was off")
        wait_until_queued(2, alias, 4)
        wait_until(lambda: member(1, alias).status["outbox"]["events"] == 0)
    for node in net.nodes:
        net.command(node, "backup", kept / f"{node}.backup")
    stop("gateway1", "gateway2", *SERVERS)
    for number in (1, 2):
        net.start(f"gateway{number}")
        for alias in SPACES:
            publish(number, alias, f"a/unsent/{number}", f"unsent {number}", retain=True)
            publish(number, alias, f"a/unsent/{number}", f"unsent {number}, not retained")
            assert member(number, alias).status["outbox"]["events"] == 2
        stop(f"gateway{number}")


def pack():
    """Leaves out only the files of contrib/testnet, and the settings that name this run's tor."""
    for path in [*net.dir.glob("*/log"), *net.dir.glob("*/pid")]:
        path.unlink()
    for path in [net.dir / "env", *net.dir.glob("*/*.conf")]:
        path.write_text(re.sub(r"(?m)^(TOR_\w+=|control = |cookie = ).*\n", "", path.read_text()))
    run("tar", "--create", "--xz", "--sparse", "--hole-detection=raw", "--sort=name",
        "--owner=0", "--group=0", "--numeric-owner", "-C", net.dir, ".",
        "--file", Path(__file__).resolve().with_name(f"{transport}.tar.xz"))


try:
    net.up("--gateways=3", "--pace=eager", f"--transport={transport}", "--set=network.delay=1ms",
           "--set=network.rate=2", "--set=matcher.max_age=36500d",
           *(f"--tor-net={path}" for path in sys.argv[2:]))
    kept.mkdir()
    make_spaces()
    for space in SPACES:
        fill(space)
    leave_events_on_their_way()
finally:
    net.close()
pack()
