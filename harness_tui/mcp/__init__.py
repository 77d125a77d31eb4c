"""The MCP servers of a session, and the tools that they offer."""
