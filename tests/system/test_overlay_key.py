"""The overlay key of a guarded space in tree mode changes with the other keys."""
import signal

import pytest

from harness import wait_until
from members import is_in_keyring


class Node:
    """A gateway that has one space, `club`."""

    def __init__(self, gateway, tree):
        self.gateway = gateway
        gateway.configure(f"[tree]\n{tree}")

    def run(self, command, *words, **options):
        return self.gateway.run(*command.split(), "club", *words, **options)

    @property
    def key(self):
        return self.run("id").stdout.strip()

    @property
    def status(self):
        return self.gateway.space("club")

    @property
    def network(self):
        return self.status["network"]

    @property
    def problem(self):
        return " ".join((self.status["problem"] or {}).values())

    def start(self):
        self.gateway.start()
        return self

    def kill(self):
        self.gateway.process.popen.send_signal(signal.SIGKILL)
        self.gateway.process.popen.wait()

    def ready(self, generation=None):
        def is_ready():
            status = self.status
            return status["ready"] and generation in (None, status["generation"])
        wait_until(is_ready, f"{self.gateway.dir.name} to be ready")
        return self

    def join(self, invite):
        self.run("join", input=invite)
        return self

    def grant(self, other):
        return self.run("grant", "--to", other.key, "--publish", "#", "--delegate").stdout

    def admit(self, *others):
        for other in others:
            other.join(self.grant(other)).start().ready()

    def relay_invite(self):
        return self.run("space invite", "--relay").stdout

    def put(self, topic, value):
        self.run("pub", topic, value, "--retain")

    def get(self, topic):
        return self.run("sub", topic, "-n1").stdout.strip()

    def rotate(self, generation):
        self.run("space rotate")
        wait_until(lambda: self.status["generation"] == generation, "the rotation")


@pytest.fixture
def club(make_gateway):
    """club(names...) gives a running owner, and a gateway for each name that has yet to join."""
    def make(*names, tree="pace = eager"):
        nodes = [Node(make_gateway(name), tree) for name in ("owner", *names)]
        nodes[0].run("space new", "--tree", "--guarded")
        nodes[0].start()
        return nodes
    return make


def wait_for_neighbours(count, *nodes):
    wait_until(lambda: all(node.network["neighbours"] == count for node in nodes),
               f"{count} neighbours each")


def test_a_revoked_member_and_its_relay_leave_the_overlay(club):
    owner, member, revoked, relay, newcomer = club("member", "revoked", "relay", "newcomer")
    owner.admit(member, revoked)
    relay.join(revoked.relay_invite()).start().ready()
    wait_for_neighbours(3, owner, member, revoked, relay)

    owner.run("revoke", revoked.key)
    wait_until(lambda: "revoked" in revoked.problem, "the owner's refusal")
    wait_for_neighbours(0, revoked, relay)
    assert "ask for a new one" in relay.problem
    assert "present keys" in revoked.run("space invite", "--relay", status=1).stderr
    # A restart forgets every tree and value, and must not fetch them again.
    for node in (revoked, relay):
        node.kill()
        node.start()
    known = [node.network["members"] for node in (revoked, relay)]

    owner.admit(newcomer)
    member.put("door", "shut")
    assert newcomer.get("door") == "shut"
    wait_for_neighbours(2, owner, member, newcomer)
    for node, members in zip((revoked, relay), known):
        wait_until(lambda: node.network["guests"] > 0, "a link that stays outside")
        seen = node.network
        assert seen["neighbours"] == seen["trees"] == seen["retained"] == seen["events_sent"] == 0
        assert seen["members"] == members

    relay.run("space remove")
    relay.join(member.relay_invite()).ready()
    wait_until(lambda: relay.network["retained"] >= 2, "the record and the value")


def test_an_owner_tells_its_only_member_why_and_can_take_it_back(club):
    owner, member = club("member")
    owner.run("group add", "staff", member.key)
    member.join(owner.run("grant", "--to", "staff", "--publish", "#").stdout).start().ready()
    owner.run("group remove", "staff", member.key)
    wait_until(lambda: "refused" in member.problem, "the owner's refusal")
    wait_for_neighbours(0, owner, member)
    owner.put("door", "shut")
    assert member.join(owner.grant(member)).ready(2).get("door") == "shut"


