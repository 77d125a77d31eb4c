"""A call to a tool of an MCP server, or a search among those tools."""

import json
from functools import partial
from typing import Any

from harness_tui.command_output import Output
from harness_tui.errors import ToolError
from harness_tui.journal.journal import Journal
from harness_tui.mcp import tool_list
from harness_tui.mcp.servers import McpServers
from harness_tui.model.base import TransientError
from harness_tui.model.tunnel_connection import TunnelConnection
from harness_tui.policy.intents import Harmless, UseService
from harness_tui.project.secrets import refuse_placeholder
from harness_tui.protocol.tunnel import CallOwnTool, OwnToolResult
from harness_tui.sandbox.base import ResultUnknownError
from harness_tui.tools import near_side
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

    async def plan(self, call: Call, servers: McpServers, journal: Journal, tunnel: TunnelConnection | None) -> Plan:
        if not self.tool:
            return SimplePlan(lambda: self._search(servers), Harmless())
        request = CallOwnTool(*servers.find(self.tool), self.arguments)
        refuse_placeholder(self.subject)
        intent = UseService("mcp", f"{request.server}.{request.tool}")
        finish = partial(_result, servers, journal, request)
        if tunnel and not servers.runs_here(request.server):
            return near_side.plan(call, intent, request, lambda: _on_near_side(tunnel, request), finish)

        async def run() -> Result:
            await (server := servers.named(request.server)).revive()
            call.begin()
            return finish(OwnToolResult(*await server.call(request.tool, self.arguments)))

        return SimplePlan(run, intent, "Call this MCP tool?", request.subject)

    async def _search(self, servers: McpServers) -> Result:
        if not self.find:
            raise ToolError("Give `tool` to call one, or `find` to look for one.")
        return Result(tool_list.search(servers.offers, self.find))


async def _on_near_side(tunnel: TunnelConnection, request: CallOwnTool) -> OwnToolResult | None:
    try:
        result = await tunnel.call(request, tries=1)
    except TransientError as error:
        raise ResultUnknownError(str(error)) from error
    if result and result.is_unknown:
        raise ResultUnknownError(result.text)
    return result


def _result(servers: McpServers, journal: Journal, request: CallOwnTool, result: OwnToolResult) -> Result:
    journal.files_changed()
    text, output = result.text, Output()
    if result.is_error:
        offer, prompt = servers.offers.get(request.server), journal.conversation.system_prompt
        spec = offer.tools.get(request.tool) if offer else None
        unseen = f"\n{tool_list.announcement(spec)}" if spec and prompt and spec not in prompt.tools else ""
        text = f"Error: The MCP server says: {text}{unseen}"
    output.add(text.encode(errors="replace"))
    return Result(output.text(), status="failed" if result.is_error else "ok", images=result.images, source=output)
