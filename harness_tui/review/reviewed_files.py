"""Serves a review: the list of files at once, and then each file with its hunks, their blame and the person's marks."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from harness_tui.files import Change
from harness_tui.formats import diffs
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import is_secret
from harness_tui.project.generated_files import GeneratedFiles
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import FileDiff, Hunk, ReviewedFile, ReviewList
from harness_tui.review import blame, comments, hunks, scopes
from harness_tui.review.scopes import Scope
from harness_tui.store import user_state
from harness_tui.workspace.workspace import Workspace

_MAX_SEEN = 10_000


class FileWithHunks(NamedTuple):
    change: Change
    diff: FileDiff
    hunks: list[Hunk]


async def with_hunks(scope: Scope, paths: Sequence[str]) -> list[FileWithHunks]:
    def part(change: Change) -> FileWithHunks:
        diff = replace(diffs.describe(change), path=change.path)
        return FileWithHunks(change, diff, hunks.of(change, diff))

    changes = await scope.changes(paths)
    return await asyncio.to_thread(lambda: list(map(part, changes)))


async def listing(workspace: Workspace, journal: Journal, scope: Scope, path: str) -> ReviewList:
    """Includes the file at `path`, or else the first file, which saves the client a round trip."""
    seq, located = journal.ledger.seq, await comments.located(workspace, journal.ledger)
    shown = [row.path for row in scope.rows if not row.fold or row.path == path] + [note.path for note in located]
    first = await read(workspace, journal, scope, requests.ReadChanges(tuple([path] if path in shown else shown[:1])))
    return ReviewList(
        scope.name, scope.branch, tuple(scope.rows), tuple(first), tuple(located), scope.nothing, seq, scope.remark
    )


async def read(
    workspace: Workspace, journal: Journal, scope: Scope, request: requests.ReadChanges
) -> list[ReviewedFile]:
    ledger, found = journal.ledger, await with_hunks(scope, request.paths)
    marks, folds = user_state.load(user_state.Acceptance, workspace.name), {row.path: row.fold for row in scope.rows}
    seen, renames = set(marks.seen), await scope.renames() if any(not file.change.after for file in found) else {}

    def is_agents(path: str, hunk: Hunk) -> bool:
        """A change made while a command ran may be the person's, unless the file is the agent's or is generated."""
        is_sure = any(made.author and made.author.is_sure for made in ledger.history.get(path, ()))
        return (bool(hunk.blame) and (is_sure or bool(folds.get(path)))) or renames.get(path) in ledger.history

    def describe(change: Change, diff: FileDiff, plain: list[Hunk]) -> ReviewedFile:
        path, history, marked = change.path, scope.history(ledger, change.path), []
        is_stray = folds.get(path) == "output" or (diff.mark == "A" and is_secret(path))
        for hunk in blame.with_blame(workspace.undo_store, history, change, diff, plain):
            is_wanted = (is_agents(path, hunk) or hunk.id in seen or not ledger.history) and not is_stray
            marked.append(replace(hunk, seen=hunk.id in seen, ticked=marks.ticks.get(hunk.id, is_wanted)))
        if origin := next((made.change.moved_from for made in history if made.change.moved_from), ""):
            diff = diffs.with_note(diff, before=f"moved from {origin}")
        file = ReviewedFile(diff, tuple(marked))
        return file if request.with_text else file.without_text()

    return await asyncio.to_thread(lambda: [describe(*file) for file in found])


def mark(workspace: Workspace, request: requests.MarkHunks) -> None:
    marks, named = user_state.load(user_state.Acceptance, workspace.name), set(request.hunks)
    if request.seen is not None:
        others = [name for name in marks.seen if name not in named]
        marks.seen = [*others, *(request.hunks if request.seen else ())][-_MAX_SEEN:]
    if request.ticked is not None:
        marks.ticks |= dict.fromkeys(named, request.ticked)
    user_state.save(marks, workspace.name)


def looked(workspace: Workspace, journal: Journal, seq: int) -> None:
    if seq > journal.ledger.looked:
        journal.record(events.Reviewed(seq))
    count_unreviewed(workspace, journal)


def count_unreviewed(workspace: Workspace, journal: Journal) -> None:
    new = scopes.SessionScope("new", workspace, journal.ledger, GeneratedFiles(workspace.sandbox))
    journal.live.update(unreviewed=len(new.unfolded))
