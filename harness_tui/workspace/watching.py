"""Brings the changes of watched commands and jobs under undo, or rolls them back."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Sequence
from functools import cached_property

from harness_tui.background import in_background, in_thread, uninterrupted
from harness_tui.errors import HarnessError, explain
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import with_moves
from harness_tui.protocol.data import FileChange
from harness_tui.sandbox import present
from harness_tui.sandbox.changes import NOT_EMPTY, unit_of
from harness_tui.sandbox.in_place import InPlace
from harness_tui.store import watch_log
from harness_tui.store.watch_log import Owner, WatchLog
from harness_tui.workspace import finished_files, git_refs, harvest, landing, observing, reversal
from harness_tui.workspace.build_folders import BuildFolders
from harness_tui.workspace.checkpoints import Checkpoints
from harness_tui.workspace.generated import Generated
from harness_tui.workspace.harvest import Harvest
from harness_tui.workspace.keeper import QUIET_SECONDS, Keeper, has_writer

_LEFT_SINCE = {"open": "another program had it open for writing", "shared": "someone else may have changed it too"}


class Watching:
    def __init__(self, checkpoints: Checkpoints, journal: Journal) -> None:
        self._checkpoints = checkpoints
        self._journal = journal
        self._open: set[Watch] = set()
        self._told: set[str] = set()  # The differences that the chat has shown.
        self.evicted_at = -float("inf")

    @cached_property
    def in_place(self) -> InPlace:
        return InPlace(self._checkpoints.backend.confined())

    @contextlib.asynccontextmanager
    async def watch(self, title: str, is_job: bool) -> AsyncIterator["Watch"]:
        """However the block ends, what has been changed and not rolled back is recorded."""
        watch, loop = Watch(self._checkpoints, self._journal, title, is_job), asyncio.get_running_loop()
        timer: asyncio.Handle

        def beat() -> None:
            nonlocal timer
            watch.keeper.log.beat()
            timer = loop.call_later(observing.HEARTBEAT_SECONDS, beat)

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
        if self._checkpoints.backend.abilities.confines:
            await self.in_place.close()


class Watch:
    def __init__(self, checkpoints: Checkpoints, journal: Journal, title: str, is_job: bool) -> None:
        self._checkpoints = checkpoints
        self._journal = journal
        self._root = checkpoints.backend.working_directory
        self._log = WatchLog(
            watch_log.folder_for(checkpoints.backups.folder), Owner(journal.id, checkpoints.root, title, is_job)
        )
        built = BuildFolders(checkpoints.backend)
        self.keeper = Keeper(self._log, self._root, checkpoints.cap, built, lambda: journal.ledger.turn.seq)
        self._harvests: list[Harvest] | None = None
        self._busy = asyncio.Lock()

    @property
    def is_job(self) -> bool:
        return self._log.owner.is_job

    async def _gather(self, paths: Sequence[str]) -> list[Harvest]:
        with self._journal.live.progress() as meter:
            async with self._checkpoints.locked(meter):
                found = await harvest.gather(self._checkpoints, self._log, self.keeper.built, paths, meter)
                with contextlib.suppress(HarnessError, OSError):
                    await in_thread(self._checkpoints.kept.trim, self._checkpoints.cap)
                return found

    async def note_finished_files(self) -> None:
        while self._harvests is None:
            if self.keeper.unfinished:
                async with self._busy:
                    await in_thread(finished_files.note, self.keeper, self._root)
            await asyncio.sleep(observing.HEARTBEAT_SECONDS)

    async def record_closed_files(self) -> None:
        """A file that a job still has open stays with the turn in which it was opened."""
        async with self._busy:
            self._log.owner = self._log.owner._replace(is_job=True)
            if self._log.seen and self._harvests is None:
                began = time.monotonic()
                if paths := await in_thread(self._closed, began - QUIET_SECONDS):
                    self._record(await self._gather(paths))
                    await in_thread(self.keeper.forget, paths, began)

    def _closed(self, since: float) -> list[str]:
        log, absolute = self._log, self._checkpoints.backend.absolute
        with self.keeper.lock:
            paths, moves, touched = list(log.seen), list(log.carried.items()), dict(self.keeper.touched)
            git_is_busy = bool(log.locks)
        busy = {unit_of(path) for path in paths if touched.get(path, 0) > since or has_writer(absolute(path))}
        git_is_busy |= any(map(git_refs.is_gits, busy))
        waiting = [path for path in paths if unit_of(path) in busy or (git_is_busy and git_refs.is_gits(path))]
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
        harvest.drop_own_locks(self._log, self._root)
        self._harvests = await self._gather(list(self._log.seen))

    async def roll_back(self) -> list[str]:
        """Takes back the changes of the present turn. Returns what it had to leave, each with the reason."""
        if self._harvests is None and self._log.seen:
            await uninterrupted(self._gather_all())
        if not (found := await self.changes()):
            return []
        return await uninterrupted(self._take_back(found))

    async def _take_back(self, found: Harvest) -> list[str]:
        checkpoints, made = self._checkpoints, [*found.event.files, *found.git_files]
        sure = [change for change in made if not change.doubt]
        now = await present.nodes_at(checkpoints.backend, [change.path for change in sure])
        back = await in_thread(lambda: reversal.Reversal([sure], now, reversal.loader(checkpoints)).changes())
        title, planned = f"Rolling back {self._log.owner.title}", reversal.renewed(checkpoints.backend, back)
        landed = await landing.land(checkpoints, self._journal, landing.Job(title, planned, may_leave_conflicts=True))
        self._harvests = [other for other in self._harvests or () if other is not found]
        conflicts = [change for change in landed.left if not (change.is_folder and change.conflict == NOT_EMPTY)]
        left = [f"{change.path} ({_LEFT_SINCE[change.doubt]})" for change in made if change.doubt]
        return left + [f"{change.path} ({change.conflict})" for change in conflicts]

    def _record(self, harvests: Sequence[Harvest]) -> None:
        written: list[FileChange] = []
        for found in harvests:
            harvest.record(self._journal, found)
            written += found.event.files
        marked = [change.path for change in written if change.after and change.path in self._journal.ledger.marks]
        self._journal.files_changed(follow=Generated(self._checkpoints.backend).first_source(marked))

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
