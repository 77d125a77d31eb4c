"""Writes, changes and sends comments, for the review and for the viewer."""

import os
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.protocol.data import Comment
from harness_tui.text import count
from harness_tui.ui.dialogs.dialog import Dialog
from harness_tui.ui.dialogs.note import NoteDialog
from harness_tui.ui.render import cells
from harness_tui.ui.render.sheets import Rows
from harness_tui.ui.widgets.pager import Pager
from harness_tui.ui.workbench import Workbench

Show = Callable[[Dialog[str]], Awaitable[str | None]]


def at_cursor(pager: Pager, path: str) -> Comment:
    """The comment at the cursor, or else a new comment on its line. A selection always gets a new comment."""
    if pager.anchor_row is None and (found := pager.comment):
        return found
    span = pager.sheet.span(*pager.take_rows())
    return Comment(os.urandom(6).hex(), path, span.first, span.last, "", tuple(span.lines[:200]), span.is_removed)


async def write(bench: Workbench, show: Show, comment: Comment, file_text: str) -> None:
    """Esc saves what was typed too. A comment without text is dropped, and a finding that is changed is kept."""

    def saving(text: str) -> Awaitable[None]:
        if not text.strip():
            return bench.call(requests.DropComment(comment.id))
        return bench.call(requests.SaveComment(replace(comment, text=text.strip(), is_finding=False), file_text))

    quote = Rows(lambda width: [cells.fitted([("│ ", "muted"), (line, "text")], width) for line in comment.quote])
    dialog = NoteDialog(
        f"Comment on {comment.place}", quote, comment.text, "save", save=lambda text: bench.app.start(saving(text))
    )
    if (text := await show(dialog)) is not None:
        await saving(text)


async def send(bench: Workbench, show: Show, remark: str = "") -> bool:
    """False if the person backs out."""
    found = await bench.call(requests.ListComments())
    kept = [comment for comment in found if not comment.is_finding]
    if not kept:
        advice = "Keep a finding with y first." if found else "Press c on a line, in the review or the viewer."
        raise HarnessError(f"There is no comment to send. {advice}")
    rows = [[(f"{comment.place}  ", "accent"), (" ".join(comment.text.split()), "text")] for comment in kept]
    if len(found) > len(kept):
        rows.append([(f"Not sent, since you have not kept them: {count(len(found) - len(kept), 'finding')}", "muted")])
    about = Rows(lambda width: [cells.fitted(row, width) for row in rows])
    dialog = NoteDialog(f"Send {count(len(kept), 'comment')}", about, remark, "send", "Anything to add?")
    if (text := await show(dialog)) is None:
        return False
    bench.mode.settle()
    await bench.call(requests.SendComments(text))
    return True
