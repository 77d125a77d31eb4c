"""Says what a held system call is about to do, with its paths followed as the command sees them."""

import contextlib
import errno
import os
import re
import socket
import stat
import struct
from collections.abc import Callable, Sequence

from harness_tui.confinement.linux import libc, seccomp
from harness_tui.confinement.syscalls import (
    ConnectCall,
    ListenCall,
    LocalConnectCall,
    ProgramStart,
    ReadCall,
    Syscall,
    Target,
    WriteCall,
)

NAMES = {number: name for name, number in seccomp.NUMBER.items()}
CWD = -100
NO_FOLLOW, _FOLLOW, _ONLY_FOLDER, _NO_REPLACE, _EXCHANGE = 0x100, 0x400, 0x200, 1, 2
# By the name from `as_at`, the number of arguments: a folder, a path, the values, and flags.
SETS_ATTRIBUTE = {"fchownat": 5, "setxattr": 7} | dict.fromkeys(
    ("fchmodat2", "removexattr", "utimensat", "futimesat", "utime"), 4
)
_OWN_LINK = re.compile(r"/proc/(?:thread-)?self/(cwd|root|fd/\d+)")
_MAX_LINKS = 40
_NO_FILE = Target("/dev/null", None)  # A pipe or a socket.
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP)
_OlderCalls = dict[str, tuple[str, Callable[..., Sequence[int]]]]  # The newer call's name, and its arguments.


def as_int(argument: int) -> int:
    """The kernel takes only the lower half of a register for a C `int`."""
    return ((argument & 0xFFFFFFFF) ^ 1 << 31) - (1 << 31)


def _three_forms(name: str, newer: str, values: int) -> _OlderCalls:
    """With an `f` in front, a call takes a descriptor for its path. With an `l`, it follows no link."""
    return {
        name: (newer, lambda path, *rest: (CWD, path, *rest[:values], 0)),
        f"l{name}": (newer, lambda path, *rest: (CWD, path, *rest[:values], NO_FOLLOW)),
        f"f{name}": (newer, lambda fd, *rest: (fd, 0, *rest[:values], 0)),
    }


_OLDER_CALLS: _OlderCalls = {
    "open": ("openat", lambda path, flags, *_: (CWD, path, flags)),
    "creat": ("openat", lambda path, *_: (CWD, path, os.O_WRONLY | os.O_CREAT)),
    "truncate": ("openat", lambda path, *_: (CWD, path, os.O_WRONLY)),
    "unlink": ("unlinkat", lambda path, *_: (CWD, path, 0)),
    "rmdir": ("unlinkat", lambda path, *_: (CWD, path, _ONLY_FOLDER)),
    "mkdir": ("mkdirat", lambda path, mode, *_: (CWD, path, mode)),
    "mknod": ("mknodat", lambda path, mode, *_: (CWD, path, mode)),
    "symlink": ("symlinkat", lambda target, path, *_: (target, CWD, path)),
    "link": ("linkat", lambda old, new, *_: (CWD, old, CWD, new, 0)),
    "rename": ("renameat2", lambda old, new, *_: (CWD, old, CWD, new, 0)),
    "renameat": ("renameat2", lambda *given: (*given[:4], 0)),
    "chmod": ("fchmodat2", lambda path, mode, *_: (CWD, path, mode, 0)),
    "fchmodat": ("fchmodat2", lambda *given: (*given[:3], 0)),
    "fchmod": ("fchmodat2", lambda fd, mode, *_: (fd, 0, mode, NO_FOLLOW)),
    **_three_forms("chown", "fchownat", 2),
    **_three_forms("setxattr", "setxattr", 4),
    **_three_forms("removexattr", "removexattr", 1),
    "utime": ("utime", lambda path, times, *_: (CWD, path, times, 0)),
    "utimes": ("futimesat", lambda path, times, *_: (CWD, path, times, 0)),
    "futimesat": ("futimesat", lambda *given: (*given[:3], 0)),
    **dict.fromkeys(("stat", "access", "chdir"), ("newfstatat", lambda path, *_: (CWD, path, 0, 0))),
    "lstat": ("newfstatat", lambda path, *_: (CWD, path, 0, NO_FOLLOW)),
    "statx": ("newfstatat", lambda folder, path, flags, *_: (folder, path, 0, flags)),
    **dict.fromkeys(("faccessat", "faccessat2"), ("newfstatat", lambda folder, path, *_: (folder, path, 0, 0))),
    "execve": ("execveat", lambda path, *_: (CWD, path, 0, 0)),
}


