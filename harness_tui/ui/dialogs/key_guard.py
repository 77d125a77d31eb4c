"""Tells a key that answers a dialog from the first letter of a sentence, by what is typed next."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal

from textual import events
from textual.screen import Screen

Role = Literal[
    "answer",  # The key is held, to see whether more text follows.
    "scroll",  # The key acts at once, and may still turn out to have begun a word.
    "tick",  # The same, and an answer may follow it straight away.
    "text",  # The key means nothing to the dialog.
]
PAUSE_SECONDS = 0.3
_CATCH_UP_SECONDS = 0.03
_TAKES_BACK = ("backspace", "delete", "ctrl+c", "ctrl+u", "ctrl+w")


class KeyGuard:
    def __init__(self, dialog: Screen[Any], act: Callable[[events.Key], None], typed: Callable[[str], None]) -> None:
        """`act` gets each key that was meant as one, and `typed` the text that was not."""
        self.held: events.Key | None = None
        self._dialog, self._act, self._typed = dialog, act, typed
        self._burst = ""  # All text since the last pause.
        self._last_at = -float("inf")
        self._may_be_word = self._is_word = False
        self._timer: asyncio.Task[None] | None = None

    def take_text(self, event: events.Key, role: Role) -> None:
        letter = event.character or ""
        if event.time - self._last_at >= PAUSE_SECONDS:
            self.release()
        self._last_at = event.time
        if self.held and letter == self.held.character:
            self._burst += letter  # A key that is pressed twice, or held down, is one answer.
            self._hold(self.held)
        elif self.held or self._is_word or role == "text" or (role == "answer" and self._may_be_word):
            self.take_paste(letter)
        else:
            self._burst += letter
            self._may_be_word = role == "scroll" and letter.isalpha()
            if role == "answer":
                self._hold(event)
            else:
                self._act(event)

    def take_paste(self, text: str) -> None:
        burst = self._burst
        self.drop()
        self._is_word = True
        self._typed(burst + text)

    def take_other(self, event: events.Key, can_take_back: bool) -> bool:
        """For a key that is not text. Returns whether it still has its own meaning."""
        has_meaning = event.key != "enter" or not (self.held or self._is_word)
        if can_take_back and event.key in _TAKES_BACK:
            self.drop()
        self.release()
        return has_meaning

    def release(self) -> None:
        held = self.held
        self.drop()
        if held and self._dialog.is_active:  # The approval may have been answered elsewhere meanwhile.
            self._act(held)

    def drop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.held, self._timer, self._burst = None, None, ""
        self._may_be_word = self._is_word = False

    def _hold(self, event: events.Key) -> None:
        """The wait ends with a short one of its own, so that keys which came during a stall are read first."""

        def end() -> None:
            if self._timer is timer:
                self.release()

        async def wait() -> None:
            await asyncio.sleep(PAUSE_SECONDS - _CATCH_UP_SECONDS)
            await asyncio.sleep(_CATCH_UP_SECONDS)
            self._dialog.app.call_later(end)  # Through the queue that keys take.

        if self._timer:
            self._timer.cancel()
        self.held = event
        self._timer = timer = asyncio.create_task(wait())
