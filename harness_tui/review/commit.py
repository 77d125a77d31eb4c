"""Commits chosen hunks from an index of their own, as `git commit --only` does for whole files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from harness_tui.agent.user_commands import run_for_person
from harness_tui.changes.backup_writer import back_up_files
from harness_tui.commands.job import ShellCommand
from harness_tui.errors import HarnessError
from harness_tui.files import Node
from harness_tui.formats import line_merge
from harness_tui.git import status as git_status
from harness_tui.git.command import GitError
from harness_tui.git.commit_script import CommitScript, IndexEntry
from harness_tui.git.repository import Repository, mode_of
from harness_tui.progress import Meter
from harness_tui.review import hunks, reviewed_files
from harness_tui.review.scopes import GitScope
from harness_tui.store import user_state
from harness_tui.text import some
from harness_tui.tools.base import Turn
from harness_tui.workspace.workspace import Workspace

_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}


class Prepared(NamedTuple):
    title: str
    script: CommitScript
    repo: Repository
    tree: str
    signs: bool  # Signing may need a passphrase, and so the person's terminal.


class _Contents(NamedTuple):
    whole: list[str]
    parts: list[IndexEntry]
    staged: list[IndexEntry]  # What the person's index is to hold afterwards, where that is more than the commit.
    replaced: dict[str, Node]  # Staged files that the commit replaces.


async def prepare(workspace: Workspace, scope: GitScope, chosen: Mapping[str, Sequence[str]], message: str) -> Prepared:
    """Builds the commit's tree, and changes none of the person's files."""
    repo = scope.repo
    await _refuse_if_impossible(workspace, repo)
    if not chosen or not message.strip():
        raise HarnessError("A commit needs a message, and a ticked hunk.")
    title, contents, script = message.strip().split("\n")[0], await _contents(scope, chosen), CommitScript(repo)
    await _back_up(workspace, f"What was staged before the commit “{title}”", contents.replaced)
    git = replace(repo.git, runs="all programs")
    if await git.ask_script('test -x "$(git rev-parse --git-path hooks/pre-commit)" && echo yes'):
        tracked = [path for path, sides in scope.differences.items() if sides.before and sides.after]
        await _back_up(workspace, f"Before the hooks of the commit “{title}”", await repo.sandbox.nodes_at(tracked))
    try:
        tree = await git.script(script.prepare(message, contents.whole, contents.parts, contents.staged))
    except GitError as error:
        raise HarnessError(f"Nothing was committed. {error}") from error
    return Prepared(title, script, repo, tree.decode().strip(), await git_status.signs(repo.sandbox, "commit.gpgsign"))


async def _refuse_if_impossible(workspace: Workspace, repo: Repository) -> None:
    if workspace.origin and workspace.sandbox.type != "worktree":
        raise HarnessError(
            "This sandbox is a copy, and a commit in it would be lost. /apply the changes, and commit there."
        )
    await require_no_operation(repo)
    if (await Repository.open(repo.sandbox)).head != repo.head:
        raise HarnessError("HEAD has moved since this was shown, so nothing was committed. Look at it again.")


async def require_no_operation(repo: Repository) -> None:
    for name, operation in _UNFINISHED.items():
        if await repo.ask("rev-parse", "-q", "--verify", name):
            raise HarnessError(f"A {operation} is unfinished, and git commits that only whole. Finish it with git.")


async def _contents(scope: GitScope, chosen: Mapping[str, Sequence[str]]) -> _Contents:
    repo, found = scope.repo, _Contents([], [], [], {})
    staged = await repo.differences("diff-index", "--cached", repo.head, "--", ".")
    nodes = await repo.nodes(staged[path].after for path in chosen if path in staged)
    filtered = await repo.filtered(list(chosen))
    for change, diff, parts in await reviewed_files.with_hunks(scope, list(chosen)):
        path, spans = change.path, hunks.spans(diff, parts, chosen[change.path])
        old, new = (node.data if node else None for node in (change.before, change.after))
        if spans is None or not change.before:
            found.whole.append(path)
        else:
            new = hunks.applied(change, spans)
            found.parts.append(IndexEntry(path, mode_of(change.before), new, path in filtered))
        blob = staged[path].after if path in staged else None
        if not blob or not (theirs := nodes.get(blob)) or theirs.kind != "file" or theirs.data in (None, new):
            continue
        merged = line_merge.merge(old, new, theirs.data or b"") if old is not None and new is not None else None
        if merged is None and spans is not None:
            raise HarnessError(
                f"What you have staged for {path} overlaps the ticked hunks. Tick the whole file, or unstage it."
            )
        if merged is None:
            found.replaced[path] = theirs
        elif merged != new:
            found.staged.append(IndexEntry(path, blob.mode, merged, path in filtered))
    return found


async def _back_up(workspace: Workspace, title: str, nodes: Mapping[str, Node]) -> None:
    held = {path: node for path, node in nodes.items() if node.data is not None}
    await back_up_files(workspace.undo_store, title, held, {}, Meter())


async def commit(turn: Turn, prepared: Prepared) -> None:
    journal, name = turn.journal, turn.workspace.name
    command = ShellCommand(prepared.script.commit, title=f"Commit “{prepared.title}”")
    ended = await run_for_person(turn, "commit", prepared.title, command, prepared.signs, prepared.script.interrupt)
    if ended.status == "ok":
        user_state.save(user_state.Acceptance(seen=user_state.load(user_state.Acceptance, name).seen), name)
        said = f"The person made a commit: {prepared.title}"
        if changed := list(await prepared.repo.differences("diff-tree", "-r", prepared.tree, "HEAD")):
            journal.note(f"A hook made the commit differ from what you ticked, in {some(changed, 8)}.", "warning")
    else:
        journal.note("Your message and ticks are saved. /commit tries again.", "warning")
        said = f"The person's commit failed:\n{ended.output}"
    journal.note(turn.workspace.secrets.blank(said), "quiet", for_model=True)
    journal.files_changed()
