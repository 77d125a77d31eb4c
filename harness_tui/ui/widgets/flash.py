"""A passing message above the message box."""

import asyncio

from harness_tui.text import bounded
from harness_tui.ui.render import cells
from harness_tui.ui.timer import after
from harness_tui.ui.widgets.painted import Label


class Flash(Label):
    _timer: asyncio.TimerHandle | None = None

    def say(self, text: str, role: str, seconds: float) -> None:
        self.clear()
        self.show(cells.paragraphs(bounded(text, 600), role, self.size.width or 50))
        self._timer = after(self, seconds, self.clear)

    def clear(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.show([])
