"""Reads the files that people set up for this program and for other agents."""
