"""Runs the goal whenever the model stops, and decides whether the model goes on."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from harness_tui.errors import HarnessError
from harness_tui.formats import diffs
from harness_tui.journal.journal import Journal
from harness_tui.project.generated_files import GeneratedFiles
from harness_tui.protocol import events
from harness_tui.text import some
from harness_tui.tools import pipeline
from harness_tui.tools.base import MAX_TIMEOUT, Turn
from harness_tui.tools.builtin.bash import Bash
from harness_tui.undo import past
from harness_tui.workspace.workspace import Workspace

MAX_IDLE_ROUNDS = 3


def test_command(workspace: Workspace, journal: Journal) -> str:
    """The command that runs the project's tests, if there is one."""
    return journal.goal.command or workspace.project.settings.check_command


async def run(turn: Turn, command: str, label: str = "goal") -> events.CallEnded:
    """In `auto` and `all` it runs as the agent's commands do, and otherwise as the check command does."""
    call = turn.call("model" if turn.journal.choice.mode in ("auto", "all") else "check")
    return await pipeline.run(turn, call, label, Bash(command, MAX_TIMEOUT))


async def about_tests(workspace: Workspace, journal: Journal) -> str:
    """A sentence on the existing tests that the agent has changed or deleted, or ""."""
    changed = await past.changed_tests(workspace, journal.ledger, test_command(workspace, journal))
    rows = await asyncio.to_thread(diffs.describe_all, changed)
    names = [f"{row.path} ({'deleted' if row.mark == 'D' else f'+{row.added} −{row.removed}'})" for row in rows]
    return f"The agent changed existing tests: {some(names, 8)}." if names else ""


@contextlib.asynccontextmanager
async def reporting_changed_tests(turn: Turn) -> AsyncIterator[None]:
    """However the work ends, short of Esc, the person hears of any tests that were changed for the goal."""

    async def tell() -> None:
        if turn.journal.goal.applies and (text := await about_tests(turn.workspace, turn.journal)):
            turn.journal.note_once(text, "warning")

    try:
        yield
    except HarnessError:
        await tell()
        raise
    await tell()


class GoalLoop:
    def __init__(self, turn: Turn, is_one_shot: bool) -> None:
        self._turn, self._journal, self._is_one_shot = turn, turn.journal, is_one_shot
        self._files, self._idle_rounds, self._has_run = self._agents_files(), 0, False

    def _agents_files(self) -> object:
        """Only what the log has recorded, without the output that each test run writes anew."""
        generated, ledger = GeneratedFiles(self._turn.workspace.sandbox), self._journal.ledger
        return {
            path: made[-1].change.after
            for path, made in ledger.history.items()
            if not generated.fold(path) or ledger.is_by_tool(path)
        }

    async def needs_more(self) -> bool:
        """Runs the goal, if there is one. Raises if there is no point in going on."""
        turn, journal, command = self._turn, self._journal, self._journal.goal.command
        if not journal.goal.applies or (journal.choice.mode == "read-only" and not self._is_one_shot):
            return False
        await turn.workspace.changes.record_jobs()
        is_idle = self._agents_files() == self._files
        if self._has_run and is_idle and journal.live.status.subagents:
            return False  # Their end wakes the model.
        if self._has_run and is_idle and await turn.runner.jobs.wait_for_due():
            return True
        self._idle_rounds = self._idle_rounds + 1 if is_idle else 0
        ended = await run(turn, command)
        self._files, self._has_run = self._agents_files(), True
        if command != journal.goal.command:  # The person has set another meanwhile.
            return await self.needs_more()
        journal.record(events.GoalRan(ended.status == "ok"))
        if ended.status == "ok":
            journal.note(f"The goal passes: {command}", for_model=True)
            return False
        if ended.status == "did not run":
            raise HarnessError(f"Stopped, since the goal could not run: {ended.summary.rstrip('.')}.")
        journal.note(f"The goal `{command}` failed, so go on.\n{ended.output}", "quiet", for_model=True)
        if self._idle_rounds >= MAX_IDLE_ROUNDS:
            raise HarnessError(
                f"Stopped: the goal still fails, and nothing has changed in {MAX_IDLE_ROUNDS} rounds. "
                "Tell the agent how to go on, or remove the goal with /goal off."
            )
        return True
