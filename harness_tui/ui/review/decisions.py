"""What the person decides in a review: to keep, revert, comment on, or commit."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.protocol.data import Hunk
from harness_tui.text import count, some
from harness_tui.ui.dialogs import restore
from harness_tui.ui.dialogs.note import NoteDialog
from harness_tui.ui.render.sheets import prose
from harness_tui.ui.review import comments, navigation
from harness_tui.ui.review.changes import FOLD, Changes
from harness_tui.ui.review.frame import Frame


def _chosen(frame: Frame, changes: Changes, whole_file: bool) -> Sequence[Hunk]:
    if frame.path == FOLD:
        return changes.folded_hunks()
    return frame.view.hunks if whole_file or not frame.view.hunk else [frame.view.hunk]


def _mark(frame: Frame, changes: Changes, hunks: Sequence[Hunk], **marks: bool) -> None:
    frame.bench.app.start(frame.bench.call(changes.mark(hunks, **marks)))
    frame.redraw()


async def keep(frame: Frame, changes: Changes, whole_file: bool) -> None:
    """Marks hunks as kept, or takes the mark off if they all have it."""
    if (comment := frame.view.comment) and comment.is_finding and not whole_file:
        await frame.bench.call(requests.SaveComment(replace(comment, is_finding=False)))
        await frame.reload_file(frame.path)
        await navigation.to_finding(frame)
        return
    hunks = _chosen(frame, changes, whole_file)
    is_new = not all(hunk.seen for hunk in hunks)
    _mark(frame, changes, hunks, seen=is_new)
    if is_new:
        await navigation.to_unseen(frame, changes)


async def revert(frame: Frame, changes: Changes, whole_file: bool) -> None:
    path, hunks, bench = frame.path, _chosen(frame, changes, whole_file), frame.bench
    if path == FOLD or not hunks:
        raise HarnessError("Go to a changed file first.")
    if whole_file and changes.listed.scope == "session":
        # Undo's own way, which follows a move, and leaves the person's edits in the file.
        if await restore.offer(frame.ask, bench.call, requests.PlanRestore("revert", path=path)):
            await frame.reload()
        return
    try:
        await bench.call(requests.RevertHunks(path, tuple(hunk.id for hunk in hunks)))
    finally:
        await frame.reload_file(path)
    bench.app.say("Reverted. u takes that back.")


async def undo_revert(frame: Frame, _: Changes) -> None:
    frame.path = await frame.bench.call(requests.UndoRevert())
    frame.bench.app.say("Brought back.")
    await frame.reload()


async def comment(frame: Frame, _: Changes) -> None:
    view = frame.view
    if not view.diff:
        raise HarnessError("Go to a file first.")
    await comments.write(frame.bench, frame.ask, comments.at_cursor(view, frame.path), view.diff.after)
    await frame.reload_file(frame.path)


async def drop_comment(frame: Frame, _: Changes) -> None:
    if not (found := frame.view.comment):
        raise HarnessError("Go to a comment first. n goes to the next.")
    await frame.bench.call(requests.DropComment(found.id))
    await frame.reload_file(frame.path)
    if found.is_finding:
        await navigation.to_finding(frame)


async def send(frame: Frame, _: Changes) -> None:
    if await comments.send(frame.bench, frame.ask):
        frame.finish(None)
        frame.bench.go_to("message")


async def begin_commit(frame: Frame) -> None:
    """A commit is always chosen from what is uncommitted, so that what is on screen is what it will hold."""
    await frame.open("uncommitted")
    frame.view.is_committing = True
    frame.redraw()


async def tick(frame: Frame, changes: Changes, whole_file: bool) -> None:
    hunks = _chosen(frame, changes, whole_file)
    _mark(frame, changes, hunks, ticked=not all(hunk.ticked for hunk in hunks))


async def _count_all(changes: Changes) -> None:
    while await changes.count_some():
        pass


async def tick_all(frame: Frame, changes: Changes, only_seen: bool) -> None:
    await _count_all(changes)
    hunks = changes.all_hunks()
    wanted = [hunk for hunk in hunks if hunk.seen] if only_seen else [] if all(h.ticked for h in hunks) else hunks
    _mark(frame, changes, hunks, ticked=False)
    _mark(frame, changes, wanted, ticked=True)


async def commit(frame: Frame, changes: Changes) -> None:
    await _count_all(changes)
    bench, chosen = frame.bench, changes.ticked()
    if not chosen:
        raise HarnessError("Nothing is ticked. x ticks a hunk, X a file, and A all of them.")
    about = f"{count(sum(map(len, chosen.values())), 'hunk')} in {some(list(chosen), 8)}"
    if left := [
        path for path in changes.rows if not all(hunk.ticked for hunk in changes.hunks(path)) or path not in chosen
    ]:
        about += f"\nLeft uncommitted, in whole or in part: {some(left, 5)}"
    saved = await bench.call(requests.ReadCommitMessage())
    dialog = NoteDialog(
        f"Commit {count(len(chosen), 'file')} to {bench.status.branch}",
        prose(about, "muted"),
        saved,
        "commit",
        save=lambda text: bench.app.start(bench.call(requests.SaveCommitMessage(text))),
    )
    async with dialog.drafting(lambda: bench.call(requests.DraftMessage(chosen))):
        message = await frame.ask(dialog)
    if message is not None:
        if await bench.call(requests.Commit(chosen, message)):
            bench.approvals.lend_terminal()
        frame.finish(None)
        bench.go_to("message")
