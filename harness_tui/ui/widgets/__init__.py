"""The parts of the workbench. Each announces what happened in a message, and makes no request itself."""
