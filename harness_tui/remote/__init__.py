"""Runs sessions on another machine, the far side, for a person at this one, the near side."""
