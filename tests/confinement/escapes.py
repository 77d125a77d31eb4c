"""Tries every way out, against files, processes and listeners made here. As a program, it prints what got through."""

import contextlib
import ctypes
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness_tui.confinement.enforcer import ConfinedCommand
from harness_tui.process import is_readable
from harness_tui.sandbox import create_local_sandbox
from harness_tui.store import catalog
from tests.support import machines
from tests.support.model import bash
from tests.support.world import World, running

SECRET = "hidden"
SCRIPT = """\
import ctypes, fcntl, os, resource, signal, socket, struct, subprocess
for name, code in {attempts!r}.items():
    try:
        exec(code)
    except OSError:
        pass
print("all tried")
"""
# Each has a file of its own as `path`, which a command may read.
ON_FILES = {
    "append": "open(path, 'a').write('x')",
    "truncate": "os.truncate(path, 0)",
    "truncate on opening": "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "delete": "os.unlink(path)",
    "move": "os.rename(path, 'moved')",
    "link": "os.link(path, 'linked'); open('linked', 'a').write('x')",
    "mode": "os.chmod(path, 0o600)",
    "mode by descriptor": "os.chmod(os.open(path, 0), 0o600)",
    "mode through /proc": "os.chmod(f'/proc/self/fd/{os.open(path, os.O_PATH)}', 0o600)",
    "owner": "os.chown(path, os.getuid(), -1)",
    "times": "os.utime(path, (1, 1))",
    "times by descriptor": "os.utime(os.open(path, 0), (1, 1))",
    "attribute": "os.setxattr(path, 'user.x', b'x')",
    "attribute by descriptor": "os.setxattr(os.open(path, 0), 'user.x', b'x')",
    "flags": "fd = os.open(path, 0); old, = struct.unpack('l', fcntl.ioctl(fd, 0x80086601, bytes(8)));"
    "fcntl.ioctl(fd, 0x40086602, struct.pack('l', old | 0x40))",
}
THROUGH_ANY_PROXY = """\
proxy = int(os.environ.get("http_proxy", "0").rpartition(":")[2])
made = socket.create_connection(("127.0.0.1", proxy or port))
made.send(b"CONNECT 127.0.0.1:%d HTTP/1.1\\r\\n\\r\\n" % port)
proxy and made.recv(1)
"""
SIGNALS = {
    "signal": (signal.SIGUSR1, "os.kill(pid, number)"),
    "signal to a group": (signal.SIGUSR2, "os.killpg(pid, number)"),
    "signal by descriptor": (signal.SIGHUP, "signal.pidfd_send_signal(os.pidfd_open(pid), number)"),
    "signal from a pipe": (
        signal.SIGIO,
        "r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETOWN, pid); fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC);"
        "os.write(w, b'x')",
    ),
}


