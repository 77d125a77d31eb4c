"""A started command, which the caller either waits for or leaves in the background."""

import asyncio
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from harness_tui.approval.approvals import Approvals
from harness_tui.approval.pauses import Pauses
from harness_tui.approval.write_guard import Abort
from harness_tui.background import uninterrupted
from harness_tui.changes.recorder import Expectation
from harness_tui.command_output import Output
from harness_tui.commands.change_report import ChangeReport
from harness_tui.commands.job_input import JobInput
from harness_tui.confinement.denials import Denials
from harness_tui.files import Change
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import NO_EXPOSURE, Exposure
from harness_tui.policy.profile import Profile
from harness_tui.preview.trial_run import TrialRun
from harness_tui.protocol.data import FileChange

SLOW_SECONDS = 30.0  # After this, a command with no time limit goes on in the background.
_NOT_UTF8 = "Some of the output is not UTF-8, and shows as \ufffd. The read tool decodes a file in any encoding."


class ShellCommand(NamedTuple):
    text: str
    timeout: float | None = None
    in_background: bool = False  # From the start.
    ends_on_disconnect: bool = False  # The agent's command must not outlive a session that has lost its sandbox.
    file_rules: FileRules = FileRules()
    exposure: Exposure = NO_EXPOSURE
    lent: Sequence[str] = ()  # The secret files that the command may read.
    expected: Expectation = Expectation()
    taken_back: Sequence[Change] = ()  # In a throw-away view, before the command runs.
    title: str = ""  # For the history, if not the command itself.
    on_start: Callable[[], None] = lambda: None  # Called before the command can have any effect.


class Job:
    def __init__(self, command: ShellCommand, profile: Profile, approvals: Approvals, changed: ChangeReport) -> None:
        self.command, self.profile, self.changed = command, profile, changed
        self.name = os.urandom(8).hex()
        self.input: JobInput | None = None
        self.task: asyncio.Task[None]  # Ends once the changes have been recorded or rolled back.
        self.output = Output()
        self.on_output: Callable[[], None] = lambda: None
        self.on_ports: Callable[[], None] = lambda: None
        self.started = asyncio.Event()
        self.stirred = asyncio.Event()  # Set when the job may have new ports or denials.
        self.pauses = Pauses(approvals, command.text, "job" if command.in_background else "command")
        self.denials = Denials(partial(asyncio.get_running_loop().call_soon_threadsafe, self.stirred.set))
        self.explain: Callable[[str], None] = lambda _: None  # Adds the denials that some output points to.
        self.notes: list[str] = []  # For the model.
        self.ports: tuple[tuple[int, int], ...] = ()
        self.listens_at: tuple[int, ...] = ()  # The ports that it has been seen to have.
        self.has_exited = False
        self.exit_code: int | None = None  # None after a time-out or an abort.
        self.end_reason = f"timed out after {command.timeout or 0:g} s"
        self.abort: Abort | None = None
        self.removed_by_git: set[str] = set()  # Deletions that git has stored, as in a switch of branch.
        self.mask_objects: Callable[[], set[str]] = set  # The names that git would give its masks.
        self.new_protected: Callable[[], list[str]] = (
            list  # The protected files that no write watch has judged. Blocks.
        )
        self.rollback = ""  # After an abort, a sentence on how the rollback went.
        self.tally = ""  # A count of the changes that the write watch saw.
        self.changes: Sequence[FileChange] = ()  # What was captured, once the command has ended.
        self.secret_files: list[str] | None = None  # All that the command could read, if known without a search.
        self.trial: TrialRun | None = None  # The throw-away view, which the caller closes.

    @property
    def in_background(self) -> bool:
        return self.pauses.noun == "job"

    def take_output(self, chunk: bytes) -> None:
        self.output.add(chunk)
        self.on_output()

    def move_to_background(self, on_ports: Callable[[], None]) -> None:
        self.pauses.noun, self.on_ports = "job", on_ports
        self.stirred.set()

    def _seconds_until_slow(self) -> float:
        """Time spent waiting for the person does not count, and a command that has exited is never slow."""
        return SLOW_SECONDS - (0 if self.has_exited else self.pauses.seconds_run)

    async def wait(self, unless_slow: bool = False) -> bool:
        """Returns whether the job has ended, or raises the job's error. An interruption stops the job."""
        try:
            while not self.task.done() and (not unless_slow or (left := self._seconds_until_slow()) > 0):
                await asyncio.wait([self.task], timeout=max(left, 0.01) if unless_slow else None)
        except asyncio.CancelledError:
            await self.stop()
            raise
        if self.task.done():
            self.task.result()
        return self.task.done()

    async def stop(self) -> None:
        self.task.cancel()
        await uninterrupted(asyncio.gather(self.task, return_exceptions=True))

    async def close(self) -> None:
        if self.trial:
            await self.trial.close()

    def remarks(self, output: str) -> str:
        """For the model: what has been changed, blocked or hidden since the last call."""
        self.explain(output)
        self.stirred.set()
        notes, self.notes = self.notes, []
        notes += [_NOT_UTF8] if "\ufffd" in output else []
        advises = self.profile.confinement == "writable"  # Only there can the model ask for more.
        return self.changed.take() + self.denials.for_model(advises) + "".join(f"\n[{note}]" for note in notes)
