"""Holds the open question until a client answers it. Nothing is answered by a time-out or a lost connection."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from harness_tui.background import in_background
from harness_tui.clock import Clock
from harness_tui.protocol.data import Preview, Question
from harness_tui.protocol.events import Asking, Event
from harness_tui.protocol.requests import Answer

FRAME_SECONDS = 0.016


class Questions:
    def __init__(self, broadcast: Callable[[Event], None], clock: Clock, opened: Callable[[Question], None]) -> None:
        self._opened = opened
        self._broadcast = broadcast
        self._clock = clock
        self._one_at_a_time = asyncio.Lock()
        self._answer: asyncio.Future[Answer] | None = None
        self.open: Question | None = None

    async def ask(self, question: Question, preview: "asyncio.Task[Preview] | None" = None) -> Answer:
        """A preview that is ready within a frame opens with the question, which then does not jump."""
        if preview:
            async with in_background(self._clock.sleep(FRAME_SECONDS)) as frame:
                await _first_of(preview, frame)
            if preview.done():
                question, preview = replace(question, preview=preview.result()), None
        async with self._one_at_a_time:
            answer = self._answer = asyncio.Future[Answer]()
            self._set(question := replace(question, id=os.urandom(4).hex()))
            self._opened(question)
            try:
                if preview:
                    await _first_of(preview, answer)
                    if not answer.done():
                        self._set(replace(question, preview=preview.result()))
                return await answer
            finally:
                self._set(None)

    def answer(self, answer: Answer) -> bool:
        """The first answer that the question takes wins."""
        question = self.open
        if not question or question.id != answer.question_id or not self._answer or self._answer.done():
            return False
        if question.takes(answer.choice):
            self._answer.set_result(answer)
        return self._answer.done()

    def _set(self, question: Question | None) -> None:
        self.open = question
        self._broadcast(Asking(question))


async def _first_of(*futures: "asyncio.Future[Any]") -> None:
    await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
