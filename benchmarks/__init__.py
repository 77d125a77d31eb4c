"""Drives the installed program, its peers and a floor in a real pseudo-terminal. See README.md here."""
