"""Arranges the three panes for the terminal's width."""

from textual.containers import Horizontal
from textual.widget import Widget

from harness_tui.ui.drawing.cells import Line

ALL_THREE, WITH_DRAWER = 120, 90
NAMES = {"tree": "Files", "viewer": "Viewer", "chat": "Chat"}


class Panes(Horizontal):
    """Wide, all three; narrower, the tree is a drawer; narrow or zoomed, the one in use."""

    def __init__(self, *panes: Widget) -> None:
        super().__init__(*panes)
        self._panes = panes
        self.current = "chat"
        self.hidden: set[str] = set()
        self.zoomed = False

    @property
    def is_single(self) -> bool:
        return self.zoomed or self.app.size.width < WITH_DRAWER

    def fit(self) -> None:
        drawer = self.app.size.width < ALL_THREE
        for pane in self._panes:
            tucked = self.is_single or pane.id in self.hidden or (drawer and pane.id == "tree")
            shown = pane.id == self.current or not tucked
            if pane.display != shown:
                pane.display = shown
        self.set_class(self.is_single, "single")
        self.set_class(drawer and not self.is_single, "drawer")

    def tabs(self) -> Line:
        if not self.is_single:
            return []
        return [
            (f"[{title}]", "heading") if name == self.current else (f" {title} ", "muted")
            for name, title in NAMES.items()
        ]
