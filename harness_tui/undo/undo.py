"""Plans an undo, redo, rewind, revert, restore, apply or landing, and then carries out exactly that plan."""

import asyncio
import os
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness_tui.background import uninterrupted
from harness_tui.changes.apply import Applied, ChangeSet, apply_changes, check_changes
from harness_tui.changes.reversal import Reversal, loader, renewed
from harness_tui.changes.undo_store import UndoStore
from harness_tui.errors import HarnessError
from harness_tui.files import Change, Node, same, with_folders
from harness_tui.formats import diffs
from harness_tui.fs import disk, moves
from harness_tui.git import restore as git_restore
from harness_tui.git.command import GitError
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import ChangeGroup, Ledger, Step, only, with_moves
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import FileDiff, GitChange, RestorePlan, RestoreResult
from harness_tui.sandbox.origin import Copy
from harness_tui.sandbox.transactions.conflicts import real_conflicts
from harness_tui.store import catalog
from harness_tui.tasks import landing_record, merge_task, merge_warnings, unapplied_work
from harness_tui.text import count, some
from harness_tui.workspace.workspace import Workspace

_GIT = "An unconfined command also made a commit, stashed, reset or switched branch. Undo does not take that back."
_TOGETHER = (
    "That cannot be taken back, since {}. Files and git's state go back together or not at all. "
    "/diff reverts files and hunks, and `git revert` a commit."
)
_DONE = {
    "undo": "undid the changes to",
    "redo": "redid the changes to",
    "rewind": "rewound the changes to",
    "revert": "reverted the changes to",
    "apply": "applied the changes to",
    "land": "landed the changes to",
    "restore": "restored",
}
_GONE = "its backup is gone"
_FROM_COPY = ("apply", "land")
_DOUBTS = {
    "during": "during a command",
    "shared": "maybe by another session's command, or yours",
    "open": "another program had it open for writing",
}


class _Proposal(NamedTuple):
    title: str
    target: UndoStore
    changes: list[Change]
    steps: Sequence[Step] = ()  # The steps to take back.
    warnings: Sequence[str] = ()
    notes: dict[str, str] = {}  # By path.
    unticked: frozenset[str] = frozenset()
    git: tuple[GitChange, ...] = ()
    obstacle: str = ""
    sources: dict[str, Node | None] = {}  # As in a `Merge`.


class Restoration(NamedTuple):
    """A plan that a client is looking at."""

    shown: RestorePlan
    action: requests.RestoreAction
    proposal: _Proposal
    seq: int  # The plan is void once the ledger has moved past this.


def _to_take_back(ledger: Ledger, request: requests.PlanRestore) -> tuple[str, list[Step], list[ChangeGroup]]:
    """A title, the steps that would be undone, and the changes."""
    if request.action == "redo":
        if not ledger.undone:
            raise HarnessError("There is nothing to redo.")
        return "Redo", [], [ledger.undone[-1][1].files]
    if request.action == "revert":
        return f"Revert {request.path}", [], only([made for s in ledger.steps for made in s.changes], [request.path])
    if request.action == "rewind":
        title, steps = "Rewind", [step for step in ledger.steps if step.seq >= request.seq]
    elif ledger.steps:
        last = ledger.steps[-1]
        title, steps = f"Undo {'the rest of ' if last.is_rest else ''}“{last.title}”", [last]
    elif built := sorted(f"{folder}/" for folder in ledger.turn.built):
        raise HarnessError(f"There is nothing to undo. Build folders are left as they are: {some(built, 6)}.")
    else:
        raise HarnessError("There is nothing to undo.")
    return title, steps, [made for step in steps for made in step.changes]


def _lacking(steps: Sequence[Step]) -> str:
    folders = sorted({f"{folder}/" for step in steps for folder in step.lost})
    return f"What was deleted in {some(folders, 12)} stays deleted: ignored folders have no backup." if folders else ""


