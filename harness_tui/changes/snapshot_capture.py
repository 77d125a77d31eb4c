"""Brings the changes of one command without a write watch under undo, or rolls them back."""

import contextlib
import os

from harness_tui.background import in_thread, uninterrupted
from harness_tui.changes import recovery
from harness_tui.changes.apply import Applied
from harness_tui.changes.capture import Capture, Captured
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.snapshot.coverage import Uncovered
from harness_tui.fs import disk
from harness_tui.protocol import events

_HELD_OPEN = 100


class SnapshotCapture(Capture):
    _found: Captured | None = None
    _held: tuple[tuple[int, int, int], ...] = ()

    async def begin(self) -> Uncovered:
        """Takes the snapshot before the command, and returns what that does not cover."""
        store, planned = self._store, list[Uncovered]()
        async with recovery.recovered(store, self._journal) as meter:
            await in_thread(store.baseline.load)
            is_first = not store.baseline.rows
            await attribution.take_snapshot(store, meter, self._record.header.at_risk, on_planned=planned.append)
            if is_first and store.sandbox.abilities.local:  # The person may have saved during so long a backup.
                await attribution.take_snapshot(store, meter, self._record.header.at_risk, on_planned=planned.append)
            await recovery.log_changes(store, self._journal, meter)
            self._record.create()
        self._hold_open(planned[-1])
        return planned[-1]

    def _hold_open(self, uncovered: Uncovered) -> None:
        for source in filter(None, map(self._store.sandbox.path_here, uncovered.largest_first()[:_HELD_OPEN])):
            with contextlib.suppress(OSError):
                file = open(os.open(source, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb")  # noqa: SIM115
                if self._store.held_open.setdefault(identity := disk.identity(file), file) is file:
                    self._held += (identity,)
                else:
                    file.close()

    @property
    def git_trace(self) -> str:
        return self._record.git_trace

    async def _look(self, ending: str = "") -> Captured:
        async with recovery.recovered(self._store, self._journal) as meter:
            await attribution.take_snapshot(self._store, meter, ending=ending)
            found = await in_thread(attribution.found_for, self._store, self._record) if ending else []
            made = await recovery.log_changes(self._store, self._journal, meter)
            await self._store.make_room(self._journal)
        self._show([change.path for change in made if change.after])
        return Captured([event for event in found if not event.by_job])

    async def record_so_far(self) -> None:
        await self._look()

    async def outlive_turn(self) -> None:
        """From now on, a snapshot cannot tell the job's changes from the person's."""
        if not self._found and not self._record.has_outlived_turn():
            await self._look()
            self._let_go()  # The person may delete one of them to free its room.
            if self._record.path.exists():
                self._record.outlive_turn()

    async def changes(self) -> Captured:
        self._found = self._found or await uninterrupted(self._look(ending=self._record.header.id))
        return self._found

    async def roll_back(self) -> list[str]:
        def commit(applied: Applied) -> None:
            self._journal.record(
                events.Changed(applied.files, backup_id=applied.id, git=applied.git, call="a rollback")
            )

        left = await uninterrupted(self._take_back(await self.changes(), commit))
        self._show([])
        return left

    def _let_go(self) -> None:
        for identity in self._held:
            if file := self._store.held_open.pop(identity, None):
                file.close()
        self._held = ()

    async def finish(self) -> None:
        try:
            await self.changes()
        finally:
            self._let_go()
