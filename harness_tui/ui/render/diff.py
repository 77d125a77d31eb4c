"""The one diff renderer, for the viewer, approvals and the review screen."""

import bisect
import difflib
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from harness_tui.protocol.data import FileDiff
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.highlight import Source
from harness_tui.ui.render.sheets import Sheet, Span

_WORD = re.compile(r"\w+|\s+|.")
OLD, NEW = 0, 1


def counts(diff: FileDiff) -> Line:
    return [(f"+{diff.added}", "success"), (f" −{diff.removed}", "error")] if diff.added or diff.removed else []


def heading(diff: FileDiff) -> Line:
    mark = ("! ", "alarm") if diff.conflict else (f"{diff.mark} ", diff.mark)
    note = [(f" ({diff.note})", "warning" if diff.conflict or diff.not_in_git else "muted")] if diff.note else []
    return [mark, (f"{diff.path}  " if counts(diff) else diff.path, "text"), *counts(diff), *note]


def changed_words(line: str, other: str) -> list[tuple[int, int]]:
    """Nothing for lines that are too unlike, where marking words would only be noise."""
    if len(line) + len(other) > 1000:
        return []
    words = _WORD.findall(line)
    matcher = difflib.SequenceMatcher(None, words, _WORD.findall(other), autojunk=False)
    starts = list(itertools.accumulate(map(len, words), initial=0))
    spans = [(starts[a], starts[b]) for tag, a, b, _, _ in matcher.get_opcodes() if tag != "equal" and a < b]
    return spans if matcher.ratio() > 0.5 else []


def sides_of(diff: FileDiff) -> list[Source]:
    return [Source(diff.before, diff.path), Source(diff.after, diff.path)]


class _Row(NamedTuple):
    lines: tuple[int | None, int | None]  # None on both sides is a gap.
    changed: bool
    side: int = NEW  # Which side a unified row shows.
    part: int = 0  # Which piece of a wrapped line.


class Diff(Sheet):
    def __init__(
        self,
        diff: FileDiff,
        side_by_side: bool = False,
        context: int | None = None,
        also: Collection[int] = (),
        sides: Sequence[Source] = (),
    ) -> None:
        """`also` are lines of the new side to show, however far from a change. `sides` may be lexed already."""
        self._also = also
        self.diff = diff
        self.sources = sides or sides_of(diff)
        self._split = side_by_side
        self._context = context
        self._digits = len(str(max(len(source.lines) for source in self.sources)))
        self.width = -1

    def _pairs(self) -> Iterator[_Row]:
        old = new = 0
        ends = len(self.sources[OLD].lines), len(self.sources[NEW].lines)
        for index, (a, b, c, d) in enumerate([*self.diff.edits, (ends[OLD], ends[OLD], ends[NEW], ends[NEW])]):
            same, context = a - old, self._context
            head, tail = same, 0
            if context is not None:
                head, tail = context if index else 0, context if index < len(self.diff.edits) else 0
            wanted = {*range(min(head, same)), *range(max(same - tail, 0), same)}
            wanted.update(line - new for line in self._also if 0 <= line - new < same)
            last = -1 if index else None
            for offset in sorted(wanted):
                if last is not None and offset > last + 1:
                    yield _Row((None, None), False)
                yield _Row((old + offset, new + offset), False)
                last = offset
            pairs = list(itertools.zip_longest(range(a, b), range(c, d)))
            if self._split:
                yield from (_Row(pair, True) for pair in pairs)
            else:
                yield from (_Row(pair, True, side) for side in (OLD, NEW) for pair in pairs if pair[side] is not None)
            old, new = b, d

    def _breaks(self, side: int, index: int | None) -> list[int]:
        text = "" if index is None else self.sources[side].lines[index]
        if len(text) < self._room and text.isascii() and text.isprintable():
            return [0]
        if len(text) > cells.MAX_COLUMNS and index is not None:
            text = cells.plain(self.sources[side].line(index))
        return cells.breaks(cells.plain(cells.shown([(text, "text")])), self._room - 1, at_words=True)

    def lay_out(self, width: int) -> None:
        if width == self.width:
            return
        self.width = width
        self._column = (width - 1) // 2 if self._split else width
        self._room = max(self._column - self._digits - 3, 2)
        self._rows: list[_Row] = []
        self._lines: list[int] = []
        stops, line = [], 0
        for row in self._pairs():
            if row.changed and not (self._rows and self._rows[-1].changed):
                stops.append(len(self._rows))
            parts = max(
                len(self._breaks(side, row.lines[side])) for side in ((OLD, NEW) if self._split else (row.side,))
            )
            if (shows := row.lines[NEW]) is not None and row.side == NEW:
                line = shows
            self._rows += [row] + [row._replace(part=part) for part in range(1, parts)]
            self._lines += [line] * parts
        self.stops, self.height = stops, len(self._rows)

    def line_at(self, y: int) -> int:
        return self._lines[min(y, self.height - 1)] if self.height else 0

    def row_of(self, line: int) -> int:
        return min(bisect.bisect_left(self._lines, line), max(self.height - 1, 0))

    def row_after(self, line: int, is_removed: bool) -> int:
        start, end = bisect.bisect_left(self._lines, line), bisect.bisect_right(self._lines, line)
        own = [y for y in range(start, end) if self._rows[y].side == NEW and self._rows[y].lines[NEW] == line]
        return own[-1] + 1 if own and not is_removed else end

    def span(self, first: int, last: int) -> Span:
        rows = self._rows[first : last + 1]
        new = [line for row in rows if row.side == NEW and (line := row.lines[NEW]) is not None]
        if new:
            return Span(new[0], new[-1], self.sources[NEW].lines[new[0] : new[-1] + 1])
        old = dict.fromkeys(line for row in rows if (line := row.lines[OLD]) is not None)
        return Span(self.line_at(last), self.line_at(last), [self.sources[OLD].lines[line] for line in old], bool(old))

    def row(self, y: int) -> Line:
        row = self._rows[y]
        if row.lines == (None, None):
            return [(" " * self._digits + "⋯", "muted")]
        if self._split:
            return [*self._half(row, OLD), ("│", "muted"), *self._half(row, NEW)]
        return self._half(row, row.side)

    def _half(self, row: _Row, side: int) -> Line:
        index, other = row.lines[side], row.lines[1 - side]
        if index is None:
            return cells.padded([], self._column)
        kind, sign, ink = (("removed", "-", "error"), ("added", "+", "success"))[side]
        line = self.with_matches(self.sources[side].line(index))
        if row.changed and other is not None:
            words = changed_words(self.sources[side].lines[index], self.sources[1 - side].lines[other])
            line = cells.marked(line, words, f"{kind} word")
        starts = [*self._breaks(side, index), 1 << 60, 1 << 60]
        part = min(row.part, len(starts) - 2)
        number = f"{'' if row.part else index + 1:>{self._digits + 1}}"
        body = cells.piece(cells.shown(line), starts[part], starts[part + 1])
        half = cells.padded([(number, "muted"), (f"{sign if row.changed else ' '} ", ink), *body], self._column)
        return cells.under(half, kind) if row.changed else half
