"""Merges a copy's changes into its original, and the original's into the copy."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger
from harness_tui.sandbox.files import Change, Node, digest, same, version
from harness_tui.sandbox.origin import BOTH_CHANGED, Copy, Origin
from harness_tui.workspace import copies, landing, reversal
from harness_tui.workspace.merging import merge
from harness_tui.workspace.workspace import Workspace

SIDES = "this task", "the workspace"
_MARK = f"<<<<<<< {SIDES[0]}".encode()
_UNRESOLVED = "it still has the marks of a conflict"


class Merge(NamedTuple):
    changes: list[Change]
    sources: dict[str, Node | None]  # What the side that they come from has. Once they are made, that is the base.


def base_of(workspace: Workspace, path: str) -> Node | None:
    """What both sides started from. The backups have it for a file that the agent changed."""
    assert workspace.origin
    if not (known := workspace.origin.record.get(path)):
        return None
    data = workspace.origin.bytes_of(known.version) or workspace.checkpoints.backups.get(known.version.digest)
    return Node(known.version.kind, known.version.mode, data, known.version.digest)


def _merged(change: Change, base: Node | None, names: tuple[str, str] | None = None) -> Change:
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
    data = merge(old.data, now.data, new.data, names)
    return change if data is None else Change(change.path, now, Node("file", mode, data, digest(data)))


def _content(node: Node | None) -> str:
    return found.digest if (found := version(node)) else ""


async def outgoing(workspace: Workspace, ledger: Ledger) -> Merge:
    pending = await copies.unapplied(workspace, ledger)

    def work() -> list[Change]:
        found = (_merged(change, base_of(workspace, change.path) if change.conflict else None) for change in pending)
        return [_unless_marked(one) for one in found if one.conflict or not same(one.before, one.after)]

    return Merge(await asyncio.to_thread(work), {change.path: change.after for change in pending})


def _unless_marked(change: Change) -> Change:
    before, after = (_MARK in (node.data or b"") if node else False for node in (change.before, change.after))
    return change._replace(conflict=_UNRESOLVED) if after and not before else change


async def remember(origin: Origin, sources: Mapping[str, Node | None], left: Sequence[Change]) -> None:
    def work() -> None:
        with contextlib.suppress(OSError):  # The next comparison would find them merged.
            for path in sources.keys() - {change.path for change in left}:
                origin.remember_whole(path, sources[path])
            origin.save()

    await asyncio.to_thread(work)


async def catch_up(workspace: Workspace, journal: Journal, marks_conflicts: bool) -> list[Change]:
    """Brings the original's changes into the copy. Returns the conflicts, each as the original's change."""
    copy = workspace.backend
    assert isinstance(copy, Copy)
    incoming = await copy.origin.incoming(copy)

    def merged(names: tuple[str, str] | None) -> list[Change]:
        return [_merged(one, base_of(workspace, one.path) if one.conflict else None, names) for one in incoming]

    plain = await asyncio.to_thread(merged, None)
    conflicts = [one for one, tried in zip(incoming, plain, strict=True) if tried.conflict]
    if conflicts and not marks_conflicts:
        raise HarnessError(f"The workspace has just changed {conflicts[0].path} too. Look at the landing again.")
    planned = await asyncio.to_thread(merged, SIDES) if conflicts else plain
    changes = [one for one in planned if not one.conflict and not same(one.before, one.after)]
    left: list[Change] = []
    if changes:
        job = landing.Job("Taking in the workspace's changes", reversal.renewed(copy, changes), None, "", True)
        left = (await landing.land(workspace.checkpoints, journal, job)).left
        journal.note("Changes from the person's workspace were merged into your copy.", "quiet", for_model=True)
        journal.files_changed()
    await remember(copy.origin, {change.path: change.after for change in incoming}, left)
    marked = {change.path for change in changes}
    return [change._replace(conflict="" if change.path in marked else change.conflict) for change in conflicts]