def test_members_who_were_off_return_through_two_rotations(club):
    owner, steady, direct, delegate, unknown = club("steady", "direct", "delegate", "unknown")
    owner.admit(steady, direct)
    direct.admit(delegate)
    unknown.join(direct.grant(unknown))
    wait_for_neighbours(3, owner, steady, direct, delegate)
    wait_until(lambda: is_in_keyring(owner.gateway.dir / "spaces/club", delegate.key),
               "the owner to store the delegate's chain")
    for node in (direct, delegate):
        node.kill()
    for generation in (2, 3):
        owner.rotate(generation)
        steady.ready(generation)
    owner.kill()
    steady.kill()

    # Each writes while nobody else runs, and so under the first generation.
    for node in (direct, delegate):
        node.start().put(node.gateway.dir.name, "kept")
        assert node.status["outbox"]["events"] == 1
        node.kill()
    # The record is now on one member's disk, and in nobody's memory.
    steady.start()
    assert direct.start().ready(3) and steady.get("direct") == "kept"
    assert delegate.start().ready(3) and steady.get("delegate") == "kept"
    # Only a delegate that has never presented its chain needs the owner.
    unknown.start()
    wait_until(lambda: "asked the owner" in unknown.problem, "the delegate to get the record")
    assert unknown.network["neighbours"] == 0
    owner.start()
    assert unknown.ready(3).get("delegate") == "kept"


def test_an_owner_that_crashed_before_its_record_left_still_hands_it_out(club):
    owner, direct, delegate = club("direct", "delegate")
    owner.admit(direct)
    direct.admit(delegate)
    wait_for_neighbours(2, owner, direct, delegate)
    direct.kill()
    delegate.kill()
    wait_for_neighbours(0, owner)
    owner.rotate(2)
    owner.kill()
    (owner.gateway.dir / "spaces/club/record").unlink(missing_ok=True)
    owner.start()
    delegate.start().ready(2).put("door", "shut")
    assert owner.get("door") == direct.start().ready(2).get("door") == "shut"


def test_newcomers_join_with_older_and_newer_grants(club):
    owner, gone, older, newer = club("gone", "older", "newer")
    owner.admit(gone)
    stale = owner.grant(older)
    gone.kill()
    owner.kill()
    # With no member to sync from, the owner cannot announce this until the newcomer links.
    owner.run("space rotate")
    newer.join(owner.grant(newer)).start()
    owner.start()
    newer.ready(2).put("door", "shut")
    assert older.join(stale).start().ready(2).get("door") == "shut"


def test_an_owner_from_an_older_backup_links_again(club, tmp_path):
    owner, member, revoked, restored = club("member", "revoked", "restored")
    owner.admit(member, revoked)
    wait_for_neighbours(2, owner, member, revoked)
    owner.gateway.run("backup", tmp_path / "backup", "--plain")
    owner.run("revoke", revoked.key)
    wait_until(lambda: "revoked" in revoked.problem, "the owner's refusal")
    member.ready(2).put("door", "shut")
    assert owner.get("door") == "shut"
    owner.kill()

    restored.gateway.run("restore", tmp_path / "backup")
    assert restored.start().ready().get("door") == "shut"
    wait_for_neighbours(1, restored, member)
    assert revoked.network["neighbours"] == 0
    assert restored.network["overlay_generation"] >= 2


def test_under_steady_the_members_who_remain_keep_their_link(club):
    owner, member, revoked = club("member", "revoked", tree="pace = steady\nrate = 20\ncell = 512")
    owner.admit(member, revoked)
    wait_for_neighbours(2, owner, member, revoked)
    owner.run("revoke", revoked.key)
    wait_until(lambda: "revoked" in revoked.problem, "the owner's refusal")
    member.ready(2).put("door", "shut")
    assert owner.get("door") == "shut"
    wait_for_neighbours(1, owner, member)
    for node in (owner, member):
        assert "lost its last neighbour" not in node.gateway.process.stderr
