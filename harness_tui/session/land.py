"""Lands a session's copy in the workspace, hands its conflicts to the agent, or drops it."""

import asyncio
import contextlib
from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from harness_tui.agent import user_commands
from harness_tui.background import in_thread
from harness_tui.errors import HarnessError
from harness_tui.files import Change
from harness_tui.git.command import GitError
from harness_tui.git.repository import Repository
from harness_tui.host.host import Host
from harness_tui.protocol import attempts, requests
from harness_tui.protocol.data import Card, CopyOutcome, RestorePlan, RestoreResult
from harness_tui.review import commit, commit_message, reviewed_files
from harness_tui.sandbox.origin import BOTH_CHANGED, Copy
from harness_tui.sandbox.worktree.sandbox import WorktreeSandbox
from harness_tui.session import task_commits
from harness_tui.session.session import Session
from harness_tui.store import board
from harness_tui.tasks import installs, merge_task, resolution
from harness_tui.tasks.landing_commits import LandingCommits
from harness_tui.text import count, some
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
    if planned.shown.obstacle:
        clashing = [change for change in planned.proposal.changes if change.conflict == BOTH_CHANGED]
        conflicts = await asyncio.to_thread(lambda: [resolution.describe(session.workspace, one) for one in clashing])
        return planned._replace(shown=replace(planned.shown, conflicts=tuple(conflicts)))
    if request.check and planned.shown.check and planned.shown.files:
        failure = await session.turns.run(partial(_check_merged, command=planned.shown.check))
        planned = await undo.plan(session.workspace, session.journal, merge)  # The check has changed the copy.
        title = f"{planned.shown.title} · the check {'FAILED' if failure else 'passed'}"
        planned = planned._replace(shown=replace(planned.shown, title=title, check_failure=failure))
    if rivals := _rivals(session):
        ends = f"Landing it ends the other {count(len(rivals), 'attempt')}, whose work /kept can restore."
        planned = planned._replace(shown=replace(planned.shown, warning=f"{planned.shown.warning} {ends}".strip()))
    with contextlib.suppress(GitError):  # Outside a repository, it can only land uncommitted.
        planned = planned._replace(shown=await _with_commits(session, planned))
    return planned


def _rivals(session: Session) -> list[Card]:
    """The other attempts at the same prompt."""
    launch = session.workspace.project.launch
    return attempts.ranked(launch.attempt, board.cards(launch.folder, but=session.journal.id))


async def _drop_rivals(session: Session) -> str:
    """Returns a sentence on what became of them."""
    rivals, folder = _rivals(session), session.workspace.project.launch.folder
    errors = await asyncio.gather(*(Host().drop(card.id, folder) for card in rivals), return_exceptions=True)
    staying = [f"“{card.title}” stays: {error}" for card, error in zip(rivals, errors, strict=True) if error]
    ended = len(rivals) - len(staying)
    return " ".join([*([f"/kept has the work of the other {count(ended, 'attempt')}."] if ended else []), *staying])


async def _check_merged(turn: Turn, command: str) -> str:
    await merge_task.catch_up(turn.workspace, turn.journal, marks_conflicts=False)
    return await user_commands.run_check(turn, command, MAX_TIMEOUT)


def _commits_of(
    session: Session, planned: undo.Restoration, repo: Repository, paths: Collection[str]
) -> LandingCommits:
    chosen = planned.proposal.chosen(paths)
    left_out = {change.path for change in planned.proposal.changes} - {change.path for change in chosen}
    return LandingCommits(_copy_of(session), repo.head, chosen, planned.proposal.sources, left_out)


async def _commit_titles(copy: Copy) -> list[str]:
    return await asyncio.to_thread(copy.branch.commits) if isinstance(copy, WorktreeSandbox) else []


async def _with_commits(session: Session, planned: undo.Restoration) -> RestorePlan:
    shown, copy, workspace = planned.shown, _copy_of(session), session.workspace
    if shown.obstacle or not (repo := await Repository.open(workspace.in_place.sandbox)).has_commits:
        return shown
    held = [row.path for row in shown.files if row.ticked and (row.edits or copy.abilities.local)]
    _, built_upon = await asyncio.to_thread(lambda: _commits_of(session, planned, repo, held).as_one(""))
    titles = [f"“{title}”" for title in await _commit_titles(copy)]
    has = f"It has {count(len(titles), 'commit')}: {some(titles, 4)}." if titles else ""
    said = shown.warning, has, await task_commits.persons_lines(workspace, session.journal, built_upon)
    warning, signs = " ".join(filter(None, said)), await task_commits.signs(workspace)
    return replace(shown, warning=warning, commits_to=repo.branch or "HEAD", commits=len(titles), signs=signs)


