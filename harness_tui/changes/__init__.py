"""Records every change to the workspace, with the backups that undo needs."""
