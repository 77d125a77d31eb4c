"""Makes a task's commits anew without the person's uncommitted work: on their branch, or on the task's own."""

import asyncio
import dataclasses
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness_tui.agent.user_commands import run_for_person
from harness_tui.background import in_thread, uninterrupted
from harness_tui.changes.apply import ChangeSet, apply_changes
from harness_tui.changes.reversal import renewed
from harness_tui.commands.job import ShellCommand
from harness_tui.errors import HarnessError
from harness_tui.files import Change
from harness_tui.git import commits
from harness_tui.git import status as git_status
from harness_tui.git.command import LocalGit
from harness_tui.git.commit_script import CommitScript, NewCommit
from harness_tui.git.commits import StoredCommit
from harness_tui.git.repository import Repository
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Step
from harness_tui.sandbox.worktree.sandbox import WorktreeSandbox
from harness_tui.tasks import landings, renames, unapplied_work
from harness_tui.tasks.blob_merge import BlobMerger
from harness_tui.tasks.landing_commits import LandingCommits
from harness_tui.tasks.replay import Replay
from harness_tui.text import bounded, count, some
from harness_tui.tools.base import Turn
from harness_tui.undo import taking_back
from harness_tui.workspace.workspace import Workspace

_PERSONS_LINES = "The task's changes build on your uncommitted lines in {}, so its commits include those."


async def signs(workspace: Workspace) -> bool:
    return await git_status.signs(workspace.in_place.sandbox, "commit.gpgsign")


async def persons_lines(workspace: Workspace, journal: Journal, built_upon: Sequence[str]) -> str:
    """A warning that names these files, and any that the task has moved with the person's uncommitted work."""
    paths = set(built_upon)
    if isinstance(copy := workspace.sandbox, WorktreeSandbox) and (inherited := copy.origin.saved.inherited):
        pending = await unapplied_work.unapplied(workspace, journal.ledger)
        paths.update(await asyncio.to_thread(renames.moved_to, inherited, pending))
    return _PERSONS_LINES.format(some(sorted(paths), 6)) if paths else ""


async def commit_landing(
    in_place: Turn, repo: Repository, planner: LandingCommits, made: list[NewCommit], landing: str
) -> None:
    """Commits in the person's folder, where the files have just landed. If that fails, the landing is taken back."""
    store, subject = in_place.workspace.undo_store, f"{count(len(made), 'commit')} on {repo.branch or 'HEAD'}"
    script, is_committed = CommitScript(repo, str(landings.commits_file(store))), False
    try:
        preparing, paths = await in_thread(planner.prepare, script, made)
        await dataclasses.replace(repo.git, runs="all programs").script(preparing)
        await landings.begin_commits(store, landing, repo, paths)
        command = ShellCommand(script.commit, title=f"Commits of the {landings.title_of(in_place.journal)}")
        ended = await run_for_person(
            in_place, "commit", subject, command, await signs(in_place.workspace), script.interrupt
        )
        is_committed = ended.status == "ok"
    finally:
        await uninterrupted(landings.end_commits(store))
        left = "" if is_committed else await uninterrupted(_take_back(in_place, landing))
    if not is_committed:
        in_place.journal.note(f"Committing your work failed:\n{ended.output}", "quiet", for_model=True)
        raise HarnessError(f"{left or 'Nothing landed.'} Git did not commit it: {bounded(ended.output, 600)}")


