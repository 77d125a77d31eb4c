"""Blocking calls that read files on this machine, and that remove whole trees."""

import contextlib
import errno
import fcntl
import os
import shutil
import signal
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE, MAX_LINKS, NOWHERE, Node, Stat, unread_digest
from harness_tui.fs.snapshot_worker import CLONE_FILE, is_fresh, stamp
from harness_tui.protocol.data import Kind

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_READING = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
_NO_ACCESS_TIME = getattr(os, "O_NOATIME", 0)
_CURRENT_FOLDER = -2  # On macOS.
_RESERVE = 64 << 20
_FIRST_READ = 1 << 15  # Most files take no second call.
_MAX_PATH = os.pathconf("/", "PC_PATH_MAX")


def kind_of(mode: int) -> Kind:
    return _KINDS.get(stat.S_IFMT(mode), "other")


def resolve(path: str) -> str:
    """os.path.realpath stops following links after a loop, before Python 3.13, or in a path that is too long."""
    real, links = "", 0
    ahead: list[tuple[str, tuple[str, ...]]] = [(name, ()) for name in reversed(path.split("/"))]
    while ahead:
        name, within = ahead.pop()
        here = f"{real}/{name}"
        if links > MAX_LINKS or len(os.fsencode(here)) >= _MAX_PATH:
            return NOWHERE
        if name == "..":
            real = real.rpartition("/")[0]
        elif name in ("", "."):
            continue
        elif here in within or (target := _target(here)) is None:
            real = here
        else:
            real, links = "" if target.startswith("/") else real, links + 1
            ahead += [(part, (*within, here)) for part in reversed(target.split("/"))]
    return real or "/"


def _target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def lstat(path: str) -> Stat | None:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    kind = kind_of(found.st_mode)
    mode = 0 if kind == "link" else stat.S_IMODE(found.st_mode)
    times = found.st_mtime_ns, found.st_ctime_ns
    return Stat(
        kind, mode, found.st_size, stamp(found), is_fresh(found.st_mtime_ns), *times, found.st_ino, found.st_nlink
    )


def read(path: str, limit: int, offset: int = 0) -> tuple[bytes, int]:
    found = os.stat(path)
    if stat.S_ISDIR(found.st_mode):
        raise IsADirectoryError(errno.EISDIR, "Is a directory", path)
    if not stat.S_ISREG(found.st_mode):
        raise SandboxError(f"{path} is a FIFO, socket or device, not a regular file.")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        file.seek(offset)
        # Files under /proc report no size.
        return file.read(min(limit, max(found.st_size, 1 << 16))), found.st_size


def small_file(path: str) -> bytes | None:
    """None unless the file can be read, and has at most 1 MB."""
    with contextlib.suppress(OSError, SandboxError):
        data, size = read(path, 1 << 20)
        return data if size == len(data) else None
    return None


def node(path: str, limit: int) -> Node | None:
    found = lstat(path)
    if found is None:
        return None
    if found.kind == "link":
        return Node("link", data=os.readlink(os.fsencode(path)))
    if found.kind != "file":
        return Node(found.kind, found.mode)
    with contextlib.suppress(PermissionError):
        if found.size <= limit:
            return Node("file", found.mode, read(path, limit)[0], modified=found.modified)
    return Node("file", found.mode, None, unread_digest(found.modified, found.size), path, found.modified)


def read_together(paths: Sequence[str]) -> Iterator[bytes | None]:
    """Each file's bytes or link's target, or None. All the files are opened first, so that the disk reads ahead."""
    opened = [_open_ahead(path) for path in paths]
    try:
        for found in opened:
            yield _read_open(found) if isinstance(found, int) else found
    finally:
        for found in opened:
            if isinstance(found, int):
                os.close(found)


def _open_ahead(path: str) -> int | bytes | None:
    try:
        try:
            fd = os.open(path, _READING | _NO_ACCESS_TIME)
        except PermissionError:
            fd = os.open(path, _READING)  # Only a file's owner may leave its access time alone.
    except OSError:
        target = _target(path)
        return None if target is None else os.fsencode(target)
    if sys.platform == "linux":
        try:  # noqa: SIM105 - `suppress` would cost as much as the call.
            os.posix_fadvise(fd, 0, 1 << 17, os.POSIX_FADV_WILLNEED)
        except OSError:
            pass
    return fd