async def _taking_back(undo_store: UndoStore, ledger: Ledger, request: requests.PlanRestore) -> _Proposal:
    title, steps, made = _to_take_back(ledger, request)
    # Where the agent surely changed a file, a change of unknown origin in between counts as the person's.
    surely = {change.path for group in made for change in group if change.doubt != "shared"}
    made = [[change for change in group if change.doubt != "shared" or change.path not in surely] for group in made]
    doubts = {change.path: change.doubt for group in made for change in group if change.doubt}
    now = await undo_store.sandbox.nodes_at({change.path for group in made for change in group})

    def reverse() -> _Proposal:
        reversal = Reversal(made, now, loader(undo_store))
        in_git = ledger.undone[-1][1].git if request.action == "redo" else [c for step in steps for c in step.git]
        try:
            git = tuple(git_restore.way_back(in_git))
        except GitError as error:
            return _Proposal(title, undo_store, [], obstacle=_TOGETHER.format(str(error).rstrip(".")))
        warnings = [f"In git: {said}."] if (said := git_restore.described(git)) else []
        if any(step.moved_git for step in steps):
            warnings.append(_GIT)
        if built := sorted({f"{folder}/" for step in steps for folder in step.built}):
            warnings.append(f"Left as it is, for the next build or install to bring up to date: {some(built, 6)}.")
        if lacking := _lacking(steps):
            warnings.append(lacking)
        if partial := reversal.partial():
            warnings.append(
                f"You edited {some(partial)} between the agent's changes, so it goes back only to your version."
            )
        notes = {path: _DOUBTS[doubt] for path, doubt in doubts.items()}
        for path in reversal.merged:
            notes[path] = ", ".join(filter(None, ("keeps your edits", notes.get(path))))
        shared = frozenset(path for path, doubt in doubts.items() if doubt in ("shared", "open"))
        return _Proposal(title, undo_store, reversal.changes(), steps, warnings, notes, shared, git)

    return await asyncio.to_thread(reverse)


async def _from_backup(workspace: Workspace, name: str) -> _Proposal:
    backups = workspace.original.backups
    backup, files = await asyncio.to_thread(backups.find, name)
    target = workspace.undo_store if backup.root == workspace.undo_store.root else workspace.original
    now = await target.sandbox.nodes_at([file.path for file in files])

    def load() -> list[Change]:
        found = []
        for file in files:
            stored = target.node(file.version)
            assert stored
            node = stored._replace(source=backups.source_of(file), modified=file.modified)
            if not same(now.get(file.path), node):
                found.append(Change(file.path, now.get(file.path), node, "" if node.has_bytes else _GONE))
        return found

    where = "" if target is workspace.undo_store else f" in {workspace.project.launch.folder}"
    return _Proposal(f"Restore what “{backup.title}” replaced{where}", target, await asyncio.to_thread(load))


async def _propose(workspace: Workspace, ledger: Ledger, request: requests.PlanRestore) -> _Proposal:
    if request.action == "restore":
        return await _from_backup(workspace, request.backup_id)
    if request.action not in _FROM_COPY:
        return await _taking_back(workspace.undo_store, ledger, request)
    if not isinstance(copy := workspace.sandbox, Copy):
        raise HarnessError(f"The {copy.type} sandbox works in place, so there is nothing to {request.action}.")
    return await _from_copy(workspace, copy, ledger, request.action == "land")


async def _from_copy(workspace: Workspace, copy: Copy, ledger: Ledger, is_landing: bool) -> _Proposal:
    changes, sources = await merge_task.outgoing(workspace, ledger)
    folder = workspace.project.launch.folder
    notes = {one.path: "merged with your edits" for one in changes if not same(one.after, sources.get(one.path))}
    if not is_landing:
        return _Proposal(f"Apply to {folder}", workspace.original, changes, notes=notes, sources=sources)
    warnings = await asyncio.to_thread(copy.unmerged_warnings)
    if clashing := [one.path for one in changes if one.conflict and copy.ignored(one.path)]:
        warnings.append(f"Yours stays, and the task's goes to /kept, of the ignored {some(clashing, 6)}.")
        changes = [one for one in changes if one.path not in clashing]
        sources = {path: node for path, node in sources.items() if path not in clashing}
    doubts = await asyncio.to_thread(merge_warnings.find, copy, changes)
    warnings, notes = [*doubts.warnings, *warnings], notes | doubts.notes
    title = f"Land in {folder}"
    return _Proposal(title, workspace.original, changes, (), warnings, notes, doubts.unticked, sources=sources)


async def plan(workspace: Workspace, journal: Journal, request: requests.PlanRestore) -> Restoration:
    await workspace.recover(journal)
    await workspace.changes.record_jobs()
    with journal.live.progress() as meter:
        meter.begin("comparing files")
        seq, proposal = journal.ledger.seq, await _propose(workspace, journal.ledger, request)
        checked = await check_changes(proposal.target, proposal.changes)
        conflicts = real_conflicts(checked.left)
        rows = await asyncio.to_thread(diffs.describe_all, [*checked.ready, *conflicts])
    files = tuple(_annotated(row, proposal) for row in rows)
    warnings = list(proposal.warnings)
    obstacle, check = proposal.obstacle, workspace.project.settings.check_command if request.action == "land" else ""
    if conflicts and request.action == "land":
        named = some([f"{change.path} ({change.conflict})" for change in conflicts], 6)
        obstacle = f"Nothing lands while there is a conflict: {named}."
    elif conflicts:
        warnings.append(f"{count(len(conflicts), 'conflict')}, marked !, will be left alone.")
    token, moves_git = os.urandom(4).hex(), bool(proposal.git)
    shown = RestorePlan(token, proposal.title, files, " ".join(warnings), moves_git, obstacle, check)
    return Restoration(shown, request.action, proposal, seq)


