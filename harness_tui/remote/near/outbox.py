"""Sends one client's requests to the far side, and holds them while the connection is down.

A client that leaves meanwhile takes the held ones with it, so none acts hours later. Its draft has its message.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests, tunnel
from harness_tui.remote.near.dialer import Dialer

# These hold the person's work, and are harmless if they come late, so they are sent even if the client leaves.
_SAVING = requests.CheckIn | requests.SaveComment | requests.SaveCommitMessage
# These wait for the connection. Any other would surprise the person if it acted later, so it is refused.
_WAITING = (
    requests.Hello
    | requests.Ping
    | requests.WatchFolders
    | requests.Send
    | requests.Answer
    | requests.Switch
    | requests.MarkHunks
    | requests.CloseReview
)
_LEAVING = requests.Interrupt | requests.Leave | requests.Quit
# These change nothing and hold up keys, so they fail even if they have been sent.
_READING = requests.OpenReview | requests.ReadChanges | requests.ReadCommitMessage | requests.CountUnapplied


class Outbox:
    def __init__(
        self, dialer: Dialer, session: asyncio.StreamWriter, tell: Callable[[object], None], session_id: str
    ) -> None:
        self._dialer, self._session, self._tell, self._session_id = dialer, session, tell, session_id
        self._held: list[bytes] = []
        self._unanswered: dict[int, requests.Request[Any]] = {}

    async def send(self, number: int, request: requests.Request[Any], line: bytes) -> None:
        if isinstance(request, _SAVING):
            self._unanswered[number] = request
            self._session.write(line)
            return
        if self._dialer.trouble and not isinstance(request, _WAITING | _LEAVING):
            self._tell({"id": number, "error": self._dialer.refusal})
            return
        if isinstance(request, requests.Quit) and not await self._is_really_up():
            line = b""  # By the time that it arrived, another computer could be using the session.
        self._held.append(b"" if isinstance(request, requests.Leave) and self._dialer.trouble else line)
        self._unanswered[number] = request
        self.follow_connection()

    async def _is_really_up(self) -> bool:
        """A connection counts as up for some seconds after it has fallen silent."""
        try:
            async with self._dialer.while_up():
                await self._dialer.ask(tunnel.ListCards())
        except HarnessError:
            return not self._dialer.trouble
        return True

    def takes_reply(self, number: object) -> bool:
        """The far side must not answer what this side was asked."""
        return isinstance(number, int) and self._unanswered.pop(number, None) is not None

    def follow_connection(self) -> None:
        if not self._dialer.trouble:
            self._session.write(b"".join(self._held))
            self._held.clear()
            return
        for number, request in list(self._unanswered.items()):  # Nobody has to wait for the connection to leave.
            if isinstance(request, requests.Quit):
                way_back = f"Come back with: harness-tui --resume {self._session_id}"
                self._tell(
                    events.Closed(f"{self._dialer.address.host} is out of reach, so the session goes on. {way_back}")
                )
            elif isinstance(request, _READING):
                del self._unanswered[number]
                self._tell({"id": number, "error": self._dialer.refusal})
            elif isinstance(request, _LEAVING):
                del self._unanswered[number]
                self._tell({"id": number, "reply": False if isinstance(request, requests.Leave) else None})
