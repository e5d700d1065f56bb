"""A fresh Debian 12 root, made with debootstrap and run by systemd-nspawn."""
import contextlib
import shutil
from pathlib import Path

from harness import SOURCE, Process, run, wait_until

HOURS = 2 * 3600
# Every tor of the root reads this file. It is offline until a test puts a private network there.
TORRC = "/etc/private.torrc"
ENVIRONMENT = f"[Manager]\nDefaultEnvironment=ONIONMQ_TORRC={TORRC}\n"
FILES = {
    TORRC: "DisableNetwork 1\n",
    "/etc/systemd/system.conf.d/tor.conf": ENVIRONMENT,
    "/etc/systemd/user.conf.d/tor.conf": ENVIRONMENT,
    "/etc/hostname": "localhost\n",
    "/etc/sudoers.d/dev": "dev ALL=(ALL) NOPASSWD: ALL\n",
    "/etc/apt/apt.conf.d/90yes": 'APT::Get::Assume-Yes "true";\n',
    "/usr/sbin/policy-rc.d": "#!/bin/sh\nexit 101\n",
}


class Root:
    """Its user `dev` has sudo, and a clone of this checkout's last commit in ~/onionmq."""

    def __init__(self, directory):
        self.dir = Path(directory).resolve()
        self._enter = self._nspawn("--pipe", "--as-pid2", "--resolv-conf=copy-host")

    def _nspawn(self, *options):
        # /tmp is on disk, as in Debian 12: a tenth of the memory is too little for the tests.
        return ["env", "SYSTEMD_NSPAWN_TMPFS_TMP=0", "systemd-nspawn", "-q", "--register=no",
                "--keep-unit", "--link-journal=no", "--hostname=localhost", "-D", self.dir,
                *options]

    def write(self, name, text):
        path = self.dir / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)

    def create(self):
        mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm")
        run("debootstrap", "bookworm", self.dir, *mirrors.stdout.split()[:1], timeout=HOURS)
        for name, text in FILES.items():
            self.write(name, text)
        self.write("/etc/apt/apt.conf.d/80host", run("apt-config", "dump", "Acquire").stdout)
        run(*self._enter, "apt-get", "install", "--no-install-recommends", "sudo", "git", "dbus",
            "dbus-user-session", timeout=HOURS)
        run(*self._enter, "useradd", "--create-home", "--shell=/bin/bash", "dev")

    def clone(self):
        shutil.rmtree(self.dir / "home/dev/onionmq", ignore_errors=True)
        run("git", "clone", "--no-hardlinks", SOURCE, self.dir / "home/dev/onionmq")
        run(*self._enter, "chown", "-R", "dev:", "/home/dev")

    def shell(self, script):
        """The output of a script that `dev` runs in its home."""
        done = run(*self._enter, "runuser", "-u", "dev", "--", "env", "-i", "-C", "/home/dev",
                   "HOME=/home/dev", "USER=dev", "XDG_RUNTIME_DIR=/run/user/1000", "LANG=C.UTF-8",
                   f"ONIONMQ_TORRC={TORRC}", "bash", "-leo", "pipefail", "-c", script,
                   status=None, timeout=HOURS)
        print(done.stdout[-5000:], done.stderr[-5000:])
        assert done.returncode == 0, script
        return done.stdout

    @contextlib.contextmanager
    def booted(self):
        """Under its own systemd, with no network but loopback."""
        nspawn = Process(*self._nspawn("--boot", "--private-network", "--console=passive"))

        def init():
            assert nspawn.popen.poll() is None, nspawn.stderr
            children = Path(f"/proc/{nspawn.pid}/task/{nspawn.pid}/children").read_text().split()
            return next((pid for pid in children
                         if Path(f"/proc/{pid}/root/run/dbus/system_bus_socket").exists()
                         and Path(f"/proc/{pid}/comm").read_text() == "systemd\n"), None)

        outside = self._enter
        with contextlib.closing(nspawn):
            try:
                self._enter = ["nsenter", "--all", "--target", wait_until(init, "the boot")]
                yield
            finally:
                self._enter = outside
