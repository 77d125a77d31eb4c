"""Brings the work of a task, or of any other copy, into the person's folder."""
