"""Backups under a passphrase, of a gateway and of a server."""
import hashlib
import os
import pty
import select
import shutil
import subprocess

import pytest

from harness import ONIONMQ, ONIONMQD, TIMEOUT, onionmqd, run
from servers import tcp_options


class Keys:
    """A directory with keys, and the file in it that a backup must bring back."""

    def __init__(self, program, directory, name):
        self.program, self.dir, self.name = program, directory, name
        self.backup, self.again = directory.with_name("backup"), directory.with_name("again")
        self.secret = (directory / name).read_bytes()

    def save(self, *words):
        return self.program, "--dir", self.dir, "backup", *words

    def restore(self, *words):
        return self.program, "--dir", self.again, "restore", *words

    def restored(self):
        return (self.again / self.name).read_bytes() == self.secret


@pytest.fixture
def gateway_keys(make_gateway):
    (gateway := make_gateway()).new_space()
    return Keys(ONIONMQ, gateway.dir, "spaces/demo/space")


@pytest.fixture
def server_keys(tmp_path):
    onionmqd(tmp_path / "server", "network", "init", *tcp_options())
    return Keys(ONIONMQD, tmp_path / "server", "identity.key")


@pytest.fixture(params=["gateway_keys", "server_keys"])
def keys(request):
    return request.getfixturevalue(request.param)


def at_a_terminal(argv, *answers, stdin=None):
    """Answers each prompt in turn. Returns the exit status, and all that the terminal showed."""
    ours, theirs = pty.openpty()
    shown, answers = b"", list(answers)
    # Opening a terminal makes it the new session's own.
    script = f'exec 3<>{os.ttyname(theirs)}; exec "$@" <"$0" >&3 2>&3'
    with subprocess.Popen(["sh", "-c", script, stdin or os.ttyname(theirs), *argv],
                          start_new_session=True, pass_fds=[theirs]) as process:
        os.close(theirs)
        try:
            while select.select([ours], [], [], TIMEOUT)[0]:
                shown += os.read(ours, 4096)
                if answers and shown.endswith((b"Passphrase: ", b"Again: ")):
                    os.write(ours, answers.pop(0).encode() + b"\n")
            process.kill()
        except OSError:  # the other end has closed
            pass
    os.close(ours)
    assert not answers, shown
    return process.returncode, shown.decode()


def test_a_terminal_is_asked_for_a_passphrase(keys):
    status, shown = at_a_terminal(keys.save(keys.backup), "öpen sesame", "öpen sesame")
    assert status == 0 and "sesame" not in shown and "unencrypted" not in shown
    assert keys.secret[-24:] not in keys.backup.read_bytes()
    status, shown = at_a_terminal(keys.restore(keys.backup), "open sesame")
    assert status == 1 and "passphrase is wrong" in shown and not keys.again.exists()
    assert at_a_terminal(keys.restore("-"), "öpen sesame", stdin=keys.backup)[0] == 0
    assert keys.restored()


@pytest.mark.parametrize("typed, error", [(["one", "two"], "differ"), (["", ""], "empty")])
def test_a_slip_at_the_terminal_writes_nothing(gateway_keys, typed, error):
    status, shown = at_a_terminal(gateway_keys.save(gateway_keys.backup), *typed)
    assert status == 1 and error in shown and not gateway_keys.backup.exists()


def test_a_script_must_say_plain_to_write_keys_to_a_file(keys):
    refusal = run(*keys.save(keys.backup), status=2).stderr
    assert "--passphrase-file" in refusal and "--plain" in refusal and not keys.backup.exists()
    run(*keys.save(keys.backup, "--plain", "--passphrase-file", os.devnull), status=2)
    run(*keys.save(keys.backup, "--plain"))
    piped = run(*keys.save("-"), text=False).stdout
    assert piped == keys.backup.read_bytes() and piped.startswith(b"omq-backup\1")
    assert keys.secret in piped
    run(*keys.restore(keys.backup))
    assert keys.restored()


def test_a_script_gives_a_passphrase_file(keys, tmp_path):
    (clean := tmp_path / "clean").write_text("open sesame")
    (windows := tmp_path / "windows").write_bytes("\ufeffopen sesame\r\n".encode())
    run(*keys.save(keys.backup, "--passphrase-file", clean))
    sealed = keys.backup.read_bytes()
    assert keys.secret[-24:] not in sealed and keys.backup.stat().st_mode & 0o777 == 0o600
    assert "--passphrase-file" in run(*keys.restore(keys.backup), status=2).stderr
    run(*keys.restore(keys.backup, "--passphrase-file", windows))
    assert keys.restored()


def test_bad_input_to_an_encrypted_backup_is_named(gateway_keys, tmp_path):
    keys, option = gateway_keys, ("--passphrase-file", phrase := tmp_path / "phrase")
    assert "cannot open" in run(*keys.save(keys.backup, *option), status=1).stderr
    for content, error in [(b"", "empty"), (b"\n2nd", "empty"), ("x".encode("utf-16"), "UTF-16")]:
        phrase.write_bytes(content)
        assert error in run(*keys.save(keys.backup, *option), status=1).stderr
    assert not keys.backup.exists()

    phrase.write_text("open sesame\n")
    sealed, other = (run(*keys.save("-", *option), text=False).stdout for _ in range(2))
    assert sealed[11:27] != other[11:27], "each has its own salt"
    altered = sealed[:40] + bytes([sealed[40] ^ 1]) + sealed[41:-32]
    for content, error in [(sealed[:-1], b"cut short"),
                           (altered + hashlib.sha256(altered).digest(), b"altered")]:
        assert error in run(*keys.restore("-", *option), input=content, text=False, status=1).stderr
    run(*keys.restore("-", "--passphrase-file", "-"), input=sealed, text=False, status=2)
    assert not keys.again.exists()


def test_a_restore_stops_at_256_spaces(gateway_keys):
    keys = gateway_keys
    for number in range(255):
        shutil.copytree(keys.dir / "spaces/demo", keys.again / f"spaces/s{number}")
    shutil.copytree(keys.dir / "spaces/demo", keys.dir / "spaces/s0")
    fits = run(*keys.save("-"), text=False).stdout
    shutil.copytree(keys.dir / "spaces/demo", keys.dir / "spaces/more")
    too_many = run(*keys.save("-"), text=False).stdout
    assert b"257 spaces" in run(*keys.restore("-"), input=too_many, text=False, status=1).stderr
    assert len(list(keys.again.glob("spaces/*"))) == 255
    for _ in range(2):
        run(*keys.restore("-"), input=fits, text=False)
    assert len(list(keys.again.glob("spaces/*"))) == 256 and keys.restored()
