"""What the log says about files: the marks, and the steps that can be undone and redone."""

from dataclasses import dataclass, field

from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange, Mark, Version


@dataclass
class Step:
    """The changes of one turn, or of one revert."""

    seq: int
    title: str
    time: float
    changes: list[FileChange] = field(default_factory=list)
    moved_git: bool = False


class Ledger:
    def __init__(self) -> None:
        self.first: dict[str, Version | None] = {}  # Each touched path as it was before the session touched it.
        self.marks: dict[str, Mark] = {}
        self.steps: list[Step] = []
        self.undone: list[tuple[list[Step], events.Restored]] = []
        self.seq = 0  # Of the last event that changed files.
        self._turn = Step(0, "", 0.0)

    def follow(self, event: events.Recorded) -> None:
        if isinstance(event, events.Said) and not event.mid_turn:
            self._turn = Step(event.seq, " ".join(event.text[:60].split()), event.time)
        elif isinstance(event, events.Changed):
            self._changed(event)
        elif isinstance(event, events.Restored):
            self._restored(event)
        elif isinstance(event, events.CopyRemoved):
            for record in (self.first, self.marks, self.steps, self.undone):
                record.clear()

    def _changed(self, event: events.Changed) -> None:
        self.seq = event.seq
        if not self.steps or self.steps[-1] is not self._turn:
            self.steps.append(self._turn)
        self._turn.changes += event.files
        self._turn.moved_git |= event.moved_git
        self.undone.clear()
        for change in event.files:
            self.first.setdefault(change.path, change.before)
            self.observe(change.path, change.after)

    def _restored(self, event: events.Restored) -> None:
        self.seq = event.seq
        for change in event.files:
            self.observe(change.path, change.after)
        if event.action == "revert":
            self.steps.append(Step(event.seq, "a revert", event.time, list(event.files)))
        elif event.action == "redo":
            self.steps += self.undone.pop()[0] if self.undone else []
        else:
            self.undone.append(([step for step in self.steps if step.seq in event.undid], event))
            self.steps = [step for step in self.steps if step.seq not in event.undid]

    def observe(self, path: str, now: Version | None) -> None:
        before = self.first.get(path, now)
        old, new = (None if found is None or found.kind == "folder" else found for found in (before, now))
        if old == new:
            self.marks.pop(path, None)
        else:
            self.marks[path] = "A" if old is None else "D" if new is None else "M"
