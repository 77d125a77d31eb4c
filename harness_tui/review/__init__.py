"""Where work is accepted: what has changed, hunk by hunk, the comments on it, and its commit."""
