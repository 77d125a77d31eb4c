"""Asks about a watched command's changes once it has ended, and rolls back those of a command that was refused."""

import asyncio
from collections.abc import Callable, Sequence

from harness_tui.approval.approvals import Approvals, refusal_in
from harness_tui.approval.write_guard import Abort
from harness_tui.changes.watch_capture import WatchCapture
from harness_tui.commands.job import Job
from harness_tui.errors import HarnessError, explain
from harness_tui.files import Change, Node, node_of
from harness_tui.formats import diffs
from harness_tui.policy.intents import AcceptChanges
from harness_tui.protocol.data import Approval, FileChange, Preview, Version
from harness_tui.text import bounded, some
from harness_tui.workspace.workspace import Workspace


async def review_changes(job: Job, watch: WatchCapture, workspace: Workspace, approvals: Approvals) -> None:
    """Aborts the job if its changes need approval as a whole, such as a mass deletion, and do not get it."""
    try:
        found = await watch.changes()
    except (HarnessError, OSError):
        return  # The capture says so at its end.
    if not found:
        return
    job.tally = diffs.tally(_as_changes(found.event.files, node_of))
    verdict = workspace.judge(AcceptChanges(len(set(found.deleted) - job.removed_by_git), found.damages_git))
    if verdict.decision != "ask":
        return
    changes = await asyncio.to_thread(_as_changes, found.event.files, workspace.undo_store.node)
    rows = await asyncio.to_thread(diffs.describe_all, changes, fold=True)
    summary = f"It has run: {job.tally}. Denying rolls that back, and so can undo later."
    shown = Preview("complete", rows, summary, (), bounded(job.output.text().rstrip(), 8000), can_apply=True)
    approval = Approval("changes", "Keep what this command did?", job.command.text, verdict.reason, shown)
    if refusal := refusal_in(answer := await approvals.ask(approval), verdict):
        job.abort = Abort(refusal, denied=answer.choice == "no")


def _as_changes(files: Sequence[FileChange], node: Callable[[Version | None], Node | None]) -> list[Change]:
    sides = ((file, node(file.before), node(file.after)) for file in files)
    return [Change(file.path, old, new and new._replace(moved_from=file.moved_from)) for file, old, new in sides]


async def roll_back(job: Job, watch: WatchCapture | None) -> None:
    job.rollback = "Its changes stay for undo."
    try:
        if watch:
            left = await watch.roll_back()
            job.rollback = "Its changes were rolled back" + (f", but for {some(left, 8)}." if left else ".")
    except (HarnessError, OSError) as error:
        job.rollback = f"Its changes could not be rolled back, so they stay for undo. {explain(error)}"
    if job.abort and job.in_background:
        job.denials.add("other", f"The job was ended, since {job.abort.reason.rstrip('.')}. {job.rollback.rstrip('.')}")
