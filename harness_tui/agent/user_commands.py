"""Runs the person's own commands, after `!` or as the check in the settings, and tells the model."""

from harness_tui.protocol.data import OWN_COMMAND
from harness_tui.tools import pipeline
from harness_tui.tools.base import Turn
from harness_tui.tools.builtin.bash import Bash

CHECK_SECONDS = 120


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
