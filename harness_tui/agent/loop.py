"""The one loop: the model replies, its calls run, and so on until it makes no more."""

import contextlib
import os
import re
from abc import ABC, abstractmethod

from msgspec.structs import replace

from harness_tui.errors import HarnessError
from harness_tui.policy.intents import Caller
from harness_tui.protocol import events
from harness_tui.tools import pipeline
from harness_tui.tools.base import Turn

_FENCED = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_CALL_AS_TEXT = re.compile(r"<tool_call>\s*[{<\w].*</tool_call>|\[TOOL_CALLS\]|<function=\w+>.*</function>", re.DOTALL)
_AFTER_REFUSAL = "Take the message back with /rewind and reword it, or switch with /model."
_NO_TOOL_PARSER = (
    "The model wrote a call as text, so it did not run: its server has no tool parser for this model. Start vLLM "
    "with --enable-auto-tool-choice and --tool-call-parser, or llama.cpp with --jinja, or choose a model that "
    "supports tools."
)


def limit_met(limit: str) -> HarnessError:
    return HarnessError(f"Stopped at this turn's limit of {limit}. Send a message to go on.")


class Loop(ABC):
    caller: Caller

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.steps = 0
        replies = (event for event in turn.journal.history if isinstance(event, events.AssistantMessage))
        self._ids = {part.call_id for reply in replies for part in reply.calls}

    async def run(self) -> events.AssistantMessage:
        while True:
            async with self.step():
                self.check_limits()
                reply = self._with_own_ids(await self.request())
                self.record(reply)
                self._stop_if_unusable(reply)
                results = await pipeline.run_reply(self.turn, reply, self.caller, self.record)
            self.steps += 1
            await self.after_step(reply, results)
            if not reply.calls:
                return reply

    def check_limits(self) -> None:
        """Raises if no further request may start."""
        if self.turn.over_budget:
            raise limit_met(f"${self.turn.workspace.project.settings.max_cost:g} (max_cost)")
        self.turn.task_limits.check_cost()

    def step(self) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()

    @abstractmethod
    async def request(self) -> events.AssistantMessage: ...

    @abstractmethod
    def record(self, event: events.Recorded) -> None: ...

    async def after_step(self, reply: events.AssistantMessage, results: list[events.CallEnded]) -> None:  # noqa: B027
        """Raises to stop the loop."""

    def _stop_if_unusable(self, reply: events.AssistantMessage) -> None:
        """The calls of a reply that did not reach its end may be incomplete, or be what the provider refused."""
        if reply.refused or (reply.cut_by and reply.calls):
            cause = f"was cut short by {reply.cut_by}"
            pipeline.skip(self.turn, reply.calls, self.caller, self.record, f"its reply {cause}")
            calls = ", so none of its calls ran" if reply.calls else ""
            advice = _AFTER_REFUSAL if reply.refused else "Ask for it in smaller steps."
            raise HarnessError(f"That reply {cause}{calls}. {advice}")
        if not reply.calls and _CALL_AS_TEXT.search(_FENCED.sub("", reply.text)):
            raise HarnessError(_NO_TOOL_PARSER)

    def _with_own_ids(self, reply: events.AssistantMessage) -> events.AssistantMessage:
        """Some servers send no id with a call, or the same one every time."""
        parts = []
        for part in reply.parts:
            if part.kind == "call" and (not part.call_id or part.call_id in self._ids):
                part = replace(part, call_id=os.urandom(5).hex()[:9])  # Mistral takes no other length.
            self._ids.add(part.call_id)
            parts.append(part)
        return replace(reply, parts=tuple(parts))
