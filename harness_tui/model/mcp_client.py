"""A connection to one MCP server, through pydantic-ai."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastmcp.client.transports import SSETransport, StdioTransport, StreamableHttpTransport
from pydantic_ai.mcp import MCPToolset

from harness_tui.errors import ToolError, explain
from harness_tui.model.mcp_config import Server
from harness_tui.protocol.data import ToolSchema

START_SECONDS = 60
CALL_SECONDS = 600


class Client:
    def __init__(self, server: Server, folder: str, log: Path) -> None:
        transport: Any
        if server.command:
            # The library gives it only a few harmless variables besides these, so it gets no provider's key.
            transport = StdioTransport(server.command, server.args, server.env, folder, keep_alive=False, log_file=log)
        else:
            transport = (SSETransport if server.type == "sse" else StreamableHttpTransport)(
                server.url, headers=server.headers
            )
        self._toolset: MCPToolset[None] = MCPToolset(
            transport, id="server", tool_error_behavior="error", init_timeout=START_SECONDS, read_timeout=CALL_SECONDS
        )

    async def serve(self, ready: Callable[[list[ToolSchema]], None]) -> None:
        """Holds the connection until it is cancelled."""
        async with self._toolset:
            tools = await self._toolset.list_tools()
            ready([ToolSchema(tool.name, tool.description or "", tool.input_schema) for tool in tools])
            await asyncio.Future()

    async def call(self, name: str, arguments: dict[str, Any]) -> str:
        try:
            result = await self._toolset.direct_call_tool(name, arguments)
        except Exception as error:
            raise ToolError(f"The MCP server says: {explain(error)}") from error
        parts = result if isinstance(result, list) else [result]
        texts = (
            p if isinstance(p, str) else json.dumps(p, ensure_ascii=False, default=lambda _: "[not text]")
            for p in parts
        )
        return "\n".join(texts) or "(no output)"
