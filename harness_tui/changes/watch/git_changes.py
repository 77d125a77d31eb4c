"""Finds what a watched command did to refs, the index and the stash. The functions block."""

import contextlib
import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from harness_tui.changes.watch.write_log import WriteLog
from harness_tui.git import discovery, refs
from harness_tui.git.command import GitError
from harness_tui.git.restore import OPERATIONS, entries_by_path, git_in, index_entries
from harness_tui.protocol.data import GitChange

_MAX_MADE = 200


def find(log: WriteLog, root: str, paths: Iterable[str]) -> list[GitChange]:
    """Also lists each HEAD and its branch when unchanged, since undo must stop if they move later."""
    found = [change for path in paths for change in _changes_at(log, path, os.path.join(root, path))]
    moved = [change for change in found if change.kind == "ref" and change.before != change.after]
    found = [replace(c, made=_made(c, moved)) if c in moved else c for c in found if "refs/remotes/" not in c.name]
    changed = {change.folder for change in found if change.before != change.after}
    homes = {change.folder for change in found if change.kind == "index" or change.name == "HEAD"}
    listed = {(change.folder, change.name): change for change in found if change.kind == "ref"}
    found = [change for change in found if change.before != change.after]
    for folder in homes:
        if changed & {folder, common := discovery.common_folder(folder)}:
            head = listed.get((folder, "HEAD")) or _pin(folder, "HEAD")
            branches = {side.removeprefix("ref: ") for side in (head.before, head.after) if side.startswith("ref: ")}
            pins = [head, *(listed.get((common, name)) or _pin(common, name) for name in branches)]
            found += [pin for pin in pins if pin.before == pin.after]
    return found


def _pin(folder: str, name: str) -> GitChange:
    return GitChange(folder, "ref", name, now := refs.value(folder, name), now)


def _changes_at(log: WriteLog, path: str, full: str) -> Iterator[GitChange]:
    (folder, name), before = posixpath.split(full), log.seen[path]
    is_replaced = not before.mode or log.old_file(before).exists()
    if path in log.refs and (ref := refs.locate(full)):
        if log.refs[path][0] or ref[1] != "HEAD":  # A new repository stays.
            yield GitChange(ref[0], "stash" if ref[1] == refs.STASH else "ref", ref[1], *log.refs[path])
    elif name in OPERATIONS and refs.is_git_folder(folder):
        yield GitChange(folder, "operation", name, name if before.mode else "", name if os.path.exists(full) else "")
    elif name == "index" and path in log.refs and is_replaced and refs.is_git_folder(folder):
        old, new = index_entries(folder, str(log.old_file(before))), index_entries(folder)
        differing = {entry.partition("\t")[2] for entry in old ^ new}
        was, now = entries_by_path(old, differing), entries_by_path(new, differing)
        yield from (GitChange(folder, "index", p, was.get(p, ""), now.get(p, "")) for p in sorted(differing))


def _made(change: GitChange, moved: Sequence[GitChange]) -> tuple[str, ...]:
    """The commits on the changed ref that no branch had before."""
    if not change.after or change.after.startswith("ref: ") or change.name.startswith("refs/tags/"):
        return ()
    mine = [c for c in moved if discovery.common_folder(c.folder) == discovery.common_folder(change.folder)]
    others = [other.before for other in mine if other.before and not other.before.startswith("ref: ")]
    for kind, prefix in (("--branches", "refs/heads/"), ("--remotes", "refs/remotes/")):
        others += [*(f"--exclude={c.name.removeprefix(prefix)}" for c in mine if c.name.startswith(prefix)), kind]
    with contextlib.suppress(GitError):
        return tuple(git_in(change.folder).run("rev-list", change.after, "--not", *others).split()[-_MAX_MADE:])
    return ()
