"""The one path of every call, whoever makes it: parse, plan, hooks, verdict, ask, run, record."""

import asyncio
import itertools
import traceback

from msgspec.structs import replace

from harness_tui.approval.approvals import RefusedError
from harness_tui.background import uninterrupted
from harness_tui.command_output import MAX_RESULT
from harness_tui.errors import HarnessError, ToolError, explain
from harness_tui.journal.journal import Journal
from harness_tui.model.context import MAY_HAVE_RUN, result_room
from harness_tui.policy.intents import Caller
from harness_tui.protocol import events
from harness_tui.protocol.data import Part, ToolSchema
from harness_tui.sandbox.base import ResultUnknownError
from harness_tui.store.log import LogError
from harness_tui.text import bounded
from harness_tui.tools import registry
from harness_tui.tools.base import (
    Call,
    DeniedError,
    HarmlessTool,
    OwnAction,
    Plan,
    Record,
    Result,
    Tool,
    Turn,
    schema_of,
)
from harness_tui.tools.builtin.delegate import Delegate
from harness_tui.tools.builtin.job import CheckJob
from harness_tui.tools.builtin.todo import SetTodos
from harness_tui.tools.registry import parse, tool_named, tools_of
from harness_tui.tools.reply_approvals import ReplyApprovals
from harness_tui.tools.tool_hooks import HookedCall

SIDE_BY_SIDE = 8


def offered(turn: Turn, caller: Caller, model: str) -> list[ToolSchema]:
    withheld = Delegate if turn.workspace.project.launch.parent else None
    return [schema_of(tool) for tool in tools_of(caller) if tool.suits(model) and tool is not withheld]


