"""Counts long work, so that it can be shown."""


class Meter:
    """One thread at a time advances it, and any may read it."""

    def __init__(self) -> None:
        self.begin("")

    def begin(self, what: str, total: int = 0) -> None:
        """A total of 0 is one that is not known."""
        self.what, self.done, self.total = what, 0, total

    def advance(self, more: int) -> None:
        self.done += more