def as_at(name: str, given: Sequence[int]) -> tuple[str, Sequence[int]]:
    """Rewrites an older call as the newer one, which takes a folder's descriptor before each path."""
    newer = _OLDER_CALLS.get(name)
    return (newer[0], newer[1](*given)) if newer else (name, given)


class SyscallReader:
    """Reads the calls of one command's processes, which share a root."""

    def __init__(self, pid: int, sees_reads: bool) -> None:
        self._sees_reads = sees_reads
        self._root = os.open(f"/proc/{pid}/root", os.O_PATH | os.O_DIRECTORY)
        self._memory = libc.Memory()
        self._last_plain: str | None = None  # The last folder that was looked up, if the disk spells it alike.

    def close(self) -> None:
        os.close(self._root)

    def read(self, pid: int, number: int, given: Sequence[int]) -> Syscall | None:
        """None if the call will change nothing, as when the call is bound to fail."""
        name, given = as_at(NAMES[number], given)
        match name:
            case "openat":
                return self._open(pid, given[0], given[1], given[2])
            case "openat2":
                return self._open(pid, given[0], given[1], struct.unpack("Q", self._memory.read(pid, given[2], 8))[0])
            case "unlinkat":
                target = self._at(pid, given[0], given[1])
                fails = given[2] & _ONLY_FOLDER and target.found and not stat.S_ISDIR(target.found.st_mode)
                return None if fails else WriteCall(pid, "remove", target)
            case "mkdirat":
                return _creating(WriteCall(pid, "create", self._at(pid, given[0], given[1]), is_folder=True))
            case "mknodat":
                is_file = stat.S_IFMT(given[2] & 0xFFFF) in (0, stat.S_IFREG)
                return _creating(WriteCall(pid, "create" if is_file else "special", self._at(pid, given[0], given[1])))
            case "symlinkat":
                return _creating(WriteCall(pid, "create", self._at(pid, given[1], given[2])))
            case "linkat":
                source = self._at(pid, given[0], given[1], follow=bool(given[4] & _FOLLOW))
                return _creating(WriteCall(pid, "link", self._at(pid, given[2], given[3]), source))
            case "renameat2":
                source, target = self._at(pid, given[0], given[1]), self._at(pid, given[2], given[3])
                if not source.found or source.path == target.path or (target.found and given[4] & _NO_REPLACE):
                    return None
                return WriteCall(pid, "swap" if given[4] & _EXCHANGE else "rename", target, source)
            case "fchmodat2":
                target = self._at(pid, given[0], given[1], follow=not given[3] & NO_FOLLOW)
                changes = target.found and stat.S_IMODE(target.found.st_mode) != given[2] & 0o7777
                return WriteCall(pid, "chmod", target) if changes else None
            case "listen":
                return ListenCall(os.stat(f"/proc/{pid}/fd/{given[0] & 0xFFFFFFFF}").st_ino)
            case "bind" | "connect":
                return self._socket(pid, name == "bind", self._memory.read(pid, given[1], min(given[2] & 0xFFFF, 128)))
            case "newfstatat" | "execveat":
                target = self._at(pid, given[0], given[1], follow=not given[3] & NO_FOLLOW)
                return ReadCall(pid, target, name == "execveat")
        return None

    def _open(self, pid: int, folder: int, address: int, flags: int) -> Syscall | None:
        if not flags & seccomp.WRITING or flags & (os.O_PATH | os.O_DIRECTORY):
            if not self._sees_reads:
                return None
            target = self._at(pid, folder, address, follow=not flags & os.O_NOFOLLOW)
            return ReadCall(pid, target, not flags & os.O_PATH)
        is_new = flags & os.O_CREAT and flags & os.O_EXCL
        target = self._at(pid, folder, address, follow=not (is_new or flags & os.O_NOFOLLOW))
        if not target.found:
            return WriteCall(pid, "create", target) if flags & os.O_CREAT else None
        if target.path == "/dev/null" and flags == os.O_RDWR:
            return ProgramStart(pid)
        if stat.S_ISFIFO(target.found.st_mode):
            return LocalConnectCall(target)
        writes = flags & seccomp.WRITING & ~os.O_CREAT and not is_new
        return WriteCall(pid, "write", target) if writes and stat.S_ISREG(target.found.st_mode) else None

    def _socket(self, pid: int, binds: bool, address: bytes) -> Syscall | None:
        family, port = int.from_bytes(address[:2], "little"), int.from_bytes(address[2:4])
        if family == socket.AF_UNIX and (path := os.fsdecode(address[2:].partition(b"\0")[0])):
            target = self._find(pid, CWD, path, follow=not binds)
            return _creating(WriteCall(pid, "special", target)) if binds else LocalConnectCall(target)
        if family == socket.AF_INET and not binds and len(address) >= 8:
            return ConnectCall(socket.inet_ntop(family, address[4:8]), port)
        if family == socket.AF_INET6 and not binds and len(address) >= 24:
            return ConnectCall(socket.inet_ntop(family, address[8:24]).removeprefix("::ffff:"), port)
        return None

    def _at(self, pid: int, folder: int, address: int, follow: bool = False) -> Target:
        name = self._memory.text(pid, address) if address else ""
        return self._find(pid, as_int(folder), name, follow)

    def _find(self, pid: int, folder: int, name: str, follow: bool) -> Target:
        base = ""
        if not name.startswith("/"):
            base = os.readlink(f"/proc/{pid}/cwd" if folder == CWD else f"/proc/{pid}/fd/{folder}")
            if not base.startswith("/"):
                return _NO_FILE
        for _ in range(_MAX_LINKS):
            target = self._look(base, name)
            if not target or (target.path.startswith(("/dev/", "/proc/")) and target.path != "/dev/null"):
                return self._follow_each_link(pid, os.path.join(base, name), follow)
            if not (follow and target.found and stat.S_ISLNK(target.found.st_mode)):
                break
            base, name = os.path.dirname(target.path), os.readlink(f".{target.path}", dir_fd=self._root)
        return target or _NO_FILE

    def _look(self, base: str, name: str) -> Target | None:
        """`base` has no link in it. None if the kernel does not find the path's folder for this process."""
        path = (name if name.startswith("/") else f"{base.rstrip('/')}/{name}").rstrip("/") or "/"
        if "/" in name or name in (".", ".."):
            above, _, last = path.rpartition("/")
            # Most calls of a heavy writer make one more file in a folder, which takes only one look.
            if above == self._last_plain and libc.is_plainly_missing(self._root, path):
                return Target(os.path.normpath(path), None)
            try:
                fd = libc.open_folder_in(self._root, above or "/")
            except OSError as error:
                if error.errno not in (*_NOT_THERE, errno.EXDEV):
                    raise
                return None
            try:
                real = os.readlink(f"/proc/self/fd/{fd}")
            finally:
                os.close(fd)
            self._last_plain = above if real == os.path.normpath(above) else None
            path = os.path.normpath(f"{real.rstrip('/')}/{last}")
        return self._target(path)

    def _target(self, path: str) -> Target:
        try:
            return Target(path, os.lstat(f".{path}", dir_fd=self._root))
        except OSError as error:
            if error.errno not in _NOT_THERE:
                raise
            return Target(path, None)

    def _follow_each_link(self, pid: int, path: str, follow: bool) -> Target:
        """The slow way, for a path that may lead through /proc, where `self` is not the same for both processes."""
        real, ahead, links = "", path.split("/")[::-1], 0
        while ahead and links < _MAX_LINKS:
            if (name := ahead.pop()) in ("", ".", ".."):
                real = real.rpartition("/")[0] if name == ".." else real
                continue
            real, leads_to = f"{real}/{name}", ""
            with contextlib.suppress(OSError):
                if own := _OWN_LINK.fullmatch(real):
                    leads_to = os.readlink(f"/proc/{pid}/{own[1]}") if ahead or follow else ""
                    if leads_to and not leads_to.startswith("/"):
                        return _NO_FILE
                elif (ahead or follow) and not real.startswith(("/proc/self", "/proc/thread-self")):
                    leads_to = os.readlink(f".{real}", dir_fd=self._root)
            if leads_to:
                real, links = "" if leads_to.startswith("/") else real.rpartition("/")[0], links + 1
                ahead += leads_to.split("/")[::-1]
        return Target(os.path.normpath(path), None) if ahead else self._target(real or "/")


def _creating(write: WriteCall) -> WriteCall | None:
    return None if write.target.found else write
