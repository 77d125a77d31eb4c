"""Talking to models. `provider`, `messages` and `mcp_client` import pydantic-ai, so they load late."""
