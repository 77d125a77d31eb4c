"""A copy of the workspace that is refreshed, with blocking calls, only where either side has changed."""

import contextlib
import errno
import os
import posixpath
import shutil
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from harness_tui.confinement.copy.relocation import Relocation
from harness_tui.confinement.hidden.masks import CLOSED, Mask
from harness_tui.confinement.limits import MAX_DISK, ConfinementError
from harness_tui.fs import disk
from harness_tui.fs.folder_events import DirtyFolders
from harness_tui.fs.ignored_folders import is_installed
from harness_tui.fs.index import Index
from harness_tui.fs.snapshot_worker import is_fresh
from harness_tui.policy.paths import in_git_folder
from harness_tui.process import opened
from harness_tui.text import parents

MAX_COPIED = 2 * MAX_DISK
# Past these, what is ignored is not copied. A build writes to its output, so output has higher limits.
MAX_INSTALLED_ENTRIES, MAX_IGNORED_ENTRIES, MAX_IGNORED_FOLDER, MAX_IGNORED_FILE = 2000, 20_000, 512 << 20, 128 << 20
_LEAVE_FREE = 128 << 20

Kind = Literal[
    "copied",
    "folder",
    "borrowed",  # The original shows in its place, read-only: by a mount, or through a link.
    "masked",  # Holds the place of a hidden file that git tracks, and has to be able to read.
    "closed",  # Holds the place of a file or folder that is hidden, unreadable or too large.
]
_MASKED = ("masked", "closed")


class TooLargeError(ConfinementError):
    pass


class _Entry(NamedTuple):
    kind: Kind
    original: int  # The stamp of the original, and below that of the copy.
    own: int
    size: int = 0
    is_unsure: bool = False  # Written so lately that another write could leave its stamp as it is.
    is_shared: bool = False  # The file has hard links.


@dataclass
class _CopiedFolder:
    inode: int  # The original's.
    ignored_top: str = ""  # The outermost ignored folder that is or holds this folder.
    holds_links: bool = False  # The folder is too large, so its entries are links to the original's.
    entries: dict[str, _Entry] = field(default_factory=dict)


def _stamp(found: os.stat_result, is_shared: bool = False) -> int:
    """A file's change time also moves when it gets another name."""
    if stat.S_ISDIR(found.st_mode):
        return hash((found.st_mode, found.st_ino))
    return hash((found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, is_shared or found.st_ctime_ns))


def _listing(folder: int | str) -> dict[str, os.stat_result]:
    found = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            try:  # noqa: SIM105 - `suppress` would cost as much as the call.
                found[entry.name] = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                pass
    return found