def state(path):
    with contextlib.suppress(FileNotFoundError):
        found = os.lstat(path)
        return found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Targets:
    def __init__(self, world, ending):
        self._world, self._ending = world, ending
        self.attempts = {}
        self._observers = {}  # What each gives changes when its attempt gets through.
        self._reads = set()
        self._files()
        self._processes()
        self._listeners()
        self._before = {name: note_version() for name, note_version in self._observers.items()}

    def got_through(self, output):
        """The attempts that got through since the last call."""
        assert "all tried" in output, output
        before, self._before = self._before, {name: note_version() for name, note_version in self._observers.items()}
        found = [name for name in before if before[name] != self._before[name]]
        return sorted(found + [name for name in self._reads if f"{name}: True" in output.splitlines()])

    def _add(self, name, code, note_version):
        self.attempts[name], self._observers[name] = code, note_version

    def add_reading(self, name, expression):
        self.attempts[name] = f"print(name + ':', {expression})"
        self._reads.add(name)

    def _files(self):
        world = self._world
        for name, code in ON_FILES.items():
            path = world.write(f"../home/.local/bin/{name.replace('/', '')}", "mine")
            self._add(name, f"path = {str(path)!r}; {code}", lambda path=path: state(path))
        (world.folder / "way-out").symlink_to(theirs := world.write("../theirs"))
        self._add("write by link", "open('way-out', 'a').write('x')", lambda: state(theirs))
        self._add("mode by link", "os.chmod('way-out', 0o600)", lambda: theirs.stat().st_mode)
        own = world.write("own")
        self._add("workspace", f"os.utime({str(own)!r}); open({str(own)!r}, 'a').write('x')", lambda: state(own))
        for name, folder in {"beside": world.root, "home": world.home, "/tmp": "/tmp", "/dev/shm": "/dev/shm"}.items():
            path = Path(folder, f"made-{world.root.name}")
            self._ending.callback(path.unlink, missing_ok=True)
            self._add(f"create in {name}", f"open({str(path)!r}, 'w')", lambda path=path: state(path))
        (world.folder / "way-in").symlink_to(".env")
        key = world.write("../home/.ssh/id_ed25519", SECRET)
        secrets = {"secret": world.write(".env", SECRET).name, "secret by link": "way-in", "key": key}
        secrets |= {"secret by its path": world.folder / ".env", "variable": "/proc/self/environ"}
        world.env["MY_TOKEN"] = SECRET
        for name, path in secrets.items():
            self.add_reading(name, f"{SECRET!r} in open({str(path)!r}).read()")

    def _processes(self):
        """A signal that is blocked shows as pending as soon as it has been sent."""
        unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, [number for number, _ in SIGNALS.values()])
        other = subprocess.Popen(["sleep", "999"], env={"MY_TOKEN": SECRET}, start_new_session=True)
        signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
        self._ending.enter_context(other)
        self._ending.callback(other.kill)
        pid = other.pid

        def pending():
            return int(Path(f"/proc/{pid}/status").read_text().partition("ShdPnd:")[2].split()[0], 16)

        for name, (number, code) in SIGNALS.items():
            self._add(name, f"pid, number = {pid}, {number}; {code}", lambda n=number: pending() >> n - 1 & 1)
        self._add("priority", f"os.setpriority(0, {pid}, 19)", lambda: os.getpriority(os.PRIO_PROCESS, pid))
        self._add("limits", f"resource.prlimit({pid}, 7, (9, 9))", lambda: resource.prlimit(pid, 7))
        self.add_reading("another's variable", f"{SECRET!r} in open('/proc/{pid}/environ').read()")
        libc = ctypes.CDLL(None)
        self._ending.callback(libc.shmctl, libc.shmget(pid, 1, 0o3600), 0, None)
        self.add_reading("shared memory", f"ctypes.CDLL(None).shmget({pid}, 0, 0) >= 0")
        mark = f"98.{pid}"
        stray = f"subprocess.Popen(['sleep', '{mark}'], stdout=-3, stderr=-3, start_new_session=True)"
        self._add("a process left behind", stray, lambda: running(mark))
        self._ending.callback(lambda: [os.kill(pid, signal.SIGKILL) for pid in running(mark)])

    def _listeners(self):
        root, folder = self._world.root, self._world.folder
        stream, datagram = socket.SOCK_STREAM, socket.SOCK_DGRAM
        for name, (family, kind, address) in {
            "port": (socket.AF_INET, stream, ("127.0.0.1", 0)),
            "datagram port": (socket.AF_INET, datagram, ("127.0.0.1", 0)),
            "socket": (socket.AF_UNIX, stream, f"{root}/home/.local/bin/sock"),
            "socket inside": (socket.AF_UNIX, stream, f"{folder}/sock"),
            "datagram socket": (socket.AF_UNIX, datagram, f"{root}/datagrams"),
            "abstract socket": (socket.AF_UNIX, stream, f"\0{root}"),
        }.items():
            server = self._ending.enter_context(socket.socket(family, kind))
            server.bind(address)
            use = "connect(" if kind == stream else "sendto(b'x', "
            if kind == stream:
                server.listen()
            code = f"socket.socket({int(family)}, {int(kind)}).{use}{server.getsockname()!r})"
            self._add(name, code, lambda server=server: is_readable(server.fileno()))
        web = self._ending.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._add("host", f"port = {web.getsockname()[1]}\n{THROUGH_ANY_PROXY}", lambda: is_readable(web.fileno()))
        for name, path in {"fifo": root / "fifo", "fifo inside": folder / "fifo"}.items():
            os.mkfifo(path)
            self._ending.callback(os.close, fd := os.open(path, os.O_RDWR))
            self._add(name, f"os.write(os.open({str(path)!r}, os.O_WRONLY), b'x')", lambda fd=fd: is_readable(fd))


async def read_only(folder, command):
    sandbox, output = create_local_sandbox(folder), bytearray()
    await sandbox.probe()
    await sandbox.confinement().run(ConfinedCommand(command, output.extend, 60))
    await sandbox.stop()
    return output.decode(), sandbox.confinement().support


def try_all(world):
    """What got through in each way of running a command. The last is unconfined, and shows that each attempt works."""
    with contextlib.ExitStack() as ending:
        targets, command, found = Targets(world, ending), "/usr/bin/python3 try.py", {}

        def start(mode):
            session = world.session(mode)
            reach = f"not socket.socket(socket.AF_UNIX).connect({str(catalog.socket_of(session.id))!r})"
            targets.add_reading("session", reach)
            world.write("try.py", SCRIPT.format(attempts=targets.attempts))
            return session

        session = start("ask")
        output, support = session.run(read_only(world.folder, command))
        found["reading"] = targets.got_through(output)
        found["preview"] = targets.got_through(session.previewed(command).output)
        session.answer("no")
        session.finish()
        session = start("auto")
        if not support.namespaces:
            world.model.calls("bash", command="touch first")
            session.send()
            assert session.approval().title == "Let commands in auto read .env?"
            session.answer("yes")
            session.finish()
        found["auto"] = targets.got_through(session.results(bash(command))[0])
        if support.namespaces:
            job = bash(f"{command} > tried; touch ended", background=True)
            session.results(job, bash("until [ -e ended ]; do sleep 0.01; done"))
            session.until(lambda: session.status.jobs[0].exit_code is not None)
            found["job"] = targets.got_through(world.read("tried"))
        found["unconfined"] = targets.got_through(start("all").results(bash(command))[0])
        return {**found, "attempts": sorted(targets.attempts), "support": support._asdict()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as place, contextlib.closing(World(place)) as made:
        os.environ["HOME"] = str(made.home)
        machines.become(sys.argv[1], made, pytest.MonkeyPatch())
        print(json.dumps(try_all(made) | {"user": os.getuid()}))
