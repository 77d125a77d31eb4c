"""The `read` tool."""

import asyncio
from typing import Annotated

from msgspec import Meta

from harness_tui.errors import ToolError
from harness_tui.sandbox.files import MAX_FILE, digest
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool
from harness_tui.tools.file_access import locate, nearby_instructions
from harness_tui.workspace.excerpt import excerpt


class Read(Tool, frozen=True):
    """Read a text file as numbered lines, from line `offset`.
    WHEN TO USE: to see a file, and before editing it. WHEN NOT TO USE: to find text (grep).
    DO NOT USE FOR: binaries."""

    tool_name = "read"
    only_reads = True
    for_subagents = True

    path: str
    offset: Annotated[int, Meta(ge=0)] = 1
    limit: Annotated[int, Meta(ge=1)] = 2000

    async def plan(self, call: Call) -> Plan:
        intent = await locate(call, self.path, writes=False)
        path = intent.place.path
        return SimplePlan(lambda: self._run(call, path), intent, "Let the agent read this?", path)

    async def _run(self, call: Call, path: str) -> Result:
        try:
            data, size = await call.backend.read(path, MAX_FILE)
        except IsADirectoryError:
            raise ToolError(f"{self.path} is a folder. List it with glob.") from None
        except FileNotFoundError:
            raise ToolError(f"{self.path} does not exist. Find it with glob.") from None
        arguments = self.path, data, size, self.offset, self.limit
        text = excerpt(*arguments) if size < 100_000 else await asyncio.to_thread(excerpt, *arguments)
        return Result(text + await nearby_instructions(call, path), saw=(path, digest(data)))
