"""What the write watch and snapshots have in common: a command's changes, and their rollback."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness_tui.background import in_thread
from harness_tui.changes import reversal
from harness_tui.changes.apply import Applied, ChangeSet, apply_changes
from harness_tui.changes.command_record import CommandRecord
from harness_tui.changes.git import restore as git_restore
from harness_tui.changes.undo_store import UndoStore
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import is_cache
from harness_tui.protocol import events
from harness_tui.protocol.data import DOUBTS, FileChange
from harness_tui.sandbox.transactions.conflicts import real_conflicts


class Captured(NamedTuple):
    events: Sequence[events.Changed]
    damages_git: bool = False

    @property
    def files(self) -> list[FileChange]:
        return [change for event in self.events for change in event.files]

    @property
    def not_undone(self) -> list[str]:
        built = sorted({folder for event in self.events for folder in event.built if not is_cache(folder)})
        stays = (what for event in self.events for what in event.stays)
        return [*(f"{folder}/ (a tool can build it again)" for folder in built), *stays]


class Capture(ABC):
    def __init__(
        self, undo_store: UndoStore, journal: Journal, record: CommandRecord, show: Callable[[list[str]], None]
    ) -> None:
        """`show` hears of the files that were written, once they are in the journal."""
        self._store, self._journal, self._record, self._show = undo_store, journal, record, show

    @abstractmethod
    async def changes(self) -> Captured:
        """The changes of the present turn, once the command has ended."""

    @abstractmethod
    async def roll_back(self) -> list[str]:
        """Takes back the changes of the present turn. Returns what it had to leave, each with the reason."""

    async def _take_back(self, found: Captured, commit: Callable[[Applied], object] | None = None) -> list[str]:
        store, sandbox = self._store, self._store.sandbox
        sure = [[change for change in event.files if change.doubt not in DOUBTS] for event in found.events]
        now = await sandbox.nodes_at({change.path for group in sure for change in group})
        back = await in_thread(lambda: reversal.Reversal(sure, now, reversal.loader(store)).changes())
        git = await git_restore.way_back(sandbox, [c for event in found.events for c in event.git if c.is_sure], 0)
        title, planned = f"Rolling back {self._record.header.title}", reversal.renewed(sandbox, back)
        change_set = ChangeSet(title, planned, commit, author="agent", may_leave_conflicts=True, git=tuple(git))
        applied = await apply_changes(store, self._journal, change_set)
        left = [f"{change.path} ({DOUBTS[change.doubt]})" for change in found.files if change.doubt in DOUBTS]
        left += (f"{change.path} ({change.conflict})" for change in real_conflicts(applied.left))
        return left + found.not_undone
