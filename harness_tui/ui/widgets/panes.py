"""Arranges the three panes for the terminal's width, and for the widths that the person has given them."""

from textual import events
from textual.containers import Horizontal
from textual.widget import Widget

from harness_tui.clients import screen_state
from harness_tui.ui.layout import ALL_THREE, LEAST, WITH_DRAWER, WITHOUT_VIEWER, chosen_width
from harness_tui.ui.render.cells import Line

NAMES = {"tree": "Files", "viewer": "Viewer", "chat": "Chat"}


class Panes(Horizontal):
    """Wide, all three; narrower, the tree is a drawer; narrow or zoomed, the one in use."""

    def __init__(self, tree: Widget, viewer: Widget, chat: Widget) -> None:
        super().__init__(tree, viewer, chat)
        self._panes = {"tree": tree, "viewer": viewer, "chat": chat}
        self.current = "chat"
        self.hidden: set[str] = set()
        self.zoomed = False
        self.has_file = False
        self._shares = screen_state.widths()  # Of the tree and the chat, in percent.
        self._dragged = ""

    @property
    def is_roomy(self) -> bool:
        """The viewer is empty or hidden, and takes no room."""
        return self.current != "viewer" and (not self.has_file or "viewer" in self.hidden)

    @property
    def is_single(self) -> bool:
        return self.zoomed or self.app.size.width < (WITHOUT_VIEWER if self.is_roomy else WITH_DRAWER)

    @property
    def has_drawer(self) -> bool:
        return self.app.size.width < ALL_THREE and not (self.is_single or self.is_roomy)

    def fit(self) -> None:
        tucked = self.hidden | ({"viewer"} if self.is_roomy else set()) | ({"tree"} if self.has_drawer else set())
        for name, pane in self._panes.items():
            shown = name == self.current or not (self.is_single or name in tucked)
            if pane.display != shown:
                pane.display = shown
        self.set_class(self.is_single, "single")
        self.set_class(self.has_drawer, "drawer")
        self.set_class(self.is_roomy and not self.is_single, "roomy")
        self._size_panes()

    def _size_panes(self) -> None:
        tree, viewer, chat = self._panes.values()
        applies = {"tree": not (self.is_single or self.has_drawer), "chat": viewer.display and not self.is_single}
        room = self.app.size.width
        for name, pane in (("tree", tree), ("chat", chat)):
            width = None
            if self._shares[name] and applies[name] and pane.display:
                others = sum(
                    LEAST[other] for other in ("viewer", "chat") if other != name and self._panes[other].display
                )
                width = chosen_width(name, self._shares[name], self.app.size.width, room - others)
            pane.styles.width = pane.styles.min_width = pane.styles.max_width = width
            if name == "tree" and applies["tree"] and tree.display:
                room -= width or 24

    def _resize(self, name: str, columns: int) -> None:
        self._shares[name] = 100 * max(columns, LEAST[name]) / self.app.size.width
        self._size_panes()

    def widen(self, columns: int) -> None:
        """The pane in use, at the cost of its neighbour."""
        tree, viewer, chat = self._panes.values()
        name = "chat" if self.current != "tree" and viewer.display and chat.display else "tree"
        if self.is_single or (name == "tree" and (self.has_drawer or not tree.display)):
            return
        self._resize(name, self._width(name) + (columns if name == self.current else -columns))
        screen_state.save_widths(self._shares)

    def _width(self, name: str) -> int:
        """As it was last set, which a key that is held down must not wait to see."""
        given = self._panes[name].styles.inline.width
        return int(given.value) if given else self._panes[name].outer_size.width

    def on_mouse_down(self, event: events.MouseDown) -> None:
        tree, viewer, chat = self._panes.values()
        edges = {"tree": tree.region.right if tree.display and not self.has_drawer else -9}
        edges["chat"] = chat.region.x if viewer.display else -9
        self._dragged = next((name for name, edge in edges.items() if edge - event.screen_x in (0, 1)), "")
        if self._dragged and not self.is_single:
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            is_tree = self._dragged == "tree"
            self._resize(self._dragged, event.screen_x + 1 if is_tree else self.app.size.width - event.screen_x)

    def on_mouse_up(self) -> None:
        if self.app.mouse_captured is self:
            self.release_mouse()
            screen_state.save_widths(self._shares)

    def tabs(self) -> Line:
        if not self.is_single:
            return []
        return [
            (f"[{title}]", "heading") if name == self.current else (f" {title} ", "muted")
            for name, title in NAMES.items()
            if name != "viewer" or self.has_file
        ]
