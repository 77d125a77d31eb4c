"""Plans an undo, redo, rewind, revert, restore, apply or landing, and then carries out exactly that plan."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

from harness_tui.background import uninterrupted
from harness_tui.changes.apply import Applied, ChangeSet, apply_changes, check_changes
from harness_tui.changes.git import restore as git_restore
from harness_tui.changes.reversal import NO_BACKUP, renewed
from harness_tui.errors import HarnessError
from harness_tui.files import same
from harness_tui.fs import disk, moves
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import RestorePlan, RestoreResult
from harness_tui.sandbox.origin import Copy
from harness_tui.sandbox.transactions.conflicts import real_conflicts
from harness_tui.store import catalog
from harness_tui.tasks import landings, merge_task, merge_warnings, resolution, unapplied_work
from harness_tui.text import count, some
from harness_tui.undo import history, taking_back
from harness_tui.undo.proposal import GIT_ROW, Proposal, by_repository
from harness_tui.workspace.workspace import Workspace

_DONE = {
    "undo": "undid the changes to",
    "redo": "redid the changes to",
    "rewind": "rewound the changes to",
    "revert": "reverted the changes to",
    "apply": "applied the changes to",
    "land": "landed the changes to",
    "restore": "restored",
}
_FROM_COPY = ("apply", "land")


class Restoration(NamedTuple):
    """A plan that a client is looking at."""

    shown: RestorePlan
    action: requests.RestoreAction
    proposal: Proposal
    seq: int  # The plan is void once the ledger has moved past this.


async def _propose(workspace: Workspace, ledger: Ledger, request: requests.PlanRestore) -> Proposal:
    if request.action == "restore":
        return await history.propose_restore(workspace, request.backup_id)
    if request.action == "revert" and request.backup_id:
        return await history.propose_take_back(workspace, request.backup_id)
    if request.action not in _FROM_COPY:
        return await taking_back.propose(workspace.undo_store, ledger, request)
    if not isinstance(copy := workspace.sandbox, Copy):
        raise HarnessError(
            f"The {copy.type} sandbox changes your files directly, so there is nothing to {request.action}."
        )
    return await _from_copy(workspace, copy, ledger, request.action == "land")


async def _from_copy(workspace: Workspace, copy: Copy, ledger: Ledger, is_landing: bool) -> Proposal:
    changes, sources = await merge_task.outgoing(workspace, ledger)
    folder = workspace.project.launch.folder
    notes = {one.path: "merged with your edits" for one in changes if not same(one.after, sources.get(one.path))}
    if not is_landing:
        return Proposal(f"Apply to {folder}", workspace.original, changes, notes=notes, sources=sources)
    warnings = await asyncio.to_thread(copy.unmerged_warnings)
    if clashing := [one.path for one in changes if one.conflict and copy.ignored(one.path)]:
        warnings.append(
            f"You and the task both changed {some(clashing, 6)}. Yours stays, and /kept will have the task's."
        )
        changes = [one for one in changes if one.path not in clashing]
        sources = {path: node for path, node in sources.items() if path not in clashing}
    doubts = await asyncio.to_thread(merge_warnings.find, copy, changes)
    warnings, notes = [*doubts.warnings, *warnings], notes | doubts.notes
    title = f"Land in {folder}"
    return Proposal(title, workspace.original, changes, (), warnings, notes, doubts.unticked, sources=sources)


async def plan(workspace: Workspace, journal: Journal, request: requests.PlanRestore) -> Restoration:
    await workspace.recover(journal)
    await workspace.changes.record_all_jobs()
    with journal.live.progress() as meter:
        meter.begin("comparing files")
        seq, proposal = journal.ledger.seq, await _propose(workspace, journal.ledger, request)
        checked = await check_changes(proposal.target, proposal.changes)
        conflicts = real_conflicts(checked.left)
        show = partial(resolution.with_marks, workspace) if request.action in _FROM_COPY else lambda change: change
        files = await asyncio.to_thread(lambda: proposal.rows([*checked.ready, *map(show, conflicts)]))
    warnings = list(filter(None, (*proposal.warnings, proposal.left_behind)))
    obstacle, check = "", workspace.project.settings.check_command if request.action == "land" else ""
    if conflicts and request.action == "land":
        named = some([f"{change.path} ({change.conflict})" for change in conflicts], 6)
        obstacle = f"Nothing lands while there is a conflict: {named}."
    elif conflicts:
        warnings.append(f"{count(len(conflicts), 'conflict')}, marked !, will be left alone.")
    token, moves_git = os.urandom(4).hex(), bool(proposal.git)
    shown = RestorePlan(token, proposal.title, files, " ".join(warnings), moves_git, obstacle, check)
    return Restoration(shown, request.action, proposal, seq)


async def restore(
    workspace: Workspace,
    journal: Journal,
    pending: Restoration | None,
    request: requests.Restore,
    commit_landing: Callable[[str], Awaitable[None]] | None = None,
) -> RestoreResult:
    """`commit_landing` gets the id of a landing whose files are in place. If it raises, it has taken them back."""
    if not pending or pending.shown.token != request.token or pending.seq != journal.ledger.seq:
        raise HarnessError("Things have changed since that was shown, so nothing was done. Open it again.")
    action, proposal, rows = pending.action, pending.proposal, pending.shown.files
    ticked = {row.path for row in rows if row.ticked} if request.paths is None else set(request.paths)
    conflicting = {row.path for row in rows if row.conflict}
    chosen = proposal.chosen(ticked | (conflicting - proposal.unticked if proposal.steps else conflicting))
    git = proposal.git_if_ticked if proposal.git_if_ticked and GIT_ROW in ticked else proposal.git
    await proposal.target.sandbox.listing()  # Loads the ignore rules.

    def commit(applied: Applied) -> None:
        assert action not in ("apply", "land", "restore")
        if applied.made or git or action != "redo":
            undid, again = tuple(step.seq for step in proposal.steps), _to_try_again(pending, applied)
            journal.record(events.Restored(action, applied.files, undid, applied.id, again, git))

    scratch = catalog.folder_of(journal.id) / "fetched"
    try:
        if action in _FROM_COPY:
            chosen = await unapplied_work.with_bytes(workspace.sandbox, journal.live, chosen, scratch)
        changes = await asyncio.to_thread(renewed, proposal.target.sandbox, chosen)
        if action == "land":
            async with landings.one_at_a_time(proposal.target):
                applied = await uninterrupted(landings.land(proposal.target, journal, changes))
                if commit_landing:
                    await commit_landing(applied.id)
        else:
            recorded = None if action in ("apply", "restore") else commit
            change_set = ChangeSet(proposal.title, changes, recorded, may_leave_conflicts=True, git=git)
            applied = await apply_changes(proposal.target, journal, change_set)
    finally:
        await asyncio.to_thread(disk.remove_tree, scratch)
    if workspace.origin and action in _FROM_COPY:
        paths = {change.path for change in chosen}
        left = [*applied.left, *(change for change in proposal.changes if change.path not in paths)]
        await merge_task.remember(workspace.origin, proposal.sources, left, are_yours=False)
    said = _account(pending, applied, {change.path for change in chosen} | {path.rstrip("/") for path in ticked})
    complete = not real_conflicts(applied.left) and proposal.is_whole
    if journal.summary.messages:
        journal.note(f"The person {said}", "quiet", for_model=True)
        journal.note(f"You {said}", "info" if complete else "warning")
    else:
        journal.live.broadcast(events.Toast(f"You {said}"))
    journal.files_changed()
    await workspace.publish_branch()
    return RestoreResult(f"You {said}", complete=complete)


def _to_try_again(pending: Restoration, applied: Applied) -> tuple[str, ...]:
    """A conflict that stays as it is must not bar the way to earlier turns."""
    if pending.action != "undo" or (pending.proposal.steps[0].is_rest and not applied.made):
        return ()
    conflicts = (change.path for change in real_conflicts(applied.left) if change.conflict != NO_BACKUP)
    return (*conflicts, *sorted(pending.proposal.with_git.difference(change.path for change in applied.made)))


def _account(pending: Restoration, applied: Applied, chosen: set[str]) -> str:
    vacated = moves.targets(applied.made).keys() & {change.path for change in applied.made if not change.after}
    made = sorted(c.path for c in applied.made if not c.is_folder or (c.after and c.after.moved_from))
    grouped = by_repository(made)
    named = list(dict.fromkeys(grouped.get(path, path) for path in made if path not in vacated))
    where = {"apply": " to the original folder", "land": " in the workspace"}.get(pending.action, "")
    said = (
        f"{_DONE[pending.action]} {some(named, 12) or GIT_ROW}{where}." if named or applied.git else "changed no file."
    )
    if in_git := git_restore.described(applied.git, pending.proposal.target.sandbox.added):
        said += f" In git: {in_git}."
    if unticked := [row.path for row in pending.shown.files if row.path.rstrip("/") not in chosen]:
        said += f" Not ticked: {some(unticked, 12)}."
    if pending.proposal.left_behind:
        said += f" {pending.proposal.left_behind}"
    if conflicts := real_conflicts(applied.left):
        said += f" Left alone: {some([f'{change.path} ({change.conflict})' for change in conflicts], 12)}."
    if pending.action == "undo" and (conflicts or pending.proposal.with_git):
        again = _to_try_again(pending, applied)
        said += " The next undo tries that again." if again else " The next undo goes on to the turn before."
    return said
