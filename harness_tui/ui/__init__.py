"""The workbench on screen. It reaches the workspace only through a session."""
