"""The review screen: a list of changed files beside the hunks of one, with their comments and marks."""
