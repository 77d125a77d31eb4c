"""Connects to MCP servers. Only `client` and `sign_in` import the MCP libraries."""
