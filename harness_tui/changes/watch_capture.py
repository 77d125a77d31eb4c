"""Brings the changes of one watched command under undo, or rolls them back."""

import asyncio
import time
from collections.abc import Callable, Sequence

from harness_tui.background import in_thread, uninterrupted
from harness_tui.changes import reversal
from harness_tui.changes.apply import ChangeSet, apply_changes
from harness_tui.changes.command_record import HEARTBEAT_SECONDS, CommandRecord
from harness_tui.changes.snapshot import attribution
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
from harness_tui.sandbox.transactions.conflicts import real_conflicts, unit_of

_LEFT_SINCE = {"open": "another program had it open for writing", "shared": "someone else may have changed it too"}


class WatchCapture:
    def __init__(
        self, undo_store: UndoStore, journal: Journal, record: CommandRecord, show: Callable[[list[str]], None]
    ) -> None:
        """`show` hears of the files that were written, once they are in the journal."""
        self._store, self._journal, self._record, self._show = undo_store, journal, record, show
        self._root = undo_store.sandbox.working_directory
        self._log = WriteLog(record)
        built = BuildFolders(undo_store.sandbox)
        self.write_watch = WriteWatch(self._log, self._root, undo_store.cap, built, lambda: journal.ledger.turn.seq)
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
                await self._store.trim()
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

    async def changes(self) -> WatchedChanges | None:
        """The changes of the present turn, once the command has ended."""
        async with self._busy:
            found = await uninterrupted(self._compare_last())
        return next((one for one in found if one.event.turn == self._journal.ledger.turn.seq), None)

    async def roll_back(self) -> list[str]:
        """Takes back the changes of the present turn. Returns what it had to leave, each with the reason."""
        return await uninterrupted(self._take_back(found)) if (found := await self.changes()) else []

    async def _take_back(self, found: WatchedChanges) -> list[str]:
        store, made = self._store, [*found.event.files, *found.git_files]
        sure = [change for change in made if not change.doubt]
        now = await store.sandbox.nodes_at([change.path for change in sure])
        back = await in_thread(lambda: reversal.Reversal([sure], now, reversal.loader(store)).changes())
        title, planned = f"Rolling back {self._record.header.title}", reversal.renewed(store.sandbox, back)
        applied = await apply_changes(store, self._journal, ChangeSet(title, planned, may_leave_conflicts=True))
        self._last = [other for other in self._last or () if other is not found]
        left = [f"{change.path} ({_LEFT_SINCE[change.doubt]})" for change in made if change.doubt]
        return left + [f"{change.path} ({change.conflict})" for change in real_conflicts(applied.left)]

    async def finish(self) -> None:
        async with self._busy:
            await self._compare_last()
            if self._last is not None:
                self._log_changes(self._last)
            if self._record.path.exists():
                await in_thread(self._record.remove)
