"""The `worktree` sandbox: a copy of the repository on a branch of its own, with the original's dependencies in it."""
