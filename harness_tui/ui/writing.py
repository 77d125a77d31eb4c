"""What happens around the message box: sending, completing, and walking through earlier messages."""

import asyncio
import contextlib
import re
from typing import TYPE_CHECKING

from harness_tui.config import nearest
from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.store import records
from harness_tui.ui.actions import ACTIONS
from harness_tui.ui.drawing import cells

if TYPE_CHECKING:
    from harness_tui.ui.screens.workbench import Workbench

MAX_OFFERS = 7
MAX_HISTORY = 500


def mention(path: str) -> str:
    return f'@"{path}"' if re.search(r"\s", path) else f"@{path}"


class Writing:
    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self._walk: list[str] = []  # Earlier messages, then the draft that the walk began from.
        self._step = 0
        self._all_sent = asyncio.Event()
        self._all_sent.set()

    def history(self) -> list[str]:
        return records.load(records.History, self._bench.attachment.link.launch.folder).messages

    def remember(self, text: str) -> None:
        self._walk = []
        with contextlib.suppress(HarnessError, OSError):
            messages = (
                [*(old for old in self.history() if old != text), text] if len(text) < 100_000 else self.history()
            )
            records.save(records.History(messages=messages[-MAX_HISTORY:]), self._bench.attachment.link.launch.folder)

    def submit(self, text: str) -> None:
        bench = self._bench
        slash = requests.SLASH.fullmatch(text.strip())
        if slash and any(action.slash and action.name == slash[1] for action in ACTIONS):
            bench.do(slash[1], slash[2] or "")
        elif not text.strip() and bench.status.model:
            bench.asking.offer(asked_for=True)
        else:
            bench.mode.settle()
            bench.attachment.unsent.append(text)
            self._all_sent.clear()
            bench.start(self._send(text, slash[1] if slash else ""))

    async def _send(self, text: str, command: str) -> None:
        """A message that could not be sent goes back into the box."""
        bench = self._bench
        try:
            if command and command not in (names := [name for name, _ in await self.commands()]):
                raise HarnessError(f"There is no command /{command}. Did you mean /{nearest(command, names)}?")
            if text.startswith("!"):
                await bench.call(requests.RunOwn(text[1:].strip()))
            elif bench.status.model or not bench.ready:
                await bench.call(requests.Send(text))
            else:
                bench.composer.put_back(text)
                bench.do("connect")
                return
            self.remember(text)
        except HarnessError:
            bench.composer.put_back(text)
            raise
        finally:
            bench.attachment.unsent.remove(text)
            bench.attachment.draft_changed()
            if not bench.attachment.unsent:
                self._all_sent.set()

    @property
    def can_interrupt(self) -> bool:
        return self._bench.status.busy or bool(self._bench.attachment.unsent)

    async def interrupt(self) -> None:
        """A message that is still on its way has no turn to interrupt yet."""
        if not self._bench.status.busy:
            await self._all_sent.wait()
        await self._bench.call(requests.Interrupt())

    async def commands(self) -> list[tuple[str, str]]:
        own = await self._bench.call(requests.ListCommands())
        return [(action.name, action.title) for action in ACTIONS if action.slash] + own

    async def complete(self) -> None:
        composer = self._bench.composer
        word, offers = composer.word, composer.offers
        if word != composer.offered_for:
            offers = []
            if word.startswith("@"):
                offers = [(mention(path), "") for path in await self._bench.call(requests.FindPaths(word[1:]))]
            elif word:
                found = [(f"/{name}", title) for name, title in await self.commands() if word[1:] in name]
                offers = sorted(found, key=lambda offer: (offer[0] != word, not offer[0].startswith(word)))
            if word != composer.word:
                return
            composer.offers, composer.offered_for, composer.offer = offers, word, 0
        first = max(composer.offer - MAX_OFFERS + 1, 0)
        rows = [
            cells.under(
                [(f"{text:<10}", "primary"), (f" {title}", "muted")], "cursor" if index == composer.offer else "text"
            )
            for index, (text, title) in enumerate(offers[first : first + MAX_OFFERS], first)
        ]
        self._bench.offers.show(rows)

    async def recall(self, direction: int) -> None:
        bench, composer = self._bench, self._bench.composer
        if direction < 0 and bench.status.queued and not composer.text:
            composer.put_back(await bench.call(requests.TakeBack()))
            return
        if not self._walk or composer.text != self._walk[self._step]:
            self._walk = [*self.history(), composer.text]
            self._step = len(self._walk) - 1
        if 0 <= self._step + direction < len(self._walk):
            self._step += direction
            composer.put(self._walk[self._step])
            self._walk[self._step] = composer.text
