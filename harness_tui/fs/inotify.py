"""A thin wrapper around Linux's inotify."""

import ctypes
import os
import struct
import weakref

_libc = ctypes.PyDLL(None, use_errno=True)  # It keeps the GIL, for which each of many quick calls would wait again.
_OPENED, _ONCE = 0x20, 0x80000000  # A file that is mapped into memory, as git does it, reports no read.
_EVENT = struct.Struct("iIII")


def checked(result: int) -> int:
    """Returns the result of a C library call, or raises OSError if the call failed."""
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


class Inotify:
    """Unlike a library's watcher, this reports a change as soon as the call that made the change has returned."""

    def __init__(self) -> None:
        self._fd = checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self.close = weakref.finalize(self, os.close, self._fd)

    def fileno(self) -> int:
        return self._fd

    def watch(self, path: bytes, mask: int) -> int:
        return checked(_libc.inotify_add_watch(self._fd, path, ctypes.c_uint32(mask)))

    def events(self) -> list[tuple[int, int]]:
        """The events since the last call, each as the number of its watch and its mask."""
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
