"""A box for a few lines, such as a comment or a commit's message. What is typed in it is saved in every pause."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from textual.widget import Widget

from harness_tui.background import in_background
from harness_tui.errors import HarnessError
from harness_tui.ui.dialogs.dialog import Body, Dialog
from harness_tui.ui.render.sheets import Sheet
from harness_tui.ui.timer import after
from harness_tui.ui.widgets.text_box import TextBox

_PAUSE_SECONDS = 0.3


class _Box(TextBox):
    def __init__(self, dialog: "NoteDialog", placeholder: str, text: str) -> None:
        super().__init__(placeholder, text)
        self._dialog = dialog

    def submit(self) -> None:
        """At once, since the next key of a burst is for the screen below."""
        self._dialog.finish(self.value)


class NoteDialog(Dialog[str]):
    AUTO_FOCUS = "TextBox"

    def __init__(
        self,
        heading: str,
        about: Sheet,
        text: str,
        enter: str,
        placeholder: str = "",
        save: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__(heading, [("Enter", enter), ("Ctrl+J", "new line"), ("Esc", "back")])
        self._body = Body(self)
        self._body.sheet = about
        self.field = self.text_box = _Box(self, placeholder, text)
        self._save = save
        self._saved = text
        self._saving: asyncio.TimerHandle | None = None

    @property
    def room(self) -> int:
        return max(super().room - 9, 3)

    def parts(self) -> list[Widget]:
        return [self._body, self.text_box]

    def drafting(self, draft: Callable[[], Awaitable[str]]) -> contextlib.AbstractAsyncContextManager[object]:
        """Fills in a draft, unless the person has begun their own. It counts as theirs only once they change it."""

        async def fill_in() -> None:
            self.text_box.placeholder = "Drafting a message… or type your own"
            try:
                text, self.text_box.placeholder = await draft(), ""
            except HarnessError as error:
                text, self.text_box.placeholder = "", f"Type a message. {error}"
            if not self.text_box.text and self.is_attached:
                self.text_box.put(text)
                self._saved = self.text_box.value

        return contextlib.nullcontext() if self._saved else in_background(fill_in())

    def on_text_area_changed(self) -> None:
        if self._saving:
            self._saving.cancel()
        self._saving = after(self, _PAUSE_SECONDS, self._save_now)

    def _save_now(self) -> None:
        if self._save and self.is_active and self.text_box.value != self._saved:
            self._saved = self.text_box.value
            self._save(self._saved)

    def action_close(self) -> None:
        self._save_now()
        super().action_close()