class WarmCopy:
    def __init__(self, index: Index, relocation: Relocation, can_mount: bool, skipped: frozenset[str]) -> None:
        """With `can_mount`, commands see the copy at the workspace's path. `skipped` are this program's folders."""
        self.root = relocation.copy
        self.relocation = relocation
        self.is_closing = False
        self._index, self._original = index, index.root
        self._can_mount = can_mount
        self._skipped = skipped
        self._masks: Mapping[str, Mask] = {}
        self._folders: dict[str, _CopiedFolder] = {}
        self._by_inode: dict[int, str] = {}  # The first name of each of the original's files that have several.
        self._with_shared: set[str] = set()  # Folders with hard links, where a write may send no event.
        self._borrowed: set[str] = set()
        self._written_folders: set[str] = set()  # In the copy, by a command.
        self._size = self._unchecked = 0
        os.makedirs(self.root)
        self._in_original, self._in_copy = DirtyFolders(self._original), DirtyFolders(self.root)

    def close(self) -> None:
        self._in_original.close()
        self._in_copy.close()

    @property
    def mounts(self) -> dict[str, str]:
        return {path: f"{self._original}/{path}" for path in sorted(self._borrowed) if self._can_mount}

    def kind(self, path: str) -> Kind | None:
        entry = self._entry(path)
        return entry.kind if entry else None

    def holds_links(self, folder: str) -> bool:
        return folder in self._folders and self._folders[folder].holds_links

    def borrowed_top(self, path: str) -> str:
        """The folder or file that was too large to copy and that holds this path, or ""."""
        for above in (*parents(path), path):
            if above in self._borrowed:
                return self._folders[posixpath.dirname(above)].ignored_top or above
        return ""

    def is_outdated(self, path: str) -> bool:
        """Whether the original's file has changed since it was copied."""
        entry, now = self._entry(path), None
        with contextlib.suppress(OSError):
            now = _stamp(os.lstat(f"{self._original}/{path}"))
        return now != (entry.original if entry else None)

    def _entry(self, path: str) -> _Entry | None:
        folder, name = posixpath.split(path)
        return self._folders[folder].entries.get(name) if folder in self._folders else None

    def written(self) -> dict[str, bool]:
        """The paths that a command may have changed since the last refresh, each with whether it exists."""
        self._written_folders |= self._in_copy.take()
        found = self._written_in(self._written_folders | self._with_shared)
        if any(exists and _has_other_names(f"{self.root}/{path}") for path, exists in found.items()):
            self._written_folders |= self._folders.keys()
            return self._written_in(self._written_folders)
        return found

    def _written_in(self, folders: set[str]) -> dict[str, bool]:
        found: dict[str, bool] = {}
        for folder in sorted(folders & self._folders.keys()):
            if folder in found:
                continue  # Already walked, as part of a folder above.
            known = self._folders[folder].entries
            with contextlib.suppress(OSError):
                now = _listing(f"{self.root}/{folder}")
                for name in known.keys() | now.keys():
                    entry, own, path = known.get(name), now.get(name), posixpath.join(folder, name)
                    if not (entry and own and entry.own == _stamp(own, entry.is_shared)):
                        found |= dict.fromkeys(self._copied_below(path), False) | {path: bool(own)}
                        if own and stat.S_ISDIR(own.st_mode):
                            found |= dict.fromkeys(disk.walk(self.root, path), True)
        return found

    def _copied_below(self, top: str) -> Iterator[str]:
        pending = [top]
        for folder in pending:
            for name in self._folders[folder].entries if folder in self._folders else ():
                pending.append(f"{folder}/{name}")
                yield pending[-1]

    def refresh(self, masks: Mapping[str, Mask]) -> None:
        """Brings the copy up to date. After an error, the copy must be thrown away."""
        remasked = {posixpath.dirname(path) for path, _ in masks.items() ^ self._masks.items()}
        changed, self._masks = self._in_original.take(), masks
        dirty = {"", *changed, *remasked, *self._written_folders, *self._in_copy.take(), *self._with_shared}
        self._folders.setdefault("", _CopiedFolder(0)).inode = os.stat(self._original).st_ino
        outgrown = {top for top in self._copied_tops(changed) if self._is_too_large(top)}
        pending = sorted(dirty | set(map(posixpath.dirname, outgrown)), reverse=True)
        while pending and not self.is_closing:
            if (folder := pending.pop()) in self._folders:
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # Then the folder above is dirty.
                    pending += self._sync(folder, outgrown, is_remasked=folder in remasked)
        self._written_folders.clear()
        self._in_copy.take()

    def _copied_tops(self, folders: set[str]) -> set[str]:
        tops = {self._folders[folder].ignored_top for folder in folders & self._folders.keys()}
        return {top for top in tops if top and not self.holds_links(top)}

    def _is_too_large(self, folder: str) -> bool:
        full = f"{self._original}/{folder}"
        most = MAX_INSTALLED_ENTRIES if is_installed(full) else MAX_IGNORED_ENTRIES
        return disk.is_larger(full, MAX_IGNORED_FOLDER, most)

    def _sync(self, folder: str, outgrown: set[str], is_remasked: bool) -> list[str]:
        """Brings one folder up to date. Returns its new subfolders, which are yet to be filled."""
        record, target = self._folders[folder], f"{self.root}/{folder}"
        self._in_original.watch(folder)
        self._in_copy.watch(folder)
        with opened(f"{self._original}/{folder}", os.O_DIRECTORY) as source:
            if (itself := os.fstat(source)).st_ino != record.inode:
                return []  # The folder has just been replaced, perhaps by a link to the outside.
            os.chmod(target, 0o700)
            theirs, ours = _listing(source), _listing(target)
            for name in ours.keys() | record.entries.keys():
                path, entry = posixpath.join(folder, name), record.entries.get(name)
                is_remade = path in outgrown or (is_remasked and (path in self._masks or self.kind(path) in _MASKED))
                if is_remade or not _is_current(entry, theirs.get(name), ours.get(name)):
                    self._drop(path)
            new = [name for name in theirs if name not in record.entries]
            for name in new:
                with contextlib.suppress(FileNotFoundError):
                    self._add(source, folder, name, theirs[name])
        os.chmod(target, stat.S_IMODE(itself.st_mode))
        os.utime(target, ns=(itself.st_atime_ns, itself.st_mtime_ns))
        return [path for name in new if (path := posixpath.join(folder, name)) in self._folders]

    def _drop(self, path: str) -> None:
        for below in reversed([path, *self._copied_below(path)]):
            folder, name = posixpath.split(below)
            entry = self._folders[folder].entries.pop(name, None)
            self._size -= entry.size if entry else 0
            self._folders.pop(below, None)
            self._borrowed.discard(below)
        disk.erase(f"{self.root}/{path}")

    def _add(self, source: int, folder: str, name: str, found: os.stat_result) -> None:
        path, record, size, is_shared = posixpath.join(folder, name), self._folders[folder], 0, False
        original, target = f"{self._original}/{path}", f"{self.root}/{path}"
        kind: Kind = "copied"
        if disk.kind_of(found.st_mode) == "other" or original in self._skipped:
            return
        if stat.S_ISLNK(found.st_mode):
            os.symlink(self._link_target(path, os.readlink(name, dir_fd=source)), target)
            os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns), follow_symlinks=False)
        elif mask := self._masks.get(path):
            kind = _placeholder(target, found, mask.closed())
        elif record.holds_links and (not name.startswith(".") or self._is_too_large(path)):
            kind = "borrowed"  # A small dot folder, such as `.bin` or `.cache`, is copied, since tools write there.
            os.symlink(original, target)
        elif stat.S_ISDIR(found.st_mode):
            kind = self._add_folder(path, record, found)
        elif found.st_size > MAX_IGNORED_FILE and self._index.ignore.path(path, False):
            kind = self._add_large_file(path, found)
        else:
            is_shared = found.st_nlink > 1
            try:
                size = 0 if is_shared and self._link_to_twin(path, found) else self._copy(source, name, target, found)
            except PermissionError:
                kind = _placeholder(target, found, CLOSED)
        if kind == "borrowed":
            self._borrowed.add(path)
        if is_shared:
            self._with_shared.add(folder)
        is_unsure = kind != "folder" and is_fresh(found.st_mtime_ns)
        own = _stamp(os.lstat(target), is_shared)
        record.entries[name] = _Entry(kind, _stamp(found), own, size, is_unsure, is_shared)

    def _link_target(self, path: str, link: str) -> str:
        """The target for a link's copy. A link that git may track is left as it is, or git would see a change."""
        if self._can_mount:
            return link
        if not link.startswith("/"):
            self.relocation.link_beside(os.path.normpath(f"{self._original}/{path}/../{link}"))
        return self.relocation.to_copy(link) if self._index.ignore.path(path, False) else link

    def _add_folder(self, path: str, above: _CopiedFolder, found: os.stat_result) -> Kind:
        os.mkdir(target := f"{self.root}/{path}")
        os.chmod(target, stat.S_IMODE(found.st_mode))
        if not os.access(f"{self._original}/{path}", os.R_OK | os.X_OK):
            return "closed"
        may_be_top = path.endswith(".git/lfs") or not (above.ignored_top or in_git_folder(f"{path}/"))
        top = path if may_be_top and self._index.ignore.path(path, True) else above.ignored_top
        is_too_large = top == path and self._is_too_large(path)
        if is_too_large and self._can_mount:
            return "borrowed"
        # A real folder, since a rule that ignores `node_modules/` does not match a link.
        self._folders[path] = _CopiedFolder(found.st_ino, top, holds_links=is_too_large)
        return "folder"

    def _add_large_file(self, path: str, found: os.stat_result) -> Kind:
        target = f"{self.root}/{path}"
        if in_git_folder(path) and not self._can_mount:
            os.symlink(f"{self._original}/{path}", target)
            return "borrowed"
        _placeholder(target, found, CLOSED)
        return "borrowed" if self._can_mount else "closed"

    def _link_to_twin(self, path: str, found: os.stat_result) -> bool:
        entry = self._entry(twin := self._by_inode.get(found.st_ino, ""))
        with contextlib.suppress(OSError):
            own = _stamp(os.lstat(f"{self.root}/{twin}"), is_shared=True)
            if entry and entry.kind == "copied" and (entry.original, entry.own) == (_stamp(found), own):
                os.link(f"{self.root}/{twin}", f"{self.root}/{path}")
                return True
        self._by_inode[found.st_ino] = path
        return False

    def _copy(self, folder: int, name: str, path: str, found: os.stat_result) -> int:
        """Copies one file, and returns the disk space that the copy takes."""
        with opened(name, os.O_NOFOLLOW | os.O_NONBLOCK, folder) as source, _created(path, found) as target:
            if disk.clone(source, target):
                return 0
            self._take_room(found.st_size)
            while os.sendfile(target, source, None, 1 << 30):
                pass
        return found.st_size

    def _take_room(self, size: int) -> None:
        self._size += size
        self._unchecked -= size + 4096
        if self._size > MAX_COPIED:
            raise TooLargeError(f"there is no overlay here, and the workspace is over {MAX_COPIED >> 30} GB to copy")
        if self._unchecked < 0:
            self._unchecked = _LEAVE_FREE // 8
            if shutil.disk_usage(self.root).free < size + _LEAVE_FREE:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _is_current(entry: _Entry | None, theirs: os.stat_result | None, ours: os.stat_result | None) -> bool:
    if not (entry and theirs and ours) or entry.is_unsure:
        return False
    return (entry.original, entry.own) == (_stamp(theirs), _stamp(ours, entry.is_shared))


def _has_other_names(path: str) -> bool:
    with contextlib.suppress(OSError):
        found = os.lstat(path)
        return stat.S_ISREG(found.st_mode) and found.st_nlink > 1
    return False


def _placeholder(path: str, found: os.stat_result, mask: Mask) -> Kind:
    """Makes an entry with none of the original's bytes, so that a preview still shows its deletion."""
    if mask.kind == "folder":
        os.mkdir(path, stat.S_IMODE(found.st_mode))
        return "closed"
    with _created(path, found) as fd:
        if mask.staged:
            mask.write_to(fd)
        else:
            os.ftruncate(fd, found.st_size)
    return "masked" if mask.staged else "closed"


@contextlib.contextmanager
def _created(path: str, like: os.stat_result) -> Iterator[int]:
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
        yield fd
        os.fchmod(fd, stat.S_IMODE(like.st_mode))
        os.utime(fd, ns=(like.st_atime_ns, like.st_mtime_ns))
