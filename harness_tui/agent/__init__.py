"""The loop in which a model works, for a turn and for a subagent."""
