"""Brings the changes of one watched command under undo, or rolls them back."""

import asyncio
import time
from collections.abc import Callable, Sequence

from harness_tui.background import in_thread, uninterrupted
from harness_tui.changes.capture import Capture, Captured
from harness_tui.changes.command_record import HEARTBEAT_SECONDS, CommandRecord
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.snapshot.baseline_update import MAX_TOTAL
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch import closed_files, touched_paths
from harness_tui.changes.watch.touched_paths import WatchedChanges
from harness_tui.changes.watch.write_log import WriteLog
from harness_tui.changes.watch.write_watch import QUIET_SECONDS, WriteWatch
from harness_tui.fs.disk import has_writer
from harness_tui.git.refs import belongs_to_git
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import with_moves
from harness_tui.project.build_folders import BuildFolders
from harness_tui.sandbox.transactions.conflicts import unit_of


class WatchCapture(Capture):
    def __init__(
        self, undo_store: UndoStore, journal: Journal, record: CommandRecord, show: Callable[[list[str]], None]
    ) -> None:
        super().__init__(undo_store, journal, record, show)
        self._root = undo_store.sandbox.working_directory
        self._log = WriteLog(record)
        built, room = BuildFolders(undo_store.sandbox), max(undo_store.cap, MAX_TOTAL)
        self.write_watch = WriteWatch(self._log, self._root, room, built, lambda: journal.ledger.turn.seq)
        self._last: list[WatchedChanges] | None = None  # What was left to record when the command ended.
        self._busy = asyncio.Lock()

    @property
    def is_job(self) -> bool:
        return self._log.is_job

    async def _compare(self, paths: Sequence[str]) -> list[WatchedChanges]:
        with self._journal.live.progress() as meter:
            async with self._store.locked(meter):
                await attribution.update_running(self._store, meter)  # While the log tells whose these changes are.
                found = await touched_paths.compare(self._store, self._log, self.write_watch.built, paths, meter)
                await self._store.make_room(self._journal)
                return found

    async def _compare_last(self) -> list[WatchedChanges]:
        if self._last is None and (self._log.seen or self._log.built):
            touched_paths.drop_git_locks(self._log, self._root)
            self._last = await self._compare(list(self._log.seen))
        return self._last or []

    def _log_changes(self, found: Sequence[WatchedChanges]) -> None:
        for one in found:
            if not one.is_empty:
                self._journal.record(one.event)
        self._show([change.path for one in found for change in one.event.files if change.after])

    async def note_closed_files(self) -> None:
        while self._last is None:
            if self.write_watch.unfinished:
                async with self._busy:
                    await in_thread(closed_files.note, self.write_watch, self._root)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def record_closed_files(self) -> None:
        """A file that a job still has open stays with the turn in which it was opened."""
        async with self._busy:
            self._log.is_job, began = True, time.monotonic()
            is_open = self._log.seen and self._last is None
            if is_open and (paths := await in_thread(self._closed, began - QUIET_SECONDS)):
                self._log_changes(await self._compare(paths))
                await in_thread(self.write_watch.forget, paths, began)

    def _closed(self, since: float) -> list[str]:
        log, absolute = self._log, self._store.sandbox.absolute
        with self.write_watch.lock:
            paths, moves, touched = list(log.seen), list(log.carried.items()), dict(self.write_watch.touched)
            git_is_busy = bool(log.locks)
        busy = {unit_of(path) for path in paths if touched.get(path, 0) > since or has_writer(absolute(path))}
        git_is_busy |= any(map(belongs_to_git, busy))
        waiting = [path for path in paths if unit_of(path) in busy or (git_is_busy and belongs_to_git(path))]
        return sorted(set(paths) - with_moves(waiting, moves))

    async def _of_this_turn(self) -> WatchedChanges | None:
        async with self._busy:
            found = await uninterrupted(self._compare_last())
        return next((one for one in found if one.event.turn in (0, self._journal.ledger.turn.seq)), None)

    async def changes(self) -> Captured:
        return Captured([found.event], found.damages_git) if (found := await self._of_this_turn()) else Captured([])

    async def roll_back(self) -> list[str]:
        return await uninterrupted(self._roll_back(found)) if (found := await self._of_this_turn()) else []

    async def _roll_back(self, found: WatchedChanges) -> list[str]:
        left = await self._take_back(Captured([found.for_rollback]))
        self._last = [other for other in self._last or () if other is not found]
        return left

    async def finish(self) -> None:
        async with self._busy:
            await self._compare_last()
            if self._last is not None:
                self._log_changes(self._last)
            if self._record.path.exists():
                await in_thread(self._record.remove)
