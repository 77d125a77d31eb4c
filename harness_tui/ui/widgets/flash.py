"""A passing message above the message box."""

from harness_tui.text import bounded
from harness_tui.ui.render import cells
from harness_tui.ui.timer import after
from harness_tui.ui.widgets.painted import Label


class Flash(Label):
    def say(self, text: str, role: str, seconds: float) -> None:
        self.show(rows := cells.paragraphs(bounded(text, 600), role, self.size.width or 50))
        after(self, seconds, lambda: self.clear() if self.rows is rows else None)

    def clear(self) -> None:
        self.show([])
