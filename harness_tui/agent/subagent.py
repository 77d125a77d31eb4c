"""Runs a subagent, which explores in a context of its own, only reads, and never asks."""

from msgspec.structs import replace

from harness_tui.agent import system_prompt, wording
from harness_tui.agent.loop import Loop
from harness_tui.model import context
from harness_tui.model.base import ModelRequest
from harness_tui.model.compaction import FULL
from harness_tui.model.retries import whole_reply
from harness_tui.model.selection import for_subagent
from harness_tui.project.instructions.library import Definition
from harness_tui.protocol import events
from harness_tui.text import bounded, count, one_line
from harness_tui.tools import pipeline
from harness_tui.tools.base import Result, Turn

MAX_STEPS = 30


async def explore(turn: Turn, call_id: str, task: str, role: Definition | None) -> Result:
    loop = _Subagent(turn, call_id, task, role)
    try:
        reply = await loop.run()
    finally:
        turn.journal.live.end_output(call_id)
    cut = f"\n[This report was cut short by {reply.cut_by}.]" if reply.cut_by else ""
    report = bounded(reply.text.strip(), 30_000) + cut
    return Result(report or "The subagent stopped without a report.", count(len(loop.calls), "call"))


class _Subagent(Loop):
    caller = "subagent"

    def __init__(self, turn: Turn, call_id: str, task: str, role: Definition | None) -> None:
        super().__init__(turn)
        self._instructions = system_prompt.for_subagent(turn.journal.conversation.told, role.body if role else "")
        self._model = turn.model.fixed_at(for_subagent(role, turn.journal.choice))
        self.calls: list[str] = []
        self._call_id = call_id
        self._chat: list[events.Recorded] = [events.UserMessage(task)]

    async def request(self) -> events.AssistantMessage:
        turn, model = self.turn, await self._model.get()
        window = model.window
        items = context.items(self._chat, window)
        last = self.steps == MAX_STEPS or context.tokens(items) > FULL * window
        if last:
            items.append(events.UserMessage(wording.REPORT_NOW))
        request = ModelRequest(self._instructions, items, pipeline.offered(turn, self.caller, model.name))
        reply = await whole_reply(self._model, turn.journal, request)
        turn.journal.record(events.ExtraCost(reply.usage.cost))
        return replace(reply, parts=tuple(part for part in reply.parts if not (last and part.kind == "call")))

    def record(self, event: events.Recorded) -> None:
        self._chat.append(event)
        if isinstance(event, events.CallBegan):
            self.calls.append(f"{event.tool} {one_line(event.subject[:200])}")
            self.turn.journal.live.show_output(self._call_id, "\n".join(self.calls[-3:]))
