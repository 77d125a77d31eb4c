"""The base of every widget that draws its own rows."""

import asyncio
from collections.abc import Iterable
from typing import Protocol, cast
from weakref import WeakKeyDictionary

from rich.style import Style
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from harness_tui.text import one_line
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.highlight import Source
from harness_tui.ui.theme import Palette

_titles: WeakKeyDictionary[Widget, tuple[str, str]] = WeakKeyDictionary()


class _Themed(Protocol):
    palette: Palette


class Painted(Widget):
    """Sends the terminal only the rows that differ from the last frame, which is what counts over SSH."""

    ALLOW_SELECT = False
    _frame: list[Line] | None = None
    _frame_size = (0, 0)
    _lexing = False
    _look: tuple[Palette, Style, dict[object, Strip]] | None = None  # A row that only moved is not built again.

    def frame(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def sources(self) -> Iterable[Source]:
        return ()

    def _compose_frame(self) -> list[Line]:
        self._frame_size = self.size
        self._frame = self.frame(*self.size) if self.size.area else []
        if not self._lexing and any(source.behind for source in self.sources()):
            self._lexing = True
            self.run_worker(self._catch_up())
        return self._frame

    async def _catch_up(self) -> None:
        try:
            while source := next((source for source in self.sources() if source.behind), None):
                if not source.has_lexer:
                    await asyncio.to_thread(source.load_lexer)
                source.advance()
                await asyncio.sleep(0.001)
        finally:
            self._lexing = False
        self.redraw()

    def redraw(self) -> None:
        old = self._frame
        if old is None or self._frame_size != self.size or not self.size.area:
            self._frame = None
            self.refresh()
            return
        new = self._compose_frame()
        for y in range(max(len(old), len(new))):
            if old[y : y + 1] != new[y : y + 1]:
                used = max(map(cells.width_of, (*old[y : y + 1], *new[y : y + 1])))
                self.refresh(Region(0, y, min(max(used, 1), self.size.width), 1))

    def render_line(self, y: int) -> Strip:
        frame = self._frame if self._frame is not None and self._frame_size == self.size else self._compose_frame()
        palette, width = cast(_Themed, self.app).palette, self._frame_size[0]
        if self._look is None or self._look[0] is not palette or len(self._look[2]) > 500:
            self._look = palette, self.rich_style, {}
        _, base, strips = self._look
        line = frame[y] if y < len(frame) else []
        if (key := (width, *line)) not in strips:
            strips[key] = cells.strip(line, width, palette, base)
        return strips[key]

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._look = None

    def on_focus(self) -> None:
        self.call_next(self.redraw)

    def on_blur(self) -> None:
        self.call_next(self.redraw)


class Label(Painted):
    """A few rows that are set from outside, and that take no room when there are none."""

    DEFAULT_CLASSES = "label"
    rows: list[Line] = []

    def show(self, rows: list[Line]) -> None:
        if len(rows) != len(self.rows):
            self.styles.height = len(rows)
        self.rows = rows
        self.redraw()

    def frame(self, width: int, height: int) -> list[Line]:
        return [cells.fitted(row, width) for row in self.rows]


def set_titles(widget: Widget, title: str, subtitle: str = "") -> None:
    """As plain text, and only on a change, since setting one repaints the whole pane."""
    if (title, subtitle) != _titles.get(widget):
        _titles[widget] = title, subtitle
        widget.border_title, widget.border_subtitle = Content(one_line(title)), Content(one_line(subtitle))
