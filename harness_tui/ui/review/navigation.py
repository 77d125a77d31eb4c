"""Moves through a review: by file, hunk, comment and scope."""

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.protocol.data import ScopeName
from harness_tui.ui.dialogs.picker import Option, Picker, among
from harness_tui.ui.review.changes import FOLD, Changes
from harness_tui.ui.review.frame import Frame


def _beyond(frame: Frame, changes: Changes, direction: int) -> list[str]:
    place = changes.items.index(frame.path) if frame.path in changes.items else 0
    return changes.items[place + 1 :] if direction > 0 else changes.items[:place][::-1]


async def to_file(frame: Frame, changes: Changes, direction: int) -> None:
    if ahead := _beyond(frame, changes, direction):
        await frame.go_to(ahead[0])


async def to_hunk(frame: Frame, changes: Changes, direction: int) -> None:
    view = frame.view
    if 0 <= view.hunk_index + direction < len(view.hunks):
        view.go_to_hunk(view.hunk_index + direction)
    elif ahead := _beyond(frame, changes, direction):
        await frame.go_to(ahead[0])
        view.go_to_hunk(0 if direction > 0 else -1)


async def to_unseen(frame: Frame, changes: Changes) -> None:
    view = frame.view
    if later := [index for index, hunk in enumerate(view.hunks) if index > view.hunk_index and not hunk.seen]:
        view.go_to_hunk(later[0])
        return
    for path in _beyond(frame, changes, 1):
        if path != FOLD and (path not in changes.counted or not all(hunk.seen for hunk in changes.hunks(path))):
            await frame.go_to(path)
            return


async def to_comment(frame: Frame, changes: Changes, direction: int) -> None:
    """Wraps around after the last comment."""
    if not changes.comments:
        raise HarnessError("There is no comment. c writes one.")
    if not frame.view.go_to_comment(direction):
        others = (*_beyond(frame, changes, direction), *changes.items[::direction])
        await frame.go_to(next(path for path in others if path in changes.commented))
        frame.view.go_to_comment(direction, from_edge=True)


async def to_finding(frame: Frame) -> None:
    """Goes to the next finding that has been neither kept nor dropped, if there is any."""
    changes = frame.changes
    if changes and any(comment.is_finding for comment in changes.comments):
        for _ in range(len(changes.comments) + 1):
            if (comment := frame.view.comment) and comment.is_finding:
                break
            await to_comment(frame, changes, 1)


async def find_file(frame: Frame, changes: Changes) -> None:
    options = [Option(path, path) for path in changes.items if path != FOLD]
    if picked := await frame.ask(Picker("Go to a file", among(options))):
        await frame.go_to(picked.value)


async def to_scope(frame: Frame, scope: ScopeName) -> None:
    """The branch's key, pressed again, chooses another branch. So does the first press, if there is no main one."""
    is_again = frame.changes is not None and frame.changes.listed.scope == scope
    if scope != "branch":
        await frame.open(scope)
        return
    if not is_again:
        try:
            await frame.open(scope)
            return
        except HarnessError:
            if not await frame.bench.call(requests.ListBranches()):
                raise
    names = await frame.bench.call(requests.ListBranches())
    picker = Picker("Compare with", among([Option(name, name) for name in names]), empty="There is no other branch.")
    if picked := await frame.ask(picker):
        await frame.open(scope, picked.value)


async def enter(frame: Frame, changes: Changes) -> None:
    """Opens the fold, or the file in the viewer."""
    if frame.path == FOLD:
        changes.is_unfolded = not changes.is_unfolded
        changes.arrange()
        frame.redraw()
        frame.count()
    elif frame.path:
        line = frame.view.sheet.line_at(frame.view.cursor)
        frame.finish(None)
        frame.bench.go_to("viewer")
        await frame.bench.browser.open(frame.path, line)
