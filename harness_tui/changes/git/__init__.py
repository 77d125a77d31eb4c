"""Records what a command did to a repository, and takes that back."""
