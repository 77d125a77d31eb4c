"""Lists the files that a trial run changed, in an overlay or in a copy."""

import contextlib
import os
import stat
from collections.abc import Callable, Collection
from typing import NamedTuple

from harness_tui.files import MAX_FILE, MAX_HELD, Change, Node, Stat, digest, folder_of, same, with_folders
from harness_tui.fs import disk, moves

MAX_PATH = 3000  # In bytes, from the workspace. Leaves room for the path of the overlay or the copy in front.


class ChangedFiles(NamedTuple):
    changes: list[Change]
    touched: list[Change]  # Files that have only a new time.
    too_deep: bool

    def with_folder(self, name: str, other: "ChangedFiles") -> "ChangedFiles":
        """These, and those of an added folder."""

        def named(change: Change) -> Change:
            after = change.after
            after = after._replace(moved_from=f"{name}/{after.moved_from}") if after and after.moved_from else after
            return change._replace(path=f"{name}/{change.path}", after=after)

        changes, touched = [*self.changes, *map(named, other.changes)], [*self.touched, *map(named, other.touched)]
        return ChangedFiles(changes, touched, self.too_deep or other.too_deep)


def in_overlay(real: str, upper: str, began: int) -> ChangedFiles:
    written = {path: os.lstat(f"{upper}/{path}").st_mode for path in disk.walk(upper) if not _is_too_long(path)}
    # What was removed shows as a device, and what replaced a folder hides all that was in it.
    paths = {path: not stat.S_ISCHR(mode) for path, mode in written.items()}
    for path, old in _stats(real, written).items():
        if old.kind == "folder" and (not stat.S_ISDIR(written[path]) or _is_opaque(f"{upper}/{path}")):
            paths |= {below: False for below in disk.walk(real, path) if below not in written}
    found = compare(real, upper, paths, lambda path: os.lstat(f"{real}/{path}").st_ctime_ns > began)
    return found._replace(too_deep=any(map(_is_too_long, disk.walk(upper))))


def _is_too_long(path: str) -> bool:
    return len(os.fsencode(path)) > MAX_PATH


def _is_opaque(folder: str) -> bool:
    with contextlib.suppress(OSError):
        return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False


def _stats(root: str, paths: Collection[str]) -> dict[str, Stat]:
    """Leaves out a path with a link above it, since that path leads somewhere else."""
    found: dict[str, Stat] = {}
    for path in with_folders(paths)[1:]:
        above = found.get(folder := folder_of(path))
        with contextlib.suppress(OSError):
            if (folder == "." or (above and above.kind == "folder")) and (here := disk.lstat(f"{root}/{path}")):
                found[path] = here
    return {path: found[path] for path in paths if path in found}


def compare(real: str, view: str, paths: dict[str, bool], was_saved: Callable[[str], bool]) -> ChangedFiles:
    """`paths` may have changed, and each comes with whether it still exists."""
    old, new = _stats(real, paths), _stats(view, [path for path, exists in paths.items() if exists])
    changes, touched, room = [], [], MAX_HELD

    def size(path: str) -> int:
        return sum(side[path].size for side in (old, new) if path in side)

    # The smallest come first, so that a large build cannot crowd out a source file.
    for path in sorted(paths, key=size):
        room -= size(path) if size(path) <= 2 * MAX_FILE else 0
        before = _node(f"{real}/{path}", room >= 0) if path in old else None
        after = _node(f"{view}/{path}", room >= 0) if path in new else None
        if after and after.kind == "other":
            continue
        if not same(before, after):
            saved = before and before.kind != "folder" and was_saved(path)
            changes.append(Change(path, before, after, "it changed while the command ran" if saved else ""))
        elif before and after and after.kind == "file" and after.modified != before.modified:
            touched.append(Change(path, before, after))
    return ChangedFiles(
        moves.paired(sorted(changes, key=lambda change: change.path)), touched, any(map(_is_too_long, paths))
    )


def _node(path: str, held: bool) -> Node | None:
    node = disk.node(path, MAX_FILE)
    if not node or node.kind != "file" or node.data is None:
        return node
    return node._replace(data=node.data if held else None, digest=digest(node.data), source=path)
