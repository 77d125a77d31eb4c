"""The folder that is worked on: its settings, changes, backups, secrets and views, all through its sandbox."""
