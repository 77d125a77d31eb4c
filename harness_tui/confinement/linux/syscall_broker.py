"""Closes what Landlock leaves open: attributes of files, sockets, other processes, and the machine's shared memory.

A program can change a path in its memory after a listener has read it. So a call that takes a path is never just
allowed to continue: the broker opens the target, judges what it has opened, and carries out the call itself.
"""

import contextlib
import errno
import os
import re
import socket
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from harness_tui import process
from harness_tui.confinement.limits import SHARED_MEMORY, Limits
from harness_tui.confinement.linux import libc, seccomp
from harness_tui.confinement.linux.syscall_reader import CWD, NO_FOLLOW, SETS_ATTRIBUTE, as_at, as_int
from harness_tui.confinement.syscalls import BlockedCall
from harness_tui.paths import from_home
from harness_tui.policy.paths import inside

_ITSELF = re.compile(r"/proc/(?:self|thread-self)(?=/)|/dev(?=/fd/)")
_IN_SHARED_MEMORY = re.compile(rf"{SHARED_MEMORY}/([^/]+)")
_ONE_PROCESS = {"setpriority": 0, "ioprio_set": 1}  # The first argument that selects a single process.
_BACKLOG_SECONDS = 2


class BlockedError(Exception):
    def __init__(self, number: int, blocked: BlockedCall) -> None:
        self.errno, self.blocked = number, blocked


class HeldCall(NamedTuple):
    pid: int
    name: str
    given: Sequence[int]
    # Gives the caller a descriptor. Takes the descriptor, its new number or None, and whether an exec closes it.
    give: Callable[[int, int | None, bool], int]


