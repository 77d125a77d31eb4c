"""Counts the progress of long work, so that clients can show it."""


class Meter:
    """One thread at a time may advance a meter, and any thread may read it."""

    def __init__(self) -> None:
        self.begin("")

    def begin(self, what: str, total: int = 0) -> None:
        """A total of 0 means unknown."""
        self.what, self.done, self.total = what, 0, total

    def advance(self, more: int) -> None:
        self.done += more
