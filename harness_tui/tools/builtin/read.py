"""The `read` tool."""

import asyncio
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from harness_tui.command_output import MAX_RESULT
from harness_tui.errors import ToolError
from harness_tui.files import MAX_FILE, digest
from harness_tui.formats import excerpt
from harness_tui.policy.intents import Harmless
from harness_tui.text import one_line
from harness_tui.tools.base import Plan, Result, SimplePlan, Tool
from harness_tui.tools.file_access import FileAccess, missing
from harness_tui.tools.search_paths import MAX_PATHS
from harness_tui.workspace.long_outputs import Outputs


class Read(Tool, frozen=True):
    """Read a file as numbered lines from line `offset`, up to 30,000 characters a call. Also reads a notebook's cells,
    a PDF from page `offset`, or an image.
    WHEN TO USE: to see a file, and before editing it. WHEN NOT TO USE: to find text (grep).
    DO NOT USE FOR: other binaries."""

    tool_name = "read"
    only_reads = True
    for_subagents = True
    side_by_side = True

    path: str
    offset: Annotated[int, Meta(ge=0)] = 1
    limit: Annotated[int, Meta(ge=0)] = 0

    async def plan(self, files: FileAccess, outputs: Outputs) -> Plan:
        if saved := outputs.find(self.path):
            return SimplePlan(lambda: asyncio.to_thread(self._read_output, saved), Harmless())
        intent = await files.locate(self.path, writes=False)
        path = intent.place.path
        return SimplePlan(lambda: self._run(files, path), intent, "Let the agent read this?", path)

    async def _run(self, files: FileAccess, path: str) -> Result:
        try:
            data, size = await files.sandbox.read(path, MAX_FILE)
        except IsADirectoryError:
            return await self._list(files, path)
        except FileNotFoundError:
            raise await missing(files.sandbox, path) from None
        arguments = self.path, data, size, self.offset, self.limit or MAX_RESULT
        is_quick = size < 100_000 and excerpt.is_plain(data)
        text, image, next_line = (
            excerpt.show(*arguments) if is_quick else await asyncio.to_thread(excerpt.show, *arguments)
        )
        text += await files.nearby_instructions(path)
        is_skill = path.endswith("/SKILL.md")
        version = path, digest(data)
        saw = version if files.is_read_whole(version, self.offset, next_line) else None
        return Result(text, saw=saw, images=(image,) if image else (), lasts=is_skill)

    async def _list(self, files: FileAccess, path: str) -> Result:
        if path.startswith("/"):
            raise ToolError(f"{self.path} is a folder outside the workspace. List it with glob.")
        entries = await files.sandbox.list_folder("" if path == "." else path)
        names = sorted(one_line(entry.name) + ("/" if entry.is_folder else "") for entry in entries)
        more = [f"[Cut: {MAX_PATHS} of {len(names):,}. Use glob.]"] if len(names) > MAX_PATHS else []
        heading = f"{self.path} is a folder. It holds:" if names else f"{self.path} is an empty folder."
        return Result("\n".join([heading, *names[:MAX_PATHS], *more]))

    def _read_output(self, saved: Path) -> Result:
        data = saved.read_bytes()
        return Result(excerpt.excerpt(self.path, data, len(data), self.offset, self.limit or MAX_RESULT).text)
