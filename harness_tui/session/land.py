"""Lands a session's copy in the workspace, hands its conflicts to the agent, or drops it."""

import asyncio

from msgspec.structs import replace

from harness_tui.agent import user_commands
from harness_tui.errors import HarnessError
from harness_tui.files import Change
from harness_tui.protocol import requests
from harness_tui.protocol.data import CopyOutcome, RestoreResult
from harness_tui.review import reviewed_files
from harness_tui.sandbox.origin import Copy
from harness_tui.session.session import Session
from harness_tui.tasks import merge_task
from harness_tui.tools.base import MAX_TIMEOUT, Turn
from harness_tui.undo import undo

_RESOLVE = (
    "Your work is to land in the person's workspace, which has changed since you began. Its changes are now in your "
    "copy. Resolve these conflicts so that the aims of both sides hold, and test the result:"
)
_MEND = "Your work is to land, but the check fails on it, merged with the workspace. Mend that."


def _copy_of(session: Session) -> Copy:
    if not isinstance(sandbox := session.workspace.sandbox, Copy):
        raise HarnessError(f"The {sandbox.type} sandbox changes your files directly, so there is nothing to land.")
    return sandbox


async def plan(session: Session, request: requests.PlanLanding) -> undo.Restoration:
    merge = requests.PlanRestore("land")
    planned = await undo.plan(session.workspace, session.journal, merge)
    if planned.shown.obstacle or not (request.check and planned.shown.check and planned.shown.files):
        return planned
    failure = await _check_merged(session, planned.shown.check)
    planned = await undo.plan(session.workspace, session.journal, merge)  # The check has changed the copy.
    title = f"{planned.shown.title} · the check {'FAILED' if failure else 'passed'}"
    return planned._replace(shown=replace(planned.shown, title=title, check_failure=failure))


async def _check_merged(session: Session, command: str) -> str:
    failure = "The check did not run to its end."

    async def work(turn: Turn) -> None:
        nonlocal failure
        await merge_task.catch_up(turn.workspace, turn.journal, marks_conflicts=False)
        failure = await user_commands.run_check(turn, command, MAX_TIMEOUT)

    await asyncio.wait([session.turns.start(work)])
    return failure


async def land(session: Session, planned: undo.Restoration | None, request: requests.Land) -> CopyOutcome:
    if not planned or (planned.shown.token, planned.seq) != (request.token, session.journal.ledger.seq):
        raise HarnessError("Things have changed since that was shown, so nothing was done. Open it again.")
    if planned.shown.obstacle:
        raise HarnessError(planned.shown.obstacle)
    result = RestoreResult("", complete=True)
    if request.paths:
        restore = requests.Restore(request.token, request.paths)
        result = await undo.restore(session.workspace, session.journal, planned, restore)
        reviewed_files.count_unreviewed(session.workspace, session.journal)
    has_more = any(row.ticked and row.path not in request.paths for row in planned.shown.files)
    if has_more or request.stay_open or not result.complete:
        return CopyOutcome(ends_session=False, landed=result.text, complete=result.complete)
    return replace(await drop(session, keep_branch=False), landed=result.text)


async def drop(session: Session, keep_branch: bool) -> CopyOutcome:
    """The server removes the copy, once it has sent this reply."""
    copy = _copy_of(session)
    await session.turns.stop()
    for job in session.journal.live.status.running_jobs:
        await session.jobs.stop(job.id)
    return CopyOutcome(ends_session=True, branch=await asyncio.to_thread(copy.decide_on_branch, keep_branch))


async def hand_over(session: Session) -> None:
    _copy_of(session)
    workspace, journal = session.workspace, session.journal
    fresh = await merge_task.catch_up(workspace, journal, marks_conflicts=True)
    changes = (await merge_task.outgoing(workspace, journal.ledger)).changes
    marked = [change for change in changes if change.conflict and not workspace.sandbox.ignored(change.path)]
    rows = {change.path: _conflict(change._replace(conflict="")) for change in marked}
    rows |= {change.path: _conflict(change) for change in fresh}
    await session.turns.send(requests.Send("\n".join([_RESOLVE, *rows.values()]) if rows else _MEND))


def _conflict(change: Change) -> str:
    path, ours, theirs, unmarked = change
    if not unmarked:
        return f"- {path}: see the marks from `<<<<<<< {merge_task.SIDES[0]}` to `>>>>>>> {merge_task.SIDES[1]}`"
    if not ours:
        return f"- {path}: you deleted or moved it, and the workspace has changed it since. Your copy lacks that change"
    return f"- {path}: the workspace has {'changed' if theirs else 'deleted or moved'} it. You still have your version"
