"""Scrolls a sheet by arrows, vi keys and the mouse, with or without a cursor."""

from collections.abc import Iterable

from textual import events
from textual.binding import Binding, BindingType

from harness_tui.protocol.data import Comment
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.highlight import Source
from harness_tui.ui.render.sheets import Sheet
from harness_tui.ui.widgets.painted import Painted

FAR = 1 << 40
MOVES: list[BindingType] = [
    Binding("up,k", "move(-1)", priority=True),
    Binding("down,j", "move(1)", priority=True),
    Binding("pageup,ctrl+u", "page(-1)", priority=True),
    Binding("pagedown,ctrl+d", "page(1)", priority=True),
    Binding("home,g", f"move({-FAR})", priority=True),
    Binding("end,G", f"move({FAR})", priority=True),
    Binding("left,h", "sideways(-1)", priority=True),
    Binding("right,l", "sideways(1)", priority=True),
    Binding("question_mark", "screen.do('help')", priority=True),
]
_SCROLL = {"up": -1, "down": 1, "j": 1, "k": -1, "home": -FAR, "g": -FAR, "end": FAR, "G": FAR}
_PAGE = {"pageup": -1, "pagedown": 1, "space": 1, "b": -1, "ctrl+u": -1, "ctrl+d": 1}
_STOP = {"left_square_bracket": -1, "right_square_bracket": 1}
SCROLL_KEYS = {*_SCROLL, *_PAGE, *_STOP}


class Pager(Painted):
    has_cursor = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.sheet = Sheet()
        self.top = self.cursor = 0
        self.anchor_row: int | None = None  # Where a selection began.
        self._laid_out = 0

    def show(self, sheet: Sheet, keep_place: bool = False) -> None:
        self.sheet, self._laid_out = sheet, 0
        if not keep_place:
            self.top = self.cursor = 0
        self.lay_out(self.size.width or 80)
        self.redraw()

    def lay_out(self, width: int) -> None:
        if width != self._laid_out:
            self.sheet.lay_out(width)
            self._laid_out = width

    def sources(self) -> Iterable[Source]:
        return self.sheet.sources

    @property
    def below(self) -> int:
        return max(self.sheet.height - self.top - self.size.height, 0)

    @property
    def comment(self) -> Comment | None:
        return self.sheet.comment_at(self.cursor)

    def is_selected(self, y: int) -> bool:
        anchor = self.anchor_row
        return anchor is not None and min(anchor, self.cursor) <= y <= max(anchor, self.cursor)

    def toggle_selection(self) -> None:
        self.anchor_row = self.cursor if self.anchor_row is None else None
        self.redraw()

    def take_rows(self) -> tuple[int, int]:
        """The first and last of the selection, which ends, or else the cursor's."""
        first, last = sorted((self.cursor, self.cursor if self.anchor_row is None else self.anchor_row))
        self.anchor_row = None
        self.redraw()
        return first, last

    def frame(self, width: int, height: int) -> list[Line]:
        self.lay_out(width)
        self.cursor = max(min(self.cursor, self.sheet.height - 1), 0)
        self.top = max(min(self.top, self.sheet.height - height), 0)
        rows = []
        for y in range(self.top, min(self.top + height, self.sheet.height)):
            row = self.sheet.row(y)
            if self.is_selected(y) or (self.has_cursor and y == self.cursor and self.has_focus):
                row = self.highlighted(row, width)
            rows.append(row)
        self.framed()
        return rows

    def highlighted(self, row: Line, width: int) -> Line:
        return [(text, f"{role}+cursor") for text, role in cells.padded(row, width)]

    def framed(self) -> None:
        """Called after each frame, when the position is settled."""

    def go_to(self, row: int, centre: bool = False) -> None:
        height = self.size.height or 20
        self.cursor = row = max(min(row, self.sheet.height - 1), 0)
        if centre and not self.top <= row < self.top + height * 2 // 3:
            self.top = max(row - height // 3, 0)
        self.top = min(max(self.top, row - height + 1), row)
        self.redraw()

    def scroll_rows(self, rows: int) -> None:
        self.top = max(min(self.top + rows, self.sheet.height - self.size.height), 0)
        self.cursor = min(max(self.cursor, self.top), self.top + max(self.size.height - 1, 0))
        self.redraw()

    def scroll_by_key(self, key: str) -> bool:
        """For a pager in a dialog, which takes the keys itself. Returns whether the key scrolls."""
        for table, move in ((_SCROLL, self.action_move), (_PAGE, self.action_page), (_STOP, self.action_stop)):
            if key in table:
                move(table[key])
        return key in SCROLL_KEYS

    def action_move(self, rows: int) -> None:
        if self.has_cursor:
            self.go_to(self.cursor + rows)
        else:
            self.scroll_rows(rows)

    def action_page(self, pages: int) -> None:
        rows = pages * max(self.size.height - 2, 1)
        cursor = self.cursor + rows
        self.scroll_rows(rows)
        if self.has_cursor:
            self.go_to(cursor)

    def action_stop(self, direction: int) -> bool:
        here = self.cursor if self.has_cursor else self.top
        ahead = [row for row in self.sheet.stops[::direction] if (row - here) * direction > 0]
        if ahead and self.has_cursor:
            self.go_to(ahead[0], centre=True)
        elif ahead:
            self.scroll_rows(ahead[0] - here)
        return bool(ahead)

    def action_sideways(self, direction: int) -> None:
        self.sheet.shift = min(max(self.sheet.shift + 12 * direction, 0), cells.MAX_COLUMNS)
        self.redraw()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.scroll_rows(3)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.scroll_rows(-3)

    def row_under(self, event: events.MouseEvent) -> int | None:
        offset = event.get_content_offset(self)
        return self.top + offset.y if offset is not None and self.top + offset.y < self.sheet.height else None