class SyscallBroker:
    """Judges and carries out a command's held system calls, in the listener's thread."""

    def __init__(self, limits: Limits) -> None:
        view = limits.workspace
        self.launcher = 0  # The command's processes are this process's descendants.
        self._memory = libc.Memory()
        self._unix_sockets = limits.unix_sockets
        self._hidden = {os.path.join(view.source, path): mask for path, mask in limits.hidden.items()}
        self._masked_names = {os.path.basename(path) for path, mask in self._hidden.items() if mask}
        self._shared_memory = limits.writable.get(SHARED_MEMORY)
        self._temporary = limits.writable.get(limits.environment.get("TMPDIR", ""))
        writable = (*limits.writable.values(), *([view.source] if view.writable else []))
        self._writable = [os.path.realpath(folder) for folder in writable]

    def act(self, held: HeldCall) -> int | None:
        """The call's result, or None to let the call continue. Raises OSError or BlockedError to make the call fail."""
        name, given = as_at(held.name, held.given)
        if name in ("socket", "socketpair"):
            self._check_socket(name, *map(as_int, given[:3]))
        elif name in seccomp.SIGNALS or name in seccomp.TUNING:
            self._check_process(as_int(given[0]), may_be_group=name == "kill")
        elif name in seccomp.PRIORITIES:
            self._check_process(as_int(given[1]) if as_int(given[0]) == _ONE_PROCESS[name] else -1)
        elif name in seccomp.MACHINE_WIDE_IPC:
            raise BlockedError(errno.ENOSYS, BlockedCall("using System V IPC or a message queue"))
        elif name == "connect":
            return self._connect(held)
        elif held.name == "truncate":
            with self._own_file(held.pid, CWD, given[1], 0) as path:
                os.truncate(path, struct.unpack("q", struct.pack("Q", held.given[1]))[0])
            return 0
        elif name in ("openat", "linkat", "unlinkat"):
            return self._redirect(held, name, given)
        elif name in SETS_ATTRIBUTE:
            self._set_attribute(held.pid, name, given)
            return 0
        return None

    def _check_socket(self, name: str, family: int, kind: int, protocol: int) -> None:
        is_stream = kind & 0xF == socket.SOCK_STREAM
        if family == socket.AF_UNIX:
            # A datagram can be sent to any address, with no connection to judge.
            is_pair = name == "socketpair" and (is_stream or kind & 0xF == socket.SOCK_SEQPACKET)
            if not (is_pair or (is_stream and self._unix_sockets)):
                raise OSError(errno.EPERM, "")
        elif family == socket.AF_INET and (is_stream or kind & socket.SOCK_NONBLOCK):
            raise BlockedError(errno.EACCES, BlockedCall("using the network, or listening on a port", "network"))
        elif family in (socket.AF_INET, socket.AF_INET6):
            # Libraries open these just to probe the machine. A real use of the network ends in the case above.
            raise BlockedError(errno.EAFNOSUPPORT, BlockedCall("opening a socket for UDP or IPv6", "probe"))
        elif (family, protocol) != (socket.AF_NETLINK, socket.NETLINK_ROUTE):  # Lists the machine's addresses.
            raise OSError(errno.EAFNOSUPPORT, "")

    def _check_process(self, pid: int, may_be_group: bool = False) -> None:
        """0 is the caller, or its group. A group with one of the command's processes in it has no others."""
        if is_group := may_be_group and pid < -1:
            is_own = -pid in map(_group, process.descendants(self.launcher))
        else:
            is_own = pid == 0 or self.launcher in _ancestors(pid)
        if not is_own:
            exists = _has_members(-pid) if is_group else pid < 0 or os.path.exists(f"/proc/{pid}")
            blocked = BlockedCall("signalling or changing a process that it did not start")
            raise BlockedError(errno.EPERM, blocked) if exists else OSError(errno.ESRCH, "")

    def _connect(self, held: HeldCall) -> int:
        """The caller's socket is replaced by one that is connected."""
        number, address = as_int(held.given[0]), self._memory.read(held.pid, held.given[1], held.given[2] & 0xFF)
        if not self._unix_sockets or int.from_bytes(address[:2], "little") != socket.AF_UNIX:
            raise OSError(errno.ENETUNREACH, "")
        if not (name := os.fsdecode(address[2:].partition(b"\0")[0])):
            raise BlockedError(errno.ECONNREFUSED, BlockedCall("connecting to an abstract Unix socket"))
        flags = int(process.field(held.pid, "flags", f"fdinfo/{number}"), 8)
        with _opened(held.pid, CWD, name, follow=True) as path, socket.socket(socket.AF_UNIX) as made:
            if not self._is_own(path):
                raise OSError(errno.EACCES, "")
            made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("qq", _BACKLOG_SECONDS, 0))
            made.setblocking(not flags & os.O_NONBLOCK)
            made.connect(path)
            made.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, bytes(16))
            held.give(made.fileno(), number, bool(flags & os.O_CLOEXEC))
        return 0

    def _redirect(self, held: HeldCall, name: str, given: Sequence[int]) -> int | None:
        """Shared memory and nameless files go to folders of the command's own. Landlock judges every other path."""
        try:
            named = self._memory.text(held.pid, given[1])
        except OSError:
            return None
        if name == "openat" and not given[2] & seccomp.WRITING and (mask := self._mask_for(held.pid, given[0], named)):
            return _give_opened(held, mask, given[2], given[2] & os.O_DIRECTORY)
        if named == "/dev/ptmx":
            raise BlockedError(errno.EACCES, BlockedCall("opening a terminal"))
        if named == "/tmp" and name == "openat" and given[2] & os.O_TMPFILE == os.O_TMPFILE and self._temporary:
            return _give_opened(held, self._temporary, given[2], os.O_TMPFILE)  # C's `tmpfile` ignores $TMPDIR.
        if not self._shared_memory or not (path := self._shared(named)):
            return None
        if name == "unlinkat":
            os.unlink(path)
        elif name == "linkat":
            os.link(path, self._shared(self._memory.text(held.pid, given[3])), follow_symlinks=False)
        else:
            return _give_opened(held, path, given[2])
        return 0

    def _mask_for(self, pid: int, folder: int, named: str) -> str:
        """Landlock refuses a hidden file in any case. Its mask only spares the command that error."""
        if os.path.basename(named.rstrip("/")) in self._masked_names:
            with contextlib.suppress(OSError), _opened(pid, as_int(folder), named, follow=True) as path:
                return self._hidden.get(os.readlink(path), "")
        return ""

    def _shared(self, named: str) -> str:
        found = _IN_SHARED_MEMORY.fullmatch(named)
        return f"{self._shared_memory}/{found[1]}" if found and found[1].strip(".") else ""

    def _set_attribute(self, pid: int, name: str, given: Sequence[int]) -> None:
        folder, address, *values, flags = given[: SETS_ATTRIBUTE[name]]
        with self._own_file(pid, folder, address, flags) as path:
            match name:
                case "fchmodat2":
                    os.chmod(path, values[0] & 0o7777)
                case "fchownat":
                    os.chown(path, *map(as_int, values))
                case "setxattr":
                    key, value, size, how = values
                    if size > libc.PAGE:
                        raise OSError(errno.E2BIG, "")
                    data = self._memory.read(pid, value, size) if size else b""
                    os.setxattr(path, self._memory.text(pid, key), data, as_int(how))
                case "removexattr":
                    os.removexattr(path, self._memory.text(pid, values[0]))
                case _:
                    libc.set_times(path, self._times(pid, name, values[0]) if values[0] else None)

    def _times(self, pid: int, name: str, address: int) -> bytes:
        """A call's two times in seconds and nanoseconds. Older calls give seconds alone, or with microseconds."""
        data = self._memory.read(pid, address, 16 if name == "utime" else 32)
        if name == "utime":
            return data[:8] + bytes(8) + data[8:] + bytes(8)
        if name == "futimesat":
            pairs = struct.iter_unpack("qQ", data)
            return b"".join(struct.pack("qQ", seconds, min(micro, 10**6) * 1000) for seconds, micro in pairs)
        return data

    @contextlib.contextmanager
    def _own_file(self, pid: int, folder: int, address: int, flags: int) -> Iterator[str]:
        name = self._memory.text(pid, address) if address else ""
        if address and not name and not flags & seccomp.EMPTY_PATH:
            raise OSError(errno.ENOENT, "")
        with _opened(pid, as_int(folder), name, follow=not flags & NO_FOLLOW) as path:
            if not self._is_own(path):
                real = os.readlink(path)
                raise BlockedError(errno.EACCES, BlockedCall(f"changing {from_home(real)}", "file", real))
            yield path

    def _is_own(self, opened: str) -> bool:
        real = os.readlink(opened)
        if not real.startswith("/") or not os.stat(opened).st_nlink:
            return True  # The file has no name in any folder, like a pipe.
        return real not in self._hidden and any(inside(folder, real) for folder in self._writable)


