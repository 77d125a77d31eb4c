"""Finds a command's changes by comparing the tree before and after it."""
