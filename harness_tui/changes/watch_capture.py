"""Brings the changes of watched commands and jobs under undo, or rolls them back."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from functools import cached_property

from harness_tui.background import in_background, in_thread, uninterrupted
from harness_tui.changes import reversal
from harness_tui.changes.apply import ChangeSet, apply_changes
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch import closed_files, touched_paths, write_log
from harness_tui.changes.watch.touched_paths import Harvest
from harness_tui.changes.watch.write_log import Owner, WriteLog
from harness_tui.changes.watch.write_watch import QUIET_SECONDS, WriteWatch, has_writer
from harness_tui.confinement.writable import WritableConfinement
from harness_tui.errors import HarnessError, explain
from harness_tui.git import refs
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import with_moves
from harness_tui.project.build_folders import BuildFolders
from harness_tui.project.generated_files import Generated
from harness_tui.protocol.data import FileChange
from harness_tui.sandbox import read_tree
from harness_tui.sandbox.transactions.conflicts import NOT_EMPTY, unit_of

_LEFT_SINCE = {"open": "another program had it open for writing", "shared": "someone else may have changed it too"}


class Watching:
    def __init__(self, undo_store: UndoStore, journal: Journal) -> None:
        self._undo_store = undo_store
        self._journal = journal
        self._open: set[WatchCapture] = set()
        self._told: set[str] = set()  # The differences that the chat has shown.
        self.evicted_at = -float("inf")

    @cached_property
    def in_place(self) -> WritableConfinement:
        return WritableConfinement(self._undo_store.sandbox.confinement())

    @contextlib.asynccontextmanager
    async def watch(self, title: str, is_job: bool) -> AsyncIterator["WatchCapture"]:
        """However the block ends, what has been changed and not rolled back is recorded."""
        watch, loop = WatchCapture(self._undo_store, self._journal, title, is_job), asyncio.get_running_loop()
        timer: asyncio.Handle

        def beat() -> None:
            nonlocal timer
            watch.write_watch.log.beat()
            timer = loop.call_later(attribution.HEARTBEAT_SECONDS, beat)

        timer = loop.call_soon(beat)
        self._open.add(watch)
        try:
            async with in_background(watch.note_finished_files()):
                yield watch
        finally:
            timer.cancel()
            self._open.discard(watch)
            await uninterrupted(watch.finish())

    async def catch_up(self, before_change: bool = True) -> None:
        """Records what running jobs have changed. It comes before each call and each turn, and before undo.

        A command that has become a job is left alone until something else may change files, so that all of its
        changes can still be refused at its end.
        """
        for watch in [watch for watch in self._open if watch.is_job or before_change]:
            with contextlib.suppress(HarnessError, OSError):  # Its log stays, so the next time takes it up.
                await uninterrupted(watch.record_closed_files())

    def tell(self, difference: str) -> None:
        """Once, since a dev loop meets the same wall with every command."""
        if difference not in self._told:
            self._told.add(difference)
            self._journal.note(difference, "warning")

    async def close(self) -> None:
        if self._undo_store.sandbox.abilities.confines:
            await self.in_place.close()


class WatchCapture:
    def __init__(self, undo_store: UndoStore, journal: Journal, title: str, is_job: bool) -> None:
        self._undo_store = undo_store
        self._journal = journal
        self._root = undo_store.sandbox.working_directory
        self._log = WriteLog(
            write_log.folder_for(undo_store.blobs.folder), Owner(journal.id, undo_store.root, title, is_job)
        )
        built = BuildFolders(undo_store.sandbox)
        self.write_watch = WriteWatch(self._log, self._root, undo_store.cap, built, lambda: journal.ledger.turn.seq)
        self._harvests: list[Harvest] | None = None
        self._busy = asyncio.Lock()

    @property
    def is_job(self) -> bool:
        return self._log.owner.is_job

    async def _gather(self, paths: Sequence[str]) -> list[Harvest]:
        with self._journal.live.progress() as meter:
            async with self._undo_store.locked(meter):
                found = await touched_paths.gather(self._undo_store, self._log, self.write_watch.built, paths, meter)
                with contextlib.suppress(HarnessError, OSError):
                    await in_thread(self._undo_store.backups.trim, self._undo_store.cap)
                return found

    async def note_finished_files(self) -> None:
        while self._harvests is None:
            if self.write_watch.unfinished:
                async with self._busy:
                    await in_thread(closed_files.note, self.write_watch, self._root)
            await asyncio.sleep(attribution.HEARTBEAT_SECONDS)

    async def record_closed_files(self) -> None:
        """A file that a job still has open stays with the turn in which it was opened."""
        async with self._busy:
            self._log.owner = self._log.owner._replace(is_job=True)
            if self._log.seen and self._harvests is None:
                began = time.monotonic()
                if paths := await in_thread(self._closed, began - QUIET_SECONDS):
                    self._record(await self._gather(paths))
                    await in_thread(self.write_watch.forget, paths, began)

    def _closed(self, since: float) -> list[str]:
        log, absolute = self._log, self._undo_store.sandbox.absolute
        with self.write_watch.lock:
            paths, moves, touched = list(log.seen), list(log.carried.items()), dict(self.write_watch.touched)
            git_is_busy = bool(log.locks)
        busy = {unit_of(path) for path in paths if touched.get(path, 0) > since or has_writer(absolute(path))}
        git_is_busy |= any(map(refs.is_gits, busy))
        waiting = [path for path in paths if unit_of(path) in busy or (git_is_busy and refs.is_gits(path))]
        return sorted(set(paths) - with_moves(waiting, moves))

    async def changes(self) -> Harvest | None:
        """Those of the present turn, once the command has ended. None if there are none, or they cannot be had yet."""
        async with self._busy:
            if self._harvests is None and (self._log.seen or self._log.built):
                with contextlib.suppress(HarnessError, OSError):
                    await uninterrupted(self._gather_all())
        turn = self._journal.ledger.turn.seq
        return next((found for found in self._harvests or () if found.event.turn == turn), None)

    async def _gather_all(self) -> None:
        touched_paths.drop_own_locks(self._log, self._root)
        self._harvests = await self._gather(list(self._log.seen))

    async def roll_back(self) -> list[str]:
        """Takes back the changes of the present turn. Returns what it had to leave, each with the reason."""
        if self._harvests is None and self._log.seen:
            await uninterrupted(self._gather_all())
        if not (found := await self.changes()):
            return []
        return await uninterrupted(self._take_back(found))

    async def _take_back(self, found: Harvest) -> list[str]:
        undo_store, made = self._undo_store, [*found.event.files, *found.git_files]
        sure = [change for change in made if not change.doubt]
        now = await read_tree.nodes_at(undo_store.sandbox, [change.path for change in sure])
        back = await in_thread(lambda: reversal.Reversal([sure], now, reversal.loader(undo_store)).changes())
        title, planned = f"Rolling back {self._log.owner.title}", reversal.renewed(undo_store.sandbox, back)
        landed = await apply_changes(undo_store, self._journal, ChangeSet(title, planned, may_leave_conflicts=True))
        self._harvests = [other for other in self._harvests or () if other is not found]
        conflicts = [change for change in landed.left if not (change.is_folder and change.conflict == NOT_EMPTY)]
        left = [f"{change.path} ({_LEFT_SINCE[change.doubt]})" for change in made if change.doubt]
        return left + [f"{change.path} ({change.conflict})" for change in conflicts]

    def _record(self, harvests: Sequence[Harvest]) -> None:
        written: list[FileChange] = []
        for found in harvests:
            touched_paths.record(self._journal, found)
            written += found.event.files
        marked = [change.path for change in written if change.after and change.path in self._journal.ledger.marks]
        self._journal.files_changed(follow=Generated(self._undo_store.sandbox).first_source(marked))

    async def finish(self) -> None:
        async with self._busy:
            try:
                if self._harvests is None and (self._log.seen or self._log.built):
                    await self._gather_all()
                if self._harvests is not None:
                    self._record(self._harvests)
                if self._log.folder.exists():
                    await in_thread(self._log.remove)
            except (HarnessError, OSError) as error:
                self._log.close()
                lacks = f"The command ran, but undo lacks its changes for now. {explain(error).rstrip('.')}."
                self._journal.note(f"{lacks} The next message or undo takes them up.", "warning")