def _give_opened(held: HeldCall, path: str, asked: int, more: int = 0) -> int:
    with process.opened(path, asked & (seccomp.WRITING | os.O_EXCL | os.O_APPEND) | more | os.O_NOFOLLOW) as fd:
        return held.give(fd, None, bool(asked & os.O_CLOEXEC))


@contextlib.contextmanager
def _opened(pid: int, folder: int, name: str, follow: bool) -> Iterator[str]:
    """Yields a path that refers to the same file even if the file is renamed or replaced."""
    base = f"/proc/{pid}/cwd" if folder == CWD else f"/proc/{pid}/fd/{folder}"
    if itself := _ITSELF.match(name):
        name = f"/proc/{pid}{name[itself.end() :]}"
    flags = os.O_PATH | (0 if follow or not name else os.O_NOFOLLOW)
    with process.opened(os.path.join(base, name) if name else base, flags) as fd:
        yield f"/proc/self/fd/{fd}"


def _ancestors(pid: int) -> Iterator[int]:
    with contextlib.suppress(OSError):
        while pid > 1:
            yield (pid := int(process.field(pid, "PPid")))


def _group(pid: int) -> int:
    with contextlib.suppress(OSError):
        return os.getpgid(pid)
    return 0


def _has_members(group: int) -> bool:
    return any(_group(int(name)) == group for name in os.listdir("/proc") if name.isdigit())
