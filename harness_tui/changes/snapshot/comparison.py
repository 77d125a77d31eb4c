"""Compares two snapshots of a tree by their rows alone: what may have changed, and what was moved."""

import posixpath
import stat
from collections.abc import Collection, Iterator, Mapping

from harness_tui.files import with_folders
from harness_tui.fs import ignored_folders
from harness_tui.fs.snapshot import SnapshotEntry, is_ignored, unpack
from harness_tui.policy.paths import is_cache
from harness_tui.text import parents


class Side:
    """One snapshot. Only the folders that differ from the other snapshot's are unpacked."""

    def __init__(self, folders: Mapping[str, bytes], stale: Collection[str]) -> None:
        self.rows: dict[str, SnapshotEntry] = {}
        self.paths: dict[str, list[str]] = {}  # By folder.
        self._folders = folders
        self._absent: dict[str, bool] = {}
        for folder in filter(folders.__contains__, stale):
            rows = unpack(folders[folder])
            prefix = f"{folder}/" if folder else ""
            self.paths[folder] = [prefix + name for name in rows]
            self.rows.update(zip(self.paths[folder], rows.values(), strict=True))

    def is_ignored(self, folder: str) -> bool:
        return folder not in self._folders or is_ignored(self._folders[folder])

    def is_closed(self, path: str) -> bool:
        """A folder whose content undo does not cover."""
        return path in self.rows and stat.S_ISDIR(self.rows[path].mode) and self.is_ignored(path)

    def knows(self, path: str) -> bool:
        """False where the snapshot did not look, so that the path may or may not have been there."""
        folder, unlisted = path.rpartition("/")[0], []
        while folder and folder not in self._folders and folder not in self._absent:
            unlisted.append(folder)
            folder = folder.rpartition("/")[0]
        known = self._absent.get(folder, bool(self._folders))
        if unlisted and folder not in self._absent:
            top = self.rows.get(unlisted[-1])
            known = folder in self.paths and not (top and stat.S_ISDIR(top.mode))
        self._absent.update(dict.fromkeys(unlisted, known))
        return known

    def hides(self, path: str) -> bool:
        folder = path.rpartition("/")[0]
        return self.is_closed(path) or (folder in self._folders and self.is_ignored(folder))


class Comparison:
    def __init__(self, old: Mapping[str, bytes], new: Mapping[str, bytes], named: Collection[str]) -> None:
        """`named` paths are covered even inside ignored folders."""
        self.named = set(named)
        self.stale = {folder for folder in old.keys() | new.keys() if old.get(folder) != new.get(folder)}
        self.stale |= {path.rpartition("/")[0] for path in named} & new.keys()
        self.old, self.new = Side(old, self.stale), Side(new, self.stale)
        self.moves: dict[str, str] = {}  # From each new path to the old path.
        self.changed: list[str] = []  # Covered by undo, and with another row than before.
        self._gone: set[str] = set()
        if old:
            self._find_changes()

    def _find_changes(self) -> None:
        old, new = self.old, self.new
        differing = sorted(
            path
            for path in old.rows.keys() | new.rows.keys()
            if old.rows.get(path) != new.rows.get(path) and old.knows(path) and new.knows(path)
        )
        self._find_moves(differing, folders=True)
        carried = {*self.moves, *self.moves.values()}
        inside = set()
        for path in differing:
            if (folder := path.rpartition("/")[0]) in carried or folder in inside:
                inside.add(path)
        differing = [path for path in differing if path not in inside]
        self._find_moves(differing, folders=False)
        self.named.update(with_folders([*self.moves, *self.moves.values()]))
        self.changed = [path for path in differing if self._is_covered(path)]
        self._gone = {path for path in differing if path not in new.rows}.difference(self.moves.values())

    def lost(self, recorded: Collection[str]) -> Iterator[str]:
        """The ignored folders that were deleted, or lost files, with no backup. `recorded` paths do not count."""
        old, gone = self.old, self._gone.difference(recorded)
        files = [path for path in gone if not stat.S_ISDIR(old.rows[path].mode) and path not in self.named]
        # Where a folder's content is known, its files speak for it.
        unseen = [path for path in gone if old.is_closed(path) and path not in old.paths]
        hidden = (path for path in (*files, *unseen) if old.hides(path) and not is_cache(path))
        for top in sorted({next(filter(old.is_ignored, [*parents(path), path])) for path in hidden}):
            is_rebuilt = posixpath.basename(top) in ignored_folders.OUTPUT and top not in gone
            # On a disk that ignores case, a folder that was asked for can be listed under a spelling that it never had.
            is_alias = top.rpartition("/")[0] in old.paths and top not in old.rows
            if not is_rebuilt and not is_alias:
                yield top

    def _is_covered(self, path: str) -> bool:
        if path in self.named:
            return True
        return not (self.old.hides(path) or self.new.hides(path) or is_cache(path))

    def _find_moves(self, paths: list[str], folders: bool) -> None:
        """An ignored folder moves as one thing, since its content is not known. Other folders move file by file."""
        old, new = self.old.rows, self.new.rows
        replaced = [path for path in paths if path not in old or path not in new or old[path].inode != new[path].inode]
        gone = {old[path].inode: path for path in replaced if path in old and stat.S_ISDIR(old[path].mode) == folders}
        within: set[str] = set()
        for path in replaced:
            if path.rpartition("/")[0] in within:
                within.add(path)
                continue
            source = gone.get(new[path].inode) if path in new else None
            if not source or stat.S_IFMT(old[source].mode) != stat.S_IFMT(new[path].mode):
                continue
            untouched = old[source].identity == new[path].identity
            same_name = posixpath.basename(source) == posixpath.basename(path) and source not in new
            is_move = untouched
            if folders:
                is_closed = self.old.is_closed(source) or self.new.is_closed(path)
                is_move = (untouched or same_name) and is_closed and path not in old and source not in new
            if is_move:
                self.moves[path] = gone.pop(new[path].inode)
                within.add(path)
            elif same_name and not folders and not self.old.hides(source):
                self.named.update(with_folders([path]))  # Moved out of sight, and then written to.
