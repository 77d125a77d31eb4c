"""Holds the open question until a client answers it. Nothing is answered by a time-out or a lost connection."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable

from msgspec.structs import replace

from harness_tui.protocol.data import Preview, Question
from harness_tui.protocol.events import Asking, Event
from harness_tui.protocol.requests import Answer


class Questions:
    def __init__(self, broadcast: Callable[[Event], None]) -> None:
        self._broadcast = broadcast
        self._turn = asyncio.Lock()
        self._answer: asyncio.Future[Answer] | None = None
        self.open: Question | None = None

    @contextlib.asynccontextmanager
    async def asking(self, question: Question) -> AsyncIterator["asyncio.Future[Answer]"]:
        async with self._turn:
            self._answer = asyncio.get_running_loop().create_future()
            self._set(replace(question, id=os.urandom(4).hex()))
            try:
                yield self._answer
            finally:
                self._set(None)

    async def ask(self, question: Question) -> Answer:
        async with self.asking(question) as answer:
            return await answer

    def show(self, preview: Preview) -> None:
        if self.open:
            self._set(replace(self.open, preview=preview))

    def answer(self, answer: Answer) -> bool:
        """The first answer that the question offers wins."""
        question = self.open
        if not question or question.id != answer.question_id or not self._answer or self._answer.done():
            return False
        offered = {
            "keep": bool(question.preview and question.preview.can_keep),
            "session": bool(question.rules),
            "project": bool(question.rules),
            "edit": question.kind == "command",
            "terminal": question.kind == "command",
        }
        if offered.get(answer.choice, True):
            self._answer.set_result(answer)
        return self._answer.done()

    def _set(self, question: Question | None) -> None:
        self.open = question
        self._broadcast(Asking(question))
