"""Hides secret and denied files from commands."""