def _annotated(row: FileDiff, proposal: _Proposal) -> FileDiff:
    path = row.path.rstrip("/")
    row = replace(row, ticked=not row.conflict and path not in proposal.unticked)
    return diffs.with_note(row, after=proposal.notes.get(path, ""))


def _chosen(pending: Restoration, paths: Sequence[str] | None) -> list[Change]:
    """The ticked files with their moves, the conflicts, and the folders that come or go around them."""
    rows, found = pending.shown.files, pending.proposal.changes
    ticked = [row.path for row in rows if row.ticked] if paths is None else paths
    wanted = {path.rstrip("/") for path in (*ticked, *(row.path for row in rows if row.conflict))}
    wanted = set(with_folders(with_moves(wanted, list(moves.targets(found).items()))))
    return [change for change in found if change.path in wanted]


async def restore(
    workspace: Workspace, journal: Journal, pending: Restoration | None, request: requests.Restore
) -> RestoreResult:
    if not pending or pending.shown.token != request.token or pending.seq != journal.ledger.seq:
        raise HarnessError("Things have changed since that was shown. Ask for it again.")
    if pending.proposal.obstacle:
        raise HarnessError(pending.proposal.obstacle)
    action, proposal, chosen = pending.action, pending.proposal, _chosen(pending, request.paths)
    await proposal.target.sandbox.listing()  # Loads the ignore rules.

    def commit(applied: Applied) -> None:
        assert action not in ("apply", "land", "restore")
        conflicts = real_conflicts(applied.left) if _is_tried_again(pending, applied) else []
        if applied.made or proposal.git or action != "redo":
            undid, again = tuple(step.seq for step in proposal.steps), tuple(change.path for change in conflicts)
            journal.record(events.Restored(action, applied.files, undid, applied.id, again, proposal.git))

    scratch = catalog.folder_of(journal.id) / "fetched"
    try:
        if action in _FROM_COPY:
            chosen = await unapplied_work.with_bytes(workspace.sandbox, journal.live, chosen, scratch)
        changes = await asyncio.to_thread(renewed, proposal.target.sandbox, chosen)
        if action == "land":
            applied = await uninterrupted(landing_record.land(workspace, journal, changes))
        else:
            recorded = None if action in ("apply", "restore") else commit
            change_set = ChangeSet(proposal.title, changes, recorded, may_leave_conflicts=True, git=proposal.git)
            applied = await apply_changes(proposal.target, journal, change_set)
    finally:
        await asyncio.to_thread(disk.remove_tree, scratch)
    if workspace.origin and action in _FROM_COPY:
        paths = {change.path for change in chosen}
        left = [*applied.left, *(change for change in proposal.changes if change.path not in paths)]
        await merge_task.remember(workspace.origin, proposal.sources, left)
    said = _account(pending, applied, {change.path for change in chosen})
    complete = not real_conflicts(applied.left) and not _lacking(proposal.steps)
    if journal.summary.messages:
        journal.note(f"The person {said}", "quiet", for_model=True)
        journal.note(f"You {said}", "info" if complete else "warning")
    else:
        journal.live.broadcast(events.Toast(f"You {said}"))
    journal.files_changed()
    return RestoreResult(f"You {said}", complete=complete)


def _is_tried_again(pending: Restoration, applied: Applied) -> bool:
    """A conflict that stays as it is must not bar the way to earlier turns."""
    return pending.action == "undo" and (bool(applied.made) or not pending.proposal.steps[0].is_rest)


def _account(pending: Restoration, applied: Applied, chosen: set[str]) -> str:
    vacated = moves.targets(applied.made).keys() & {change.path for change in applied.made if not change.after}
    made = sorted(c.path for c in applied.made if not c.is_folder or (c.after and c.after.moved_from))
    where = {"apply": " to the original folder", "land": " in the workspace"}.get(pending.action, "")
    said = f"{_DONE[pending.action]} {some([path for path in made if path not in vacated], 12) or 'no file'}{where}."
    if in_git := git_restore.described(pending.proposal.git):
        said += f" In git: {in_git}."
    if unticked := [row.path for row in pending.shown.files if row.path.rstrip("/") not in chosen]:
        said += f" Not ticked: {some(unticked, 12)}."
    if lacking := _lacking(pending.proposal.steps):
        said += f" {lacking}"
    if conflicts := real_conflicts(applied.left):
        said += f" Left alone: {some([f'{change.path} ({change.conflict})' for change in conflicts], 12)}."
        if pending.action == "undo":
            again = _is_tried_again(pending, applied)
            said += " The next undo tries that again." if again else " The next undo goes on to the turn before."
    return said
