"""The handlers that the table of actions names. Each takes the workbench and the rest of its slash command."""
