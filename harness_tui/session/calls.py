"""Takes one tool call from the model's words to its recorded result. Every call gets one, however it ends."""

import asyncio
import itertools
import traceback
from collections.abc import Awaitable, Callable
from typing import Any

from harness_tui.agent import tools
from harness_tui.errors import HarnessError, ToolError, explain
from harness_tui.model.base import ToolSchema, json_arguments
from harness_tui.model.context import MAY_HAVE_RUN
from harness_tui.protocol import events
from harness_tui.protocol.data import Part
from harness_tui.sandbox.base import ResultUnknownError
from harness_tui.session import exploring, file_calls, other_calls, shell_calls
from harness_tui.session.gate import Call, RefusedError, Result
from harness_tui.session.session import Session
from harness_tui.store.log import LogError
from harness_tui.text import bounded

MAX_OUTPUT = 100_000
SIDE_BY_SIDE = 4
RUNNERS: dict[type[tools.Tool], Callable[[Call, Any], Awaitable[Result]]] = {
    tools.Read: file_calls.read,
    tools.Grep: file_calls.grep,
    tools.Glob: file_calls.glob,
    tools.Edit: file_calls.edit,
    tools.Write: file_calls.write,
    tools.Delete: file_calls.delete,
    tools.Bash: shell_calls.bash,
    tools.Todos: other_calls.todo,
    tools.Ask: other_calls.ask,
    tools.Explore: lambda call, tool: exploring.explore(call, tool, _perform),
    tools.Fetch: other_calls.fetch,
    tools.Job: other_calls.job,
    tools.Skill: other_calls.skill,
    tools.McpCall: other_calls.mcp,
}


def offered(session: Session) -> list[ToolSchema]:
    """A tool with nothing to work on is left out, so that it costs no tokens."""
    specs = [
        tools.spec(name)
        for name in tools.TOOLS
        if name != "skill" and (name != "job" or session.journal.live.status.jobs)
    ]
    if session.skills:
        listed = "".join(f"\n- {name}: {skill.description}" for name, skill in session.skills.items())
        specs.append(tools.spec("skill")._replace(description=tools.spec("skill").description + listed))
    return specs + [found.spec for found in session.mcp.tools.values()]


def not_run(reason: str) -> Result:
    return Result(f"This call did not run: {reason.rstrip('.')}.", bounded(reason, 200), "did not run")


def parse(part: Part, names: list[str]) -> tools.Tool:
    if part.name not in names:
        raise ToolError(f"there is no tool named {part.name!r}. The tools are {', '.join(names)}")
    if part.name not in tools.TOOLS:
        return tools.McpCall(part.name, json_arguments(part.text))
    return tools.parse(part.name, part.text)


async def _perform(call: Call, part: Part, names: list[str]) -> Result:
    """A subagent's call, which is not recorded."""
    try:
        return await execute(call, parse(part, names))
    except ToolError as error:
        return not_run(str(error))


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
    output = bounded(session.workspace.secrets.blank(result.output), MAX_OUTPUT)
    return session.journal.record(events.CallEnded(call_id, result.status, output, result.summary, result.saw))


async def run(session: Session, part: Part) -> events.CallEnded:
    try:
        tool = parse(part, [spec.name for spec in offered(session)])
    except ToolError as error:
        session.journal.record(events.CallBegan(part.call_id, part.name, bounded(part.text, 200)))
        return end(session, part.call_id, not_run(str(error))._replace(status="failed"))
    session.journal.record(events.CallBegan(part.call_id, part.name, tool.subject))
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


async def run_all(session: Session, parts: list[Part]) -> list[events.CallEnded]:
    """One by one, but for subagents that follow each other, which run side by side."""
    results = []
    for explores, group in itertools.groupby(parts, lambda part: part.name == "explore"):
        while batch := list(itertools.islice(group, SIDE_BY_SIDE if explores else 1)):
            for result in await asyncio.gather(*(run(session, part) for part in batch), return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
                results.append(result)
    return results


def close_open(session: Session, reason: str) -> bool:
    """Gives a result to each call of this turn that has none. Returns whether one of them was being tracked."""
    turn = list(itertools.takewhile(lambda e: not isinstance(e, events.TurnEnded), reversed(session.journal.history)))[
        ::-1
    ]
    asked_for = {part.call_id: part for e in turn if isinstance(e, events.Replied) for part in e.calls}
    begun = [e.call_id for e in turn if isinstance(e, events.CallBegan)]
    allowed = {e.call_id: e.tracked for e in turn if isinstance(e, events.CallAllowed)}
    ended = {e.call_id for e in turn if isinstance(e, events.CallEnded)}
    left = [call_id for call_id in dict.fromkeys([*begun, *asked_for]) if call_id not in ended]
    for call_id in left:
        if call_id not in begun:
            part = asked_for[call_id]
            session.journal.record(events.CallBegan(call_id, part.name, bounded(part.text, 200)))
        # The person's own commands need nobody's leave, so they may have run as soon as they began.
        if call_id in allowed or call_id not in asked_for:
            end(session, call_id, Result(MAY_HAVE_RUN, status="may have run"))
        else:
            end(session, call_id, not_run(reason)._replace(status="interrupted"))
    return any(allowed.get(call_id) for call_id in left)
