"""The `glob` tool."""

import asyncio
import re

from harness_tui.errors import ToolError
from harness_tui.sandbox.files import Listing
from harness_tui.sandbox.ignore import glob_matcher
from harness_tui.text import one_line
from harness_tui.tools.base import Call, HarmlessTool, Result

MAX_PATHS = 500


class Glob(HarmlessTool, frozen=True):
    """List files by pattern, such as `src/**/*.py`, skipping ignored ones.
    WHEN TO USE: to find files. WHEN NOT TO USE: if you know the path.
    DO NOT USE FOR: contents (grep)."""

    tool_name = "glob"
    only_reads = True
    for_subagents = True

    pattern: str

    async def run(self, call: Call) -> Result:
        pattern = self.pattern.removeprefix(f"{call.backend.command_directory}/")
        if pattern.startswith(("/", "~")) or ".." in pattern.split("/"):
            raise ToolError("glob only looks inside the workspace. Give a pattern from its root.")
        listing = await call.backend.listing()
        found = await asyncio.to_thread(matching, listing.files, pattern)
        rows = [one_line(path) for path in found[:MAX_PATHS]] or ["No files match."]
        if len(found) > MAX_PATHS:
            rows.append(f"[Cut: {MAX_PATHS} of {len(found):,} files. Narrow the pattern.]")
        return Result("\n".join(rows + cut_notice(listing)))


def matching(files: list[str], pattern: str, folder: str = "") -> list[str]:
    try:
        matches = glob_matcher(pattern.removeprefix("./"))
    except (ValueError, re.error) as error:
        raise ToolError(f"{pattern!r} is not a valid glob: {error}") from error
    return [path for path in files if matches(path) or (folder and matches(path[len(folder) + 1 :]))]


def cut_notice(listing: Listing) -> list[str]:
    return [] if listing.complete else ["[Cut: the workspace is too large to list whole. Name a folder.]"]
