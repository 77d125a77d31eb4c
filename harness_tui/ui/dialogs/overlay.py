"""A modal screen that dims the one below it. Textual's own dimming takes most of a dialog's time, at every frame."""

from functools import lru_cache
from typing import TypeVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.color import Color
from textual.geometry import Region
from textual.screen import ModalScreen
from textual.strip import Strip

from harness_tui.ui.timer import after

T = TypeVar("T")
_DIM_SECONDS = 0.06


@lru_cache(maxsize=1024)
def _dimmed(style: Style | None, tint: Color) -> Style:
    style = style.clear_meta_and_links() if style else Style()
    if tint.a == 0 or tint.ansi is not None:
        return style
    ink, paper = (old and (Color.from_rich_color(old) + tint).rich_color for old in (style.color, style.bgcolor))
    return style + Style.from_color(ink, paper)


@lru_cache(maxsize=256)
def _dimmed_row(segments: tuple[Segment, ...], width: int, tint: Color) -> Strip:
    row = Strip([Segment(text, _dimmed(style, tint)) for text, style, _ in segments])
    return row.adjust_cell_length(width).simplify()


class DimmedModal(ModalScreen[T]):
    """The dialog goes to the terminal first, and the dimmed rest, which is most of the bytes, a moment later."""

    _dims = False
    _theme = ""  # The theme that this screen was last styled for.
    _rows: list[Strip] = []

    def mount_unseen(self) -> None:
        """Does ahead of time what is slowest in pushing a screen."""
        self.app._get_screen(self)

    def on_mount(self) -> None:
        self._theme = self.app.theme

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles, self._theme = self._theme != self.app.theme, self.app.theme
        if not self._dims:
            after(self, _DIM_SECONDS, self._dim)

    def _dim(self) -> None:
        self._dims = True
        self.refresh()

    def _compositor_refresh(self) -> None:
        if not self._dims and self._compositor._dirty_regions:
            self._compositor._dirty_regions = {child.region for child in self.children if child.region}
        super()._compositor_refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        if not self._dims:
            return [Strip.blank(crop.width)] * crop.height
        if self._dirty_regions or not self._rows:
            self._dirty_regions.clear()
            stack, (width, height) = self.app.screen_stack, self.outer_size
            below = stack[stack.index(self) - 1]._compositor.render_strips() if self in stack else []
            below += [Strip([])] * (height - len(below))
            self._rows = [_dimmed_row(tuple(row), width, self.styles.background) for row in below]
        return [row.crop(crop.x, crop.right) for row in self._rows[crop.y : crop.bottom]]
