"""Runs a command that the person typed after `!`, and shares its output with the model."""

import asyncio
import os

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from harness_tui.sandbox.output import Output
from harness_tui.session import calls, shell_calls, turns
from harness_tui.session.gate import Call, Result
from harness_tui.session.session import Session


async def run_own(session: Session, request: requests.RunOwn) -> None:
    """It is the person's own doing, so it is neither judged nor recorded for undo."""
    if not request.command:
        raise HarnessError("Type a command after the !.")
    call = Call(session, f"own_{os.urandom(4).hex()}")

    async def work() -> None:
        session.journal.record(events.CallBegan(call.id, "!", request.command))
        result = Result("It did not finish.", status="failed")
        try:
            with shell_calls.streaming(call) as sink:
                code = await session.workspace.backend.run(request.command, sink, None)
            result = shell_calls.result_of(call.output or Output(), code, "")
            await session.workspace.secrets.learn()
        except asyncio.CancelledError:
            result = Result(f"{(call.output or Output()).text()}\n[Interrupted.]", status="interrupted")
            raise
        finally:
            output = calls.end(session, call.id, result).output
            shared = f"The person ran `{session.workspace.secrets.blank(request.command)}`:\n{output}"
            session.journal.note(shared, "quiet", for_model=True)
            session.journal.files_changed()

    turns.start(session, work)
