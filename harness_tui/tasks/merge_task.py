"""Merges a copy's changes into its original, and the original's into the copy."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from harness_tui.changes import reversal
from harness_tui.changes.apply import ChangeSet, apply_changes
from harness_tui.errors import HarnessError
from harness_tui.files import Change, Node, digest, same, version
from harness_tui.formats.line_merge import ConflictHunk, Settle, marked, merge
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger
from harness_tui.sandbox.origin import BOTH_CHANGED, Copy, Origin
from harness_tui.tasks import renames, unapplied_work
from harness_tui.workspace.workspace import Workspace

SIDES = "this task", "the workspace"
_MARK = f"<<<<<<< {SIDES[0]}".encode()
_UNRESOLVED = "it still has the marks of a conflict"


class Merge(NamedTuple):
    changes: list[Change]
    sources: dict[str, Node | None]  # The files on the sending side, which become the base once the changes are made.


def base_of(workspace: Workspace, path: str) -> Node | None:
    """What both sides started from. The backups have the bytes of a file that the agent changed."""
    assert workspace.origin
    if not (known := workspace.origin.record.get(path)):
        return None
    data = workspace.origin.bytes_of(known.version) or workspace.undo_store.blobs.get(known.version.digest)
    return Node(known.version.kind, known.version.mode, data, known.version.digest)


def merged(change: Change, base: Node | None, settle: Settle | None = None) -> Change:
    _, now, new, conflict = change
    if conflict != BOTH_CHANGED or not now or now.kind != "file":
        return change
    if base and not new and _content(now) == _content(base):
        return change._replace(conflict="")
    if not new or new.kind != "file" or (base and base.kind != "file"):
        return change
    mode, old = now.mode if base and new.mode == base.mode else new.mode, base or Node("file")
    for unchanged, other in ((now, new), (new, now)):
        if _content(unchanged) in (_content(base), _content(other)):
            return Change(change.path, now, other._replace(mode=mode))
    if old.data is None or now.data is None or new.data is None:
        return change
    data = merge(old.data, now.data, new.data, settle)
    return change if data is None else Change(change.path, now, Node("file", mode, data, digest(data)))


def _content(node: Node | None) -> str:
    return found.digest if (found := version(node)) else ""


async def outgoing(workspace: Workspace, ledger: Ledger) -> Merge:
    copy, pending = workspace.sandbox, await unapplied_work.unapplied(workspace, ledger)
    assert isinstance(copy, Copy)
    opposite = await copy.origin.incoming(copy) if any(map(renames.may_be_moved, pending)) else []

    def work() -> Merge:
        found = _all_merged(workspace, pending, opposite)
        changes = [_unless_marked(one) for one in found if one.conflict or not same(one.before, one.after)]
        return Merge(changes, _sources(pending, found))

    return await asyncio.to_thread(work)


def _all_merged(
    workspace: Workspace, changes: list[Change], opposite: list[Change], settle: Settle | None = None
) -> list[Change]:
    found = [merged(one, base_of(workspace, one.path) if one.conflict else None, settle) for one in changes]
    return renames.followed(found, opposite, partial(base_of, workspace))


def _sources(changes: list[Change], found: list[Change]) -> dict[str, Node | None]:
    """An edit that has followed a move keeps its old base, from which it merges to the same again."""
    paths = {change.path for change in found}
    return {change.path: change.after for change in changes if change.path in paths}


def _unless_marked(change: Change) -> Change:
    before, after = (_MARK in (node.data or b"") if node else False for node in (change.before, change.after))
    return change._replace(conflict=_UNRESOLVED) if after and not before else change


async def remember(origin: Origin, sources: Mapping[str, Node | None], left: Sequence[Change], are_yours: bool) -> None:
    """`are_yours` says that the sources are the person's files, which the copy has taken in."""

    def work() -> None:
        with contextlib.suppress(OSError):  # The next comparison would find them merged.
            for path in sources.keys() - {change.path for change in left}:
                origin.remember_whole(path, sources[path])
                if are_yours:
                    origin.inherit(path, sources[path])
            origin.save()

    await asyncio.to_thread(work)


async def catch_up(workspace: Workspace, journal: Journal, marks_conflicts: bool) -> list[Change]:
    """Brings the original's changes into the copy. Returns the conflicts, each as the original's change."""
    copy = workspace.sandbox
    assert isinstance(copy, Copy)
    incoming = await copy.origin.incoming(copy)
    has_moves = any(map(renames.may_be_moved, incoming))
    opposite = await unapplied_work.unapplied(workspace, journal.ledger) if has_moves else []
    plain = await asyncio.to_thread(_all_merged, workspace, incoming, opposite)
    conflicts = [one for one in plain if one.conflict]
    if conflicts and not marks_conflicts:
        raise HarnessError(f"The workspace has just changed {conflicts[0].path} too. Look at the landing again.")
    planned = await asyncio.to_thread(_all_merged, workspace, incoming, opposite, _with_marks) if conflicts else plain
    changes = [one for one in planned if not one.conflict and not same(one.before, one.after)]
    await take_in(workspace, journal, changes, _sources(incoming, planned))
    written = {change.path for change in changes}
    return [change._replace(conflict="" if change.path in written else change.conflict) for change in conflicts]


def _with_marks(hunk: ConflictHunk) -> str:
    return marked(hunk.ours, hunk.theirs, SIDES)


async def take_in(
    workspace: Workspace, journal: Journal, changes: list[Change], sources: Mapping[str, Node | None]
) -> None:
    """Makes these changes in the copy, after which the person's `sources` are the base."""
    assert workspace.origin
    left: list[Change] = []
    if changes:
        renewed = reversal.renewed(workspace.sandbox, changes)
        change_set = ChangeSet("Taking in the workspace's changes", renewed, may_leave_conflicts=True)
        left = (await apply_changes(workspace.undo_store, journal, change_set)).left
        journal.note("Changes from the person's workspace were merged into your copy.", "quiet", for_model=True)
        journal.files_changed()
    await remember(workspace.origin, sources, left, are_yours=True)
