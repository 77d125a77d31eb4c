"""The process that owns one session: its turns, approvals, log and checkpoints."""
