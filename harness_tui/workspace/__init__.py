"""The open folder: it holds the project, the sandbox and the undo store together, and serves the file tree."""
