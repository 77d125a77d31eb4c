"""Follows the other sessions of the folder, and says when one of them needs the person."""

import asyncio
from collections.abc import Callable

from harness_tui.protocol.data import Card
from harness_tui.text import count
from harness_tui.ui import actions
from harness_tui.ui.base_app import BaseApp
from harness_tui.ui.session_link import SessionLink
from harness_tui.ui.widgets.status import StatusBar

_FIRST_SECONDS = 0.3  # The first screen comes before the board.


class OtherSessions:
    def __init__(self, app: BaseApp, session: SessionLink, bar: StatusBar) -> None:
        self._app, self._session, self._bar = app, session, bar
        self.cards: list[Card] = []  # This session's card is among them.
        self.listener: Callable[[], None] | None = None
        self.came_from = ""  # The session that the person left for a waiting approval.
        self.visited: set[str] = set()  # The approvals that they have been to since.
        self._heard: set[str] = set()  # The approvals that have rung the bell.
        self._working: set[str] = set()

    @property
    def rest(self) -> list[Card]:
        return [card for card in self.cards if card.id != self._session.id]

    async def follow(self) -> None:
        await asyncio.sleep(_FIRST_SECONDS)
        async for cards in self._app.host.watch(self._session.link.launch.folder):
            self.cards = cards
            self.show()

    async def refresh(self) -> None:
        """For a key that acts on the cards, and so cannot wait for the host's next report."""
        self.cards = await asyncio.to_thread(self._app.host.cards, self._session.link.launch.folder)
        self.show()

    def show(self) -> None:
        own = self._session.status.subagents  # Their approvals and their ends show in this session itself.
        others = [card for card in self.rest if card.id not in own]
        waiting = [card for card in others if card.state == "waiting"]
        for card in (card for card in waiting if card.approval not in self._heard):
            self._heard.add(card.approval)
            self._app.call_attention(f"{card.title}: {card.step}")
        for card in (card for card in others if card.id in self._working and card.is_task and card.state == "idle"):
            self._app.say(f"{(card.outcome or 'done').capitalize()}: {card.title}")
            self._app.call_attention(f"{card.title} has ended its turn")
        self._working = {card.id for card in others if card.state in ("working", "waiting")}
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
        """Where an approved call would act, if that could be in doubt."""
        status = self._session.status
        if status.is_task:
            return f"in the copy of “{status.title}”"
        return "in your own folder" if not status.is_copy and any(card.is_task for card in self.rest) else ""

    def farewell(self) -> str:
        host = self._app.host  # Another machine may be out of reach.
        number = sum(
            card.is_task for card in (self.cards if host.is_remote else host.cards(self._session.link.launch.folder))
        )
        return (
            f"The board keeps {count(number, 'task')}, and running ones go on. Next time, type /tasks."
            if number
            else ""
        )
