"""The message box."""

import re
import time
from dataclasses import dataclass

from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widgets import TextArea

from harness_tui.text import visible
from harness_tui.ui.actions import bindings

MAX_ROWS = 8
ECHO_SECONDS = 2
SHELL = "!"
# Textual wraps a line anew at each key, so a long one is held in pieces. This ends each piece, and is never sent.
_GOES_ON = "⤶\n"
_LONG_PIECE = re.compile(r"[^\n]{1000}(?=[^\n]{1000})")
_COMPLETING = re.compile(r"(?:(?<=\s)|^)@[^\s:]*$")


def _in_pieces(text: str) -> str:
    lines = visible(text).split("\n")
    return "\n".join(_LONG_PIECE.sub(rf"\g<0>{_GOES_ON}", line) if len(line) > 2000 else line for line in lines)


class TextBox(TextArea):
    """A text area that grows with its text, and where Enter submits."""

    _styled_for: object = None

    @dataclass
    class Submitted(Message):
        text: str
        may_be_command: bool = False

    def __init__(self, placeholder: str, text: str = "", id: str | None = None) -> None:
        super().__init__(id=id, compact=True, highlight_cursor_line=False, placeholder=placeholder)
        self._first_text = text
        self.cursor_blink = False  # A blink would send bytes to an idle terminal for ever.
        self.match_cursor_bracket = False
        self._rows = 1

    def on_mount(self) -> None:
        if self._first_text:
            self.put(self._first_text)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._styled_for = None

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual works out its colours anew for every frame, which is a quarter of the time that a key takes."""
        if not self.is_attached:
            return [Strip.blank(crop.width)] * crop.height  # A removed box is still drawn, but has no styles.
        if self._styled_for == (state := (id(self._theme), self.has_focus)):
            return super(TextArea, self).render_lines(crop)
        self._styled_for = state
        return super().render_lines(crop)

    @property
    def value(self) -> str:
        return self.text.replace(_GOES_ON, "")

    @property
    def selected_text(self) -> str:
        return super().selected_text.replace(_GOES_ON, "")

    def put(self, text: str) -> None:
        """Replace the text, in a way that undo can take back."""
        self.history.checkpoint()
        self.replace(_in_pieces(text.replace("\r\n", "\n")), (0, 0), self.document.end)
        self.move_cursor(self.document.end)

    def submit(self) -> None:
        self.post_message(self.Submitted(self.value))

    async def handle(self, key: str) -> bool:
        """Textual runs a binding only after later letters are in, which scrambles keys that arrive in a burst."""
        if key == "enter":
            self.submit()
        elif key in ("ctrl+j", "shift+enter"):
            self.insert("\n")
        elif bound := self._bindings.key_to_bindings.get(key):
            await self.run_action(bound[-1].action)
        return key in ("enter", "ctrl+j", "shift+enter") or key in self._bindings.key_to_bindings

    async def _on_key(self, event: events.Key) -> None:
        if await self.handle(event.key):
            event.stop()
            event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.paste(event.text)

    def paste(self, text: str) -> None:
        self.replace(_in_pieces(re.sub(r"\r\n?", "\n", text)), *self.selection, maintain_selection_offset=False)

    def _fit(self) -> None:
        if (rows := self.wrapped_document.height) != self._rows:
            self._rows, self.styles.height = rows, min(rows, MAX_ROWS)
            self.call_after_refresh(self.scroll_cursor_visible)

    def on_text_area_changed(self) -> None:
        self._fit()

    def on_resize(self) -> None:
        self.call_next(self._fit)


class Composer(TextBox):
    BINDINGS = bindings("message")

    class Completing(Message):
        """The word before the cursor starts with @ or /, or no longer does."""

    @dataclass
    class Recalled(Message):
        direction: int

    @dataclass
    class Paged(Message):
        pages: int

    def __init__(self) -> None:
        super().__init__("Ask, or type / @ ! ?", id="composer")
        self.offers: list[tuple[str, str]] = []  # What to insert, and its description.
        self.offered_for = ""
        self.offer = 0
        self.word = ""
        self._echo, self._echo_until, self._held = "", 0.0, False
        self._typed_start = ""  # The ! or / that the person typed as its first character.
        self._commands: set[str] = set()  # Commands that were sent, which stay commands if they come back.

    def expect_echo(self, letter: str) -> None:
        """An approval was just answered with this key. A repeat of the key is a second answer, not a word."""
        self._echo, self._echo_until, self._held = letter, time.monotonic() + ECHO_SECONDS, False

    def on_mount(self) -> None:
        self._bindings.apply_keymap(self.app._keymap)

    def submit(self) -> None:
        if may_be_command := self._may_be_command:
            self._commands.add(self.value)
        self.post_message(self.Submitted(self.value, may_be_command))
        self._typed_start = ""
        self.clear()

    @property
    def _may_be_command(self) -> bool:
        """Error messages start with ! and / too, so several lines are a command only if that sign was typed."""
        if not self.document[0].lstrip().startswith((SHELL, "/")):
            return False
        return (
            self.document[0][0] == self._typed_start or "\n" not in self.value.strip() or self.value in self._commands
        )

    @property
    def is_shell_command(self) -> bool:
        return self.document[0].startswith(SHELL) and self._may_be_command

    def paste(self, text: str) -> None:
        if min(self.selection) == (0, 0):
            self._typed_start = ""
        super().paste(text)

    def put(self, text: str) -> None:
        self._typed_start = ""
        super().put(text)

    def put_edited(self, text: str) -> None:
        """A command stays one when it comes back from the editor."""
        start = self.value[:1] if self._may_be_command else ""
        self.put(text)
        self._typed_start = start

    async def _on_key(self, event: events.Key) -> None:
        if event.is_printable and min(self.selection) == (0, 0):
            self._typed_start = event.character or ""

    def put_back(self, *texts: str) -> None:
        """Puts the texts above whatever has been typed since they left the box."""
        if any(texts):
            self.put("\n".join(filter(None, (*texts, self.value))))

    def _current_word(self) -> str:
        row, column = self.cursor_location
        before = self.document[row][:column]
        if self.document.line_count == 1 and re.fullmatch(r"/[\w:-]*", before):
            return before
        found = _COMPLETING.search(before[-300:])
        return found[0] if found else ""

    def on_text_area_changed(self) -> None:
        if (word := self._current_word()) != self.word:
            self.word = word
            self.post_message(self.Completing())

    @property
    def is_offering(self) -> bool:
        return bool(self.offers) and self.offered_for == self._current_word()

    def accept(self) -> None:
        row, column = self.cursor_location
        self.replace(self.offers[self.offer][0] + " ", (row, column - len(self.offered_for)), (row, column))

    async def handle(self, key: str) -> bool:
        if not self.text and time.monotonic() < self._echo_until and len(key) == 1:
            if key == self._echo:
                self._held = True
                return True
            self.insert(self._echo if self._held else "")
            self._echo_until = 0.0
        offering = key in ("up", "down", "enter") and self.is_offering
        if offering and key == "enter":
            whole = self.offered_for.startswith("/") or self.offers[self.offer][0] == self.offered_for
            self.accept()
            if whole:
                self.submit()
        elif offering:
            self.offer = (self.offer + (1 if key == "down" else -1)) % len(self.offers)
            self.post_message(self.Completing())
        elif key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location):
            self.post_message(self.Recalled(-1))
        elif key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location):
            self.post_message(self.Recalled(1))
        elif key in ("pageup", "pagedown"):
            self.post_message(self.Paged(1 if key == "pagedown" else -1))
        elif key == "question_mark" and not self.text:
            await self.run_action("screen.do('help')")
        else:
            return await super().handle(key)
        return True
