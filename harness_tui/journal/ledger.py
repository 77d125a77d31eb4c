"""What the log says about files: the marks, and the steps that can be undone and redone."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness_tui.git.refs import belongs_to_git
from harness_tui.policy.paths import is_cache
from harness_tui.protocol import events
from harness_tui.protocol.data import MAYBE_THE_PERSONS, Blame, FileChange, GitChange, Mark, Version

ChangeGroup = Sequence[FileChange]  # The changes of one event, which name each path once.


@dataclass
class Step:
    """The changes of one turn, one landing or one revert."""

    seq: int
    title: str
    began: float
    time: float = 0.0  # Of the last change.
    changes: list[ChangeGroup] = field(default_factory=list)
    git: list[GitChange] = field(default_factory=list)
    built: set[str] = field(default_factory=set)
    stays: list[str] = field(default_factory=list)  # As in `events.Changed`.
    is_rest: bool = False  # The part of a step that an undo had to leave.
    is_revert: bool = False


class PathChange(NamedTuple):
    """One change to one path."""

    seq: int
    change: FileChange
    author: Blame | None = None  # None for an undo, a redo or a revert.
    by_tool: bool = False


def only(made: Sequence[ChangeGroup], paths: Collection[str]) -> list[ChangeGroup]:
    """The changes to these paths, and to any path that one of them was moved from or to."""
    wanted = with_moves(paths, [(c.path, c.moved_from) for group in made for c in group if c.moved_from])
    return [chosen for group in made if (chosen := [change for change in group if change.path in wanted])]


def with_moves(paths: Collection[str], moves: Sequence[tuple[str, str]]) -> set[str]:
    ends: dict[str, list[str]] = {}
    for one, other in moves:
        ends.setdefault(one, []).append(other)
        ends.setdefault(other, []).append(one)
    found = list(paths)
    for path in found:
        found += ends.pop(path, ())
    return set(found)


class Ledger:
    def __init__(self) -> None:
        self.first: dict[str, Version | None] = {}  # Each touched path as it was before the session touched it.
        self.marks: dict[str, Mark] = {}
        self.history: dict[str, list[PathChange]] = {}
        self.moved: dict[str, str] = {}  # By digest, where each moved file went.
        self.backup_ids: set[str] = set()  # Of the changes that are in the log.
        self.looked = 0  # The last change that a review has covered.
        self.steps: list[Step] = []
        self.undone: list[tuple[list[Step], events.Restored]] = []
        self.seq = 0  # The number of the last event that changed files.
        self.turn = Step(0, "", 0.0)
        self._turns = {0: self.turn}

    def is_by_tool(self, path: str) -> bool:
        """Whether a file tool has changed it, which build output is not."""
        return any(one.by_tool for one in self.history.get(path, ()))

    def follow(self, event: events.Recorded) -> None:
        if isinstance(event, events.UserMessage) and not event.mid_turn:
            self.turn = Step(event.seq, " ".join(event.text[:60].split()), event.time)
            self._turns[event.seq] = self.turn
        elif isinstance(event, events.Changed):
            self.backup_ids.add(event.backup_id)
            self._changed(event)
        elif isinstance(event, events.Restored):
            self._restored(event)
        elif isinstance(event, events.Reviewed):
            self.looked = event.upto
        elif isinstance(event, events.CopyRemoved):
            for record in (self.first, self.marks, self.history, self.steps, self.undone):
                record.clear()

    def _changed(self, event: events.Changed) -> None:
        stays = [*event.stays, *(f"what was deleted in {folder}/" for folder in event.lost)]
        stays += ["what a command did to git's state"] if event.moved_git else []
        is_undoable = bool(event.files or event.git or stays)
        if not is_undoable and (event.by_job or all(map(is_cache, event.built))):
            self.turn.built.update(event.built)
            return
        step = self._step_for(event)
        step.changes.append(event.files)
        step.git += event.git
        step.built.update(event.built)
        step.stays += stays
        is_late = event.by_job and event.by_snapshot
        step.time = step.time or step.began if is_late else event.happened or event.time
        if is_undoable:
            self.seq = event.seq
            if not event.by_job:  # A watcher writes something in answer to every undo.
                self.undone.clear()
        blame, foreseen = [Blame(step.title, event.call, is_sure) for is_sure in (False, True)], set(event.foreseen)
        for change in event.files:
            if change.doubt not in MAYBE_THE_PERSONS and not belongs_to_git(change.path):
                author = blame[not change.doubt or change.path in foreseen]
                self.history.setdefault(change.path, []).append(PathChange(event.seq, change, author, event.by_tool))
                self.first.setdefault(change.path, change.before)
                if change.moved_from and change.after:
                    self.moved[change.after.digest] = change.path
                self.note_version(change.path, change.after)

    def _step_for(self, event: events.Changed) -> Step:
        if event.landed:
            self.steps.append(Step(event.seq, f"Landing of {event.landed[:60]}", event.happened))
            return self.steps[-1]
        if event.turn in (0, self.turn.seq):
            if not self.steps or self.steps[-1] is not self.turn:
                self.steps = [*(step for step in self.steps if step is not self.turn), self.turn]
            return self.turn
        # A job's file, opened in an earlier turn.
        if not any(step.seq == event.turn for step in self.steps):
            turn = self._turns.get(event.turn, self.turn)
            late = Step(event.turn, turn.title, turn.began, turn.began)
            self.steps.insert(sum(step.seq < event.turn for step in self.steps), late)
        return next(step for step in self.steps if step.seq == event.turn)

    def _restored(self, event: events.Restored) -> None:
        self.seq = event.seq
        for change in event.files:
            self.note_version(change.path, change.after)
            if change.path in self.history:
                self.history[change.path].append(PathChange(event.seq, change))
        if event.action == "revert":
            self.steps.append(
                Step(event.seq, "a revert", event.time, event.time, [event.files], [*event.git], is_revert=True)
            )
        elif event.action == "redo":
            back = self.undone.pop()[0] if self.undone else []
            self.steps = [step for step in self.steps if step.seq not in {whole.seq for whole in back}] + back
        else:
            taken = [step for step in self.steps if step.seq in event.undid]
            self.undone.append((taken, event))
            self.steps = [step for step in self.steps if step.seq not in event.undid]
            if self.turn.seq in event.undid:  # A job may go on adding to the turn.
                self.turn = Step(self.turn.seq, self.turn.title, self.turn.began)
            for step in taken:
                rest, git = only(step.changes, event.left), step.git if events.GIT_STATE in event.left else []
                if rest or git:
                    self.steps.append(Step(step.seq, step.title, step.began, step.time, rest, git, is_rest=True))

    def note_version(self, path: str, now: Version | None) -> None:
        before = self.first.get(path, now)
        old, new = (None if found is None or found.kind == "folder" else found for found in (before, now))
        if old == new:
            self.marks.pop(path, None)
        else:
            self.marks[path] = "A" if old is None else "D" if new is None else "M"
