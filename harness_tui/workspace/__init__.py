"""Holds the open folder's project, sandbox and undo store together, and serves the file tree."""
