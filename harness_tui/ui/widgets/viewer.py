"""Shows one file, or its diff."""

import itertools
import re
import time
from functools import partial

from msgspec.structs import replace
from textual import events
from textual.message import Message

from harness_tui.protocol.data import Comment, Page
from harness_tui.ui.actions import bindings
from harness_tui.ui.render import annotated, cells, diff
from harness_tui.ui.render.highlight import Source
from harness_tui.ui.render.sheets import Code, Sheet, prose
from harness_tui.ui.widgets.pager import MOVES, Pager
from harness_tui.ui.widgets.painted import set_titles

VIEWS = ("Before │ After", "unified", "plain")
READING_SECONDS = 20
_SPLIT_WIDTH = 96


class Viewer(Pager, can_focus=True):
    BINDINGS = [*MOVES, *bindings("viewer")]
    has_cursor = True

    class Filled(Message):
        """The viewer has opened its first file, or has been closed."""

    def __init__(self) -> None:
        super().__init__(id="viewer")
        self.comments: list[Comment] = []
        self.path = ""
        self.page = Page()
        self.source = Source("", "")
        self.view: str | None = None  # Until one is chosen, the width decides.
        self.found: re.Pattern[str] | None = None
        self.touched = -float(READING_SECONDS)
        self._shown_view = ""

    def close(self) -> None:
        self.path, self.page, self.comments = "", Page(), []
        self.show(Sheet())
        self.post_message(self.Filled())

    def show_comments(self, comments: list[Comment]) -> None:
        if comments != self.comments:
            anchor, self.comments = self.anchor_row, comments
            self._rebuild(self.size.width or 80, keep_place=True)
            self.anchor_row = anchor
            self.redraw()

    @property
    def is_being_read(self) -> bool:
        return bool(self.path) and (self.has_focus or time.monotonic() - self.touched < READING_SECONDS)

    def _view_for(self, width: int) -> str:
        changes = self.page.diff
        if not changes or not changes.edits:
            return "plain"
        return self.view or VIEWS[0 if width >= _SPLIT_WIDTH and changes.mark == "M" else 1]

    def load(self, path: str, page: Page, line: int | None = None, to_change: bool = False) -> None:
        """The same file keeps its place, unless it is told where to go."""
        same, old = path == self.path, self.page
        self.page, self.comments = page, self.comments if same else []
        if not self.path:
            self.post_message(self.Filled())
        if not (same and replace(page, stamp=old.stamp) == old):
            if not same or page.text != old.text:
                self.source = Source(page.text, path)
            self.path = path
            self._rebuild(self.size.width or 80, keep_place=same)
        if line is not None:
            self.go_to(self.sheet.row_of(line), centre=True)
        elif page.diff and self.sheet.stops and (to_change or not same):
            known = {(a, b, d - c) for a, b, c, d in old.diff.edits} if same and old.diff else set()
            fresh = next((c for a, b, c, d in page.diff.edits if (a, b, d - c) not in known), page.diff.edits[0][2])
            row = self.sheet.row_of(fresh)
            self.go_to(max((stop for stop in self.sheet.stops if stop <= row + 1), default=row), centre=True)
        self.redraw()

    def _rebuild(self, width: int, keep_place: bool) -> None:
        line, offset, shift = self.sheet.line_at(self.cursor), self.cursor - self.top, self.sheet.shift
        self._shown_view, page = self._view_for(width), self.page
        sheet: Sheet = Code(self.source)
        if page.diff and self._shown_view != "plain":
            sheet = diff.Diff(page.diff, side_by_side=self._shown_view == VIEWS[0])
        elif not page.text:
            sheet = prose(f"\n{page.note or 'This file is empty.'}", "muted", [(" ", "text")])
        if self.comments:
            sheet = annotated.Annotated(sheet, partial(annotated.for_comments, self.comments, sheet))
        sheet.found, sheet.shift = self.found, shift if keep_place else 0
        sheet.lay_out(width)
        self.sheet, self._laid_out = sheet, width
        self.cursor = sheet.row_of(line) if keep_place else 0
        self.top = max(self.cursor - offset, 0) if keep_place else 0
        self.anchor_row = None

    def lay_out(self, width: int) -> None:
        if self.path and width != self._laid_out:
            self._rebuild(width, keep_place=True)
        super().lay_out(width)

    def cycle(self) -> None:
        self.view = VIEWS[(VIEWS.index(self._shown_view) + 1) % len(VIEWS)]
        self._rebuild(self.size.width or 80, keep_place=True)
        self.redraw()

    def framed(self) -> None:
        changes = self.page.diff
        counts = cells.plain(diff.counts(changes)) if changes else ""
        note = changes.note if changes else self.page.note if self.page.text else ""
        place = f"{self.sheet.line_at(self.cursor) + 1:,}" if self.has_focus and self.page.text else ""
        view, loading = self._shown_view if counts else "", "loading" if self.page.more else ""
        subtitle = view, note, loading, place and f"line {place}"
        room = max(self.size.width - len(counts) - 8, 8)
        path = self.path if len(self.path) <= room else f"…{self.path[-room:]}"
        set_titles(self, " · ".join(filter(None, (path or "Viewer", counts))), " · ".join(filter(None, subtitle)))

    def take_selection(self) -> range:
        """The selected lines of the file, or the cursor's."""
        first, last = self.take_rows()
        return range(self.sheet.line_at(first), min(self.sheet.line_at(last) + 1, len(self.source.lines)))

    def find(self, direction: int, include_cursor: bool = False) -> bool:
        self.sheet.found, lines = self.found, self.source.lines
        start = self.sheet.line_at(self.cursor) + (0 if include_cursor else direction)
        order = (
            itertools.chain(range(start, len(lines)), range(start))
            if direction > 0
            else itertools.chain(range(start, -1, -1), range(len(lines) - 1, start, -1))
        )
        for index in order:
            if self.found and index < len(lines) and (match := self.found.search(lines[index])):
                self.sheet.shift = 0 if match.end() < self.size.width - 8 else max(match.start() - 20, 0)
                self.go_to(self.sheet.row_of(index), centre=True)
                return True
        self.redraw()
        return False

    def scroll_rows(self, rows: int) -> None:
        self.touched = time.monotonic()
        super().scroll_rows(rows)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if (row := self.row_under(event)) is not None:
            self.anchor_row = None
            self.go_to(row)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button == 1 and (row := self.row_under(event)) is not None and row != self.cursor:
            self.anchor_row = self.cursor if self.anchor_row is None else self.anchor_row
            self.go_to(row)
