"""Pairs a deleted file with a new one, to recognise a move."""

import filecmp
import posixpath
from collections.abc import Sequence

from harness_tui.files import Change, Node, version
from harness_tui.policy.paths import in_git_folder


def paired(changes: Sequence[Change]) -> list[Change]:
    """Sets `moved_from` on each new file that has the bytes, mode and time of a deleted file."""
    # git's files are written before any is deleted, so that a repository is whole at every moment.
    free = [change for change in changes if not change.conflict and not in_git_folder(change.path)]
    gone = {c.path: c.before for c in free if c.before and c.before.kind != "folder" and not c.after}
    come = {c.path: c.after for c in free if c.after and c.after.kind != "folder" and not c.before} if gone else {}
    origins: dict[str, str] = {}
    for by_name in (True, False) if come else ():
        waiting: dict[object, list[str]] = {}
        for path in sorted(gone.keys() - origins.values(), reverse=True):
            waiting.setdefault(_key(path, gone[path], by_name), []).append(path)
        for path in sorted(come.keys() - origins.keys()):
            sources = waiting.get(_key(path, come[path], by_name))
            if sources and _same_bytes(gone[sources[-1]], come[path]):
                origins[path] = sources.pop()
    return [
        change._replace(after=come[change.path]._replace(moved_from=origins[change.path]))
        if change.path in origins
        else change
        for change in changes
    ]


def _key(path: str, node: Node, by_name: bool) -> object:
    # In whole seconds, which is all that an upload keeps.
    return version(node), node.modified // 10**9, posixpath.basename(path) if by_name else ""


def _same_bytes(old: Node, new: Node) -> bool:
    """The parts of a large archive can all have one size and one time."""
    if old is new or old.data is not None or new.data is not None:
        return True
    try:
        return bool(old.source and new.source) and filecmp.cmp(old.source, new.source, shallow=False)
    except OSError:
        return False


def targets(changes: Sequence[Change]) -> dict[str, str]:
    """The new path of each moved file, by its old path."""
    return {change.after.moved_from: change.path for change in changes if change.after and change.after.moved_from}
