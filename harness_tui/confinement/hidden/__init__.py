"""Keeps secret and denied files from commands."""
