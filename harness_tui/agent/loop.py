"""The one loop: the model replies, its calls run, and so on until it makes no more."""

import contextlib
import os
from abc import ABC, abstractmethod

from msgspec.structs import replace

from harness_tui.model.base import ToolSchema
from harness_tui.policy.intents import Caller
from harness_tui.protocol import events
from harness_tui.tools import pipeline
from harness_tui.tools.base import Turn


class Loop(ABC):
    caller: Caller

    def __init__(self, turn: Turn, instructions: str) -> None:
        self.turn = turn
        self.instructions = turn.workspace.secrets.blank(instructions)
        self.steps = 0
        self._ids = {part.call_id for e in turn.journal.history if isinstance(e, events.Replied) for part in e.calls}

    async def run(self) -> events.Replied:
        while True:
            async with self.step():
                reply = self._with_own_ids(await self.request(pipeline.offered(self.turn, self.caller)))
                self.record(reply)
                results = await pipeline.run_reply(self.turn, reply.calls, self.caller, self.record)
            self.steps += 1
            await self.after_step(reply, results)
            if not reply.calls:
                return reply

    def step(self) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()

    @abstractmethod
    async def request(self, tools: list[ToolSchema]) -> events.Replied: ...

    @abstractmethod
    def record(self, event: events.Recorded) -> None: ...

    async def after_step(self, reply: events.Replied, results: list[events.CallEnded]) -> None:  # noqa: B027
        """Raises to stop the loop."""

    def _with_own_ids(self, reply: events.Replied) -> events.Replied:
        """Some servers send no id with a call, or the same one every time."""
        parts = []
        for part in reply.parts:
            if part.kind == "call" and (not part.call_id or part.call_id in self._ids):
                part = replace(part, call_id=f"call_{os.urandom(6).hex()}")
            self._ids.add(part.call_id)
            parts.append(part)
        return replace(reply, parts=tuple(parts))
