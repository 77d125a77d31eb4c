"""Which of an approval's edits are ticked, and which one the cursor is on."""

from collections.abc import Sequence

from harness_tui.protocol.data import FileDiff
from harness_tui.ui.render.cells import Line


class Ticks:
    def __init__(self, files: Sequence[FileDiff] = ()) -> None:
        self.rows = [file.call for file in files if file.call]  # One for each section of the approval.
        self.calls = list(dict.fromkeys(self.rows))
        self.current = self.calls[0] if self.calls else ""
        self.unticked: set[str] = set()

    @property
    def ticked(self) -> int:
        return len(self.calls) - len(self.unticked)

    def number(self, call: str) -> int:
        return self.calls.index(call) + 1

    def move(self, step: int) -> None:
        self.current = self.calls[(self.calls.index(self.current) + step) % len(self.calls)]

    def toggle(self, call: str) -> None:
        self.current = call
        self.unticked ^= {call}

    def box(self, file: FileDiff) -> Line:
        if not file.call:
            return []
        number = f"{'▸' if file.call == self.current else ' '}{self.number(file.call):>{len(str(len(self.calls)))}} "
        return [(number, "heading"), ("[ ] ", "alarm") if file.call in self.unticked else ("[x] ", "primary")]
