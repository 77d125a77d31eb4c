"""Shows one file of a review, with a heading over each hunk and the comments under their lines."""

from collections.abc import Iterable, Iterator, Sequence

from harness_tui.protocol.data import Comment, FileDiff, Hunk
from harness_tui.text import count
from harness_tui.ui.render import annotated, cells
from harness_tui.ui.render.annotated import Annotated, Insert
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.diff import Diff, sides_of
from harness_tui.ui.render.highlight import Source
from harness_tui.ui.render.sheets import Sheet, prose
from harness_tui.ui.review.file_list import box
from harness_tui.ui.widgets.pager import Pager

_CONTEXT = 3
_SPLIT_WIDTH = 130
_READY = 4
_MAX_AHEAD = 3000


def _blame(hunk: Hunk, room: int) -> str:
    if not hunk.blame:
        return "not by the agent in this session"
    latest, others = hunk.blame[0], [count(len(hunk.blame) - 1, "other call")] if hunk.blame[1:] else []
    others += ["someone else"] if hunk.is_mixed else []
    message = latest.message if len(latest.message) <= room else f"{latest.message[:room]}…"
    call = ("" if latest.is_sure else "maybe your own edit, during ") + latest.call.partition("\n")[0]
    parts = f"“{message}”", f"with {' and '.join(others)}" if others else "", call
    return " · ".join(filter(None, parts))


class HunkView(Pager):
    has_cursor = True

    def __init__(self) -> None:
        super().__init__()
        self.diff: FileDiff | None = None
        self.hunks: Sequence[Hunk] = ()
        self.is_committing = self.is_whole = False
        self.split: bool | None = None  # Until it is chosen, the width decides.
        self._comments: Sequence[Comment] = ()
        self._inner = Sheet()
        self._sides: dict[str, tuple[FileDiff, list[Source]]] = {}  # Of the latest few files.
        self._next: list[Source] = []
        self._made_for: object = None

    def say(self, text: str) -> None:
        self.diff, self.hunks, self.anchor_row = None, (), None
        self.show(prose(f"\n{text}", "muted"))

    @property
    def is_split(self) -> bool:
        wanted = self.size.width >= _SPLIT_WIDTH if self.split is None else self.split
        return wanted and self.diff is not None and self.diff.mark == "M"

    def load(self, diff: FileDiff, hunks: Sequence[Hunk], comments: Sequence[Comment]) -> None:
        """The same file keeps its place."""
        old, is_same = self.sheet, self.diff is not None and self.diff.path == diff.path
        line, offset = old.line_at(self.cursor), self.cursor - self.top
        self.diff, self.hunks, self._comments, self.anchor_row = diff, hunks, comments, None
        commented = {line for c in comments for line in range(c.first - _CONTEXT, c.last + _CONTEXT + 1)}
        look = diff, self.is_split, self.is_whole, commented
        if not (is_reused := is_same and look == self._made_for):
            self._inner = Diff(
                diff, self.is_split, None if self.is_whole else _CONTEXT, commented, self._sides_of(diff)
            )
        self._made_for = look
        self.show(Annotated(self._inner, self._inserts), keep_place=is_same)
        if not is_same:
            self.go_to_hunk(next((index for index, hunk in enumerate(hunks) if not hunk.seen), 0))
        elif not is_reused:
            self.cursor = self.sheet.row_of(line)
            self.top = max(self.cursor - offset, 0)
            self.go_to(self.cursor)

    def _sides_of(self, diff: FileDiff) -> list[Source]:
        if diff.path not in self._sides or self._sides[diff.path][0] != diff:
            self._sides = dict(list(self._sides.items())[-_READY:]) | {diff.path: (diff, sides_of(diff))}
        return self._sides[diff.path][1]

    def prepare(self, diff: FileDiff) -> None:
        """Has the next file lexed while this one is being read."""
        self._next = self._sides_of(diff)
        for source, line in zip(self._next, diff.edits[:_READY][-1][::2] if diff.edits else (), strict=False):
            source.want(min(line, _MAX_AHEAD))
        self.redraw()

    def sources(self) -> Iterable[Source]:
        return (*super().sources(), *self._next)

    def _inserts(self, width: int) -> Iterator[Insert]:
        assert self.diff
        inner, edits, done = self._inner, self.diff.edits, 0
        yield from annotated.for_comments(self._comments, inner, width)
        for number, hunk in enumerate(self.hunks, 1):
            start = edits[hunk.first][2] if edits else 0
            # Of the lines between two hunks, the first half stays with the earlier one.
            line = max(start - _CONTEXT, (done + start) // 2 if number > 1 else 0)
            done = edits[hunk.end - 1][3] if edits else 0
            yield Insert(inner.row_of(line) if line else 0, self._heading(number, hunk, width), hunk)

    def _heading(self, number: int, hunk: Hunk, width: int) -> list[Line]:
        assert self.diff
        who = _blame(hunk, width // 3)
        mark = box([hunk], self.is_committing)
        line = [mark if mark[0].strip() else ("○ ", "muted"), (f"{number}/{len(self.hunks)} ", "bold"), (who, "muted")]
        note = cells.paragraphs(self.diff.note, "warning", width) if self.diff.note and number == 1 else []
        return [cells.under(cells.padded(cells.fitted(line, width), width), "resting"), *note]

    def is_selected(self, y: int) -> bool:
        return self.diff is not None and (y == self.cursor or super().is_selected(y))

    def highlighted(self, row: Line, width: int) -> Line:
        """The cursor takes only the margin, and leaves the line its colour."""
        if self.anchor_row is not None or not row:
            return super().highlighted(row, width)
        margin = len(row[0][0]) if row[0][0].strip() else min(len(row[0][0]), 3)  # An empty side is one long blank.
        return [(row[0][0][:margin], "heading+match"), *cells.piece(row, margin, 1 << 60)]

    def _tops(self, kind: type) -> list[int]:
        sheet = self.sheet
        pairs = zip(sheet.tops, sheet.inserts, strict=True) if isinstance(sheet, Annotated) else ()
        return [top for top, insert in pairs if isinstance(insert.about, kind)]

    @property
    def hunk_index(self) -> int:
        return max(sum(top <= self.cursor for top in self._tops(Hunk)) - 1, 0)

    @property
    def hunk(self) -> Hunk | None:
        return self.hunks[self.hunk_index] if self.hunks else None

    def go_to_hunk(self, index: int) -> None:
        """Goes to the hunk's first new line, with as much of the hunk on screen as fits."""
        if not (tops := self._tops(Hunk)):
            return
        index %= len(tops)
        top, end = [*tops, self.sheet.height][index : index + 2]
        if top < self.top or end > self.top + (self.size.height or 20):
            self.top = top
        edit = self.diff.edits[self.hunks[index].first] if self.diff and self.diff.edits else None
        row = next((stop for stop in self.sheet.stops if top <= stop < end), top)
        if edit and edit[2] < edit[3] and isinstance(self.sheet, Annotated):
            first_new = self.sheet.outer_row(self._inner.row_after(edit[2], False) - 1)
            row = first_new if first_new < self.top + (self.size.height or 20) else row
        self.go_to(row)

    def go_to_comment(self, direction: int, from_edge: bool = False) -> bool:
        ahead = [top for top in self._tops(Comment)[::direction] if from_edge or (top - self.cursor) * direction > 0]
        if ahead:
            self.go_to(ahead[0], centre=True)
        return bool(ahead)
