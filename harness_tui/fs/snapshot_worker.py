"""Stats the entries of some folders on this machine, and packs the results for a snapshot.

A large tree is shared out among copies of this file that run as programs, so it imports nothing of the package.
"""

import contextlib
import itertools
import marshal
import operator
import os
import struct
import sys
import time

TYPE_CHECKING = False  # Importing `typing` would double the time that this takes to start.
if TYPE_CHECKING:
    from collections.abc import Sequence

ROW = struct.Struct("<IqqqQ")  # The fields of `snapshot.Row`.
_FIELDS = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_LATEST = (1 << 63) - 1


def is_fresh(modified_ns: int) -> bool:
    """Whether another write could still get this same time. Whole seconds suggest a coarse clock."""
    return 0 <= time.time_ns() - modified_ns < (30_000_000 if modified_ns % 1_000_000_000 else 2_500_000_000)


def pack(ignored: bool, names: bytes, rows: "Sequence[tuple[int, ...]]") -> bytes:
    """`names` are joined by slashes."""
    try:
        packed = b"".join(itertools.starmap(ROW.pack, rows))
    except struct.error:  # A time past the year 2262, or the like.
        packed = b"".join(ROW.pack(row[0], *(number % _LATEST for number in row[1:])) for row in rows)
    return (b"i" if ignored else b"c") + names + b"\0" + packed


def look(folder: bytes, names: bytes, ignored: bool = False) -> bytes | None:
    """Packs the named entries of a folder. None if the folder cannot be read."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    listed, lstat = names.split(b"/") if names else [], os.lstat
    try:
        try:
            rows = [_FIELDS(lstat(name, dir_fd=fd)) for name in listed]
        except FileNotFoundError:
            still_there = {}
            for name in listed:
                with contextlib.suppress(FileNotFoundError):
                    still_there[name] = _FIELDS(lstat(name, dir_fd=fd))
            names, rows = b"/".join(still_there), list(still_there.values())
    except OSError:
        return None
    finally:
        os.close(fd)
    if rows and time.time_ns() - max(map(operator.itemgetter(3), rows)) < 3_000_000_000:
        rows = [(*row[:3], -time.time_ns(), row[4]) if is_fresh(row[3]) else row for row in rows]
    return pack(ignored, names, rows)


if __name__ == "__main__":
    sys.stdout.buffer.write(marshal.dumps([look(*folder) for folder in marshal.loads(sys.stdin.buffer.read())]))
