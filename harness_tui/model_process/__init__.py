"""The model's process, which a person's sessions share. Only this package and `mcp` import pydantic-ai."""
