"""A box for a few lines of text, with the editing keys of a shell."""

import re
from dataclasses import dataclass

from textual import events
from textual.binding import Binding
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widgets import TextArea

from harness_tui.text import visible

MAX_ROWS = 8
_NEW_LINE = ("ctrl+j", "shift+enter", "alt+enter")
_KILLS = ("delete_word_", "delete_to_")  # The actions whose text Ctrl+Y brings back.
# Textual wraps a line anew at each key, so a long one is held in pieces. This ends each piece, and is never sent.
_GOES_ON = "⤶\n"
_LONG_PIECE = re.compile(r"[^\n]{1000}(?=[^\n]{1000})")


def _in_pieces(text: str) -> str:
    lines = visible(text).split("\n")
    return "\n".join(_LONG_PIECE.sub(rf"\g<0>{_GOES_ON}", line) if len(line) > 2000 else line for line in lines)


class TextBox(TextArea):
    """A text area that grows with its text, and where Enter submits."""

    BINDINGS = [
        Binding("alt+b,alt+left", "cursor_word_left"),
        Binding("alt+f,alt+right", "cursor_word_right"),
        Binding("alt+d,ctrl+delete", "delete_word_right"),
        Binding("ctrl+y", "yank"),
        Binding("ctrl+underscore,ctrl+minus", "undo"),
    ]
    _styled_for: object = None

    @dataclass
    class Submitted(Message):
        text: str
        may_be_command: bool = False

    def __init__(self, placeholder: str, text: str = "", id: str | None = None, is_shell: bool = False) -> None:
        super().__init__(id=id, compact=True, highlight_cursor_line=False, placeholder=placeholder)
        self._first_text = text
        self.cursor_blink = False  # A blink would send bytes to an idle terminal for ever.
        self.match_cursor_bracket = False
        self._rows = 1
        self._is_shell = is_shell
        self._killed = ""
        self._last_input = ""  # A key, or the action that it ran. Empty after a paste.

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

    @property
    def is_shell_command(self) -> bool:
        return self._is_shell

    def put(self, text: str) -> None:
        """Replace the text, in a way that undo can take back."""
        self._last_input = ""
        self.history.checkpoint()
        self.replace(_in_pieces(text.replace("\r\n", "\n")), (0, 0), self.document.end)
        self.move_cursor(self.document.end)

    def submit(self) -> None:
        self.post_message(self.Submitted(self.value))

    async def handle(self, key: str) -> bool:
        """Textual runs a binding only after later letters are in, which scrambles keys that arrive in a burst."""
        (row, column), last, self._last_input = self.cursor_location, self._last_input, key
        if key == "enter" and last and self.document[row][:column].endswith("\\"):
            # A shell needs its backslash, or the next line would be a command of its own.
            self.replace("\\\n" if self.is_shell_command else "\n", (row, column - 1), (row, column))
        elif key == "enter":
            self.submit()
        elif key in _NEW_LINE:
            self.insert("\n")
        elif bound := self._bindings.key_to_bindings.get(key):
            self._last_input = action = bound[-1].action
            if action.startswith(_KILLS):
                await self._kill(action, follows_kill=last.startswith(_KILLS))
            else:
                await self.run_action(action)
        else:
            return False
        return True

    async def _kill(self, action: str, follows_kill: bool) -> None:
        """Deletes as the action does, and saves the text. Kills in a row add up, as in readline."""
        before, cursor = self.text, self.cursor_location
        await self.run_action(action)
        start = len(self.get_text_range((0, 0), self.cursor_location))
        gone, earlier = before[start : start + len(before) - len(self.text)], self._killed if follows_kill else ""
        if gone:
            self._killed = gone + earlier if self.cursor_location < cursor else earlier + gone

    def action_yank(self) -> None:
        self.insert(self._killed, maintain_selection_offset=False)

    async def _on_key(self, event: events.Key) -> None:
        if await self.handle(event.key):
            event.stop()
            event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.paste(event.text)

    def paste(self, text: str) -> None:
        self._last_input = ""
        self.replace(_in_pieces(re.sub(r"\r\n?", "\n", text)), *self.selection, maintain_selection_offset=False)

    def _fit(self) -> None:
        if (rows := self.wrapped_document.height) != self._rows:
            self._rows, self.styles.height = rows, min(rows, MAX_ROWS)
            self.call_after_refresh(self.scroll_cursor_visible)

    def on_text_area_changed(self) -> None:
        self._fit()

    def on_resize(self) -> None:
        self.call_next(self._fit)
