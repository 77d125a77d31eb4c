"""Gets one reply from the model: streams it, retries passing faults, and makes room in the context window."""

import asyncio
import math
import os
import time
from collections.abc import Sequence

from msgspec.structs import replace

from harness_tui.agent import prompt
from harness_tui.model import context
from harness_tui.model.base import Item, ModelError, ToolSchema
from harness_tui.protocol import events
from harness_tui.protocol.data import Part
from harness_tui.session.session import Session
from harness_tui.text import bounded

ATTEMPTS = 5
FULL, ROOMY = 0.8, 0.5
_KEPT_RESULTS = 3


async def with_retries(
    session: Session, instructions: str, items: Sequence[Item], tools: Sequence[ToolSchema], shown: bool
) -> events.Replied:
    """No tool runs until a reply is whole, so a retry can never run one twice."""

    def on_text(text: str, thinking: bool) -> None:
        if shown:
            session.journal.live.stream(text, thinking)

    for attempt in range(1, ATTEMPTS + 1):
        try:
            return await (await session.model.get()).reply(instructions, items, tools, on_text)
        except ModelError as error:
            session.journal.live.end_stream(void=True)
            if not error.passing or attempt == ATTEMPTS:
                raise
            wait = 2.0 ** (attempt - 2) if error.wait is None else error.wait
            session.journal.live.warn(f"{error} Trying again in {wait:g} s.")
            until, activity = time.monotonic() + wait, session.journal.live.status.activity
            while (left := until - time.monotonic()) > 0:
                session.journal.live.update(activity=f"retry {attempt} of {ATTEMPTS - 1} in {math.ceil(left)} s")
                await asyncio.sleep(min(left, 1))
            session.journal.live.update(activity=activity)
    raise AssertionError("the last attempt returns or raises")


def with_own_ids(reply: events.Replied, used: set[str]) -> events.Replied:
    """Some servers send no id with a call, or the same one every time."""
    parts = []
    for part in reply.parts:
        if part.kind == "call" and (not part.call_id or part.call_id in used):
            part = replace(part, call_id=f"call_{os.urandom(6).hex()}")
        used.add(part.call_id)
        parts.append(part)
    return replace(reply, parts=tuple(parts))


class Requester:
    """Lasts for one turn."""

    def __init__(self, session: Session, instructions: str) -> None:
        self.session = session
        self.instructions = instructions
        self._ids = {part.call_id for e in session.journal.history if isinstance(e, events.Replied) for part in e.calls}
        self._can_compact = True
        self._guesses: dict[int, float] = {}  # For a server that counts no tokens: the size up to each reply.

    def fullness(self, window: int) -> float:
        """The last count plus a guess at what came since, or else a guess at everything."""
        talk, counted, start = (
            self.session.journal.conversation.talk,
            len(self.instructions) / context.CHARACTERS_PER_TOKEN,
            0,
        )
        for index in reversed(range(len(talk))):
            if isinstance(event := talk[index], events.Compacted):
                break
            if isinstance(event, events.Replied) and (known := event.usage.tokens or self._guesses.get(event.seq)):
                counted, start = known, index
                break
        items = context.items(talk[start:], window)
        guess = counted + context.tokens([i for i in items if not start or i.seq != talk[start].seq])
        self.session.journal.live.update(context=round(min(guess / window, 1), 2))
        if talk and isinstance(talk[-1], events.Replied):
            self._guesses[talk[-1].seq] = guess
        return guess / window

    async def next_reply(self, tools: Sequence[ToolSchema]) -> events.Replied:
        session = self.session
        session.journal.live.update(activity="connecting")
        window = (await session.model.get()).window
        if self.fullness(window) > FULL and self._can_compact:
            await self.compact(window, summarise=False)
            # If that did not help, doing it again at every step would not either.
            self._can_compact = self.fullness(window) <= FULL
        try:
            reply = await self._stream(window, tools)
        except ModelError as error:
            if not error.overflow or not self._can_compact:
                raise
            self._can_compact = False
            # The real window is smaller than the assumed one, and smaller than what was just sent.
            window = min(
                window, max(context.tokens(context.items(session.journal.conversation.talk, window)) // 2, 1000)
            )
            await self.compact(window, summarise=True)
            reply = await self._stream(window, tools)
            self._can_compact = True
        self.fullness((await session.model.get()).window)
        return reply

    async def _stream(self, window: int, tools: Sequence[ToolSchema]) -> events.Replied:
        session = self.session
        session.journal.live.update(activity="thinking")
        try:
            reply = await with_retries(
                session, self.instructions, context.items(session.journal.conversation.talk, window), tools, True
            )
            return session.journal.record(with_own_ids(reply, self._ids))
        except asyncio.CancelledError:
            if text := session.journal.live.streamed(thinking=False):
                session.journal.record(events.Replied((Part("text", text),)))
            raise
        finally:
            session.journal.live.end_stream()
            session.journal.live.update(activity="")

    async def compact(self, window: int, summarise: bool) -> None:
        session = self.session
        items = context.items(session.journal.conversation.talk, window)
        results = [item for item in items if isinstance(item, events.CallEnded)][:-_KEPT_RESULTS]
        if not summarise and any(len(result.output) > 300 for result in results):
            session.journal.record(events.Compacted(results[-1].seq + 1))
            if self.fullness(window) < ROOMY:
                return
            items = context.items(session.journal.conversation.talk, window)
        # What the model must answer next stays word for word: a message, or a reply with its results.
        start = max((index for index, item in enumerate(items) if not isinstance(item, events.CallEnded)), default=0)
        if items and isinstance(items[-1], events.Replied):
            start = len(items)
        if not start:
            return
        session.journal.live.update(activity="compacting")
        texts = (
            bounded(context.as_text(i), 1000 if isinstance(i, events.CallEnded) else 20_000) for i in items[:start]
        )
        request = events.Said(f"{bounded(chr(10).join(texts), context.message_room(window))}\n\n{prompt.SUMMARISE}")
        reply = await with_retries(session, prompt.SUMMARISE, [request], [], False)
        session.journal.record(events.Spent(reply.usage.cost))
        if not reply.text.strip():
            raise ModelError("The model gave an empty summary, so nothing was compacted. Try /compact again, or /new.")
        upto = items[start].seq if start < len(items) else session.journal.history[-1].seq
        session.journal.record(events.Compacted(upto, bounded(reply.text, context.message_room(window) // 2)))
