"""Runs the person's own commands: those after `!`, the check in the settings, and the workbench's own for git."""

import asyncio
import contextlib

from harness_tui.background import uninterrupted
from harness_tui.commands.job import ShellCommand
from harness_tui.errors import HarnessError
from harness_tui.policy.profile import BY_THE_PERSON
from harness_tui.protocol import events
from harness_tui.protocol.data import OWN_COMMAND
from harness_tui.tools import command_results, pipeline
from harness_tui.tools.base import OwnAction, Result, Turn
from harness_tui.tools.builtin.bash import Bash

CHECK_SECONDS = 120
_HOOK_SECONDS = 15  # For git's hooks to clear up after an interrupt.


async def run_typed(turn: Turn, command: str) -> None:
    call = turn.call("person")
    try:
        await pipeline.run(turn, call, OWN_COMMAND, Bash(command))
    finally:
        if call.ended:
            shared = f"The person ran `{turn.workspace.secrets.blank(command)}`:\n{call.ended.output}"
            turn.journal.note(shared, "quiet", for_model=True)
        turn.journal.files_changed()


async def run_check(turn: Turn, command: str, seconds: float = CHECK_SECONDS) -> str:
    """Returns its output if it fails."""
    call = turn.call("check")
    ended = await pipeline.run(turn, call, "check", Bash(command, seconds))
    outcome = "passed." if ended.status == "ok" else f"failed:\n{ended.output}"
    turn.journal.note(f"The check `{command}` ran after your changes, and {outcome}", "quiet", for_model=True)
    return "" if ended.status == "ok" else ended.output or ended.status


async def run_for_person(
    turn: Turn, label: str, subject: str, command: ShellCommand, in_terminal: bool = False, interrupt: str = ""
) -> events.CallEnded:
    """Shows the command as a call.

    Esc first runs the script `interrupt`. Killed outright, hooks could not bring back the edits that they stashed.
    """
    call = turn.call("person")

    async def run() -> Result:
        profile = BY_THE_PERSON._replace(environment="terminal") if in_terminal else BY_THE_PERSON
        job = turn.runner.run(command._replace(on_start=call.begin), profile)

        async def stop() -> None:
            with contextlib.suppress(HarnessError, OSError):
                if interrupt:
                    await turn.workspace.sandbox.capture(interrupt)
                    await asyncio.wait([job.task], timeout=0 if in_terminal else _HOOK_SECONDS)
            await job.stop()

        try:
            with call.streaming(job):
                await asyncio.shield(job.task)
        except asyncio.CancelledError:
            await uninterrupted(stop())
            raise
        return command_results.of_exit(job)

    return await pipeline.run(turn, call, label, OwnAction(subject, run))
