"""Asking the person, and working out what to show them."""
