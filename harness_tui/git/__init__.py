"""The one way to run git, and all that is read from a repository or restored in it."""
