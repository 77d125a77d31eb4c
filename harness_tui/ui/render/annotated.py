"""A sheet with other rows set between its own: comments, and the headings of hunks."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from harness_tui.protocol.data import Comment, Hunk
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.sheets import Sheet, Span


class Insert(NamedTuple):
    before: int  # A row of the inner sheet.
    rows: list[Line]
    about: Comment | Hunk


def for_comments(comments: Iterable[Comment], sheet: Sheet, width: int) -> list[Insert]:
    found = []
    for comment in comments:
        role = "warning" if comment.is_finding else "accent"
        facts = ["the reviewer" if comment.is_finding else "you"]
        lines = f"lines {comment.first + 1}-" if comment.last > comment.first else "line "
        facts.append("on removed lines" if comment.on_removed else f"{lines}{comment.last + 1}")
        facts += ["changed since"] if comment.is_outdated else []
        bar = [("  ┃ ", role)]
        rows = [cells.fitted([*bar, (" · ".join(facts), f"{role}+bold")], width)]
        rows += [
            row for line in comment.text.split("\n") for row in cells.wrapped([(line, "text")], width, True, bar, bar)
        ]
        found.append(Insert(sheet.row_after(comment.last, comment.on_removed), rows, comment))
    return found


class Annotated(Sheet):
    def __init__(self, inner: Sheet, inserts: Callable[[int], Iterable[Insert]]) -> None:
        """`inserts` takes the width, and is called once the inner sheet is laid out."""
        self.inner, self.sources = inner, inner.sources
        self._make = inserts

    def lay_out(self, width: int) -> None:
        self.inner.lay_out(width)
        self.inserts: Sequence[Insert] = sorted(self._make(width), key=lambda insert: insert.before)
        self._added = list(itertools.accumulate((len(insert.rows) for insert in self.inserts), initial=0))
        self.tops = [insert.before + added for insert, added in zip(self.inserts, self._added, strict=False)]
        self.height, self.stops = self.inner.height + self._added[-1], list(map(self.outer_row, self.inner.stops))

    def outer_row(self, row: int) -> int:
        return row + self._added[bisect.bisect_right(self.inserts, row, key=lambda insert: insert.before)]

    def _place(self, y: int) -> tuple[Insert | None, int]:
        """An insert and a row in it, or a row of the inner sheet."""
        passed = bisect.bisect_right(self.tops, y)
        if passed and (offset := y - self.tops[passed - 1]) < len(self.inserts[passed - 1].rows):
            return self.inserts[passed - 1], offset
        return None, y - self._added[passed]

    def _inner_row(self, y: int) -> int:
        insert, row = self._place(y)
        return max(insert.before - isinstance(insert.about, Comment), 0) if insert else row

    def comment_at(self, y: int) -> Comment | None:
        insert = self._place(y)[0]
        return insert.about if insert and isinstance(insert.about, Comment) else None

    def row(self, y: int) -> Line:
        insert, row = self._place(y)
        self.inner.found, self.inner.shift = self.found, self.shift
        return insert.rows[row] if insert else self.inner.row(row)

    def line_at(self, y: int) -> int:
        return self.inner.line_at(self._inner_row(y))

    def row_of(self, line: int) -> int:
        return self.outer_row(self.inner.row_of(line))

    def span(self, first: int, last: int) -> Span:
        return self.inner.span(self._inner_row(first), self._inner_row(last))
