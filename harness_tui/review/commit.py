"""Commits chosen hunks from an index of their own, as `git commit --only` does for whole files."""

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui.background import in_background, uninterrupted
from harness_tui.changes import backup_writer, snapshot_capture
from harness_tui.changes.backups import entries
from harness_tui.errors import HarnessError
from harness_tui.formats import line_merge
from harness_tui.fs.files import Node
from harness_tui.policy.intents import Harmless
from harness_tui.progress import Meter
from harness_tui.project import git
from harness_tui.project.repo import Repository, mode_of
from harness_tui.protocol.data import Approval
from harness_tui.review import hunks, reviewed_files
from harness_tui.review.commit_script import CommitScript, IndexEntry
from harness_tui.review.scopes import GitScope
from harness_tui.sandbox import read_tree
from harness_tui.store import user_state
from harness_tui.text import clean_output, some
from harness_tui.tools import pipeline, unwatched
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool, Turn
from harness_tui.workspace.workspace import Workspace

_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_HOOK_SECONDS = 15  # For hooks to clear up after an interrupt.


class Prepared(NamedTuple):
    title: str
    script: CommitScript
    repo: Repository
    tree: str
    signs: bool  # That may need a passphrase, and so the person's terminal.


class _Contents(NamedTuple):
    whole: list[str]
    parts: list[IndexEntry]
    staged: list[IndexEntry]  # What the person's index is to hold afterwards, where that is more than the commit.
    replaced: dict[str, Node]  # What it holds now, and will not.


async def prepare(workspace: Workspace, scope: GitScope, chosen: Mapping[str, Sequence[str]], message: str) -> Prepared:
    """Changes nothing of the person's."""
    repo = scope.repo
    await _refuse_if_impossible(workspace, repo)
    if not chosen or not message.strip():
        raise HarnessError("A commit needs a message, and a ticked hunk.")
    title, contents, script = message.strip().split("\n")[0], await _contents(scope, chosen), CommitScript(repo)
    await _keep(workspace, f"What was staged before the commit “{title}”", contents.replaced)
    if (await repo.sandbox.capture('test -x "$(git rev-parse --git-path hooks/pre-commit)"'))[0] == 0:
        tracked = [path for path, sides in scope.differences.items() if sides.before and sides.after]
        await _keep(
            workspace, f"Before the hooks of the commit “{title}”", await read_tree.nodes_at(repo.sandbox, tracked)
        )
    code, output = await repo.sandbox.capture(script.prepare(message, contents.whole, contents.parts, contents.staged))
    said = clean_output(output.decode(errors="replace")).strip()
    if code != 0:
        raise HarnessError(f"Nothing was committed: {said[-400:] or 'git took too long'}")
    return Prepared(title, script, repo, said.rpartition("\n")[2], await git.signs(repo.sandbox, "commit.gpgsign"))


async def _refuse_if_impossible(workspace: Workspace, repo: Repository) -> None:
    if workspace.origin and workspace.sandbox.type != "worktree":
        raise HarnessError(
            "This sandbox is a copy, and a commit in it would be lost. /apply the changes, and commit there."
        )
    for name, operation in _UNFINISHED.items():
        if await repo.ask("rev-parse", "-q", "--verify", name):
            raise HarnessError(f"A {operation} is unfinished, and git commits that only whole. Finish it with git.")
    if (await Repository.open(repo.sandbox)).head != repo.head:
        raise HarnessError("HEAD has moved since this was shown, so nothing was committed. Look at it again.")


async def _contents(scope: GitScope, chosen: Mapping[str, Sequence[str]]) -> _Contents:
    repo, found = scope.repo, _Contents([], [], [], {})
    staged = await repo.differences("diff-index", "--cached", repo.head, "--", ".")
    nodes = await repo.nodes(staged[path].after for path in chosen if path in staged)
    for change, diff, parts in await reviewed_files.parted(scope, list(chosen)):
        path, spans = change.path, hunks.spans(diff, parts, chosen[change.path])
        old, new = (node.data if node else None for node in (change.before, change.after))
        if spans is None or not change.before:
            found.whole.append(path)
        else:
            found.parts.append(IndexEntry(path, mode_of(change.before), new := hunks.applied(change, spans)))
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
            found.staged.append(IndexEntry(path, blob.mode, merged))
    return found


async def _keep(workspace: Workspace, title: str, nodes: Mapping[str, Node]) -> None:
    undo_store, held = workspace.undo_store, {path: node for path, node in nodes.items() if node.data is not None}
    if held:
        async with undo_store.locked(meter := Meter()):
            await backup_writer.keep(undo_store, entries.Backup(os.urandom(4).hex(), title), held, {}, meter)


class _Commit(Tool, frozen=True):
    is_hooked = False

    title: str
    prepared: Prepared

    async def plan(self, call: Call) -> Plan:
        return SimplePlan(lambda: self._run(call), Harmless())

    async def _run(self, call: Call) -> Result:
        script = self.prepared.script
        async with snapshot_capture.by_the_person(call.workspace.undo_store, call.journal):
            call.begin()
            if not self.prepared.signs:
                return await _run_gently(call, script)
            answer = await call.turn.approvals.ask(Approval("terminal", "Committing in your terminal", script.commit))
        if answer.choice != "yes":
            return Result("It was handed to your terminal, and may have run.", status="may have run")
        return Result(f"Exit {answer.exit_code}", status="failed") if answer.exit_code else Result("Committed.")


async def _run_gently(call: Call, script: CommitScript) -> Result:
    """Esc reaches the hooks as Ctrl+C would. Killed outright, they could not bring back the edits that they stashed."""

    async def interrupt() -> None:
        with contextlib.suppress(HarnessError, OSError):
            await call.sandbox.capture(script.interrupt)
            await asyncio.wait([running], timeout=_HOOK_SECONDS)

    async with in_background(unwatched.run(call, script.commit, "untracked", None)) as running:
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await uninterrupted(interrupt())
            raise


async def commit(turn: Turn, prepared: Prepared) -> None:
    journal, name = turn.journal, turn.workspace.name
    call = Call(turn, f"commit_{os.urandom(4).hex()}", "person", journal.record)
    ended = await pipeline.run(call, "commit", _Commit(prepared.title, prepared))
    if ended.status == "ok":
        user_state.save(user_state.Acceptance(seen=user_state.load(user_state.Acceptance, name).seen), name)
        said = f"The person made a commit: {prepared.title}"
        if changed := list(await prepared.repo.differences("diff-tree", "-r", prepared.tree, "HEAD")):
            journal.note(f"A hook made the commit differ from what you ticked, in {some(changed, 8)}.", "warning")
    else:
        journal.note("Your message and ticks are kept. /commit tries again.", "warning")
        said = f"The person's commit failed:\n{ended.output}"
    journal.note(turn.workspace.secrets.blank(said), "quiet", for_model=True)
    journal.files_changed()
