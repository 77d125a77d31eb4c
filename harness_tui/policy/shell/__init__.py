"""Parses shell command lines, and holds the tables of what programs and their flags do."""
