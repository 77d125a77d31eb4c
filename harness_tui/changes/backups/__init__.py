"""The store of old versions of files."""
