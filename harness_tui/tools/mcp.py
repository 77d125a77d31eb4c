"""A call to a tool of an MCP server."""

import json
from typing import Any

from harness_tui.policy.intents import UseService
from harness_tui.sandbox.output import MAX_RESULT
from harness_tui.text import bounded
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool


class McpCall(Tool, frozen=True):
    name: str
    arguments: dict[str, Any]

    @property
    def subject(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False)

    async def plan(self, call: Call) -> Plan:
        offered = call.turn.mcp.tools[self.name]

        async def run() -> Result:
            call.begin()
            output = await offered.client.call(offered.tool, self.arguments)
            call.journal.files_changed()
            return Result(bounded(output, MAX_RESULT))

        name = f"{offered.server}.{offered.tool}"
        subject = f"{name} {json.dumps(self.arguments, indent=2, ensure_ascii=False)}"
        return SimplePlan(run, UseService("mcp", name), "Call this MCP tool?", subject)
