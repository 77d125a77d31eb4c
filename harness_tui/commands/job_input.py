"""The stdin of a job that was started in the background. It is a FIFO, since every sandbox can make one."""

import contextlib
import os
import shlex
from collections.abc import AsyncIterator, Iterator

from harness_tui import process
from harness_tui.errors import HarnessError
from harness_tui.workspace.workspace import Workspace

MAX_INPUT = 16_000  # In characters. An empty pipe takes this much at once.


class JobInput:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self._workspace, self._sandbox = workspace, workspace.sandbox
        # No confined command may reach it, or that could steer an unconfined job.
        folder = self._sandbox.confinement().folder("input") if self._sandbox.abilities.local else "/tmp"
        self._path = f"{folder}/harness-input-{name}"
        self._quoted = shlex.quote(self._path)

    @contextlib.asynccontextmanager
    async def made(self) -> AsyncIterator[None]:
        try:
            await self._run(f"mkfifo -m 600 {self._quoted}", "The job's input could not be made")
            yield
        finally:
            self._workspace.background.spawn(self._remove())

    async def _remove(self) -> None:
        with contextlib.suppress(HarnessError, OSError):
            await self._sandbox.capture(f"rm -f {self._quoted}")

    @property
    def redirection(self) -> str:
        """The start of an unconfined job's script. Opened for writing too, the FIFO never reads as ended."""
        return f"exec <>{self._quoted}; "

    @contextlib.contextmanager
    def handed_over(self) -> Iterator[tuple[str, list[int]]]:
        """The start of a confined job's script, and the descriptor that it takes."""
        with process.opened(self._path, os.O_RDWR) as fd:
            yield f"exec <&{fd} {fd}<&-; ", [fd]

    async def write(self, text: str) -> None:
        script = f"[ -p {self._quoted} ] && printf %s {shlex.quote(text)} 1<>{self._quoted}"
        await self._run(script, "The job does not take its input")

    async def _run(self, script: str, failure: str) -> None:
        code, output = await self._sandbox.capture(script)
        if code != 0:
            raise HarnessError(f"{failure}. {output.decode(errors='replace')}".strip())
