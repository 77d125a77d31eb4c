"""Limits what a command on this machine can reach. No other package knows how the system enforces the limits."""
