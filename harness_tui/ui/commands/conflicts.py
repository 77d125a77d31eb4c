"""Resolving a landing's conflicts, one overlap at a time."""

import posixpath
import re
from collections.abc import Sequence

from harness_tui.errors import HarnessError
from harness_tui.host.connection import Connection
from harness_tui.protocol import requests
from harness_tui.protocol.data import Conflict, Overlap
from harness_tui.ui.commands.editor import edit_bytes
from harness_tui.ui.dialogs.dialog import KeyDialog, WideKeyDialog
from harness_tui.ui.render import cells
from harness_tui.ui.render.sheets import Rows, Sheet, Stack, prose
from harness_tui.ui.workbench import Workbench

_SIDES = [("m", "take mine"), ("t", "take the task's")]
_MARK = re.compile(r"^(<{7}|\|{7}|>{7}) ", re.MULTILINE)


def _lines(text: str, role: str) -> Sheet:
    return prose(text.rstrip("\r\n").replace("\r\n", "\n"), role, at_words=False) if text else Sheet()


def _sheet(overlap: Overlap) -> Sheet:
    def rule(title: str) -> Sheet:
        return Rows(lambda width: [cells.piece([("── ", "muted"), (title, "bold"), ("─" * width, "muted")], 0, width)])

    parts = [_lines(overlap.above, "muted")]
    sides = (
        ("Mine", overlap.yours, "accent"),
        ("Before both", overlap.base, "text"),
        ("The task's", overlap.task, "success"),
    )
    for title, text, role in sides:
        parts += rule(f"{title} " if text else f"{title}: no lines "), _lines(text, role)
    return Stack([*parts, rule(""), _lines(overlap.below, "muted")])


def _ended(text: str, like: str) -> str:
    return text if not text or text.endswith(("\n", "\r")) else text + ("\r\n" if "\r\n" in like else "\n")


def _edited(bench: Workbench, path: str, overlap: Overlap) -> str:
    like = overlap.yours + overlap.task + overlap.above
    parts = "<<<<<<< mine", overlap.yours, "||||||| before both", overlap.base, "=======", overlap.task
    marked = "".join(_ended(part, like) for part in (*parts, ">>>>>>> the task's"))
    with edit_bytes(bench, posixpath.basename(path), marked.encode()) as data:
        if _MARK.search(text := data.decode(errors="replace")):
            raise HarnessError("Those lines still have the marks of a conflict.")
        return _ended(text, like) if overlap.below else text


async def _settle(bench: Workbench, heading: str, path: str, overlap: Overlap) -> str | None:
    keys = [*_SIDES, ("b", "both, mine first"), ("e", "edit")]
    while (key := await bench.show(WideKeyDialog(heading, _sheet(overlap), keys))) == "e":
        try:
            return _edited(bench, path, overlap)
        except HarnessError as error:
            bench.app.say(str(error), "error")
    both = _ended(overlap.yours, overlap.task) + overlap.task
    return {"m": overlap.yours, "t": overlap.task, "b": both}.get(key or "")


async def resolve(bench: Workbench, task: Connection, conflicts: Sequence[Conflict]) -> bool:
    """False if the person backs out. Each file is saved in the task as soon as its last overlap is settled."""
    done, total = 0, sum(len(conflict.overlaps) or 1 for conflict in conflicts)
    for conflict in conflicts:
        texts, key = [], None
        for overlap in conflict.overlaps:
            heading = f"Conflict {(done := done + 1)} of {total} · {conflict.path}:{overlap.line + 1}"
            if (text := await _settle(bench, heading, conflict.path, overlap)) is None:
                return False
            texts.append(text)
        if conflict.whole:
            heading = f"Conflict {(done := done + 1)} of {total} · {conflict.path}"
            if not (key := await bench.show(KeyDialog(heading, conflict.whole, _SIDES))):
                return False
        await task.call(requests.Resolve(conflict.path, conflict.stamp, tuple(texts), takes_yours=key == "m"))
    return True
