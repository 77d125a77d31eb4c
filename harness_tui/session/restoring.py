"""Undo, redo, rewind, revert and apply. Each is first a plan to look at, and then exactly that plan."""

import asyncio
import os
from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.errors import HarnessError
from harness_tui.journal.ledger import Step
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import FileChange, FileDiff, Plan
from harness_tui.sandbox import changes
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import Change, version
from harness_tui.session.state import Session
from harness_tui.session.turns import require_idle
from harness_tui.text import count, some
from harness_tui.workspace import diffs

_GIT = "That turn also made a commit or switched branch. Undo restores files only; git's state stays as it is."
_DONE = {"undo": "undid", "redo": "redid", "rewind": "rewound", "revert": "reverted", "apply": "applied"}


class Pending(NamedTuple):
    token: str
    request: requests.PlanRestore
    changes: list[Change]
    steps: list[Step]
    seq: int  # The plan is void once the ledger has moved on.


def _ledger_seq(session: Session) -> int:
    return next((e.seq for e in reversed(session.history) if isinstance(e, events.Changed | events.Restored)), 0)


async def _reverse(session: Session, made: Sequence[FileChange]) -> tuple[list[Change], list[str]]:
    """The changes that take these back, and the paths where the way back stops at an edit of the person's."""
    by_path: dict[str, list[FileChange]] = {}
    for change in made:
        by_path.setdefault(change.path, []).append(change)
    found, partial = [], []
    for path, chain in by_path.items():
        now = await session.backend.node(path)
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
        partial += [path] * bool(chain and not conflict)
        node = session.checkpoints.node(target)
        if node and node.data is None:
            conflict = "it has no backup, being too large or pruned"
        if target != at:
            found.append(Change(path, now, node, conflict))
    return found, partial


async def unapplied(session: Session) -> list[Change]:
    origin = session.origin
    return await origin.pending(session.backend, session.ledger.first) if origin else []


async def count_unapplied(session: Session, request: requests.CountUnapplied) -> int:
    return sum(not diffs.is_folder(change) for change in await unapplied(session))


async def plan(session: Session, request: requests.PlanRestore) -> Plan:
    require_idle(session)
    ledger, steps, warnings = session.ledger, list[Step](), list[str]()
    if request.action == "apply":
        if not session.origin:
            raise HarnessError(f"The {session.backend.type} sandbox works in place, so there is nothing to apply.")
        title, found = f"Apply to {session.launch.folder}", await unapplied(session)
    else:
        if request.action == "redo":
            if not ledger.undone:
                raise HarnessError("There is nothing to redo.")
            title, made = "Redo", list(ledger.undone[-1][1].files)
        elif request.action == "revert":
            title, made = (
                f"Revert {request.path}",
                [c for s in ledger.steps for c in s.changes if c.path == request.path],
            )
        else:
            steps = ledger.steps[-1:] if request.action == "undo" else [s for s in ledger.steps if s.seq >= request.seq]
            if request.action == "undo" and not steps:
                raise HarnessError("There is nothing to undo.")
            title = f"Undo “{steps[0].title}”" if request.action == "undo" else "Rewind"
            made = [change for step in steps for change in step.changes]
        found, partial = await _reverse(session, made)
        warnings += [_GIT] * any(step.moved_git for step in steps)
        if partial:
            warnings.append(
                f"You edited {some(partial)} between the agent's changes, so it goes back only to your version."
            )
    if clashes := sum(bool(change.conflict) for change in found):
        warnings.append(f"{count(clashes, 'conflict')}, marked !, will be left alone.")
    session.pending = Pending(os.urandom(4).hex(), request, found, steps, _ledger_seq(session))
    return Plan(session.pending.token, title, await asyncio.to_thread(diffs.describe_all, found), " ".join(warnings))


def _chosen(found: list[Change], paths: Sequence[str] | None) -> list[Change]:
    """The chosen files, with the folders that come or go around them."""
    if paths is None:
        return found
    wanted = {path.rstrip("/") for path in paths}
    above = {"/".join(path.split("/")[:length]) for path in wanted for length in range(path.count("/") + 1)}
    return [change for change in found if change.path in wanted or change.path in above]


async def restore(session: Session, request: requests.Restore) -> str:
    require_idle(session)
    pending = session.pending
    if not isinstance(pending, Pending) or pending.token != request.token or pending.seq != _ledger_seq(session):
        raise HarnessError("Things have changed since that was shown. Ask for it again.")
    session.pending, action, origin = None, pending.request.action, session.origin
    target: Backend = origin.backend if origin and action == "apply" else session.backend
    chosen = _chosen(pending.changes, request.paths)
    async with session.checkpoints.locked():
        await asyncio.to_thread(session.checkpoints.store, chosen)
        if action == "apply":
            chosen = [await _with_bytes(session.backend, change) for change in chosen]
        made, left = await changes.apply(target, chosen)
    if action != "apply":
        undid = tuple(step.seq for step in pending.steps)
        session.record(events.Restored(action, session.checkpoints.store(made), undid))
    elif origin:
        for change in made:
            origin.remember(change.path, change.after)
        origin.save()
    files = [change.path for change in made if not diffs.is_folder(change)]
    where = " to the original folder" if action == "apply" else ""
    said = f"{_DONE[action]} the changes to {some(files, 12) or 'no file'}{where}."
    if clashes := [f"{change.path} ({change.conflict})" for change in left if not diffs.is_folder(change)]:
        said += f" Left alone: {some(clashes, 12)}."
    session.note(f"The person {said}", "quiet", for_model=True)
    session.note(f"You {said}", "warning" if clashes else "info")
    session.files_changed()
    return f"You {said}"


async def _with_bytes(copy: Backend, change: Change) -> Change:
    after = change.after
    if not after or after.data is not None:
        return change
    if copy.abilities.local:
        return change._replace(after=after._replace(source=copy.absolute(change.path)))
    return change._replace(conflict="it is too large to bring back from the far side")


async def list_changes(session: Session, request: requests.ListChanges) -> list[FileDiff]:
    found = []
    for path in list(session.ledger.marks):
        now = await session.backend.node(path)
        session.ledger.observe(path, version(now))
        if path in session.ledger.marks:
            found.append(Change(path, session.checkpoints.node(session.ledger.first[path]), now))
    return list(await asyncio.to_thread(diffs.describe_all, found))
