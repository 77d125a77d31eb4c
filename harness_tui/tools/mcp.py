"""A call to a tool of an MCP server."""

import json
from typing import Any

from harness_tui.errors import ToolError
from harness_tui.policy.intents import UseService
from harness_tui.sandbox.output import Output
from harness_tui.text import some
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool


class McpCall(Tool, frozen=True):
    """Call a tool that an update has announced.
    WHEN TO USE: after such an update. WHEN NOT TO USE: before it. DO NOT USE FOR: the other tools."""

    tool_name = "mcp"

    tool: str
    arguments: dict[str, Any] = {}

    @property
    def label(self) -> str:
        return self.tool

    @property
    def subject(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)

    async def plan(self, call: Call) -> Plan:
        if not (offered := call.turn.mcp.tools.get(self.tool)):
            raise ToolError(
                f"No running MCP server has {self.tool!r}. They have: {some(list(call.turn.mcp.tools)) or 'no tools'}."
            )

        async def run() -> Result:
            call.begin()
            output = Output()
            output.add((await offered.client.call(offered.tool, self.arguments)).encode(errors="replace"))
            call.journal.files_changed()
            return Result(output.text(), source=output)

        name = f"{offered.server}.{offered.tool}"
        subject = f"{name} {json.dumps(self.arguments, indent=2, ensure_ascii=False)}"
        return SimplePlan(run, UseService("mcp", name), "Call this MCP tool?", subject)
