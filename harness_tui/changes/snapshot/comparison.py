"""Compares two snapshots of a tree by their rows alone: what may have changed, and what was moved."""

import posixpath
import stat
from collections.abc import Collection, Mapping

from harness_tui.files import with_folders
from harness_tui.fs.snapshot import REBUILDABLE, UNLISTED, SnapshotEntry, unpack


class Side:
    """One snapshot. Only the folders that differ from the other snapshot's are unpacked."""

    def __init__(self, folders: Mapping[str, bytes], stale: Collection[str]) -> None:
        self.rows: dict[str, SnapshotEntry] = {}
        self.paths: dict[str, list[str]] = {}  # By folder.
        self._folders = folders
        self._absent: dict[str, bool] = {}
        for folder in filter(self._lists, stale):
            rows = unpack(folders[folder])
            prefix = f"{folder}/" if folder else ""
            self.paths[folder] = [prefix + name for name in rows]
            self.rows.update(zip(self.paths[folder], rows.values(), strict=True))

    def _lists(self, folder: str) -> bool:
        return not self._folders.get(folder, UNLISTED).startswith(UNLISTED)

    def is_rebuildable(self, folder: str) -> bool:
        return self._folders.get(folder, b"").startswith(REBUILDABLE)

    def knows(self, path: str) -> bool:
        """False where the snapshot did not look, so that the path may or may not have been there."""
        folder, unlisted = path.rpartition("/")[0], []
        while folder and not self._lists(folder) and folder not in self._absent:
            unlisted.append(folder)
            folder = folder.rpartition("/")[0]
        known = self._absent.get(folder, self._lists(folder) and bool(folder or not path.startswith(("/", "../"))))
        if known and unlisted and folder not in self._absent:
            top = self.rows.get(unlisted[-1])
            known = folder in self.paths and not (top and stat.S_ISDIR(top.mode))
        self._absent.update(dict.fromkeys(unlisted, known))
        return known

    def hides(self, path: str) -> bool:
        return self.is_rebuildable(path) or self.is_rebuildable(path.rpartition("/")[0])


class Comparison:
    def __init__(self, old: Mapping[str, bytes], new: Mapping[str, bytes], also: Collection[str]) -> None:
        """`also` are folders to unpack even if they have not changed."""
        self.stale = {folder for folder in old.keys() | new.keys() if old.get(folder) != new.get(folder)}
        self.stale |= new.keys() & also
        self.old, self.new = Side(old, self.stale), Side(new, self.stale)
        self.moves: dict[str, str] = {}  # From each new path to the old path.
        self.changed: list[str] = []  # Covered by undo, and with another row than before.
        self.built: set[str] = set()  # The folders that changed, and that a tool can build again.
        self._moved_out_of_sight: set[str] = set()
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
        moved = set(with_folders([*self.moves, *self.moves.values(), *self._moved_out_of_sight]))
        for path in differing:
            before, after = old.rows.get(path), new.rows.get(path)
            if path in moved or not (old.hides(path) or (not before and new.hides(path))):
                self.changed.append(path)
            elif not (before and after and before.identity == after.identity):
                ends = (path.rpartition("/")[0], path)
                self.built.add(next(end for end in ends if old.is_rebuildable(end) or new.is_rebuildable(end)))

    def _find_moves(self, paths: list[str], folders: bool) -> None:
        """A rebuildable folder moves as one thing, since its content is not known. Others move file by file."""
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
                is_closed = self.old.is_rebuildable(source) or self.new.is_rebuildable(path)
                is_move = (untouched or same_name) and is_closed and path not in old and source not in new
            if is_move:
                self.moves[path] = gone.pop(new[path].inode)
                within.add(path)
            elif same_name and not folders and not self.old.hides(source):
                self._moved_out_of_sight.add(path)  # And then written to.
