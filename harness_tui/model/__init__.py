"""Sends requests to models. Only this package and `mcp` import pydantic-ai."""
