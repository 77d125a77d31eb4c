"""Makes a full sandbox of a plug-in's object: a plain Sandbox, or a pydantic-ai workspace."""

import base64
import inspect
import os
from typing import Any

from harness_tui.errors import SandboxError, explain
from harness_tui.process import Sink
from harness_tui.sandbox.base import Abilities, ExecResult, ResultUnknownError, Sandbox
from harness_tui.sandbox.remote.shell import Lane, ShellSandbox

_MAX_OUTPUT = 4 << 20


class WorkspaceSandbox:
    """Runs commands in a pydantic-ai workspace. That protocol is structural, so nothing is imported for it."""

    working_directory = "."

    def __init__(self, name: str, workspace: Any) -> None:
        self.type = name
        self._workspace = workspace

    async def exec(self, command: str) -> ExecResult:
        result = await self._workspace.run(f"exec 2>&1\n{command}", shell=True)
        return {"stdout": result.stdout + result.stderr, "exit_code": result.exit_code}

    async def stop(self) -> None:
        """The workspace protocol has no way to end an environment, and each provider names its own method."""
        closers = (getattr(self._workspace, name, None) for name in ("terminate", "destroy", "aclose", "close"))
        if (close := next(filter(callable, closers), None)) and inspect.isawaitable(closing := close()):
            await closing


class PluginSandbox(ShellSandbox):
    # A script travels as one argument, which cannot be longer than 128 KB.
    chunk = 45_000
    batch = 300
    abilities = Abilities(cannot_confine="this sandbox cannot try a command first")

    def __init__(self, name: str, made: object) -> None:
        super().__init__()
        if not isinstance(made, Sandbox):
            if not callable(getattr(made, "run", None)) or not hasattr(made, "working_dir"):
                raise SandboxError(
                    f"The sandbox {name} is neither a Sandbox nor a pydantic-ai workspace that runs commands."
                )
            made = WorkspaceSandbox(name, made)
        self._inner: Sandbox | WorkspaceSandbox = made
        self.type, self.working_directory = made.type, made.working_directory

    async def execute(self, script: str, sink: Sink, lane: Lane) -> int:
        # Base64 both ways, because `exec` takes and gives only text.
        packed = base64.b64encode(os.fsencode(f"(\n{script}\n) </dev/null 2>&1; printf %03d $?")).decode()
        bound = f" | tail -c {_MAX_OUTPUT}" if lane == "command" else ""
        try:
            result = await self._inner.exec(f"printf %s {packed} | base64 -d | sh{bound} | base64")
            output = base64.b64decode("".join(result["stdout"].split()), validate=True)
            status = int(output[-3:])
        except Exception as error:
            raise ResultUnknownError(f"The {self.type} sandbox failed: {explain(error)}.") from error
        if bound and len(output) >= _MAX_OUTPUT:
            sink(b"[... earlier output cut ...]\n")
        sink(output[:-3])
        return status

    async def stop(self) -> None:
        await self._inner.stop()

    def terminal_command(self, command: str) -> list[str]:
        raise SandboxError(f"The {self.type} sandbox has no terminal.")
