"""Blocking file operations on this machine."""

import contextlib
import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator

from harness_tui.errors import SandboxError
from harness_tui.protocol.data import Kind
from harness_tui.sandbox.files import MAX_LINKS, NOWHERE, Node, Stat, draft_beside

_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_MAX_PATH = os.pathconf("/", "PC_PATH_MAX")


def kind_of(mode: int) -> Kind:
    return _KINDS.get(stat.S_IFMT(mode), "other")


def is_fresh(modified_ns: int) -> bool:
    """Whole seconds suggest a file system with a coarse clock."""
    return 0 <= time.time_ns() - modified_ns < (30_000_000 if modified_ns % 1_000_000_000 else 2_500_000_000)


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


def look(path: str) -> Stat | None:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    kind = kind_of(found.st_mode)
    mode = 0 if kind == "link" else stat.S_IMODE(found.st_mode)
    stamp = f"{found.st_mtime_ns:x}.{found.st_ctime_ns:x}.{found.st_ino:x}.{found.st_size:x}"
    return Stat(kind, mode, found.st_size, stamp, is_fresh(found.st_mtime_ns))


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


def node(path: str, limit: int) -> Node | None:
    found = look(path)
    if found is None:
        return None
    if found.kind == "link":
        return Node("link", data=os.readlink(os.fsencode(path)))
    if found.kind != "file":
        return Node(found.kind, found.mode)
    with contextlib.suppress(PermissionError):
        if found.size <= limit:
            return Node("file", found.mode, read(path, limit)[0])
    return Node("file", found.mode, None, found.stamp, path)


def put(path: str, new: Node | None) -> None:
    old = look(path)
    if old and (new is None or (old.kind == "folder") != (new.kind == "folder")):
        (os.rmdir if old.kind == "folder" else os.unlink)(path)
        old = None
    if new is None:
        return
    try:
        os.makedirs(path if new.kind == "folder" else os.path.dirname(path), exist_ok=True)
    except FileExistsError as error:
        raise NotADirectoryError(errno.ENOTDIR, "Not a directory", error.filename) from error
    if new.kind == "folder":
        os.chmod(path, new.mode)
        return
    draft = draft_beside(path)
    try:
        if new.kind == "link":
            os.symlink(new.data or b"", draft)
        else:
            _write(draft, new, os.O_EXCL)
        if old and old.kind == new.kind == "file":
            _replace_file(draft, path, new)
        else:
            os.replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _write(path: str, new: Node, flags: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW | flags, 0o600), "wb") as file:
        if new.data is None:
            with open(new.source, "rb") as source:
                shutil.copyfileobj(source, file)
        else:
            file.write(new.data)
        file.truncate()
        if stat.S_IMODE(os.fstat(file.fileno()).st_mode) != new.mode:
            os.fchmod(file.fileno(), new.mode)


def _replace_file(draft: str, path: str, new: Node) -> None:
    old = os.stat(path)
    if old.st_nlink > 1:
        # A rename would part it from its other names. The draft has shown that there is room.
        os.unlink(draft)
        _write(path, new, 0)
        return
    with contextlib.suppress(PermissionError):
        os.chown(draft, old.st_uid, old.st_gid)
        os.chmod(draft, new.mode)
    os.replace(draft, path)


def walk(root: str, folder: str = "") -> Iterator[str]:
    """Every path below a folder, parents first, from `root`. Follows no link."""
    pending = [folder]
    while pending:
        folder = pending.pop()
        with contextlib.suppress(OSError), os.scandir(os.path.join(root, folder)) as entries:
            for entry in entries:
                yield (path := os.path.join(folder, entry.name))
                if entry.is_dir(follow_symlinks=False):
                    pending.append(path)


def remove_tree(root: str | os.PathLike[str]) -> None:
    """Also removes folders that a command made unreadable."""
    shutil.rmtree(root, ignore_errors=True)
    if os.path.isdir(root) and not os.path.islink(root):
        for path in walk(os.fspath(root)):
            with contextlib.suppress(OSError):
                if stat.S_ISDIR(os.lstat(full := os.path.join(root, path)).st_mode):
                    os.chmod(full, 0o700)
        shutil.rmtree(root, ignore_errors=True)
