"""Reverts hunks in a review, with a backup so that undo can bring them back."""

from harness_tui.changes.apply import Applied, ChangeSet, apply_changes
from harness_tui.errors import HarnessError
from harness_tui.files import Change, Node
from harness_tui.journal.journal import Journal
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import FileDiff
from harness_tui.review import hunks, reviewed_files
from harness_tui.review.scopes import Scope
from harness_tui.text import some
from harness_tui.undo import undo
from harness_tui.workspace.workspace import Workspace


async def revert(workspace: Workspace, journal: Journal, scope: Scope, request: requests.RevertHunks) -> None:
    await workspace.recover(journal)
    await workspace.changes.record_jobs()
    ((change, diff, parts),) = await reviewed_files.with_hunks(scope, [request.path])
    now, spans = change.after, hunks.spans(diff, parts, request.hunks)
    if any(node and node.kind in ("folder", "other") for node in (change.before, now)):
        raise HarnessError(f"{change.path} is a repository of its own, or no regular file. Use git on it.")
    if now and spans is not None:
        old: Node | None = Node(now.kind, now.mode, hunks.reverted(change, spans))
    else:
        old = await scope.as_it_was(change, diff)
    if old and not old.has_bytes:
        raise HarnessError(f"The old {change.path} has no backup. Try /undo, /kept or git.")
    back = Change(change.path, now, old)

    def commit(applied: Applied) -> None:
        journal.record(events.Restored("revert", applied.files, backup_id=applied.id))

    changes = [back, *await workspace.sandbox.for_hard_links(back)]
    await apply_changes(workspace.undo_store, journal, ChangeSet(f"Revert {change.path}", changes, commit))
    said = f"The person reverted {_place(diff, spans)} in review. Do not bring that back unless they ask."
    journal.note(said, "quiet", for_model=True)
    journal.files_changed()


def _place(diff: FileDiff, spans: list[hunks.Span] | None) -> str:
    if spans is None:
        return f"the changes to {diff.path}"
    return f"the change to {diff.path} near line {some([str(c + 1) for _, _, c, _ in spans])}"


async def take_back(workspace: Workspace, journal: Journal) -> str:
    """Undoes the last revert, and returns its path."""
    steps = journal.ledger.steps
    if not steps or not steps[-1].is_revert:
        raise HarnessError("The last change was no revert. /undo takes back the agent's turn.")
    planned = await undo.plan(workspace, journal, requests.PlanRestore("undo"))
    result = await undo.restore(workspace, journal, planned, requests.Restore(planned.shown.token))
    if not result.complete:
        raise HarnessError(result.text)
    return planned.shown.files[0].path if planned.shown.files else ""
