"""Makes a task's commits anew without the person's uncommitted work: on their branch, or on the task's own."""

import asyncio
import shlex
from dataclasses import replace
from typing import NamedTuple

from harness_tui.agent.user_commands import run_for_person
from harness_tui.background import in_thread, uninterrupted
from harness_tui.changes.apply import ChangeSet, apply_changes, change_refs
from harness_tui.changes.reversal import renewed
from harness_tui.commands.job import ShellCommand
from harness_tui.errors import HarnessError
from harness_tui.git import commits
from harness_tui.git import status as git_status
from harness_tui.git.commit_script import CommitScript, NewCommit
from harness_tui.git.commits import StoredCommit
from harness_tui.git.repository import Repository
from harness_tui.journal.ledger import Step
from harness_tui.sandbox.worktree.sandbox import WorktreeSandbox
from harness_tui.tasks import landings
from harness_tui.tasks.blob_merge import BlobMerger, Entry
from harness_tui.tasks.replay import Replay
from harness_tui.text import bounded, count, some
from harness_tui.tools.base import Turn
from harness_tui.undo import taking_back


async def signs(turn: Turn) -> bool:
    return await git_status.signs(turn.workspace.in_place.sandbox, "commit.gpgsign")


async def commit_landing(own: Turn, repo: Repository, made: list[NewCommit], staged: dict[str, Entry]) -> None:
    """Commits in the person's folder, where the files have just landed. If that fails, the landing is taken back."""
    script, subject = CommitScript(repo), f"{count(len(made), 'commit')} on {repo.branch or 'HEAD'}"
    try:
        await replace(repo.git, runs="all programs").script(script.prepare_series(made, staged))
        command = ShellCommand(script.commit, title=landings.title_of(own.journal))
        ended = await run_for_person(own, "commit", subject, command, await signs(own), script.interrupt)
        if len(await repo.commits("HEAD", f"^{repo.head}")) < len(made) or ended.status != "ok":
            own.journal.note(f"Committing your work failed:\n{ended.output}", "quiet", for_model=True)
            raise HarnessError(f"Nothing landed, since git did not commit it: {bounded(ended.output, 600)}")
    except BaseException:
        await uninterrupted(_take_back(own))
        raise


async def _take_back(own: Turn) -> None:
    store = own.workspace.undo_store
    landing = (await asyncio.to_thread(landings.waiting, store))[-1]
    step = Step(0, "", landing.time, 0, [landing.changes], [*landing.git])
    back = await taking_back.reverse(store, f"Take back “{landing.title}”", [step])
    changes = await asyncio.to_thread(renewed, store.sandbox, back.changes)
    git = back.git_if_ticked or back.git
    await apply_changes(store, own.journal, ChangeSet(back.title, changes, may_leave_conflicts=True, git=git))
    store.history.set_turn(landing.id, "")


class OwnBranch(NamedTuple):
    """A task's commits as they are to stand on its branch."""

    base: str
    commits: list[StoredCommit]  # Each with the tree that it is to have.
    originals: list[StoredCommit]
    taken_in: list[str]

    @property
    def warning(self) -> str:
        said = "It includes uncommitted lines of yours in {}, since the task's changes build on them."
        return said.format(some(self.taken_in, 6)) if self.taken_in else ""


def plan_branch(copy: WorktreeSandbox, tip: str) -> OwnBranch:
    """The person's repository must have `tip`. This blocks."""
    saved, blobs = copy.origin.saved, BlobMerger(copy.origin.saved.root)
    originals = commits.read(blobs.git, tip, f"^{saved.commit}")
    base, replay = originals[0].parent if originals else tip, Replay(blobs, saved.commit, copy.origin.inherited)
    with blobs.index_of(base) as index:
        replayed = replay.onto(base, originals)
        made = [one.original._replace(tree=blobs.write_tree(index, one.entries, len(tip))) for one in replayed]
    return OwnBranch(base, made, originals, sorted(map(copy.origin.from_workspace, replay.taken_in)))


async def prepare_branch(turn: Turn, copy: WorktreeSandbox, message: str, pushed: str = "") -> tuple[OwnBranch, str]:
    """Commits what the task has not. Returns a script that sets its branch, building on the ref `pushed` if it can."""
    branch, original = copy.branch, turn.workspace.original
    if not await asyncio.to_thread(branch.tip):
        raise HarnessError("The task's repository has no commit checked out. Land its files instead.")
    if not await asyncio.to_thread(branch.is_untouched):
        raise HarnessError(f"You have committed to {branch.name} yourself. Rename that branch, and try again.")
    if paths := await asyncio.to_thread(branch.uncommitted):
        command = ShellCommand(branch.committing(paths, message), title=f"Commit “{message}”")
        if (ended := await run_for_person(turn, "commit", message, command)).status != "ok":
            raise HarnessError(f"The task's work could not be committed: {bounded(ended.output, 600)}")
    await change_refs(original, lambda: branch.fetch("HEAD"))
    planned = await in_thread(plan_branch, copy, await asyncio.to_thread(branch.tip))
    git = BlobMerger(copy.origin.saved.root).git
    earlier = await asyncio.to_thread(commits.read, git, pushed, f"^{planned.base}") if pushed else []
    script = commits.rewriting(planned.base, planned.commits, [*planned.originals, *earlier], await signs(turn))
    return planned, f'{script}\ngit branch -f {shlex.quote(branch.name)} "$tip" || exit'


async def keep_branch(turn: Turn, own: Turn, copy: WorktreeSandbox) -> str:
    """Returns a warning, if there is one. `own` runs commands in the person's folder."""
    planned, script = await prepare_branch(turn, copy, turn.journal.summary.title or copy.options.title or "A task")
    command = ShellCommand(script, title=f"Keep the branch {copy.branch.name}")
    if (ended := await run_for_person(own, "branch", copy.branch.name, command, await signs(own))).status != "ok":
        raise HarnessError(f"The branch could not be written, so the task stays: {bounded(ended.output, 600)}")
    await asyncio.to_thread(copy.branch.keep)
    return planned.warning
