"""Turns a command's run in `auto` into its result, with the question at the end and the rollback if it needs them."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from harness_tui.approval import answers
from harness_tui.approval.write_guard import Abort
from harness_tui.changes.watch.touched_paths import Harvest
from harness_tui.command_output import Output
from harness_tui.commands.jobs import ShowPorts
from harness_tui.formats import diffs
from harness_tui.fs.files import Change, Node
from harness_tui.policy.intents import AcceptChanges
from harness_tui.policy.verdict import Verdict
from harness_tui.process import Sink
from harness_tui.protocol.data import Approval, FileChange, Preview, Version
from harness_tui.text import bounded
from harness_tui.tools import outlasting
from harness_tui.tools.base import Call, Result, result_of
from harness_tui.tools.confined_run import ConfinedRun


class NeedsNoWalls(NamedTuple):
    """It has been rolled back, and the person is to be asked whether it may run unconfined."""

    reason: str


class _Outcome(NamedTuple):
    code: int | None
    harvest: Harvest | None
    abort: Abort | None
    rollback: str  # How that went, after a refusal.


async def run(call: Call, confined: ConfinedRun, command: str, timeout: float | None) -> Result | NeedsNoWalls:
    with call.streaming() as (output, sink):
        work = _run_to_its_end(call, confined, command, output, sink, timeout)
        if timeout:
            outcome = await work
        elif (task := await outlasting.wait_a_while(call, work, confined.seconds_running)).done():
            outcome = task.result()
        else:
            return await outlasting.become_job(call, command, partial(_go_on, confined, task), output, confined)
    code, harvest, abort, rollback = outcome
    if not abort:
        kept = "\n[The changes that it had made stay.]" if code is None and harvest else ""
        result = result_of(output, code, f"timed out after {timeout or 0:g} s", confined.remarks(output.text()) + kept)
        tally = diffs.tally(_as_changes(harvest.event.files, _without_bytes)) if harvest else ""
        return result._replace(summary=result.summary or tally)
    refusal = abort.reason
    if abort.needs_unconfined:
        call.not_begun()
        return NeedsNoWalls(f"{refusal}. So its confined run was ended. {rollback.rstrip('.')}")
    call.journal.note(rollback.replace("Its", "That command's", 1), "warning")
    so_far = f" Its output:\n{text}" if (text := output.text().rstrip()) else ""
    text = f"This call was refused: {refusal.rstrip('.')}. {rollback}{so_far}"
    return Result(text, bounded(refusal, 200), "did not run", source=output, denied=abort.denied)


async def _run_to_its_end(
    call: Call, confined: ConfinedRun, command: str, output: Output, sink: Sink, timeout: float | None
) -> _Outcome:
    async with call.workspace.watching.watch(command, is_job=False) as watch:
        code = await confined.run(watch, sink, timeout)
        harvest, abort = await watch.changes(), confined.abort
        if harvest and not abort:
            deleted = len(set(harvest.deleted) - confined.removed_by_git)
            verdict = call.judge(AcceptChanges(deleted, harvest.damages_git))
            if verdict.decision == "ask":
                abort = await _ask_to_keep(call, command, harvest, verdict, output.text())
        return _Outcome(code, harvest, abort, await confined.roll_back(watch) if abort else "")


async def _go_on(confined: ConfinedRun, task: "asyncio.Task[_Outcome]", show_ports: ShowPorts) -> int | None:
    async with confined.as_job(show_ports):
        outcome = await task
    if outcome.abort:
        confined.was_ended(outcome.abort.reason, outcome.rollback)
        return None
    return outcome.code


def _as_changes(files: Sequence[FileChange], node: Callable[[Version | None], Node | None]) -> list[Change]:
    found = []
    for file in files:
        before, after = node(file.before), node(file.after)
        found.append(Change(file.path, before, after and after._replace(moved_from=file.moved_from)))
    return found


def _without_bytes(found: Version | None) -> Node | None:
    return Node(found.kind, found.mode, None, found.digest) if found else None


async def _ask_to_keep(call: Call, command: str, harvest: Harvest, verdict: Verdict, output: str) -> Abort | None:
    changes = await asyncio.to_thread(_as_changes, harvest.event.files, call.workspace.undo_store.node)
    rows = await asyncio.to_thread(diffs.describe_all, changes, fold=True)
    summary = f"It has run: {diffs.tally(changes)}. Denying rolls that back, and so can undo later."
    shown = Preview("complete", rows, summary, (), bounded(output.rstrip(), 8000), can_keep=True)
    answer = await call.turn.approvals.ask(
        Approval("changes", "Keep what this command did?", command, verdict.reason, shown)
    )
    refusal = answers.refusal(answer, verdict)
    return Abort(refusal, denied=answer.choice == "no") if refusal else None
