"""Sandboxes whose files and shell are somewhere else, and that need only a POSIX shell there."""
