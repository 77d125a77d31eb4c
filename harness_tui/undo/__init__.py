"""Undo, redo, rewind and restoring a backup."""
