"""Runs a command that is not under the write watch: one that only reads, or one that is unconfined."""

import contextlib
import os
from collections.abc import Callable, Iterator

from harness_tui.approval.hidden_history import with_attributes
from harness_tui.command_output import Output
from harness_tui.confinement.denials import Denials, worth_naming
from harness_tui.confinement.hidden.masks import Mask
from harness_tui.confinement.hidden.search_filter import SearchFilter
from harness_tui.git.discovery import SAFE_GIT
from harness_tui.policy.intents import NO_EXPOSURE, Exposure
from harness_tui.policy.verdict import How
from harness_tui.process import Sink
from harness_tui.project.virtualenv import activated
from harness_tui.tools import outlasting
from harness_tui.tools.base import Call, Result, result_of
from harness_tui.tools.builtin.job import result_of_job

_COVERED = "Undo covers what it changes until this turn ends, and no longer."


async def start_job(call: Call, command: str, timeout: float, exposure: Exposure) -> Result:
    output, script = Output(), with_attributes(activated(command), exposure.attributes)
    report = await call.workspace.jobs.start(
        command, lambda _: call.sandbox.run_job(script, output.add), output, None, timeout
    )
    return result_of_job(report)


async def run(
    call: Call,
    command: str,
    how: How,
    timeout: float | None,
    exposure: Exposure = NO_EXPOSURE,
    ended: Callable[[], None] = lambda: None,
) -> Result:
    """`ended` is called when the command has, which may be after it has become a job."""
    denials = Denials()

    async def work(sink: Sink) -> int | None:
        try:
            if how == "read-only":
                return await _confined(call, command, timeout, sink, denials)
            with _filtering(exposure, sink, denials) as filtered:
                return await _unconfined(call, command, how, timeout, filtered, exposure.attributes)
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
    facts = denials.for_person()
    for fact in facts:
        call.workspace.watching.tell(fact)
    facts += _scratch_facts(call, command) if how != "read-only" else []
    return result_of(output, code, f"timed out after {timeout or 0:g} s", "".join(f"\n[{fact}]" for fact in facts))


def _reading_environment(call: Call) -> dict[str, str]:
    env = SAFE_GIT | {"RIPGREP_CONFIG_PATH": ""}  # Those settings can run a program, or drop the files' names.
    if call.sandbox.abilities.local:
        # With `.` on PATH, a file in the workspace could pose as `ls`.
        env["PATH"] = ":".join(filter(os.path.isabs, os.get_exec_path()))
    return env


async def _confined(call: Call, command: str, timeout: float | None, sink: Sink, denials: Denials) -> int | None:
    env, lasting, read = _reading_environment(call), call.journal.choice.mode == "auto", dict[str, Mask]()
    confined = call.sandbox.confinement()
    code = await confined.run(activated(command), sink, timeout, env=env, lasting=lasting, read_masks=read.update)
    failure = 0 if code == 1 else code  # With 1, a search or a diff only gives its answer.
    denials.add_masks(worth_naming(read, command, failure))
    return code


async def _unconfined(
    call: Call, command: str, how: How, timeout: float | None, sink: Sink, attributes: str
) -> int | None:
    # What only reads runs unasked, and so none of the project's programs.
    only_reads = how in ("reading", "online")
    env = _reading_environment(call) if only_reads else {}
    script = with_attributes(command if only_reads else activated(command), attributes)
    if timeout or call.caller == "person":
        return await call.sandbox.run(script, sink, timeout, env)
    return await call.sandbox.run_job(script, sink, env, grace=outlasting.SECONDS)


@contextlib.contextmanager
def _filtering(exposure: Exposure, sink: Sink, denials: Denials) -> Iterator[Sink]:
    if not exposure.filtered:
        yield sink
        return
    with contextlib.closing(SearchFilter(exposure.filtered, sink)) as search:
        yield search.take
    for path in sorted(search.dropped):
        denials.add("filtered", path)


def _scratch_facts(call: Call, command: str) -> list[str]:
    named = call.sandbox.confinement().scratch.named_in(command) if call.sandbox.abilities.confines else {}
    return [f"It had the machine's own /tmp. The scratch file {name} is {real}." for name, real in named.items()]
