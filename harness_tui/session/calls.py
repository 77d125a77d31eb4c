"""Takes one tool call from the model's words to its recorded result. Every call gets one, however it ends."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from harness_tui.agent import tools
from harness_tui.agent.context import MAY_HAVE_RUN
from harness_tui.errors import HarnessError, explain
from harness_tui.protocol import events
from harness_tui.protocol.data import Part
from harness_tui.sandbox.base import ResultUnknownError
from harness_tui.session import file_calls, shell_calls
from harness_tui.session.gate import Call, RefusedError, Result
from harness_tui.session.state import Session
from harness_tui.store.log import LogError
from harness_tui.text import bounded

MAX_OUTPUT = 100_000
RUNNERS: dict[type[tools.Tool], Callable[[Call, Any], Awaitable[Result]]] = {
    tools.Read: file_calls.read,
    tools.Grep: file_calls.grep,
    tools.Glob: file_calls.glob,
    tools.Edit: file_calls.edit,
    tools.Write: file_calls.write,
    tools.Delete: file_calls.delete,
    tools.Bash: shell_calls.bash,
}


def offered(session: Session) -> list[tools.Spec]:
    return [tools.spec(name) for name in tools.TOOLS]


def not_run(reason: str) -> Result:
    return Result(f"This call did not run: {reason.rstrip('.')}.", bounded(reason, 200), "did not run")


def parse(part: Part, names: list[str]) -> tools.Tool:
    if part.name not in names:
        raise tools.ToolError(f"there is no tool named {part.name!r}. The tools are {', '.join(names)}")
    return tools.parse(part.name, part.text)


async def execute(call: Call, tool: tools.Tool) -> Result:
    try:
        return await RUNNERS[type(tool)](call, tool)
    except RefusedError as error:
        return not_run(str(error))
    except LogError:
        raise
    except (HarnessError, OSError) as error:
        if isinstance(error, ResultUnknownError) and call.allowed:
            return Result(f"{error} {MAY_HAVE_RUN}", status="may have run")
        return Result(f"Error: {explain(error)}", status="failed")
    except Exception as error:
        traceback.print_exc()
        return Result(f"Error: the tool failed unexpectedly ({explain(error)}).", status="failed")


def end(session: Session, call_id: str, result: Result) -> events.CallEnded:
    output = bounded(session.secrets.blank(result.output), MAX_OUTPUT)
    return session.record(events.CallEnded(call_id, result.status, output, result.summary, result.saw))


async def run(session: Session, part: Part) -> events.CallEnded:
    try:
        tool = parse(part, [spec.name for spec in offered(session)])
    except tools.ToolError as error:
        session.record(events.CallBegan(part.call_id, part.name, bounded(part.text, 200)))
        return end(session, part.call_id, not_run(str(error))._replace(status="failed"))
    session.record(events.CallBegan(part.call_id, part.name, tool.subject))
    call = Call(session, part.call_id)
    try:
        return end(session, call.id, await execute(call, tool))
    except asyncio.CancelledError:
        so_far = f" Its output so far:\n{call.output.text()}" if call.output and call.output.size else ""
        if call.allowed:
            end(
                session,
                call.id,
                Result(f"The person interrupted this call while it ran.{so_far}", status="interrupted"),
            )
        else:
            dropped = " It had started in a layer, whose changes were dropped." if call.output else ""
            end(
                session,
                call.id,
                Result(
                    f"This call did not run: the person interrupted the turn.{dropped}{so_far}",
                    status="interrupted",
                ),
            )
        raise


def close_open(session: Session, reason: str) -> bool:
    """Gives a result to each call of the last reply that has none. Returns whether one of them was being tracked."""
    ended, begun, allowed = set(), set(), {}
    for event in reversed(session.history):
        if isinstance(event, events.CallEnded):
            ended.add(event.call_id)
        elif isinstance(event, events.CallBegan):
            begun.add(event.call_id)
        elif isinstance(event, events.CallAllowed):
            allowed[event.call_id] = event.tracked
        elif isinstance(event, events.Replied):
            left = [part for part in event.calls if part.call_id not in ended]
            for part in left:
                if part.call_id not in begun:
                    session.record(events.CallBegan(part.call_id, part.name, bounded(part.text, 200)))
                unknown = Result(MAY_HAVE_RUN, status="may have run")
                end(
                    session,
                    part.call_id,
                    unknown if part.call_id in allowed else not_run(reason)._replace(status="interrupted"),
                )
            return any(allowed.get(part.call_id) for part in left)
    return False