async def draft_message(session: Session, planned: undo.Restoration | None, paths: Collection[str]) -> str:
    workspace, titles = session.workspace, await _commit_titles(_copy_of(session))
    files = [row for row in _current(session, planned).shown.files if row.path in paths]
    repo = await Repository.open(workspace.in_place.sandbox)
    return await commit_message.describe(workspace, session.journal, session.model, repo, files, titles)


def _current(session: Session, planned: undo.Restoration | None, token: str | None = None) -> undo.Restoration:
    if not planned or token not in (None, planned.shown.token) or planned.seq != session.journal.ledger.seq:
        raise HarnessError("Things have changed since that was shown, so nothing was done. Open it again.")
    if planned.shown.obstacle:
        raise HarnessError(planned.shown.obstacle)
    return planned


async def land(session: Session, planned: undo.Restoration | None, request: requests.Land) -> CopyOutcome:
    planned, result = _current(session, planned, request.token), RestoreResult("", complete=True)
    if request.how != "uncommitted":
        result = await session.turns.run(partial(_land_committed, session, planned, request))
    elif request.paths:
        restore = requests.Restore(request.token, request.paths)
        result = await undo.restore(session.workspace, session.journal, planned, restore)
    reviewed_files.count_unreviewed(session.workspace, session.journal)
    folder, chosen = session.workspace.project.launch.folder, planned.proposal.chosen(request.paths)
    outcome = CopyOutcome(False, result.text, "", result.complete, installs.command_for(folder, chosen))
    has_more = any(row.ticked and row.path not in request.paths for row in planned.shown.files)
    if has_more or request.stay_open or not result.complete:
        return outcome
    branch = (await drop(session, keep_branch=False)).branch
    return replace(
        outcome, ends_session=True, branch=f"{branch} {await _drop_rivals(session) if chosen else ''}".strip()
    )


async def _land_committed(
    session: Session, planned: undo.Restoration, request: requests.Land, turn: Turn
) -> RestoreResult:
    copy, in_place = _copy_of(session), session.in_place(turn)
    if not planned.shown.commits_to:
        raise HarnessError("Your folder has no commit to build on. Land the files uncommitted.")
    if request.how == "one commit" and not request.message.strip():
        raise HarnessError("A commit needs a message.")
    await commit.require_no_operation(repo := await Repository.open(in_place.workspace.sandbox))
    if (repo.branch or "HEAD") != planned.shown.commits_to:
        raise HarnessError(f"Your folder has left {planned.shown.commits_to} since that was shown. Land again.")
    planner = _commits_of(session, planned, repo, request.paths)
    await in_thread(planner.require_others_commits)
    if request.how == "one commit":
        made, _ = await in_thread(planner.as_one, request.message)
    else:
        made = await in_thread(planner.as_they_were) if planned.shown.commits else []
    committing = partial(task_commits.commit_landing, in_place, repo, planner, made) if made else None
    restore = requests.Restore(request.token, request.paths)
    result = await undo.restore(session.workspace, session.journal, planned, restore, committing)
    is_whole = all(row.path in request.paths for row in planned.shown.files if row.ticked)
    dropped = planned.shown.commits - len(made) if request.how == "commits" else 0
    if isinstance(copy, WorktreeSandbox) and request.how == "commits" and is_whole and not dropped:
        await asyncio.to_thread(copy.branch.note_landed)
    said = f"{planned.shown.commits_to} has {count(len(made), 'new commit')}." if made else "Nothing was committed."
    said += f" {count(dropped, 'commit')} had nothing left to change." if dropped > 0 else ""
    return replace(result, text=f"{result.text} {said}")


async def drop(session: Session, keep_branch: bool) -> CopyOutcome:
    """The server removes the copy, once it has sent this reply."""
    copy, warning = _copy_of(session), ""
    if keep_branch and not isinstance(copy, WorktreeSandbox):
        raise HarnessError(f"Only a work tree has a branch, and this is a {copy.type} copy. Land it, or drop it.")
    await session.turns.stop()
    for job in session.journal.live.status.running_jobs:
        await session.jobs.stop(job.id)
    if keep_branch and isinstance(tree := copy, WorktreeSandbox):
        warning = await session.turns.run(lambda turn: task_commits.keep_branch(turn, session.in_place(turn), tree))
    return CopyOutcome(ends_session=True, branch=f"{await session.workspace.end_branch()} {warning}".strip())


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
