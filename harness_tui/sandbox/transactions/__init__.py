"""Applies a set of changes to a sandbox, all of them or none."""
