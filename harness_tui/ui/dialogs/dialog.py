"""What all dialogs share, and the small ones: a text to read, a choice by key, and a line to type."""

import asyncio
from collections.abc import Callable, Container, Sequence
from typing import TypeVar

from textual import events
from textual._styles_cache import StylesCache
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.widget import Widget
from textual.widgets import Input

from harness_tui.text import count
from harness_tui.ui.dialogs.key_guard import KeyGuard, Role
from harness_tui.ui.dialogs.overlay import DimmedModal
from harness_tui.ui.render.sheets import Sheet, prose
from harness_tui.ui.widgets.pager import SCROLL_KEYS, Pager
from harness_tui.ui.widgets.painted import Label, set_titles
from harness_tui.ui.widgets.status import key_hints

T = TypeVar("T")
FULL_WIDTH = 10_000
Hints = Sequence[tuple[str, str]]  # Keys, each with its word in the footer.


class Body(Pager):
    """A pager as tall as its sheet, up to the dialog's room. The dialog's border says when there is more."""

    def __init__(self, dialog: "Dialog[T]", titled: bool = True) -> None:
        super().__init__()
        self._titled = titled
        self._dialog = dialog

    def get_content_height(self, container: object, viewport: object, width: int) -> int:
        self.lay_out(width)
        return min(self.sheet.height, self._dialog.room)

    def framed(self) -> None:
        more = f"↓ {count(self.below, 'more line')}" if self.below else "↑ more above" if self.top else ""
        if self._titled:
            set_titles(self._dialog.box, self._dialog.heading, more)


class Field(Input):
    """A one-line input. Editing keys run at once, so that a burst of keys stays in order."""

    BINDINGS = [Binding("alt+d", "delete_right_word")]

    def __init__(self, value: str, placeholder: str = "", secret: bool = False) -> None:
        super().__init__(value, placeholder, password=secret, compact=True, select_on_focus=not placeholder)
        self.cursor_blink = False

    async def _on_key(self, event: events.Key) -> None:
        if bound := self._bindings.key_to_bindings.get(event.key):
            event.stop()
            event.prevent_default()
            await self.run_action(bound[-1].action)


class Dialog(DimmedModal[T | None]):
    BINDINGS = [Binding("escape", "close", priority=True)]
    AUTO_FOCUS = "Input"
    field: Widget | None = None  # Where typing goes.
    widest = 84  # In columns.

    def __init__(self, heading: str, hints: Hints = ()) -> None:
        super().__init__()
        self.heading = heading
        self.hints = list(hints)
        self.box = Vertical(classes="dialog")
        self.box.styles.max_width = self.widest
        self.footer = Label(classes="label keys")
        self.takes_keys = asyncio.Event()  # While this is clear, the application holds keys back.
        self.takes_keys.set()
        self.on_finish: Callable[[], None] = lambda: None
        self.start_message: Callable[[str], None] | None = None  # Set if the message box is right behind the dialog.
        set_titles(self.box, heading)

    @property
    def room(self) -> int:
        return max(self.app.size.height - 5 - len(self.footer.rows), 3)

    def parts(self) -> list[Widget]:
        return []

    def compose(self) -> ComposeResult:
        self.show_hints()
        with self.box:
            yield from self.parts()
            yield self.footer

    def show_hints(self, off: Container[str] = ()) -> None:
        width = min(self.app.size.width, self.widest) - 4
        self.footer.show(key_hints(self.hints, width, off) if self.hints else [])

    def on_resize(self) -> None:
        self.show_hints()

    def on_unmount(self) -> None:
        # Textual's cache of this method holds on to every row that a closed dialog drew.
        StylesCache.get_inner_outer.cache_clear()

    def _forward_event(self, event: events.Event) -> None:
        """Takes keys as they arrive. Through a queue, those of a burst would be lost as dialogs open and close."""
        if not isinstance(event, events.Key):
            super()._forward_event(event)
        elif self.field:
            self.field._forward_event(event)
        else:
            self.take_key(event)

    def take_key(self, event: events.Key) -> None:
        self.pressed(event)

    def pressed(self, event: events.Key) -> None:
        pass

    def finish(self, result: T | None) -> None:
        """Safe to call twice, as a key that is held down would."""
        if self.is_active:
            self.on_finish()
            self.dismiss(result)

    def action_close(self) -> None:
        self.finish(None)


class Confirmation(Dialog[T]):
    """A dialog that a single letter answers. The letters of a sentence do not."""

    def __init__(self, heading: str, hints: Hints = ()) -> None:
        super().__init__(heading, hints)
        self.guard = KeyGuard(self, self.pressed, self.typed)

    def role(self, event: events.Key) -> Role:
        return "scroll" if event.key in SCROLL_KEYS else "text"

    def typed(self, text: str) -> None:
        if self.start_message and self.is_active:
            self.finish(None)
            self.start_message(text)

    @property
    def can_take_back(self) -> bool:
        """Whether Backspace cancels the key that is being held."""
        return True

    def take_key(self, event: events.Key) -> None:
        if event.is_printable:
            self.guard.take_text(event, self.role(event))
        elif self.guard.held:
            # The held key may close this dialog or open a field, and this one goes where that leads.
            if self.guard.take_other(event, self.can_take_back):
                self.app.screen._forward_event(event)
        elif self.guard.take_other(event, self.can_take_back):
            self.pressed(event)
        if self.is_active:
            self.show_hints()

    def show_hints(self, off: Container[str] = ()) -> None:
        """A key that is being held shows at once, by being the only one that is lit."""
        held = self.guard.held
        super().show_hints({key for key, _ in self.hints if key != held.character} if held else off)

    def on_paste(self, event: events.Paste) -> None:
        if self.guard.held:
            self.guard.take_paste(event.text)
        elif not self.field:
            self.pasted(event.text)

    def pasted(self, text: str) -> None:
        self.typed(text)

    def action_close(self) -> None:
        self.guard.drop()
        super().action_close()


class KeyDialog(Confirmation[str]):
    """Shows a sheet, and closes with the key that was pressed."""

    def __init__(self, heading: str, content: Sheet | str, keys: Hints = ()) -> None:
        super().__init__(heading, [*keys, ("Esc", "cancel" if keys else "close")])
        self._keys = {key.lower() for key, _ in keys}
        self.body = Body(self)
        self.body.sheet = prose(content) if isinstance(content, str) else content

    def parts(self) -> list[Widget]:
        return [self.body]

    def role(self, event: events.Key) -> Role:
        if not self._keys:
            return "scroll"  # This dialog is only there to be read.
        return "answer" if event.key in (*self._keys, "q", "n") else super().role(event)

    def pressed(self, event: events.Key) -> None:
        if event.key in self._keys:
            self.finish(event.key)
        elif event.key in ("q", "n") or (event.key == "question_mark" and not self._keys):
            self.finish(None)
        else:
            self.body.scroll_by_key(event.key)


class WideKeyDialog(KeyDialog):
    widest = FULL_WIDTH


class TextDialog(Dialog[str]):
    def __init__(self, heading: str, value: str = "", explanation: str = "", secret: bool = False) -> None:
        super().__init__(heading, [("Enter", "ok"), ("Esc", "cancel")])
        self._input = self.field = Field(value, secret=secret)
        self._body = Body(self)
        self._body.sheet = prose(f"{explanation}\n", "muted") if explanation else Sheet()

    def parts(self) -> list[Widget]:
        return [self._body, self._input]

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.finish(event.value)
