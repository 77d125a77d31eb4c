"""The pipeline that every tool call takes, and what the tools share."""
