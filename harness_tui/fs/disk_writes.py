"""Carries out a transaction's operations on this machine, with blocking calls."""

import contextlib
import errno
import os
import shutil
import sys
import time

from harness_tui.files import Node, folded, pieces_of
from harness_tui.fs import disk, operations
from harness_tui.paths import sync

_ACL = "system.posix_acl_access"
_OF_THE_CONTENT = {"security.capability", "security.ima", "security.evm"}  # Any write would void these.


def perform(root: str, operation: operations.Operation) -> None:
    if isinstance(operation, operations.Sync):
        _sync([os.path.join(root, path) for path in operation.paths])
        return
    path = os.path.join(root, operation.path)
    match operation:
        case operations.Create():
            _create(path, operation.node, operation.replaces and os.path.join(root, operation.replaces))
        case operations.Link():
            _link(os.path.join(root, operation.source), path)
        case operations.Move():
            if not operation.replaces and _is_taken(path):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
            os.rename(os.path.join(root, operation.source), path)
        case operations.Adjust():
            _adjust(path, operation.mode, operation.modified)
        case operations.RemoveFolder():
            if not (operation.if_empty and os.listdir(path)):
                os.rmdir(path)
        case operations.Erase():
            disk.erase(path)


def _is_taken(path: str) -> bool:
    """On a disk that ignores case, the kernel may remember another spelling of a name that has just gone."""
    folder, name = os.path.split(path)
    return os.path.lexists(path) and folded(name) in map(folded, os.listdir(folder))


def _create(path: str, node: Node, replaces: str) -> None:
    if node.kind == "link":
        os.symlink(node.data or b"", path)
        return
    if node.kind == "folder":
        os.mkdir(path, 0o700)
        _adjust(path, node.mode, 0)
        return
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.writelines(pieces_of(node))
    if replaces:
        with contextlib.suppress(PermissionError):
            old = os.lstat(replaces)
            os.chown(path, old.st_uid, old.st_gid)
        _copy_attributes(replaces, path)
    # The kernel's own clock for files is too coarse to keep a quick series of them in order.
    _adjust(path, node.mode, node.modified or time.time_ns())


def _copy_attributes(source: str, path: str) -> None:
    """Extended attributes hold the ACL. Without the ACL, the group would get the rights that the mode shows."""
    if sys.platform != "linux":
        return
    try:
        names = set(os.listxattr(source)) - _OF_THE_CONTENT
    except OSError:
        return  # The disk has none.
    if _ACL not in names and _ACL in os.listxattr(path):
        os.removexattr(path, _ACL)  # A new file inherits one from its folder.
    for name in names - {_ACL}:
        with contextlib.suppress(PermissionError):
            os.setxattr(path, name, os.getxattr(source, name))
    if _ACL in names:  # Last, since it may make the file read-only.
        os.setxattr(path, _ACL, os.getxattr(source, _ACL))


def _link(source: str, path: str) -> None:
    try:
        os.link(source, path, follow_symlinks=False)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EMLINK, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        shutil.copy2(source, path, follow_symlinks=False)


def _adjust(path: str, mode: int, modified: int) -> None:
    found = os.lstat(path)
    if found.st_mode & 0o7777 != mode:
        try:
            os.chmod(path, mode)
        except OSError as error:
            # A file system that has no modes, such as exFAT.
            if error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS):
                raise
    if modified:
        os.utime(path, ns=(found.st_atime_ns, modified))


def _sync(paths: list[str]) -> None:
    if len(paths) > operations.MAX_SYNCED:
        os.sync()
        return
    for path in paths:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            sync(path)
