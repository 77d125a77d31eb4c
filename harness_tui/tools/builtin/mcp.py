"""A call to a tool of an MCP server, or a search among those tools."""

import json
from typing import Any

from harness_tui.command_output import Output
from harness_tui.errors import ToolError
from harness_tui.journal.journal import Journal
from harness_tui.mcp import tool_list
from harness_tui.mcp.servers import McpServer, McpServers
from harness_tui.policy.intents import Harmless, UseService
from harness_tui.project.secrets import refuse_placeholder
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool


class McpCall(Tool, frozen=True):
    """Call an MCP tool that you were told of, or `find` some by name or purpose.
    WHEN TO USE: for those. WHEN NOT TO USE: if there are none. DO NOT USE FOR: the other tools."""

    tool_name = "mcp"

    tool: str = ""
    arguments: dict[str, Any] = {}
    find: str = ""

    @property
    def label(self) -> str:
        return self.tool or self.tool_name

    @property
    def subject(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False) if self.tool else self.find

    async def plan(self, call: Call, servers: McpServers, journal: Journal) -> Plan:
        if not self.tool:
            return SimplePlan(lambda: self._search(servers), Harmless())
        server, tool = servers.find(self.tool)
        refuse_placeholder(self.subject)
        name = f"{server.name}.{tool}"
        subject = f"{name} {json.dumps(self.arguments, indent=2, ensure_ascii=False)}"
        intent = UseService("mcp", name)
        return SimplePlan(lambda: self._run(call, journal, server, tool), intent, "Call this MCP tool?", subject)

    async def _search(self, servers: McpServers) -> Result:
        if not self.find:
            raise ToolError("Give `tool` to call one, or `find` to look for one.")
        return Result(tool_list.search(servers.offers, self.find))

    async def _run(self, call: Call, journal: Journal, server: McpServer, tool: str) -> Result:
        await server.revive()
        call.begin()
        text, images, is_error = await server.call(tool, self.arguments)
        journal.files_changed()
        if is_error:
            text = f"Error: The MCP server says: {text}{self._schema_if_unseen(journal, server, tool)}"
        output = Output()
        output.add(text.encode(errors="replace"))
        return Result(output.text(), status="failed" if is_error else "ok", images=images, source=output)

    def _schema_if_unseen(self, journal: Journal, server: McpServer, tool: str) -> str:
        spec, prompt = server.offer and server.offer.tools.get(tool), journal.conversation.system_prompt
        return f"\n{tool_list.announcement(spec)}" if spec and prompt and spec not in prompt.tools else ""
