"""Draws the review's tabs and its list of files."""

from collections.abc import Sequence

from harness_tui.protocol.data import SCOPE_NAMES, Hunk, ReviewList
from harness_tui.text import count, some
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.sheets import Sheet
from harness_tui.ui.review.changes import FOLD, Changes

_TABS = {"new": "since last look", "turn": "this turn", "session": "session", "uncommitted": "uncommitted"}


def tabs(listed: ReviewList | None) -> Line:
    line: Line = []
    for number, name in enumerate(SCOPE_NAMES, 1):
        is_open = listed and listed.scope == name
        title = _TABS.get(name) or f"vs {listed.branch if listed and is_open else 'a branch'}"
        line += [(str(number), "heading"), (f" {title}", "bold+underline" if is_open else "muted"), ("  ", "text")]
    return line[:-1]


def box(hunks: Sequence[Hunk], is_committing: bool) -> tuple[str, str]:
    """Whether all, some or none of them are ticked, or kept."""
    marked = sum(hunk.ticked if is_committing else hunk.seen for hunk in hunks)
    index = 0 if not marked else 2 if marked == len(hunks) else 1
    return (("[ ] ", "[~] ", "[x] ")[index], "primary") if is_committing else (("  ", "◐ ", "✓ ")[index], "success")


def about_fold(changes: Changes) -> str:
    tops = dict.fromkeys("".join(row.path.partition("/")[:2]) for row in changes.folded)
    return f"{count(len(changes.folded), 'generated or ignored file')}: {some(list(tops))}"


class FileList(Sheet):
    def __init__(self, changes: Changes, is_committing: bool) -> None:
        self._changes = changes
        self._items = changes.items
        self._is_committing = is_committing
        self.height = len(self._items)

    def row(self, y: int) -> Line:
        changes, path = self._changes, self._items[y]
        if path == FOLD:
            hunks = changes.folded_hunks() if self._is_committing else []
            sign = ("▾ " if changes.is_unfolded else "▸ ", "muted")
            return cells.fitted([box(hunks, self._is_committing), sign, (about_fold(changes), "muted")], self.width)
        row, diff = changes.rows.get(path), changes.diff(path)
        right: Line = [(f"✎{notes} ", "accent")] if (notes := changes.commented[path]) else []
        if diff and (diff.added or diff.removed):
            right += [(f"+{diff.added}", "success"), (f" −{diff.removed}", "error")]
        left = [box(changes.hunks(path), self._is_committing), (f"{row.mark} ", row.mark) if row else ("  ", "text")]
        room = self.width - cells.width_of(left + right) - 2
        name = path if len(path) <= room + 1 else f"…{path[-max(room, 1) :]}"
        return cells.spread([*left, (name, "muted" if row and row.fold else "text")], right, self.width)
