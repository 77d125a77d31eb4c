"""Talks to models. Only this package and `mcp` import pydantic-ai."""
