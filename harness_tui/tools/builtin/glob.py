"""The `glob` tool."""

import asyncio
from functools import partial

from harness_tui.errors import ToolError
from harness_tui.policy.intents import Harmless
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import one_line
from harness_tui.tools.base import Plan, Result, SimplePlan, Tool
from harness_tui.tools.file_access import FileAccess
from harness_tui.tools.search_paths import MAX_PATHS, cut_notice, left_out, matching, named_folder


class Glob(Tool, frozen=True):
    """List files by pattern, such as `src/**/*.py`, skipping ignored ones unless their folder is named.
    WHEN TO USE: to find files. WHEN NOT TO USE: if you know the path.
    DO NOT USE FOR: contents (grep)."""

    tool_name = "glob"
    only_reads = True
    for_subagents = True
    side_by_side = True

    pattern: str
    path: str = "."

    async def plan(self, files: FileAccess) -> Plan:
        named, pattern = await named_folder(files.sandbox, self.path, self.pattern)
        intent = await files.locate(named, writes=False)
        search = partial(self._search, files.sandbox, named, intent.place.path, pattern)
        # Names are not secret, so only a folder outside can need approval.
        return SimplePlan(search, Harmless() if intent.place.relative else intent, "Let the agent list this?", named)

    @staticmethod
    async def _search(sandbox: BaseSandbox, named: str, folder: str, pattern: str) -> Result:
        if not (found := await sandbox.stat(folder)) or found.kind != "folder":
            raise ToolError(f"There is no folder {named}.")
        folder = "" if folder == "." else folder
        listing = await sandbox.listing(folder)
        paths = await asyncio.to_thread(matching, listing.files, pattern, folder)
        rows = [one_line(path) for path in paths[:MAX_PATHS]]
        if not paths:
            rows.append(" ".join(["No files match.", *await left_out(sandbox, folder, listing)]))
        if len(paths) > MAX_PATHS:
            rows.append(f"[Cut: {MAX_PATHS} of {len(paths):,} files. Narrow the pattern.]")
        return Result("\n".join(rows + cut_notice(listing)))
