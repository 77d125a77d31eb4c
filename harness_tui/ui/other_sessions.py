"""Follows the other sessions of the folder, and says when one of them needs the person."""

import asyncio
import contextlib
from collections.abc import Callable

from harness_tui.errors import HarnessError
from harness_tui.protocol.data import Card
from harness_tui.text import count
from harness_tui.ui import actions
from harness_tui.ui.base_app import BaseApp
from harness_tui.ui.session_link import SessionLink
from harness_tui.ui.widgets.status import StatusBar

_FIRST_SECONDS, _BUSY_SECONDS, _QUIET_SECONDS = 0.3, 0.25, 1.0


class OtherSessions:
    def __init__(self, app: BaseApp, session: SessionLink, bar: StatusBar) -> None:
        self._app, self._session, self._bar = app, session, bar
        self.cards: list[Card] = []  # With this session's own only while somebody listens.
        self.listener: Callable[[], None] | None = None
        self.came_from = ""  # The session that the person left for a waiting prompt.
        self.visited: set[str] = set()  # The questions that they have been to since.
        self._heard: set[str] = set()  # Questions.
        self._working: set[str] = set()
        self._reading = asyncio.Lock()

    @property
    def rest(self) -> list[Card]:
        return [card for card in self.cards if card.id != self._session.link.session_id]

    async def follow(self) -> None:
        await asyncio.sleep(_FIRST_SECONDS)
        while True:
            with contextlib.suppress(HarnessError, OSError):
                await self.read()
            is_busy = self.listener or any(card.state != "ended" for card in self.rest)
            await asyncio.sleep(_BUSY_SECONDS if is_busy else _QUIET_SECONDS)

    async def read(self) -> None:
        from harness_tui.clients import tasks

        async with self._reading:
            link = self._session.link
            cards = await tasks.cards(link.launch.folder, but="" if self.listener else link.session_id)
            if cards != self.cards:
                self.cards = cards
                self.show()

    def show(self) -> None:
        waiting = [card for card in self.rest if card.state == "waiting"]
        for card in (card for card in waiting if card.approval not in self._heard):
            self._heard.add(card.approval)
            self._app.call_attention(f"{card.title}: {card.step}")
        for card in (card for card in self.rest if card.id in self._working and card.is_task and card.state == "idle"):
            self._app.say(f"{(card.outcome or 'done').capitalize()}: {card.title}")
            self._app.call_attention(f"{card.title} has ended its turn")
        self._working = {card.id for card in self.rest if card.state in ("working", "waiting")}
        keymap = self._app.settings.keys
        board = actions.key_label(actions.TASKS, keymap) or "/tasks"
        next_one = actions.key_label(actions.NEXT_WAITING, keymap)
        tasks = sum(card.is_task for card in self.rest)
        facts = [(f"{len(waiting)} waiting ({next_one or board})" if waiting else "", "alarm")]
        facts.append((f"{next_one} goes back" if next_one and self.came_from and not waiting else "", "accent"))
        facts.append((f"{count(tasks, 'task')} ({board})" if tasks else "", "accent"))
        if facts != self._bar.others:
            self._bar.others = facts
            self._bar.redraw()
        if self.listener:
            self.listener()

    def place(self) -> str:
        """Where what a prompt asks about would happen, if that could be in doubt."""
        status = self._session.status
        if status.is_task:
            return f"in the copy of “{status.title}”"
        return "in your own folder" if not status.is_copy and any(card.is_task for card in self.rest) else ""

    def farewell(self) -> str:
        from harness_tui.clients import tasks

        number = tasks.number_kept(self._session.link.launch.folder)
        return f"The board keeps {count(number, 'task')}, and those at work go on. /tasks shows them." if number else ""
