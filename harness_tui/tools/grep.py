"""The `grep` tool."""

import asyncio

from harness_tui.errors import ToolError
from harness_tui.policy.intents import UseFile
from harness_tui.sandbox.files import Listing, Query
from harness_tui.text import one_line
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool
from harness_tui.tools.file_access import as_named, locate
from harness_tui.tools.glob import cut_notice, matching

MAX_MATCHES = 200


class Grep(Tool, frozen=True):
    """Search file contents by regular expression, skipping ignored and secret files.
    WHEN TO USE: to find code. WHEN NOT TO USE: to see a known file (read).
    DO NOT USE FOR: file names (glob)."""

    tool_name = "grep"
    only_reads = True
    for_subagents = True

    pattern: str
    path: str = "."
    glob: str = ""

    async def plan(self, call: Call) -> Plan:
        intent = await locate(call, self.path or ".", writes=False)
        return SimplePlan(lambda: self._run(call, intent), intent, "Let the agent search this?", intent.place.path)

    async def _run(self, call: Call, intent: UseFile) -> Result:
        path, rules = intent.place.path, intent.file_rules
        found, folder = await call.backend.stat(path), "" if path == "." else path
        if found is None:
            raise ToolError(f"{path} does not exist.")
        if found.kind == "other" or "\0" in self.pattern:
            raise ToolError(f"{path} cannot be searched for that pattern.")
        listing = await call.backend.listing(folder) if found.kind == "folder" else Listing([path], [], [], [])
        files = rules.approved_with(path, listing.searchable())
        if self.glob:
            files = await asyncio.to_thread(matching, files, self.glob, folder)
        matches = await call.backend.grep(Query(self.pattern, MAX_MATCHES + 1), files)
        rows = [f"{one_line(m.path)}:{m.line}:{m.text}" for m in matches[:MAX_MATCHES]] or ["No matches."]
        if len(matches) > MAX_MATCHES:
            rows.append(f"[Cut at {MAX_MATCHES} matches. Narrow the pattern or the path.]")
        return Result(as_named(call, intent, "\n".join(rows + cut_notice(listing))))
