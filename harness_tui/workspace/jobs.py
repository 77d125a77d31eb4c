"""Commands that run in the background until they end, are stopped, or the session ends."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from harness_tui.background import Background
from harness_tui.confinement.spec import ConfinementError
from harness_tui.errors import HarnessError, explain
from harness_tui.journal.live import Live
from harness_tui.process import Sink
from harness_tui.protocol.data import Job
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.output import Output

MAX_RUNNING = 16
_SETTLE_SECONDS = 1  # Long enough to see a command that fails at once.
_STOPPED = 137
ShowPorts = Callable[[tuple[tuple[int, int], ...]], None]


class ConfinedJob(Protocol):
    started: asyncio.Event

    async def run_as_job(self, sink: Sink, show_ports: ShowPorts) -> int | None: ...

    async def news(self) -> str:
        """What its walls have changed for it since the last call."""


class _Running:
    def __init__(self, job: Job, confined: ConfinedJob | None) -> None:
        self.job = job
        self.confined = confined
        self.whole, self.unread = Output(), Output()
        self.failure: ConfinementError | None = None
        self.task: asyncio.Task[None]

    def take(self, chunk: bytes) -> None:
        self.whole.add(chunk)
        self.unread.add(chunk)


class Jobs:
    def __init__(self, backend: Backend, background: Background, live: Live) -> None:
        self._backend = backend
        self._background = background
        self._live = live
        self._jobs: dict[int, _Running] = {}

    def _changed(self) -> None:
        self._live.update(jobs=tuple(running.job for running in self._jobs.values()))

    async def start(self, command: str, confined: ConfinedJob | None = None) -> str:
        if sum(running.job.exit_code is None for running in self._jobs.values()) >= MAX_RUNNING:
            raise HarnessError(f"{MAX_RUNNING} jobs are running. Stop one first.")
        number = len(self._jobs) + 1
        running = self._jobs[number] = _Running(Job(number, command, confined=bool(confined)), confined)
        running.task = self._background.spawn(self._run(running))
        self._changed()
        if confined:
            running.task.add_done_callback(lambda _: confined.started.set())
            await confined.started.wait()
        await asyncio.wait([running.task], timeout=_SETTLE_SECONDS)
        if running.failure:
            del self._jobs[number]
            self._changed()
            raise running.failure
        return await self.report(number)

    async def _run(self, running: _Running) -> None:
        def show_ports(ports: tuple[tuple[int, int], ...]) -> None:
            running.job = replace(running.job, ports=ports)
            self._changed()

        code: int | None = _STOPPED
        try:
            if running.confined:
                code = await running.confined.run_as_job(running.take, show_ports)
            else:
                code = await self._backend.run_job(running.job.command, running.take)
        except (HarnessError, OSError) as error:
            running.failure = error if isinstance(error, ConfinementError) else None
            running.take(f"\n{explain(error)}".encode(errors="replace"))
        finally:
            running.job = replace(running.job, exit_code=_STOPPED if code is None else code, ports=())
            self._changed()

    async def report(self, number: int, stop: bool = False, for_model: bool = True) -> str:
        """The model gets what is new since it last looked, and the person all of it."""
        if not (running := self._jobs.get(number)):
            raise HarnessError(f"There is no job {number}. Jobs end with the process that started them.")
        if stop:
            running.task.cancel()
            await asyncio.wait([running.task])
        news = await running.confined.news() if running.confined and for_model else ""
        text = (running.unread if for_model else running.whole).text().rstrip()
        if for_model:
            running.unread = Output()
        code = running.job.exit_code
        state = "is running" if code is None else "was stopped" if code == _STOPPED else f"ended with exit {code}"
        if addresses := running.job.addresses:
            state += f". The person reaches it at {addresses}" if for_model else f" at {addresses}"
        return f"Job {number} {state}.\n{text or '(no new output)'}{news}"
