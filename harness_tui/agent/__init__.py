"""The model, its prompt and its tools. `models`, `messages` and `mcp` import pydantic-ai, so they load late."""
