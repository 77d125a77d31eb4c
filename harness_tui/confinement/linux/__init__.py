"""Enforces a command's limits on Linux, with bubblewrap or with Landlock, and with seccomp."""
