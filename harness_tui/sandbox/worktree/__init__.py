"""The `worktree` sandbox: a git work tree on a branch of its own, with the original's dependencies in it."""
