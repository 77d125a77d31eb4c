"""A subagent: it explores in a context of its own, only reads, and never asks."""

from collections.abc import Awaitable, Callable

from harness_tui.agent import prompt, tools
from harness_tui.model import context
from harness_tui.protocol import events
from harness_tui.protocol.data import Part
from harness_tui.session.gate import Call, Result
from harness_tui.session.requesting import FULL, with_own_ids, with_retries
from harness_tui.text import bounded, count, one_line

MAX_STEPS = 30
TOOLS = ["read", "grep", "glob", "bash"]
Perform = Callable[[Call, Part, list[str]], Awaitable[Result]]


async def explore(call: Call, tool: tools.Explore, perform: Perform) -> Result:
    session = call.session
    call.begin()
    instructions = session.workspace.secrets.blank(
        f"{(await prompt.instructions(session.workspace.backend))[0]}\n\n{prompt.EXPLORE}"
    )
    window, specs = (await session.model.get()).window, [tools.spec(name) for name in TOOLS]
    talk: list[events.Recorded] = [events.Said(tool.task)]
    used: set[str] = set()
    done: list[str] = []
    try:
        for step in range(MAX_STEPS + 1):
            items = context.items(talk, window)
            last = (
                step == MAX_STEPS
                or context.tokens(items) > FULL * window
                or session.journal.live.status.cost >= session.budget
            )
            items += [events.Said(prompt.REPORT_NOW)] * last
            reply = with_own_ids(await with_retries(session, instructions, items, specs, shown=False), used)
            session.journal.record(events.Spent(reply.usage.cost))
            if last or not reply.calls:
                break
            talk.append(reply)
            for part in reply.calls:
                done.append(f"{part.name} {one_line(part.text[:200])}")
                session.journal.live.show_output(call.id, "\n".join(done[-3:]))
                result = await perform(Call(session, part.call_id, delegated=True), part, TOOLS)
                talk.append(
                    events.CallEnded(part.call_id, result.status, session.workspace.secrets.blank(result.output))
                )
    finally:
        session.journal.live.end_output(call.id)
    return Result(
        bounded(reply.text.strip(), 30_000) or "The subagent stopped without a report.", count(len(done), "call")
    )
