"""Enforces a command's `Limits` with Landlock and seccomp, which need no namespace, privilege or other program."""

import asyncio
import contextlib
import marshal
import os
import socket
import stat
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness_tui import process
from harness_tui.background import uninterrupted
from harness_tui.confinement import shell
from harness_tui.confinement.enforcer import ConfinedCommand, Monitor
from harness_tui.confinement.limits import SHARED_MEMORY, ConfinementError, Limits
from harness_tui.confinement.linux import libc, seccomp
from harness_tui.confinement.linux.listener import Listener
from harness_tui.confinement.linux.syscall_broker import SyscallBroker
from harness_tui.text import parents

OLDEST_ABI = 2  # Before it, no file can be moved to another folder.
_STOPS_TRUNCATING, _STOPS_SIGNALS = 3, 6
_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_MAKE_DEVICES = 1 << 6 | 1 << 11
_READ, _ALL = _EXECUTE | _READ_FILE | _LIST, (1 << 15) - 1
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11
_DEVICES = [f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")]
# Landlock itself closes the memory, variables and descriptors of every process outside.
_ABOUT_THE_MACHINE = ("/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm")
_LAUNCHER = str(Path(__file__).with_name("launcher.py"))


@dataclass(frozen=True)
class Landlock:
    abi: int

    async def run(self, limits: Limits, invocation: ConfinedCommand) -> int | None:
        command, sink, timeout, fds, started, monitor = invocation
        monitor = monitor or Monitor(lambda _: 0, lambda _: None)
        listener, broker = Listener(monitor), SyscallBroker(limits)

        def has_launched(pid: int) -> None:
            broker.launcher = pid
            if started:
                started(pid)

        stops = self.abi >= _STOPS_TRUNCATING, self.abi >= _STOPS_SIGNALS
        rules = seccomp.for_landlock(*stops, monitor.sees_reads, holds_opens=any(limits.hidden.values()))
        numbers = seccomp.NUMBER["landlock_restrict_self"], seccomp.NUMBER["seccomp"]
        link, far = socket.socketpair()
        with link, far, self._ruleset(limits) as ruleset, shell.for_command(command, limits, sink, _threads()) as bash:
            orders = marshal.dumps((list(bash.argv), dict(limits.environment), far.fileno(), ruleset, rules, *numbers))
            with process.memory_file(orders) as given:
                launch = process.run_process(
                    [sys.executable, "-I", "-S", _LAUNCHER, str(given)],
                    bash.take,
                    None,
                    cwd=limits.workspace.source,
                    fds=[given, far.fileno(), ruleset, *bash.fds, *fds],
                    started=has_launched,
                )
                async with listener.listening(bash.has_started, broker):
                    code = await _supervised(asyncio.create_task(launch), link, listener, timeout)
            return bash.checked(code)

    @contextlib.contextmanager
    def _ruleset(self, limits: Limits) -> Iterator[int]:
        handled = _ALL if self.abi >= _STOPS_TRUNCATING else _ALL & ~_TRUNCATE
        with contextlib.ExitStack() as stack:
            try:
                scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if self.abi >= _STOPS_SIGNALS else 0
                stack.callback(os.close, ruleset := libc.new_ruleset(handled, scopes))
                for path, rights in _grants(limits):
                    _allow(ruleset, path, rights & handled)
            except OSError as error:
                raise ConfinementError(f"Landlock refused its rules ({error.strerror})") from error
            yield ruleset


async def _supervised(
    launcher: "asyncio.Task[int | None]", link: socket.socket, listener: Listener, timeout: float | None
) -> int | None:
    """Waits for the launcher, and then asks it to end the command. Killing it would leave orphans behind."""
    loop = asyncio.get_running_loop()

    def receive() -> None:
        loop.remove_reader(link)
        for fd in process.receive_descriptors(link, 1):
            listener.adopt(fd)

    loop.add_reader(link, receive)
    try:
        in_time, _ = await asyncio.wait([launcher], timeout=timeout)
    finally:
        loop.remove_reader(link)
        link.shutdown(socket.SHUT_RDWR)
        code = await uninterrupted(launcher)
    return code if in_time else None


def _threads() -> int:
    """The number of threads on the machine, which is at least as many as this user has."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])


def _grants(limits: Limits) -> Iterator[tuple[str, int]]:
    view = limits.workspace
    hidden = {_where_it_lies(os.path.join(view.source, path)) for path in limits.hidden}
    leading = {"/", *(f"/{above}" for path in hidden for above in parents(path[1:]))}
    for path in (*limits.readable, *limits.given, *_ABOUT_THE_MACHINE, *([] if view.writable else [view.source])):
        yield from _reading(os.path.realpath(path), hidden, leading)
    writable = [source for place, source in limits.writable.items() if place != SHARED_MEMORY]
    for path in (*writable, *_DEVICES, *([view.source] if view.writable else [])):
        yield os.path.realpath(path), _ALL & ~_MAKE_DEVICES


def _where_it_lies(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _reading(top: str, hidden: Collection[str], leading: Collection[str]) -> Iterator[tuple[str, int]]:
    """A right on a folder covers all below it. So on the way to a hidden file, each other entry gets its own."""
    pending = [top]
    for path in pending:
        if path in leading and path not in hidden:
            with contextlib.suppress(OSError):
                pending += (os.path.join(path, name) for name in os.listdir(path))
                yield path, _LIST
        elif path not in hidden:
            yield path, _READ


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return
    try:
        kind = stat.S_IFMT(os.fstat(fd).st_mode)
        if kind != stat.S_IFLNK:  # A link's target is judged at its own path.
            libc.add_rule(ruleset, fd, rights if kind == stat.S_IFDIR else rights & _FOR_FILES)
    finally:
        os.close(fd)
