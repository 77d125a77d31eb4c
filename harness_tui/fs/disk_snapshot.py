"""Takes snapshots of a tree on this machine. Folder events say where to look, so the cost follows the changes."""

import bisect
import contextlib
import itertools
import os
import stat
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from harness_tui.files import MAX_ENTRIES, batches
from harness_tui.fs import ignore, snapshot_worker
from harness_tui.fs.file_watcher import sends_all_events
from harness_tui.fs.folder_events import DirtyFolders
from harness_tui.fs.ignored_folders import is_marked
from harness_tui.fs.index import Index
from harness_tui.fs.snapshot import COVERED, REBUILDABLE, UNLISTED, Snapshot, names_in
from harness_tui.fs.workers import side_by_side
from harness_tui.git import layout
from harness_tui.paths import cache_folder, state_folder
from harness_tui.policy.paths import inside, is_cache

if TYPE_CHECKING:
    from harness_tui.fs.snapshot_worker import Look

T = TypeVar("T")
FOLDERS_PER_PROCESS = 300  # At least.
_BYTES_AT_ONCE = 64 << 20
FILES_OPEN_AT_ONCE = 100
READS_PER_PROCESS = 20
_FOLDERS_AT_ONCE = 10_000
_READABLE = stat.S_IRUSR | stat.S_IXUSR


class _ScannedFolder(NamedTuple):
    packed: bytes = UNLISTED + b"\0"
    entries: int = 0
    below: dict[str, int] = {}  # The folders to go on with, and their inodes.
    is_ignored: bool = False
    has_links: bool = False  # A write through a file's other name sends this folder no event.
    has_mark: bool = False


