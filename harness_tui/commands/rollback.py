"""Asks about a command's changes once it has ended, and rolls back those of a command that was refused."""

import asyncio
from collections.abc import Callable, Sequence

from harness_tui.approval.approvals import Approvals, refusal_in
from harness_tui.approval.write_guard import RECORDS_MASK, Abort, git_settings
from harness_tui.changes.capture import Capture, Captured
from harness_tui.changes.undo_store import UndoStore
from harness_tui.commands.job import Job
from harness_tui.errors import HarnessError, explain
from harness_tui.files import Change, Node, node_of
from harness_tui.formats import diffs
from harness_tui.git import layout
from harness_tui.git.refs import belongs_to_git
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import AcceptChanges
from harness_tui.policy.paths import is_secret
from harness_tui.policy.writes import MASS_DELETION, Written, judge_git_settings, judge_write
from harness_tui.protocol.data import DOUBTS, Approval, FileChange, Preview, Version
from harness_tui.text import bounded, some
from harness_tui.workspace.workspace import Workspace


async def review_changes(job: Job, capture: Capture, workspace: Workspace, approvals: Approvals) -> None:
    """Aborts the job if its changes need approval as a whole, such as a mass deletion, and do not get it."""
    is_watched, is_confined = job.profile.capture == "watch", job.profile.confinement == "writable"
    if is_watched and job.command.in_background:
        return
    try:
        found = await capture.changes()
        job.changes = files = [change for change in found.files if not belongs_to_git(change.path) or found.damages_git]
        if is_watched:
            intent = await _after_watch(job, found, workspace.undo_store)
        else:
            intent = await _in_place_of_watch(job, found, workspace) if is_confined else _after_snapshot(job, files)
    except (HarnessError, OSError):
        return  # The capture says so at its end.
    tally = diffs.tally(_as_changes(files, node_of))
    job.tally = tally if is_confined else ""
    if job.abort or (verdict := workspace.judge(intent)).decision != "ask":
        return
    changes = await asyncio.to_thread(_as_changes, files, workspace.undo_store.node)
    rows = await asyncio.to_thread(diffs.describe_all, changes, fold=True)
    but = f", but for {some(found.not_undone, 6)}" if found.not_undone else ""
    summary = f"It has run: {tally}. Denying rolls that back{but}. If you keep it, /undo still works."
    shown = Preview("complete", rows, summary, (), bounded(job.output.text().rstrip(), 8000), can_apply=True)
    approval = Approval("changes", "Keep what this command did?", job.command.text, verdict.reason, shown)
    if refusal := refusal_in(answer := await approvals.ask(approval), verdict):
        job.abort = Abort(refusal, denied=answer.choice == "no")


async def _after_watch(job: Job, found: Captured, undo_store: UndoStore) -> AcceptChanges:
    """Deleting what git has stored, or build output that a command made, loses nothing."""
    moved = {change.moved_from for change in job.changes} | job.removed_by_git
    gone = {c.path: c.before for c in job.changes if c.before and c.before.kind != "folder" and not c.after}
    deleted = {path: old for path, old in gone.items() if path not in moved and not belongs_to_git(path)}
    output = await asyncio.to_thread(undo_store.build_output, deleted) if len(deleted) >= MASS_DELETION else ()
    return AcceptChanges(len(deleted) - len(output), found.damages_git)


async def _in_place_of_watch(job: Job, found: Captured, workspace: Workspace) -> AcceptChanges:
    """Judges afterwards what the write watch would have judged as it came. May abort the job."""
    in_git = [change for event in found.events for change in event.git]
    if any(change.kind == "index" and job.mask_objects().intersection(change.after.split()) for change in in_git):
        job.abort = RECORDS_MASK
    if any(change.kind != "index" and change.before != change.after for change in in_git):
        root = {change.folder: change.folder.removesuffix("/.git") for change in in_git}
        gone = (
            f"{root[change.folder]}/{change.name}" for change in in_git if change.kind == "index" and not change.after
        )
        job.removed_by_git = {place.path for place in await workspace.sandbox.locate(list(gone))}
    is_ignored, concerns = workspace.sandbox.ignored, await asyncio.to_thread(unjudged_protected_files, job, workspace)
    for change in (change for change in found.files if change.doubt not in DOUBTS):
        written = Written(
            change.path, not change.before, change.is_folder, is_secret(change.path) and is_ignored(change.path)
        )
        verdict = judge_write(written, job.command.file_rules).verdict
        concerns += [verdict.reason] if verdict.decision == "ask" else []
        job.abort = Abort(verdict.reason) if verdict.decision == "refuse" else job.abort
    lost = (change.path for change in found.files if change.before and not change.after)
    damages_git = any(layout.is_object(path) or path.endswith(".git/HEAD") for path in lost)
    intent = await _after_watch(job, found._replace(damages_git=damages_git), workspace.undo_store)
    return intent._replace(concern="; ".join(list(dict.fromkeys(concerns))[:3]))


def unjudged_protected_files(job: Job, workspace: Workspace) -> list[str]:
    """Why each new one needs approval. A snapshot does not list those in a new repository. Blocks."""
    verdicts = (
        judge_git_settings(path, (), git_settings(workspace.sandbox.absolute(path))).verdict
        if path.endswith("/config")
        else judge_write(Written(path), FileRules()).verdict
        for path in job.new_protected()
    )
    return [verdict.reason for verdict in verdicts if verdict.decision != "run"]


def _after_snapshot(job: Job, files: Sequence[FileChange]) -> AcceptChanges:
    """Nothing held an unconfined command's writes, so the rules on files are applied afterwards."""
    rules, foreseen = job.command.file_rules, set(job.command.expected.paths)
    sure = (c.path for c in files if c.doubt not in DOUBTS and not c.is_folder) if rules else ()
    broken = [
        path for path in sure if (rule := rules.covering(path)) and (rule.effect == "deny" or path not in foreseen)
    ]
    return AcceptChanges(0, False, rules.strictest(broken))


def _as_changes(files: Sequence[FileChange], node: Callable[[Version | None], Node | None]) -> list[Change]:
    sides = ((file, node(file.before), node(file.after)) for file in files)
    return [
        Change(file.path, old, new._replace(moved_from=file.moved_from) if new and file.moved_from else new)
        for file, old, new in sides
    ]


async def roll_back(job: Job, capture: Capture | None) -> None:
    job.rollback = "Its changes are still in place, and /undo takes them back."
    try:
        if capture:
            left = await capture.roll_back()
            job.rollback = "Its changes were rolled back" + (f", but for {some(left, 8)}." if left else ".")
    except (HarnessError, OSError) as error:
        job.rollback = f"Its changes could not be rolled back. /undo can try again. {explain(error)}"
    if job.abort and job.in_background:
        job.denials.add("other", f"The job was ended, since {job.abort.reason.rstrip('.')}. {job.rollback.rstrip('.')}")
