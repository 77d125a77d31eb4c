"""The few Linux calls that Python has no function for."""

import ctypes
import errno
import os
import struct

from harness_tui.confinement.linux import seccomp
from harness_tui.fs.inotify import checked

_libc = ctypes.CDLL(None, use_errno=True)
_long = ctypes.c_long
_NO_NEW_PRIVILEGES, _SET_FILTER = 38, 1
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_NO_LINKS, _IN_ROOT = 0x04, 0x10
_OPENAT2, _HOW_SIZE = _long(seccomp.NUMBER["openat2"]), _long(24)
_VERSION = _BENEATH = 1
PAGE = 4096


def listen_to_this_thread(program: bytes) -> int:
    """Filters the calling thread and all that it starts, for good. Returns the listener's descriptor."""
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    checked(_libc.prctl(_NO_NEW_PRIVILEGES, *map(_long, (1, 0, 0, 0))))
    install = _long(seccomp.NUMBER["seccomp"]), _long(_SET_FILTER)
    # Before Linux 5.19, a signal can interrupt a call for as long as it is held.
    fd = _libc.syscall(*install, _long(_NEW_LISTENER | _WAIT_KILLABLE), described)
    return checked(fd if fd >= 0 else _libc.syscall(*install, _long(_NEW_LISTENER), described))


def _open_in(root: int, path: str, resolving: int) -> int:
    how = struct.pack("QQQ", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, _IN_ROOT | resolving)
    while True:
        # The kernel gives up on `..` if anything on the machine is renamed or mounted meanwhile, and asks for a retry.
        fd: int = _libc.syscall(_OPENAT2, root, os.fsencode(path), how, _HOW_SIZE)
        if fd >= 0 or ctypes.get_errno() != errno.EAGAIN:
            return fd


def open_folder_in(root: int, path: str) -> int:
    """Links are followed as if `root` were `/`."""
    return checked(_open_in(root, path, 0))


def is_plainly_missing(root: int, path: str) -> bool:
    """Whether nothing is at that path, and no link lies on the way to it."""
    if (fd := _open_in(root, path, _NO_LINKS)) >= 0:
        os.close(fd)
    return fd < 0 and ctypes.get_errno() == errno.ENOENT


def landlock_abi() -> int:
    return checked(_libc.syscall(_long(seccomp.NUMBER["landlock_create_ruleset"]), None, _long(0), _long(_VERSION)))


def new_ruleset(rights: int, scopes: int) -> int:
    """Landlock refuses each of `rights` unless a rule grants it."""
    wanted = struct.pack("QQQ", rights, 0, scopes)
    return checked(_libc.syscall(_long(seccomp.NUMBER["landlock_create_ruleset"]), wanted, _long(24), _long(0)))


def add_rule(ruleset: int, fd: int, rights: int) -> None:
    rule = struct.pack("=Qi", rights, fd)
    checked(_libc.syscall(_long(seccomp.NUMBER["landlock_add_rule"]), _long(ruleset), _long(_BENEATH), rule, _long(0)))


def set_times(path: str, times: bytes | None) -> None:
    """Unlike `os.utime`, this takes the kernel's marks for "now" and "leave unchanged"."""
    checked(_libc.utimensat(0, os.fsencode(path), times, 0))


class Memory:
    """Reads other processes' memory. One thread at a time may use it."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(PAGE)
        self._here = struct.pack("PN", ctypes.addressof(self._buffer), PAGE)
        self._one, self._none = _long(1), _long(0)

    def read(self, pid: int, address: int, size: int) -> bytes:
        there = struct.pack("PN", address, min(size, PAGE))
        got = checked(_libc.process_vm_readv(pid, self._here, self._one, there, self._one, self._none))
        return self._buffer.raw[:got]

    def text(self, pid: int, address: int) -> str:
        """Reads to the end of the page first, since the next page may not exist."""
        data = self.read(pid, address, PAGE - address % PAGE)
        if b"\0" not in data:
            data += self.read(pid, address + len(data), PAGE)
        return os.fsdecode(data.partition(b"\0")[0])
