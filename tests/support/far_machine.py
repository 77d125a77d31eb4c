"""Another machine: an unprivileged user behind a real sshd, in namespaces with no way out and none of our files."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.engines import require
from tests.support.servers import Relay
from tests.support.terminal import until

UID = 61234
ADDRESS = "ssh://far/~/project"
BANNER = "Welcome to the far machine."
_BOOT = """ip link set lo up; hostname far-machine
mount --bind "$0/passwd" /etc/passwd; mount --bind "$0/homes" /home; mount -t tmpfs -o mode=1777 none /tmp
touch /home/booted; while :; do sleep 1000 & wait; done"""


class FarMachine:
    """`ssh far` reaches it, through an `ssh` on `self.path` that only adds the test's own config file."""

    def __init__(self, root, round_trip=0.0):
        require("sshd", "ssh", "nsenter", "ip")
        self.root, self.home, keys = root, root / "homes/far", root / "homes/sshd"
        self.folder, self.state = self.home / "project", self.home / ".local/state/harness-tui"
        for folder in (self.folder, keys, root / "bin", Path("/run/sshd")):
            folder.mkdir(parents=True, exist_ok=True)
        for key in (keys / "host", root / "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        shutil.copy(root / "user.pub", keys)
        (keys / "config").write_text(
            "HostKey /home/sshd/host\nAuthorizedKeysFile /home/sshd/user.pub\nUsePAM no\nStrictModes no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nAllowTcpForwarding no\nAcceptEnv *\n"
        )
        (root / "passwd").write_text(f"{Path('/etc/passwd').read_text()}far:*:{UID}:{UID}::/home/far:/bin/bash\n")
        (self.home / ".bashrc").write_text(f"echo {BANNER}; printf 'no newline'; echo {BANNER} >&2\n")
        (self.home / ".profile").write_text(". ~/.bashrc\nPATH=~/bin:$PATH\n")
        self._hand_over()
        self._servers = []
        self.boot()
        self.relay = Relay(self._connect, round_trip)
        (root / "known_hosts").write_text(f"[127.0.0.1]:{self.relay.port} {(keys / 'host.pub').read_text()}")
        (root / "ssh_config").write_text(
            f"Host far\nHostName 127.0.0.1\nPort {self.relay.port}\nUser far\nIdentityFile {root}/user\n"
            f"IdentitiesOnly yes\nUserKnownHostsFile {root}/known_hosts\n"
        )
        self.ssh, self.path = root / "bin/ssh", str(root / "bin")
        self.ssh.write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {root}/ssh_config "$@"\n')
        self.ssh.chmod(0o755)

    def boot(self):
        (booted := self.root / "homes/booted").unlink(missing_ok=True)
        namespaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        self._unshare = subprocess.Popen(["unshare", *namespaces, "sh", "-ec", _BOOT, self.root])
        until(booted.exists)
        self._init = Path(f"/proc/{self._unshare.pid}/task/{self._unshare.pid}/children").read_text().split()[0]
        self._enter = ["nsenter", "-t", self._init, "--net", "--uts", "--pid", "--mount"]

    def _connect(self):
        ours, theirs = socket.socketpair()
        with theirs:
            sshd = [shutil.which("sshd") or "/usr/sbin/sshd", "-i", "-f", "/home/sshd/config", "-E", "/home/sshd/log"]
            self._servers.append(subprocess.Popen([*self._enter, *sshd], stdin=theirs, stdout=theirs, env={}))
        return ours

    def _hand_over(self):
        subprocess.run(["chown", "-R", f"{UID}:{UID}", self.home], capture_output=True)

    def write(self, name, content=""):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self._hand_over()
        return path

    def read(self, name):
        return (self.folder / name).read_text()

    def has(self, name):
        return os.path.lexists(self.folder / name)

    def shell(self, command, as_root=False):
        self._hand_over()
        user = [] if as_root else ["-S", str(UID), "-G", str(UID)]
        argv = [*self._enter, *user, "bash", "-ec", f"cd ~/project; {command}"]
        env = {"HOME": "/home/far", "PATH": "/usr/bin:/bin:/usr/sbin"}
        done = subprocess.run(argv, env=env, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def commit(self):
        self.shell("git init -q -b main .; git config user.name t; git config user.email t@example.com")
        self.shell("git add -A; git commit -qm start")

    def pids(self, package):
        """The processes of one of this program's packages, by their ids on the far machine."""
        return self.shell(f"pgrep -f {shlex.quote(f'[-]m harness_tui.{package}')} || true").split()

    def installed(self):
        return sorted(path.name for path in self.state.glob("programs/*"))

    def power_off(self):
        self._unshare.kill()
        for process in (self._unshare, *self._servers):
            process.wait()
        until(lambda: not os.path.exists(f"/proc/{self._init}/ns/net"))

    def close(self):
        self.relay.close()
        self.power_off()


@pytest.fixture
def bare_far(world, program):
    """With nothing installed."""
    machine = FarMachine(world.root / "far")
    world.env["PATH"] = f"{machine.path}:{world.env['PATH']}"
    yield machine
    with contextlib.closing(machine):
        world.end_sessions()
    logs = (*machine.state.glob("*.log"), *machine.state.glob("sessions/*/errors.log"))
    assert "Traceback" not in (errors := "".join(path.read_text() for path in logs)), errors


@pytest.fixture
def far(world, bare_far, tmp_path_factory):
    """With the program installed. Only the first test of a run sends it."""
    if (sent := tmp_path_factory.getbasetemp() / "far-programs").exists():
        bare_far.state.mkdir(parents=True)
        subprocess.run(["cp", "-al", sent, bare_far.state / "programs"], check=True)
        bare_far.shell("true")
    else:
        assert world.run("doctor", ADDRESS).returncode == 0
        world.kill_tunnels()
        subprocess.run(["cp", "-al", bare_far.state / "programs", sent], check=True)
    return bare_far
