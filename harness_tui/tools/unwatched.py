"""Runs a command that is not under the write watch: one that only reads, or one that is unconfined."""

import os
from collections.abc import Callable

from harness_tui.approval.differences import Differences
from harness_tui.confinement.repository import SAFE_GIT
from harness_tui.policy.verdict import How
from harness_tui.process import Sink
from harness_tui.sandbox.output import Output
from harness_tui.tools import outlasting
from harness_tui.tools.base import Call, Result, result_of
from harness_tui.tools.job import result_of_job
from harness_tui.workspace.virtualenv import activated

_COVERED = "Undo covers what it changes until this turn ends, and no longer."


async def start_job(call: Call, command: str, timeout: float) -> Result:
    output = Output()
    report = await call.workspace.jobs.start(
        command, lambda _: call.backend.run_job(activated(command), output.add), output, None, timeout
    )
    return result_of_job(report)


async def run(
    call: Call, command: str, how: How, timeout: float | None, ended: Callable[[], None] = lambda: None
) -> Result:
    """`ended` is called when the command has, which may be after it has become a job."""
    differences = Differences()

    async def work(sink: Sink) -> int | None:
        try:
            return await _execute(call, command, how, timeout, sink, differences)
        finally:
            ended()

    with call.streaming() as (output, sink):
        if timeout or call.caller == "person":
            code = await work(sink)
        elif (task := await outlasting.wait_a_while(call, work(sink))).done():
            code = task.result()
        elif how == "tracked":
            call.journal.note(f"That command goes on as a job. {_COVERED}")
            return await outlasting.become_job(call, command, lambda _: task, output, None, f" {_COVERED}")
        else:
            return await outlasting.become_job(call, command, lambda _: task, output, None)
    facts = differences.for_person()
    for fact in facts:
        call.workspace.watching.tell(fact)
    facts += _scratch_facts(call, command) if how != "read-only" else []
    return result_of(output, code, f"timed out after {timeout or 0:g} s", "".join(f"\n[{fact}]" for fact in facts))


async def _execute(
    call: Call, command: str, how: How, timeout: float | None, sink: Sink, differences: Differences
) -> int | None:
    backend = call.backend
    env = dict(SAFE_GIT) if how in ("reading", "online", "read-only") else {}
    if env and backend.abilities.local:
        # With `.` on PATH, a file in the workspace could pose as `ls`.
        env["PATH"] = ":".join(filter(os.path.isabs, os.get_exec_path()))
    if how not in ("reading", "online"):  # These run unasked and unconfined, and so none of the project's programs.
        command = activated(command)
    if how == "read-only":
        lasting = call.journal.choice.mode == "auto"
        return await backend.confined().run(
            command, sink, timeout, env=env, lasting=lasting, read_masks=differences.add_masks
        )
    if timeout or call.caller == "person":
        return await backend.run(command, sink, timeout, env)
    return await backend.run_job(command, sink, env, grace=outlasting.SECONDS)


def _scratch_facts(call: Call, command: str) -> list[str]:
    named = call.backend.confined().scratch.named_in(command) if call.backend.abilities.confines else {}
    return [f"It had the machine's own /tmp. The scratch file {name} is {real}." for name, real in named.items()]
