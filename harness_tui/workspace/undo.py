"""Undo, redo, rewind, revert and apply. Each is first a plan to look at, and then exactly that plan."""

import asyncio
import os
from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger, Step
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import FileChange, FileDiff, RestorePlan
from harness_tui.sandbox import changes
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import Change, version
from harness_tui.text import count, parents, some
from harness_tui.workspace import diffs
from harness_tui.workspace.workspace import Workspace

_GIT = "That turn also made a commit or switched branch. Undo restores files only; git's state stays as it is."
_DONE = {"undo": "undid", "redo": "redid", "rewind": "rewound", "revert": "reverted", "apply": "applied"}


class Restoration(NamedTuple):
    """A plan that a client is looking at."""

    shown: RestorePlan
    action: requests.RestoreAction
    changes: list[Change]
    steps: list[Step]
    seq: int  # It is void once the ledger has moved on.


async def _reverse(workspace: Workspace, made: Sequence[FileChange]) -> tuple[list[Change], list[str]]:
    """The changes that take these back, and the paths where the way back stops at an edit of the person's."""
    by_path: dict[str, list[FileChange]] = {}
    for change in made:
        by_path.setdefault(change.path, []).append(change)
    found, partial = [], []
    for path, chain in by_path.items():
        now = await workspace.backend.node(path)
        at = version(now)
        # A change is recorded before it is made, so a crash can leave one that never happened.
        while chain and at != chain[-1].after and at == chain[-1].before:
            chain.pop()
        if not chain or (at != chain[-1].after and at == chain[0].before):
            continue
        conflict = "" if at == chain[-1].after else "it has changed since the agent left it"
        target = chain.pop().before
        while chain and chain[-1].after == target:
            target = chain.pop().before
        if chain and not conflict:
            partial.append(path)
        node = workspace.checkpoints.node(target)
        if node and node.data is None:
            conflict = "it has no backup, being too large or pruned"
        if target != at:
            found.append(Change(path, now, node, conflict))
    return found, partial


async def unapplied(workspace: Workspace, ledger: Ledger) -> list[Change]:
    origin = workspace.origin
    return await origin.pending(workspace.backend, ledger.first) if origin else []


def _to_take_back(ledger: Ledger, request: requests.PlanRestore) -> tuple[str, list[Step], list[FileChange]]:
    """A title, the steps that would be undone, and the changes."""
    if request.action == "redo":
        if not ledger.undone:
            raise HarnessError("There is nothing to redo.")
        return "Redo", [], list(ledger.undone[-1][1].files)
    if request.action == "revert":
        return f"Revert {request.path}", [], [c for s in ledger.steps for c in s.changes if c.path == request.path]
    if request.action == "rewind":
        title, steps = "Rewind", [step for step in ledger.steps if step.seq >= request.seq]
    elif ledger.steps:
        title, steps = f"Undo “{ledger.steps[-1].title}”", ledger.steps[-1:]
    else:
        raise HarnessError("There is nothing to undo.")
    return title, steps, [change for step in steps for change in step.changes]


async def plan(workspace: Workspace, ledger: Ledger, request: requests.PlanRestore) -> Restoration:
    steps, warnings = list[Step](), list[str]()
    if request.action == "apply":
        if not workspace.origin:
            raise HarnessError(f"The {workspace.backend.type} sandbox works in place, so there is nothing to apply.")
        title, found = f"Apply to {workspace.project.launch.folder}", await unapplied(workspace, ledger)
    else:
        title, steps, made = _to_take_back(ledger, request)
        found, partial = await _reverse(workspace, made)
        if any(step.moved_git for step in steps):
            warnings.append(_GIT)
        if partial:
            warnings.append(
                f"You edited {some(partial)} between the agent's changes, so it goes back only to your version."
            )
    if clashes := sum(bool(change.conflict) for change in found):
        warnings.append(f"{count(clashes, 'conflict')}, marked !, will be left alone.")
    seq, files = ledger.seq, await asyncio.to_thread(diffs.describe_all, found)
    return Restoration(
        RestorePlan(os.urandom(4).hex(), title, files, " ".join(warnings)), request.action, found, steps, seq
    )


def _chosen(found: list[Change], paths: Sequence[str] | None) -> list[Change]:
    """The chosen files, with the folders that come or go around them."""
    if paths is None:
        return found
    wanted = {path.rstrip("/") for path in paths}
    above = {folder for path in wanted for folder in parents(path)}
    return [change for change in found if change.path in wanted or change.path in above]


async def restore(
    workspace: Workspace, journal: Journal, pending: Restoration | None, request: requests.Restore
) -> str:
    if not pending or pending.shown.token != request.token or pending.seq != journal.ledger.seq:
        raise HarnessError("Things have changed since that was shown. Ask for it again.")
    action, origin = pending.action, workspace.origin
    target: Backend = origin.backend if origin and action == "apply" else workspace.backend
    chosen = _chosen(pending.changes, request.paths)
    async with workspace.checkpoints.locked():
        await asyncio.to_thread(workspace.checkpoints.store, chosen)
        if action == "apply":
            chosen = [await _with_bytes(workspace.backend, change) for change in chosen]
        made, left = await changes.apply(target, chosen)
    if action != "apply":
        undid = tuple(step.seq for step in pending.steps)
        journal.record(events.Restored(action, workspace.checkpoints.store(made), undid))
    elif origin:
        for change in made:
            origin.remember(change.path, change.after)
        origin.save()
    files = [change.path for change in made if not change.is_folder]
    where = " to the original folder" if action == "apply" else ""
    said = f"{_DONE[action]} the changes to {some(files, 12) or 'no file'}{where}."
    if clashes := [f"{change.path} ({change.conflict})" for change in left if not change.is_folder]:
        said += f" Left alone: {some(clashes, 12)}."
    journal.note(f"The person {said}", "quiet", for_model=True)
    journal.note(f"You {said}", "warning" if clashes else "info")
    journal.files_changed()
    return f"You {said}"


async def _with_bytes(copy: Backend, change: Change) -> Change:
    after = change.after
    if not after or after.data is not None:
        return change
    if copy.abilities.local:
        return change._replace(after=after._replace(source=copy.absolute(change.path)))
    return change._replace(conflict="it is too large to bring back from the far side")


async def list_changes(workspace: Workspace, ledger: Ledger) -> list[FileDiff]:
    found = []
    for path in list(ledger.marks):
        now = await workspace.backend.node(path)
        ledger.observe(path, version(now))
        if path in ledger.marks:
            found.append(Change(path, workspace.checkpoints.node(ledger.first[path]), now))
    return list(await asyncio.to_thread(diffs.describe_all, found))