async def _take_back(in_place: Turn, name: str) -> str:
    """Returns what the person should hear, unless all is simply as it was."""
    store = in_place.workspace.undo_store
    landing = store.history.find(name)
    step = Step(0, "", landing.time, 0, [landing.changes], [*landing.git])
    back = await taking_back.reverse(store, f"Take back “{landing.title}”", [step])
    if back.with_git:
        return "It has landed in part, and that stays, since the branch has moved meanwhile."
    # A formatter that refuses a commit has rewritten the very lines that landed, and so conflicts with the way back.
    before = {change.path: change.before for change in landing.changes}
    rewritten = [change.path for change in back.changes if change.conflict and change.path in before]
    now = await store.sandbox.nodes_at(rewritten)
    changes = [change for change in back.changes if change.path not in rewritten]
    changes += (Change(path, now.get(path), store.node(before[path], path)) for path in rewritten)
    change_set = ChangeSet(back.title, renewed(store.sandbox, changes), may_leave_conflicts=True, git=back.git)
    await apply_changes(store, in_place.journal, change_set)
    store.history.amend(replace(landing, turn=""))
    return f"Nothing landed. /kept has what was written to {some(rewritten)} meanwhile." if rewritten else ""


class ReplayedBranch(NamedTuple):
    """A task's commits as they are to stand on its branch."""

    base: str
    commits: list[StoredCommit]  # Each with the tree that it is to have.
    originals: list[StoredCommit]
    with_persons_lines: list[str]


def plan_branch(copy: WorktreeSandbox, tip: str) -> ReplayedBranch:
    """The person's repository must have `tip`. This blocks."""
    saved, blobs = copy.origin.saved, BlobMerger(copy.origin.saved.root)
    originals = commits.read(blobs.git, tip, f"^{saved.commit}")
    base, replay = originals[0].parent if originals else tip, Replay(blobs)
    with blobs.index_of(base) as index:
        replayed = replay.onto(base, originals, saved.commit, copy.branch.inherited)
        made = [one.original._replace(tree=blobs.write_tree(index, one.entries, len(tip))) for one in replayed]
    return ReplayedBranch(base, made, originals, sorted(map(copy.origin.workspace_path, replay.with_persons_lines)))


async def prepare_branch(
    turn: Turn, copy: WorktreeSandbox, message: str, pushed: str = ""
) -> tuple[ReplayedBranch, str]:
    """Commits what the task has not. Returns a script that sets its branch, building on the ref `pushed` if it can."""
    branch = copy.branch
    if not await asyncio.to_thread(branch.tip):
        raise HarnessError("The task's repository has no commit checked out. Land its files instead.")
    if not await asyncio.to_thread(branch.is_untouched):
        raise HarnessError(f"You have committed to {branch.name} yourself. Rename that branch, and try again.")
    if paths := await asyncio.to_thread(branch.uncommitted):
        command = ShellCommand(branch.committing(paths, message), title=f"Commit “{message}”")
        if (ended := await run_for_person(turn, "commit", message, command)).status != "ok":
            raise HarnessError(f"The task's work could not be committed: {bounded(ended.output, 600)}")
    await in_thread(branch.fetch, "HEAD")
    planned = await in_thread(plan_branch, copy, await asyncio.to_thread(branch.tip))
    git = LocalGit(copy.origin.saved.root)
    earlier = await asyncio.to_thread(commits.read, git, pushed, f"^{planned.base}") if pushed else []
    script = commits.rewriting(
        planned.base, planned.commits, [*planned.originals, *earlier], await signs(turn.workspace)
    )
    return planned, f'{script}\ngit branch -f {shlex.quote(branch.name)} "$tip" || exit'


async def keep_branch(turn: Turn, in_place: Turn, copy: WorktreeSandbox) -> str:
    """Returns a warning, if there is one. `in_place` runs commands in the person's folder."""
    planned, script = await prepare_branch(turn, copy, turn.journal.summary.title or copy.options.title or "A task")
    command = ShellCommand(script, title=f"Keep the branch {copy.branch.name}")
    if (
        ended := await run_for_person(in_place, "branch", copy.branch.name, command, await signs(turn.workspace))
    ).status != "ok":
        raise HarnessError(f"The branch could not be written, so the task stays: {bounded(ended.output, 600)}")
    await asyncio.to_thread(copy.branch.keep)
    return await persons_lines(turn.workspace, turn.journal, planned.with_persons_lines)
