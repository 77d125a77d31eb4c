"""Runs the person's check command, such as a linter, after the agent has changed files."""

import os

from harness_tui.agent import tools
from harness_tui.approval.prediction import Prediction
from harness_tui.errors import HarnessError, explain
from harness_tui.policy.verdict import judge_command
from harness_tui.protocol import events
from harness_tui.session import calls, shell_calls
from harness_tui.session.gate import Call, Result
from harness_tui.session.session import Session

SECONDS = 120


async def _run(call: Call, command: str) -> Result:
    session = call.session
    if (
        verdict := judge_command(command, "all", session.workspace.project.rules(session.journal.rules))
    ).decision == "refuse":
        return calls.not_run(verdict.reason)
    if not session.workspace.backend.abilities.confines:
        return await shell_calls.Command(call, tools.Bash(command, SECONDS)).for_real(Prediction([], []))
    # Its changes are dropped: a check only reports.
    async with session.standby.layer() as layer:
        with shell_calls.streaming(call) as sink:
            await layer.run(command, SECONDS, sink)
    return shell_calls.result_of(layer.output, layer.exit_code, layer.stopped)


async def check(session: Session) -> None:
    command, call = session.workspace.project.settings.check_command, Call(session, f"check_{os.urandom(4).hex()}")
    session.journal.record(events.CallBegan(call.id, "check", command))
    result = Result("It was interrupted.", status="interrupted")
    try:
        result = await _run(call, command)
    except (HarnessError, OSError) as error:
        result = Result(explain(error), status="failed")
    finally:
        output = calls.end(session, call.id, result).output
    verdict = "passed." if result.status == "ok" else f"failed:\n{output}"
    session.journal.note(f"The check `{command}` ran after your changes, and {verdict}", "quiet", for_model=True)
