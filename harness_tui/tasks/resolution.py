"""Shows a landing's conflicts with both sides and the base, and settles them as the person chooses."""

import asyncio
from collections.abc import Callable

from harness_tui.errors import HarnessError
from harness_tui.files import Change, digest, same, version
from harness_tui.formats.line_merge import ConflictHunk, marked
from harness_tui.journal.journal import Journal
from harness_tui.protocol import requests
from harness_tui.protocol.data import Conflict, Overlap
from harness_tui.sandbox.origin import BOTH_CHANGED
from harness_tui.tasks import merge_task
from harness_tui.workspace.workspace import Workspace


def _stamp(change: Change) -> str:
    return digest(repr((version(change.before), version(change.after))).encode())


def _settled(workspace: Workspace, change: Change, settle: Callable[[ConflictHunk], str]) -> Change:
    """`change` would land, so in a hunk "ours" is the person's side. It keeps its conflict if it has no lines."""
    return merge_task.merged(change, merge_task.base_of(workspace, change.path), settle)


def with_marks(workspace: Workspace, change: Change) -> Change:
    """For the landing's diff, in which the task would otherwise seem to delete the person's lines. This blocks."""
    marks = _settled(workspace, change, lambda c: marked(c.ours, c.theirs, ("yours", "the task's"), c.base))
    return marks._replace(conflict=change.conflict)


def _encoding(change: Change) -> str:
    return "utf-8" if all(_is_utf_8(node.data) for node in (change.before, change.after) if node) else "latin-1"


def _is_utf_8(data: bytes | None) -> bool:
    return (data or b"").decode(errors="ignore").encode() == data


def describe(workspace: Workspace, change: Change) -> Conflict:
    """This blocks."""
    overlaps, encoding = [], _encoding(change)

    def note(hunk: ConflictHunk) -> str:
        yours, base, task, above, below = (str(text).encode("latin-1").decode(encoding, "replace") for text in hunk[1:])
        overlaps.append(Overlap(task, base, yours, hunk.line, above, below))
        return marked(hunk.ours, hunk.theirs, ("", ""))

    if not _settled(workspace, change, note).conflict:
        return Conflict(change.path, _stamp(change), tuple(overlaps))
    task, you = ("changed" if side else "deleted or moved" for side in (change.after, change.before))
    whole = "Its lines cannot be merged, and you have both changed it."
    return Conflict(change.path, _stamp(change), (), whole if task == you else f"The task {task} it, and you {you} it.")


async def resolve(workspace: Workspace, journal: Journal, request: requests.Resolve) -> None:
    """The result is written to the copy, so that it outlasts a crash and the check command sees it."""
    changes = (await merge_task.outgoing(workspace, journal.ledger)).changes
    change = next((one for one in changes if (one.path, one.conflict) == (request.path, BOTH_CHANGED)), None)
    if not change or _stamp(change) != request.stamp:
        raise HarnessError(f"{request.path} has changed since its conflict was shown. Land again.")
    path, yours, own, _ = change
    result = yours if request.takes_yours else own
    if request.texts:
        texts = (text.encode(_encoding(change), "replace").decode("latin-1") for text in request.texts)
        settled = await asyncio.to_thread(_settled, workspace, change, lambda _: next(texts))
        if settled.conflict:
            raise HarnessError(f"Your lines for {path} have no line end, and more follows. Resolve it again.")
        result = settled.after
    await merge_task.take_in(
        workspace, journal, [] if same(own, result) else [Change(path, own, result)], {path: yours}
    )