def _read_open(fd: int) -> bytes | None:
    try:
        data = os.read(fd, _FIRST_READ)
        if len(data) < _FIRST_READ:
            return data
        with open(fd, "rb", closefd=False) as file:
            return data + file.read() if 0 < os.fstat(fd).st_size <= MAX_FILE else None
    except OSError:
        return None


def identity(file: BinaryIO) -> tuple[int, int, int]:
    """As `Stat.identity`."""
    found = os.fstat(file.fileno())
    return found.st_ino, found.st_size, found.st_mtime_ns


def clone(source: int, target: int) -> bool:
    """Whether the file system could give the target the source's bytes without copying them."""
    try:
        fcntl.ioctl(target, CLONE_FILE, source)
    except OSError:
        return False
    return True


def clone_to(source: int, path: str) -> bool:
    """Makes a new file that shares the source's blocks, if the file system can."""
    if sys.platform == "darwin":
        import ctypes

        return not ctypes.CDLL(None).fclonefileat(source, _CURRENT_FOLDER, os.fsencode(path), 0)
    with open(path, "xb") as target:
        if not (is_cloned := clone(source, target.fileno())):
            os.unlink(path)
    return is_cloned


def room(folder: str | os.PathLike[str]) -> int:
    """The free bytes on a folder's disk, less a reserve that backups leave alone. Negative if it is nearly full."""
    total, _, free = shutil.disk_usage(folder)
    return free - min(_RESERVE, total // 20)


def is_larger(folder: str, most_bytes: int, most_entries: float = float("inf")) -> bool:
    for number, path in enumerate(walk(folder), 1):
        with contextlib.suppress(OSError):
            most_bytes -= max(os.lstat(f"{folder}/{path}").st_size, 4096)
        if most_bytes < 0 or number > most_entries:
            return True
    return False


def open_for_writing() -> set[str]:
    """The files that other processes have open for writing, as far as this user may see in /proc."""
    found, own = set(), str(os.getpid())
    for pid in _names("/proc"):
        for number in _names(f"/proc/{pid}/fd") if pid.isdigit() and pid != own else ():
            with contextlib.suppress(OSError):
                if os.lstat(link := f"/proc/{pid}/fd/{number}").st_mode & stat.S_IWUSR:
                    found.add(os.readlink(link))
    return found


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def walk(root: str, folder: str = "") -> Iterator[str]:
    """Every path below a folder, relative to `root`, with parents first. Follows no link."""
    pending = [folder]
    while pending:
        folder = pending.pop()
        with contextlib.suppress(OSError), os.scandir(os.path.join(root, folder)) as entries:
            for entry in entries:
                yield (path := os.path.join(folder, entry.name))
                if entry.is_dir(follow_symlinks=False):
                    pending.append(path)


def erase(path: str) -> None:
    """Removes a file or a tree of any depth, even with folders that a command has locked. Follows no link."""
    if not (found := lstat(path)):
        return
    if found.kind != "folder":
        os.unlink(path)
        return
    pending = [path]
    for folder in pending:
        if os.lstat(folder).st_mode & 0o700 != 0o700:
            os.chmod(folder, 0o700)
        with os.scandir(folder) as scanner:
            entries = list(scanner)
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
            elif len(entry.path) - len(path) < _MAX_PATH // 8:
                pending.append(entry.path)
            else:
                # Brought up to the top, before the paths below it grow too long to name.
                os.chmod(entry.path, 0o700)
                os.rename(entry.path, nearer := os.path.join(path, os.urandom(8).hex()))
                pending.append(nearer)
    for folder in reversed(pending):
        os.rmdir(folder)


def remove_tree(root: str | os.PathLike[str]) -> None:
    """Like `erase`, but ignores errors. Only for this program's own folders."""
    with contextlib.suppress(OSError):
        erase(os.fspath(root))


def has_writer(path: str) -> bool | None:
    """Whether any process has a file open for writing. None if the system does not tell."""
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # The usual signal for a broken lease would end this process.
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    finally:
        os.close(fd)
    return False
