"""Commits chosen hunks from an index of their own, as `git commit --only` does for whole files."""

import asyncio
import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui.background import in_background, uninterrupted
from harness_tui.errors import HarnessError
from harness_tui.policy.intents import Harmless
from harness_tui.progress import Meter
from harness_tui.protocol.data import Question
from harness_tui.review import hunks, reading
from harness_tui.review.commit_script import Entry, Script
from harness_tui.review.scopes import Committed
from harness_tui.sandbox import present
from harness_tui.sandbox.files import Node
from harness_tui.store import kept, records
from harness_tui.text import clean_output, some
from harness_tui.tools import pipeline, unwatched
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool, Turn
from harness_tui.workspace import git, keeping, merging, tracking
from harness_tui.workspace.repo import Repo, mode_of
from harness_tui.workspace.workspace import Workspace

_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_HOOK_SECONDS = 15  # For hooks to clear up after an interrupt.


class Prepared(NamedTuple):
    title: str
    script: Script
    repo: Repo
    tree: str
    signs: bool  # That may need a passphrase, and so the person's terminal.


class _Contents(NamedTuple):
    whole: list[str]
    parts: list[Entry]
    staged: list[Entry]  # What the person's index is to hold afterwards, where that is more than the commit.
    replaced: dict[str, Node]  # What it holds now, and will not.


async def prepare(
    workspace: Workspace, scope: Committed, chosen: Mapping[str, Sequence[str]], message: str
) -> Prepared:
    """Changes nothing of the person's."""
    repo = scope.repo
    await _refuse_if_impossible(workspace, repo)
    if not chosen or not message.strip():
        raise HarnessError("A commit needs a message, and a ticked hunk.")
    title, contents, script = message.strip().split("\n")[0], await _contents(scope, chosen), Script(repo)
    await _keep(workspace, f"What was staged before the commit “{title}”", contents.replaced)
    if (await repo.backend.capture('test -x "$(git rev-parse --git-path hooks/pre-commit)"'))[0] == 0:
        tracked = [path for path, sides in scope.differences.items() if sides.before and sides.after]
        await _keep(
            workspace, f"Before the hooks of the commit “{title}”", await present.nodes_at(repo.backend, tracked)
        )
    code, output = await repo.backend.capture(script.prepare(message, contents.whole, contents.parts, contents.staged))
    said = clean_output(output.decode(errors="replace")).strip()
    if code != 0:
        raise HarnessError(f"Nothing was committed: {said[-400:] or 'git took too long'}")
    return Prepared(title, script, repo, said.rpartition("\n")[2], await git.signs(repo.backend, "commit.gpgsign"))


async def _refuse_if_impossible(workspace: Workspace, repo: Repo) -> None:
    if workspace.origin and workspace.backend.type != "worktree":
        raise HarnessError(
            "This sandbox is a copy, and a commit in it would be lost. /apply the changes, and commit there."
        )
    for name, operation in _UNFINISHED.items():
        if await repo.ask("rev-parse", "-q", "--verify", name):
            raise HarnessError(f"A {operation} is unfinished, and git commits that only whole. Finish it with git.")
    if (await Repo.open(repo.backend)).head != repo.head:
        raise HarnessError("HEAD has moved since this was shown, so nothing was committed. Look at it again.")


async def _contents(scope: Committed, chosen: Mapping[str, Sequence[str]]) -> _Contents:
    repo, found = scope.repo, _Contents([], [], [], {})
    staged = await repo.differences("diff-index", "--cached", repo.head, "--", ".")
    nodes = await repo.nodes(staged[path].after for path in chosen if path in staged)
    for change, diff, parts in await reading.parted(scope, list(chosen)):
        path, spans = change.path, hunks.spans(diff, parts, chosen[change.path])
        old, new = (node.data if node else None for node in (change.before, change.after))
        if spans is None or not change.before:
            found.whole.append(path)
        else:
            found.parts.append(Entry(path, mode_of(change.before), new := hunks.applied(change, spans)))
        blob = staged[path].after if path in staged else None
        if not blob or not (theirs := nodes.get(blob)) or theirs.kind != "file" or theirs.data in (None, new):
            continue
        merged = merging.merge(old, new, theirs.data or b"") if old is not None and new is not None else None
        if merged is None and spans is not None:
            raise HarnessError(
                f"What you have staged for {path} overlaps the ticked hunks. Tick the whole file, or unstage it."
            )
        if merged is None:
            found.replaced[path] = theirs
        elif merged != new:
            found.staged.append(Entry(path, blob.mode, merged))
    return found


async def _keep(workspace: Workspace, title: str, nodes: Mapping[str, Node]) -> None:
    checkpoints, held = workspace.checkpoints, {path: node for path, node in nodes.items() if node.data is not None}
    if held:
        async with checkpoints.locked(meter := Meter()):
            await keeping.keep(checkpoints, kept.Entry(os.urandom(4).hex(), title), held, {}, meter)


class _Commit(Tool, frozen=True):
    is_hooked = False

    title: str
    prepared: Prepared

    async def plan(self, call: Call) -> Plan:
        return SimplePlan(lambda: self._run(call), Harmless())

    async def _run(self, call: Call) -> Result:
        script = self.prepared.script
        async with tracking.by_the_person(call.workspace.checkpoints, call.journal):
            call.begin()
            if not self.prepared.signs:
                return await _run_gently(call, script)
            answer = await call.turn.questions.ask(Question("terminal", "Committing in your terminal", script.commit))
        if answer.choice != "yes":
            return Result("It was handed to your terminal, and may have run.", status="may have run")
        return Result(f"Exit {answer.exit_code}", status="failed") if answer.exit_code else Result("Committed.")


async def _run_gently(call: Call, script: Script) -> Result:
    """Esc reaches the hooks as Ctrl+C would. Killed outright, they could not bring back the edits that they stashed."""

    async def interrupt() -> None:
        with contextlib.suppress(HarnessError, OSError):
            await call.backend.capture(script.interrupt)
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
        records.save(records.Acceptance(seen=records.load(records.Acceptance, name).seen), name)
        said = f"The person made a commit: {prepared.title}"
        if changed := list(await prepared.repo.differences("diff-tree", "-r", prepared.tree, "HEAD")):
            journal.note(f"A hook made the commit differ from what you ticked, in {some(changed, 8)}.", "warning")
    else:
        journal.note("Your message and ticks are kept. /commit tries again.", "warning")
        said = f"The person's commit failed:\n{ended.output}"
    journal.note(turn.workspace.secrets.blank(said), "quiet", for_model=True)
    journal.files_changed()
