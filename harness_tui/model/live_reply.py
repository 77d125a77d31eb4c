"""Shows a reply while it is on its way: its text, the call that is being written, or how long nothing has come."""

import asyncio
import contextlib

from harness_tui.clock import Clock
from harness_tui.journal.journal import Journal
from harness_tui.model.base import ReplyListener
from harness_tui.protocol.data import Draft

LONG_SILENCE = 10
_DRAFT_SECONDS = 0.2  # A short call has arrived whole by then.


class LiveReply(ReplyListener):
    def __init__(self, journal: Journal, clock: Clock, shown: bool) -> None:
        """If the reply is not `shown`, the person sees only how long the model has been silent."""
        self._journal = journal
        self._clock = clock
        self._shown = shown
        self._heard_at = clock.now()
        self._tool = ""
        self._fragments: list[str] = []
        self._drafting: asyncio.TimerHandle | None = None

    def text(self, fragment: str, thinking: bool) -> None:
        self._heard_at = self._clock.now()
        if self._shown:
            self._journal.live.stream(fragment, thinking)

    def arguments(self, fragment: str, tool: str = "") -> None:
        self._heard_at = self._clock.now()
        if tool:
            self._tool, self._fragments = tool, []
        self._fragments.append(fragment)
        if self._shown and not self._drafting:
            self._drafting = asyncio.get_running_loop().call_later(_DRAFT_SECONDS, self._show_draft)

    def notice(self, text: str) -> None:
        self._journal.note(text, "warning")

    def _show_draft(self) -> None:
        from pydantic_core import from_json

        self._drafting, text, values = None, "".join(self._fragments), [""]
        with contextlib.suppress(ValueError, AttributeError, TypeError):
            arguments = from_json(text, allow_partial="trailing-strings")
            values = [value for value in arguments.values() if isinstance(value, str)] or values
        subject = next((value for value in values if "\n" not in value), "")[:200]
        tail = "\n".join(values[-1][-1000:].split("\n")[-3:]) if values[-1] != subject else ""
        self._journal.live.update(draft=Draft(self._tool, subject, len(text), tail))

    async def show_silence(self) -> None:
        while True:
            silent = self._clock.now() - self._heard_at
            self._journal.live.update(silent=int(silent) if silent >= LONG_SILENCE else 0)
            await self._clock.sleep(max(LONG_SILENCE - silent, 1))

    def close(self) -> None:
        if self._drafting:
            self._drafting.cancel()
        self._journal.live.update(silent=0, draft=None)
