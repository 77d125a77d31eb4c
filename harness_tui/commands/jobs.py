"""Commands that run in the background until they end, are stopped, or the session ends."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from harness_tui.background import Background
from harness_tui.command_output import Output
from harness_tui.confinement.limits import ConfinementError
from harness_tui.errors import HarnessError, explain
from harness_tui.journal.journal import Journal
from harness_tui.project.secrets import Secrets
from harness_tui.protocol.data import JobStatus
from harness_tui.text import bounded, one_line

MAX_RUNNING = 16
_SETTLE_SECONDS = 1  # Long enough to see a command that fails at once.
_STOPPED, _TIMED_OUT = 137, 124
_OUTPUT_IN_A_NOTE = 4000
ShowPorts = Callable[[tuple[tuple[int, int], ...]], None]
Work = Callable[[ShowPorts], Awaitable[int | None]]


class Walls(Protocol):
    started: asyncio.Event

    def news(self, output: str) -> str:
        """What they have changed for the job since the last call."""


class Report(NamedTuple):
    text: str
    summary: str
    failed: bool
    unread: Output


class _Running:
    def __init__(self, job: JobStatus, output: Output, walls: Walls | None) -> None:
        self.job = job
        self.output = output
        self.walls = walls
        self.read = 0  # How much of the output the model has had.
        self.is_awaited = False  # A call is about to report on it.
        self.failure: ConfinementError | None = None
        self.task: asyncio.Task[None]

    @property
    def name(self) -> str:
        return f"Job {self.job.id} ({one_line(bounded(self.job.command, 120))})"

    @property
    def state(self) -> str:
        code = self.job.exit_code
        return "is running" if code is None else "was stopped" if self.task.cancelled() else f"ended with exit {code}"

    def news(self, output: str) -> str:
        return self.walls.news(output) if self.walls else ""


class Jobs:
    def __init__(self, background: Background, journal: Journal, secrets: Secrets) -> None:
        self._background = background
        self._journal = journal
        self._secrets = secrets
        self._jobs: dict[int, _Running] = {}

    @property
    def running(self) -> list[str]:
        return [running.name for running in self._jobs.values() if running.job.exit_code is None]

    def _changed(self) -> None:
        self._journal.live.update(jobs=tuple(running.job for running in self._jobs.values()))

    def add(self, command: str, work: Work, output: Output, walls: Walls | None) -> int:
        number = max(self._jobs, default=0) + 1
        running = self._jobs[number] = _Running(JobStatus(number, command, confined=bool(walls)), output, walls)
        running.task = self._background.spawn(self._run(running, work))
        self._changed()
        return number

    async def start(self, command: str, work: Work, output: Output, walls: Walls | None, timeout: float) -> Report:
        async def in_time(show_ports: ShowPorts) -> int | None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    return await work(show_ports)
            output.add(f"\n[Timed out after {timeout:g} s. With no `timeout`, a job goes on.]".encode())
            return _TIMED_OUT

        if len(self.running) >= MAX_RUNNING:
            raise HarnessError(f"{MAX_RUNNING} jobs are running. Stop one first.")
        number = self.add(command, in_time if timeout else work, output, walls)
        running = self._jobs[number]
        if walls:
            running.task.add_done_callback(lambda _: walls.started.set())
            await walls.started.wait()
        await self._wait(running, _SETTLE_SECONDS)
        if running.failure:
            del self._jobs[number]
            self._changed()
            raise running.failure
        return await self.report(number)

    async def _run(self, running: _Running, work: Work) -> None:
        def show_ports(ports: tuple[tuple[int, int], ...]) -> None:
            running.job = replace(running.job, ports=ports)
            self._changed()

        code: int | None = None
        try:
            code = await work(show_ports)
        except (HarnessError, OSError) as error:
            running.failure = error if isinstance(error, ConfinementError) else None
            running.output.add(f"\n{explain(error)}".encode(errors="replace"))
        finally:
            running.job = replace(running.job, exit_code=_STOPPED if code is None else code, ports=())
            self._changed()
        if not running.is_awaited and not running.failure:
            self._announce_end(running)

    def _announce_end(self, running: _Running) -> None:
        job, unread = running.job, running.output.since(running.read)
        ended = f"{running.name} {running.state}."
        self._journal.note(ended, "warning" if job.exit_code else "info")
        if unread.size <= _OUTPUT_IN_A_NOTE:
            text, running.read = unread.text().rstrip() or "(no new output)", running.output.size
        else:
            text = f"[The job tool has all of its output. It ends:]\n{unread.last_lines(30)}"
        self._journal.note(self._secrets.blank(f"{ended}\n{text}{running.news(text)}"), "quiet", for_model=True)

    def _find(self, number: int) -> _Running:
        if not (running := self._jobs.get(number)):
            raise HarnessError(f"There is no job {number}. Jobs end with the process that started them.")
        return running

    async def _wait(self, running: _Running, seconds: float) -> None:
        running.is_awaited = True
        try:
            await asyncio.wait([running.task], timeout=seconds)
        finally:
            running.is_awaited = False

    def is_running(self, number: int) -> bool:
        return not self._find(number).task.done()

    def last_lines(self, number: int) -> str:
        return self._find(number).output.last_lines()

    async def ends_within(self, number: int, seconds: float) -> bool:
        return bool((await asyncio.wait([self._find(number).task], timeout=seconds))[0])

    async def stop(self, number: int) -> None:
        (task := self._find(number).task).cancel()
        await asyncio.wait([task])

    async def report(self, number: int, wait: float = 0) -> Report:
        """For the model: what is new since it last looked."""
        running = self._find(number)
        if wait:
            await self._wait(running, wait)
        unread, running.read = running.output.since(running.read), running.output.size
        state, text = running.state, unread.text().rstrip()
        place = f". The person reaches it at {running.job.addresses}" if running.job.ports else ""
        failed = bool(running.job.exit_code) and not running.task.cancelled()
        text = f"Job {number} {state}{place}.\n{text or '(no new output)'}{running.news(text)}"
        return Report(text, f"exit {running.job.exit_code}" if failed else f"job {number}", failed, unread)

    def all_output(self, number: int) -> str:
        """For the person."""
        running = self._find(number)
        place = f" at {running.job.addresses}" if running.job.ports else ""
        return f"Job {number} {running.state}{place}.\n{running.output.text().rstrip() or '(no output)'}"