async def run_reply(
    turn: Turn, reply: events.AssistantMessage, caller: Caller, record: Record
) -> list[events.CallEnded]:
    results, approvals, earlier_jobs = [], ReplyApprovals(turn, reply), len(turn.became_jobs)
    for together, group in itertools.groupby(reply.calls, _runs_side_by_side):
        while batch := list(itertools.islice(group, SIDE_BY_SIDE if together else 1)):
            calls = [turn.call(caller, part.call_id, record) for part in batch]
            unfinished = list(filter(turn.runner.jobs.is_running, turn.became_jobs[earlier_jobs:]))
            pairs = zip(calls, batch, strict=True)
            running = (_run_part(turn, call, part, approvals, unfinished) for call, part in pairs)
            for result in await asyncio.gather(*running, return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
                results.append(result)
            if any(call.was_denied for call in calls):
                approvals.drop_rest()
    return results


def _runs_side_by_side(part: Part) -> bool:
    tool = tool_named(part.name)
    return bool(tool and tool.side_by_side)


def skip(turn: Turn, parts: list[Part], caller: Caller, record: Record, reason: str) -> None:
    for part in parts:
        _fail_unread(turn.call(caller, part.call_id, record), part, reason)


def _fail_unread(call: Call, part: Part, reason: str) -> events.CallEnded:
    call.record(events.CallBegan(call.id, part.name, bounded(part.text, 200)))
    return call.end(_not_run(reason)._replace(status="failed"))


async def _run_part(
    turn: Turn, call: Call, part: Part, approvals: ReplyApprovals, unfinished: list[int]
) -> events.CallEnded:
    """`unfinished` are the jobs that earlier commands of the reply have become. The call may rest on their work."""
    try:
        tool = parse(part, call.caller)
    except ToolError as error:
        return _fail_unread(call, part, str(error))
    if unfinished and not isinstance(tool, CheckJob | SetTodos):
        call.record(events.CallBegan(call.id, tool.label, tool.subject))
        reason = f"an earlier command of this reply is still running, as job {unfinished[0]}"
        return call.end(_not_run(f"{reason}. Wait for that job, and then call again")._replace(status="failed"))
    return await run(turn, call, tool.label, tool, approvals)


async def run(
    turn: Turn, call: Call, label: str, tool: Tool, approvals: ReplyApprovals | None = None
) -> events.CallEnded:
    """Every call gets a recorded result, however it ends."""
    call.record(events.CallBegan(call.id, label, tool.subject))
    approvals, hooked = approvals or ReplyApprovals(turn, events.AssistantMessage(())), None
    try:
        approvals.admit(call)
        async with call.cleanup:
            await turn.workspace.changes.record_jobs(
                before_change=not (tool.only_reads or isinstance(tool, HarmlessTool))
            )
            step: Result | Plan = await registry.plan(tool, call, turn)
            while not isinstance(step, Result):
                if not isinstance(tool, OwnAction) and (not hooked or call.edited_command):
                    tool = replace(tool, command=call.edited_command) if call.edited_command else tool
                    hooked, call.edited_command = HookedCall(turn, call, tool, step), ""
                    await _pass_hooks(turn, call, hooked, step, approvals)
                step = await _carry_out(turn, call, step, approvals)
    except asyncio.CancelledError:
        call.end(_interrupted(call))
        raise
    except LogError:
        raise
    except Exception as error:
        step = _failed(call, error)
    try:
        step = await hooked.after(step) if hooked else step
    finally:
        ended = await uninterrupted(_end(turn, call, step))
    return ended


async def _pass_hooks(turn: Turn, call: Call, hooked: HookedCall, plan: Plan, approvals: ReplyApprovals) -> None:
    if (failure := await hooked.before()) and turn.workspace.judge(plan.intent, call.caller).decision == "run":
        await approvals.ask(call, *hooked.approval(plan, failure))


async def _end(turn: Turn, call: Call, result: Result) -> events.CallEnded:
    if result.source and result.source.size > min(MAX_RESULT, result_room(turn.model.window)):
        result = result._replace(output=result.output + await turn.workspace.outputs.save(result.source))
    if call.began:
        await turn.workspace.publish_branch()
    return call.end(result)


async def _carry_out(turn: Turn, call: Call, plan: Plan, approvals: ReplyApprovals) -> Result | Plan:
    verdict = turn.workspace.judge(plan.intent, call.caller)
    if verdict.decision == "refuse":
        raise RefusedError(verdict.reason)
    answer = await approvals.ask(call, plan, verdict) if verdict.decision == "ask" else None
    return await plan.run(verdict, answer)


def _not_run(reason: str) -> Result:
    return Result(f"This call did not run: {reason.rstrip('.')}.", bounded(reason, 200), "did not run")


def _failed(call: Call, error: Exception) -> Result:
    if isinstance(error, RefusedError):
        return _not_run(str(error))._replace(denied=isinstance(error, DeniedError))
    if isinstance(error, ResultUnknownError) and call.began:
        return Result(f"{error} {MAY_HAVE_RUN}", status="may have run")
    if isinstance(error, HarnessError | OSError):
        return Result(f"Error: {explain(error)}", status="failed")
    traceback.print_exception(error)
    return Result(f"Error: the tool failed unexpectedly ({explain(error)}).", status="failed")


def _interrupted(call: Call) -> Result:
    output = call.output.text() if call.output else ""
    if call.caller in ("person", "check"):
        return Result(f"{output}\n[Interrupted.]", status="interrupted")
    text = "The person interrupted this call while it ran."
    if not call.began:
        text = "This call did not run: the person interrupted the turn."
    return Result(f"{text} Its output so far:\n{output}" if output else text, status="interrupted")


def close_open(journal: Journal, reason: str) -> None:
    """Gives a result to each call of this turn that has none."""
    turn = list(itertools.takewhile(lambda e: not isinstance(e, events.TurnEnded), reversed(journal.history)))[::-1]
    asked_for = {part.call_id: part for e in turn if isinstance(e, events.AssistantMessage) for part in e.calls}
    begun = [e.call_id for e in turn if isinstance(e, events.CallBegan)]
    allowed = {e.call_id for e in turn if isinstance(e, events.CallAllowed)}
    ended = {e.call_id for e in turn if isinstance(e, events.CallEnded)}
    left = [call_id for call_id in dict.fromkeys([*begun, *asked_for]) if call_id not in ended]
    for call_id in left:
        if call_id not in begun:
            part = asked_for[call_id]
            journal.record(events.CallBegan(call_id, part.name, bounded(part.text, 200)))
        # The person's own commands need no approval, so they may have run as soon as they began.
        if call_id in allowed or call_id not in asked_for:
            journal.record(events.CallEnded(call_id, "may have run", MAY_HAVE_RUN))
        else:
            journal.record(events.CallEnded(call_id, "interrupted", _not_run(reason).output, reason))
