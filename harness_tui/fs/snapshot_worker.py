"""Lists folders and reads small files on this machine for a snapshot, and copies files for a task.

A large tree is shared out among copies of this file that run as programs, so it imports nothing of the package.
"""

import contextlib
import errno
import itertools
import marshal
import operator
import os
import stat
import struct
import sys
import time

TYPE_CHECKING = False  # Importing `typing` would double the time that this takes to start.
if TYPE_CHECKING:
    from collections.abc import Sequence

    # The packed rows, their number, the subfolders with their inodes, and whether a file has a second name.
    Look = tuple[bytes, int, list[tuple[bytes, int]], bool]

ROW = struct.Struct("<IqqqQ")  # The fields of `snapshot.SnapshotEntry`.
MARSHAL = 2  # Later versions look for repeated objects, which takes most of their time.
_FIELDS = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_READING = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | getattr(os, "O_NOATIME", 0)
_READS_AHEAD = sys.platform == "linux"
CLONE_FILE = 0x40049409
_WORTH_CLONING = 1 << 16
_GIT_STAT = struct.Struct(">9I")
_LATEST = (1 << 63) - 1


def is_fresh(modified_ns: int) -> bool:
    """Whether another write could still get this same time. Whole seconds suggest a coarse clock."""
    return 0 <= time.time_ns() - modified_ns < (30_000_000 if modified_ns % 1_000_000_000 else 2_500_000_000)


def pack(names: bytes, rows: "Sequence[tuple[int, ...]]") -> bytes:
    """`names` are joined by slashes."""
    try:
        packed = b"".join(itertools.starmap(ROW.pack, rows))
    except struct.error:  # A time past the year 2262, or the like.
        packed = b"".join(ROW.pack(row[0], *(number % _LATEST for number in row[1:])) for row in rows)
    return names + b"\0" + packed


def look(folder: bytes, holds_objects: bool) -> "Look | None":
    """None if the folder cannot be read. A link to one of git's objects is its backup, and no change to it."""
    try:
        fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        names, lstat = sorted(os.listdir(folder)), os.lstat
        try:
            found = [lstat(name, dir_fd=fd) for name in names]
        except FileNotFoundError:
            still_there = {}
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    still_there[name] = lstat(name, dir_fd=fd)
            names, found = list(still_there), list(still_there.values())
    except OSError:
        return None
    finally:
        os.close(fd)
    rows = list(map(_FIELDS, found))
    if holds_objects:
        rows = [(*row[:3], row[2], row[4]) for row in rows]
    elif rows and time.time_ns() - max(map(operator.itemgetter(3), rows)) < 3_000_000_000:
        rows = [(*row[:3], -time.time_ns(), row[4]) if is_fresh(row[3]) else row for row in rows]
    below = [(name, row[4]) for name, row in zip(names, rows, strict=True) if stat.S_ISDIR(row[0])]
    has_links = not holds_objects and any(stat.S_ISREG(one.st_mode) for one in found if one.st_nlink > 1)
    return pack(b"/".join(names), rows), len(rows), below, has_links


def read(root: bytes, paths: "Sequence[str]", sizes: "Sequence[int]") -> "dict[str, bytes]":
    """Reads files of known sizes. All are opened first, so that the disk reads ahead. Leaves out what goes wrong."""
    found, opened, top = {}, [], os.open(root, os.O_RDONLY)
    for path, size in zip(paths, sizes, strict=True):
        try:
            opened.append((path, size, fd := os.open(path, _READING, dir_fd=top)))
            if _READS_AHEAD:
                os.posix_fadvise(fd, 0, size, os.POSIX_FADV_WILLNEED)
        except OSError:
            continue
    for path, size, fd in opened:
        try:
            if len(data := os.read(fd, size + 1)) == size:
                found[path] = data
        except OSError:
            continue
        finally:
            os.close(fd)
    os.close(top)
    return found


def stamp(found: os.stat_result) -> str:
    return f"{found.st_mtime_ns:x}.{found.st_ctime_ns:x}.{found.st_ino:x}.{found.st_size:x}"


def copy(source: str, target: str, most: int, since: int) -> "tuple[int, str, str, str, bytes] | int":
    """Returns the errno, or the mode and the SHA-256.

    Unless the source has changed `since` that time, each side's stamp follows, and the copy's stat as git stores it.
    """
    import fcntl
    import hashlib

    old = new = -1
    try:
        found = os.fstat(old := os.open(source, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW))
        if found.st_size > most:
            return errno.EFBIG
        data, mode = os.read(old, found.st_size), stat.S_IMODE(found.st_mode)
        try:
            new = os.open(target, os.O_WRONLY | os.O_CREAT, mode)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            new = os.open(target, os.O_WRONLY | os.O_CREAT, mode)
        written = 0
        if len(data) > _WORTH_CLONING:
            with contextlib.suppress(OSError):
                fcntl.ioctl(new, CLONE_FILE, old)
                written = len(data)
        while written < len(data):
            written += os.write(new, data[written:])
        os.utime(new, ns=(found.st_atime_ns, found.st_mtime_ns))
        if (made := os.fstat(new)).st_mode != found.st_mode:
            os.fchmod(new, mode)
            made = os.fstat(new)
    except OSError as error:
        return error.errno or 0
    finally:
        for fd in {old, new} - {-1}:
            os.close(fd)
    if found.st_ctime_ns >= since or is_fresh(found.st_mtime_ns):
        return mode, hashlib.sha256(data).hexdigest(), "", "", b""
    times = *divmod(made.st_ctime_ns, 10**9), *divmod(made.st_mtime_ns, 10**9)
    numbers = *times, made.st_dev, made.st_ino, made.st_uid, made.st_gid, made.st_size
    for_git = _GIT_STAT.pack(*[number & 0xFFFFFFFF for number in numbers])
    return mode, hashlib.sha256(data).hexdigest(), stamp(found), stamp(made), for_git


if __name__ == "__main__":
    function = globals()[sys.argv[1]]
    results = [function(*work) for work in marshal.loads(sys.stdin.buffer.read())]
    sys.stdout.buffer.write(marshal.dumps(results, MARSHAL))
