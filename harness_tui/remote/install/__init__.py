"""Finds a Python on the far machine, and sends it the files that a session needs."""
