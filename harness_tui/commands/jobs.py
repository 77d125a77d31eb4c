"""The list of jobs that go on in the background until they end, are stopped, or the session ends."""

import asyncio
import contextlib
from typing import NamedTuple

from harness_tui.command_output import Output
from harness_tui.commands.job import Job
from harness_tui.errors import HarnessError, explain
from harness_tui.journal.journal import Journal
from harness_tui.project.secrets import Secrets
from harness_tui.protocol import events
from harness_tui.protocol.data import JobStatus
from harness_tui.store.log import LogError
from harness_tui.text import bounded, one_line

MAX_RUNNING = 16
_STOPPED, _TIMED_OUT = 137, 124
_OUTPUT_IN_A_NOTE = 4000


class JobReport(NamedTuple):
    text: str
    summary: str
    failed: bool
    unread: Output


class _ListedJob:
    def __init__(self, number: int, job: Job) -> None:
        self.number, self.job = number, job
        self.exit_code: int | None = None
        self.read = 0  # How much of the output the model has had.
        self.is_awaited = False  # A call is about to report on the job.

    @property
    def status(self) -> JobStatus:
        is_confined, ports = self.job.profile.confinement != "none", self.job.ports if self.exit_code is None else ()
        return JobStatus(self.number, self.job.command.text, self.exit_code, is_confined, ports)

    @property
    def name(self) -> str:
        return f"Job {self.number} ({one_line(bounded(self.job.command.text, 120))})"

    @property
    def state(self) -> str:
        if self.exit_code is None:
            return "is running"
        return "was stopped" if self.job.task.cancelled() else f"ended with exit {self.exit_code}"

    def note_end(self) -> None:
        job = self.job
        self.exit_code = _STOPPED if job.exit_code is None else job.exit_code
        if job.task.cancelled() or job.abort:
            self.exit_code = _STOPPED
        elif error := job.task.exception():
            job.output.add(f"\n{explain(error)}".encode(errors="replace"))
        elif job.exit_code is None:
            job.output.add(f"\n[{job.end_reason.capitalize()}. With no `timeout`, a job goes on.]".encode())
            self.exit_code = _TIMED_OUT


class Jobs:
    def __init__(self, journal: Journal, secrets: Secrets) -> None:
        self._journal = journal
        self._secrets = secrets
        self._jobs: dict[int, _ListedJob] = {}
        self._is_ending = False

    def report_lost(self) -> None:
        """Tells the model and the person of the jobs that ended with the session's last process."""
        if lost := self._journal.running_jobs:
            ended = f"These jobs ended when the session last closed, and are not running now: {', '.join(lost)}."
            self._journal.note(self._secrets.blank(ended), "warning", for_model=True)
            self._journal.record(events.JobsRunning(()))

    def session_ends(self) -> None:
        """The log goes on naming the jobs that are about to be stopped, as it does after a crash."""
        self._is_ending = True

    @property
    def running(self) -> list[str]:
        return [listed.name for listed in self._jobs.values() if listed.exit_code is None]

    def require_room(self) -> None:
        if len(self.running) >= MAX_RUNNING:
            raise HarnessError(f"{MAX_RUNNING} jobs are running. Stop one first.")

    def add(self, job: Job) -> int:
        listed = _ListedJob(len(self._jobs) + 1, job)
        self._jobs[listed.number] = listed
        job.move_to_background(self._show)
        if job.task.done():
            listed.note_end()
        else:
            job.task.add_done_callback(lambda _: self._ended(listed))
        self._show()
        return listed.number

    def _show(self) -> None:
        self._journal.live.update(jobs=tuple(listed.status for listed in self._jobs.values()))
        if not self._is_ending and (names := tuple(self.running)) != self._journal.running_jobs:
            with contextlib.suppress(LogError):  # A full disk must not hide a job's end.
                self._journal.record(events.JobsRunning(names))

    def _ended(self, listed: _ListedJob) -> None:
        listed.note_end()
        self._show()
        if listed.is_awaited or listed.job.task.cancelled():
            return
        unread, ended = listed.job.output.since(listed.read), f"{listed.name} {listed.state}."
        self._journal.note(ended, "warning" if listed.exit_code else "info")
        if unread.size <= _OUTPUT_IN_A_NOTE:
            text, listed.read = unread.text().rstrip() or "(no new output)", listed.job.output.size
        else:
            text = f"[The job tool has all of its output. It ends:]\n{unread.last_lines(30)}"
        self._journal.note(self._secrets.blank(f"{ended}\n{text}{listed.job.remarks(text)}"), "quiet", for_model=True)

    def _find(self, number: int) -> _ListedJob:
        if not (listed := self._jobs.get(number)):
            raise HarnessError(f"There is no job {number}. Jobs end with the process that started them.")
        return listed

    def is_running(self, number: int) -> bool:
        return self._find(number).exit_code is None

    def last_lines(self, number: int) -> str:
        return self._find(number).job.output.last_lines()

    async def ends_within(self, number: int, seconds: float) -> bool:
        return bool((await asyncio.wait([self._find(number).job.task], timeout=seconds))[0])

    async def stop(self, number: int) -> None:
        await self._find(number).job.stop()

    async def report(self, number: int, wait: float = 0) -> JobReport:
        """For the model: the job's state, and its output since the last report."""
        listed = self._find(number)
        listed.is_awaited = True
        try:
            if wait:
                await self.ends_within(number, wait)
        finally:
            listed.is_awaited = False
        job, status = listed.job, listed.status
        unread, listed.read = job.output.since(listed.read), job.output.size
        text, place = unread.text().rstrip(), f". The person reaches it at {status.addresses}" if status.ports else ""
        failed = bool(status.exit_code) and not job.task.cancelled()
        text = f"Job {number} {listed.state}{place}.\n{text or '(no new output)'}{job.remarks(text)}"
        return JobReport(text, f"exit {status.exit_code}" if failed else f"job {number}", failed, unread)

    def all_output(self, number: int) -> str:
        """For the person: the job's state, and its output from the start."""
        listed = self._find(number)
        place = f" at {listed.status.addresses}" if listed.status.ports else ""
        return f"Job {number} {listed.state}{place}.\n{listed.job.output.text().rstrip() or '(no output)'}"
