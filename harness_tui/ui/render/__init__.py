"""Turns text, code and diffs into rows of styled cells, one row at a time."""
