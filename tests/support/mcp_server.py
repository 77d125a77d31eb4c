"""An MCP server on the official SDK: over HTTP if it is given a port, and otherwise over stdio."""

import os
import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("greeter", log_level="ERROR")


@server.tool()
def greet(name: str) -> str:
    """Greets someone."""
    return f"{os.environ['WORD']}, {name}"


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
