"""Finds a confined command's changes by catching each of its writes."""
