"""Lets a command with no time limit go on as a job once it has kept the model waiting for long."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from harness_tui.background import uninterrupted
from harness_tui.command_output import Output
from harness_tui.commands.jobs import Walls, Work
from harness_tui.tools.base import Call, Result
from harness_tui.tools.builtin.job import result_of_job

T = TypeVar("T")
SECONDS = 30.0


async def wait_a_while(
    call: Call, work: Coroutine[Any, Any, T], seconds_run: Callable[[], float] | None = None
) -> "asyncio.Task[T]":
    """If the task is not done, it is to become a job. Until then, an interruption ends it."""
    task, began = call.workspace.background.spawn(work), time.monotonic()
    try:
        while not task.done() and (left := SECONDS - (seconds_run() if seconds_run else time.monotonic() - began)) > 0:
            await asyncio.wait([task], timeout=max(left, 0.01))
    except asyncio.CancelledError:
        task.cancel()
        await uninterrupted(asyncio.gather(task, return_exceptions=True))
        raise
    return task


async def become_job(
    call: Call, command: str, work: Work, output: Output, walls: Walls | None, remark: str = ""
) -> Result:
    number = call.workspace.jobs.add(command, work, output, walls)
    call.turn.became_jobs.append(number)
    result = result_of_job(await call.workspace.jobs.report(number))
    advice = (
        f"It has run for {SECONDS:g} s, and goes on as a job. Call job with id={number} and a long `wait` for its "
        f"result, or work on: you will hear when it ends. Stop it if it is not meant to end.{remark}"
    )
    return result._replace(output=f"{result.output}\n[{advice}]")