class TreeScanner:
    """The methods block."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._root = index.root
        self._folders: dict[str, _ScannedFolder] = {}
        self._entries = {False: 0, True: 0}  # Ignored folders have a limit of their own, so they crowd out no source.
        self._events: DirtyFolders | None = None
        self._outside: Sequence[str] = ()
        self._own: set[str | None] = set()  # This program's folders, if the workspace holds them.
        self._rules_seen: object = None
        self._lock = threading.Lock()

    def close(self) -> None:
        if self._events:
            self._events.close()
        self._events = None

    def take(self, outside: Sequence[str], advance: Callable[[int], None]) -> Snapshot:
        """`outside` are the repository's folders that lie outside the workspace."""
        with self._lock, contextlib.ExitStack() as unlocked:
            self._outside = outside
            self._index.learn_rules("")
            try:
                linked = self._linked()
                self._scan(self._dirty(), advance, unlocked)
                if self._linked() != linked and linked is not None:
                    self._scan(sorted(self._folders), advance, unlocked)
            except BaseException:
                self.close()  # Its events have been taken, so the next snapshot must look everywhere.
                raise
            self._rules_seen = self._index.ignore.generation
            return {path: folder.packed for path, folder in self._folders.items()}

    def _linked(self) -> set[str] | None:
        """A new hard link sends no event for the folder of the file's first name. None before the first scan."""
        return {path for path, folder in self._folders.items() if folder.has_links} if self._folders else None

    def _dirty(self) -> list[str]:
        if not self._events:
            self._events = DirtyFolders(self._root)
            self._own = {inside(self._root, os.path.realpath(own)) for own in (state_folder(), cache_folder())}
            return sorted({"", *self._outside, *self._folders})
        dirty, has_new_rules = self._events.take(), self._rules_seen != self._index.ignore.generation
        if not all(map(sends_all_events, self._outside)):
            dirty.update(path for path in self._folders if path.startswith("/"))
        for path, folder in self._folders.items():
            if folder.has_links or (folder.has_mark and (has_new_rules or not is_cache(path))):
                dirty.add(path)
        return sorted({"", *self._outside, *dirty})

    def _scan(self, pending: list[str], advance: Callable[[int], None], unlocked: contextlib.ExitStack) -> None:
        """Goes through the folders, and then through those that are new in them."""
        assert self._events
        while pending:
            batch, pending = list(filter(self._is_wanted, pending[:_FOLDERS_AT_ONCE])), pending[_FOLDERS_AT_ONCE:]
            for path in batch:
                self._events.watch(path)
            looks = side_by_side(snapshot_worker.look, list(map(self._work_for, batch)), FOLDERS_PER_PROCESS)
            for path, found in zip(batch, itertools.chain.from_iterable(looks), strict=True):
                if self._is_wanted(path):
                    found = found or self._unlock_and_look(path, unlocked)
                    pending += self._update(path, found)
                    advance(found[1] if found else 0)

    def _is_wanted(self, path: str) -> bool:
        above = self._folders.get(path.rpartition("/")[0])
        return not path or path in self._outside or bool(above and path in above.below)

    def _work_for(self, path: str) -> tuple[bytes, bool]:
        return os.fsencode(os.path.join(self._root, path)), layout.is_object(f"{path}/")

    def _unlock_and_look(self, path: str, unlocked: contextlib.ExitStack) -> "Look | None":
        """A command may write in a folder and then lock it, as `chmod -R 644` does."""
        full, known = os.path.join(self._root, path), self._folders.get(path)
        with contextlib.suppress(OSError):
            mode = os.lstat(full).st_mode
            if known and known.entries and stat.S_ISDIR(mode) and mode & _READABLE != _READABLE:
                os.chmod(full, mode | _READABLE)
                unlocked.callback(os.chmod, full, mode)
                return snapshot_worker.look(*self._work_for(path))
        return None

    def _update(self, path: str, found: "Look | None") -> list[str]:
        """Returns the subfolders that need a look."""
        old, new = self._folders.get(path) or _ScannedFolder(), _ScannedFolder()
        if path in self._outside and not os.path.lexists(path):
            new = _ScannedFolder(COVERED + b"\0")
        is_ignored = bool(path) and (path.startswith("/") or self._index.ignore.path(path, True))
        if found and (old.entries or self._entries[is_ignored] < MAX_ENTRIES):
            new = self._described(path, found, is_ignored)
        for gone in old.below.keys() - new.below.keys():
            self._forget(gone)
        self._entries[old.is_ignored] -= old.entries
        self._entries[is_ignored] += new.entries
        self._folders[path] = new
        return [child for child, inode in new.below.items() if old.below.get(child) != inode]

    def _described(self, path: str, found: "Look", is_ignored: bool) -> _ScannedFolder:
        rows, entries, below, has_links = found
        names = set(names_in(COVERED + rows))
        has_mark = bool(path) and not path.startswith("/") and is_marked(path, names.__contains__)
        if has_mark or (path and not is_ignored and not names.isdisjoint((*ignore.FILES, ".git"))):
            self._index.learn_rules(path)
        if has_mark and self._index.ignore.is_all_ignored(path):
            return _ScannedFolder(REBUILDABLE + rows, entries, {}, is_ignored, has_mark=True)
        children = ((os.path.join(path, os.fsdecode(name)), inode) for name, inode in below)
        wanted = {child: inode for child, inode in children if child not in self._own}
        return _ScannedFolder(COVERED + rows, entries, wanted, is_ignored, has_links, has_mark)

    def _forget(self, top: str) -> None:
        pending = [top]
        while pending and self._events:
            self._events.forget(path := pending.pop())
            if gone := self._folders.pop(path, None):
                self._entries[gone.is_ignored] -= gone.entries
                pending += gone.below


def read_small(root: str, files: Mapping[str, int]) -> Iterator[dict[str, bytes]]:
    """Reads very many small files, given with their sizes. Leaves out links, and whatever else needs more care."""
    paths, sizes, start = list(files), list(files.values()), 0
    totals = list(itertools.accumulate(sizes))
    while start < len(paths):
        end = bisect.bisect(totals, totals[start] + _BYTES_AT_ONCE)
        groups = (batches(column[start:end], FILES_OPEN_AT_ONCE) for column in (paths, sizes))
        work = list(zip(itertools.repeat(os.fsencode(root)), *groups, strict=False))
        for part in side_by_side(snapshot_worker.read, work, READS_PER_PROCESS):
            yield dict(itertools.chain.from_iterable(found.items() for found in part))
        start = end
