"""The few Linux calls that Python has no function for."""

import ctypes
import os
import struct
import weakref

from harness_tui.confinement import seccomp

_libc = ctypes.CDLL(None, use_errno=True)
_long = ctypes.c_long
_NO_NEW_PRIVILEGES, _SET_FILTER = 38, 1
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_IN_ROOT = 0x10
_VERSION = _BENEATH = 1
_OPENED, _ONCE = 0x20, 0x80000000  # A file that is mapped into memory, as git does it, reports no read.
_EVENT = struct.Struct("iIII")
PAGE = 4096


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def listen_to_this_thread(program: bytes) -> int:
    """Filters the calling thread and all that it starts, for good. Returns the listener's descriptor."""
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    _checked(_libc.prctl(_NO_NEW_PRIVILEGES, *map(_long, (1, 0, 0, 0))))
    install = _long(seccomp.NUMBER["seccomp"]), _long(_SET_FILTER)
    # Before Linux 5.19, a signal can interrupt a call for as long as it is held.
    fd = _libc.syscall(*install, _long(_NEW_LISTENER | _WAIT_KILLABLE), described)
    return _checked(fd if fd >= 0 else _libc.syscall(*install, _long(_NEW_LISTENER), described))


def open_folder_in(root: int, path: str) -> int:
    """Links are followed as if `root` were `/`."""
    how = struct.pack("QQQ", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, _IN_ROOT)
    return _checked(_libc.syscall(_long(seccomp.NUMBER["openat2"]), _long(root), os.fsencode(path), how, _long(24)))


def landlock_abi() -> int:
    return _checked(_libc.syscall(_long(seccomp.NUMBER["landlock_create_ruleset"]), None, _long(0), _long(_VERSION)))


def new_ruleset(rights: int, scopes: int) -> int:
    """Landlock refuses those of these rights that no rule gives."""
    wanted = struct.pack("QQQ", rights, 0, scopes)
    return _checked(_libc.syscall(_long(seccomp.NUMBER["landlock_create_ruleset"]), wanted, _long(24), _long(0)))


def add_rule(ruleset: int, fd: int, rights: int) -> None:
    rule = struct.pack("=Qi", rights, fd)
    _checked(_libc.syscall(_long(seccomp.NUMBER["landlock_add_rule"]), _long(ruleset), _long(_BENEATH), rule, _long(0)))


def set_times(path: str, times: bytes | None) -> None:
    """Unlike `os.utime`, it takes the kernel's marks for "now" and "leave it"."""
    _checked(_libc.utimensat(0, os.fsencode(path), times, 0))


class Memory:
    """Reads other processes' memory. One thread at a time may use it."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(PAGE)
        self._here = struct.pack("PN", ctypes.addressof(self._buffer), PAGE)
        self._one, self._none = _long(1), _long(0)

    def read(self, pid: int, address: int, size: int) -> bytes:
        there = struct.pack("PN", address, min(size, PAGE))
        got = _checked(_libc.process_vm_readv(pid, self._here, self._one, there, self._one, self._none))
        return ctypes.string_at(self._buffer, got)

    def text(self, pid: int, address: int) -> str:
        """Read up to the end of its page first, since the next one may not exist."""
        data = self.read(pid, address, PAGE - address % PAGE)
        if b"\0" not in data:
            data += self.read(pid, address + len(data), PAGE)
        return os.fsdecode(data.partition(b"\0")[0])


class Inotify:
    """Unlike a library's watcher, it has a change as soon as the call that made it has returned."""

    def __init__(self) -> None:
        self._fd = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self.close = weakref.finalize(self, os.close, self._fd)

    def watch(self, path: bytes, mask: int) -> int:
        return _checked(_libc.inotify_add_watch(self._fd, path, ctypes.c_uint32(mask)))

    def events(self) -> list[tuple[int, int]]:
        """Those since the last call, each as the number of its watch and its mask."""
        found: list[tuple[int, int]] = []
        while True:
            try:
                data, at = os.read(self._fd, 1 << 16), 0
            except BlockingIOError:
                return found
            while at < len(data):
                number, mask, _, name_length = _EVENT.unpack_from(data, at)
                found.append((number, mask))
                at += _EVENT.size + name_length


class Reads:
    """Tells which of some files have been read."""

    def __init__(self) -> None:
        self._inotify = Inotify()
        self._read: set[int] = set()

    def watch(self, path: str) -> int:
        return self._inotify.watch(os.fsencode(path), _OPENED | _ONCE)

    def was_read(self, number: int) -> bool:
        self._read.update(found for found, mask in self._inotify.events() if mask & _OPENED)
        return number in self._read

    def close(self) -> None:
        self._inotify.close()
