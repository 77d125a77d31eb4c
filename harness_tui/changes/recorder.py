"""Records a session's changes for undo, whether a file tool, a preview or a command made them."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, NamedTuple

from harness_tui.background import Background, in_background, uninterrupted
from harness_tui.changes import recovery
from harness_tui.changes.apply import Applied, ChangeSet, apply_changes
from harness_tui.changes.command_record import CommandHeader, CommandRecord, RecordState
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.snapshot.coverage import Uncovered
from harness_tui.changes.snapshot_capture import SnapshotCapture
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch_capture import WatchCapture
from harness_tui.errors import HarnessError, explain
from harness_tui.files import Change, with_folders
from harness_tui.journal.journal import Journal
from harness_tui.project.generated_files import GeneratedFiles
from harness_tui.protocol import events
from harness_tui.protocol.data import MAX_TITLE, Author


class Expectation(NamedTuple):
    """What a prediction and a preview say that a command will do."""

    paths: Sequence[str] = ()
    at_risk: Sequence[str] = ()  # The files that it removes or replaces, which get a backup even beyond the budget.
    is_whole: bool = False  # A preview has shown all that it does.


class ChangeRecorder:
    def __init__(self, undo_store: UndoStore, journal: Journal, background: Background) -> None:
        self._store = undo_store
        self._journal = journal
        self._background = background
        self._watches: set[WatchCapture] = set()
        self._snapshots: set[SnapshotCapture] = set()
        self._planned: asyncio.Future[Uncovered] | None = None  # While a snapshot is being taken in advance.
        self._told: set[str] = set()  # What the chat has named as having no backup.

    @property
    def _turn(self) -> str:
        return f"{self._journal.id}:{self._journal.ledger.turn.seq}"

    def _new_record(self, state: RecordState, title: str, **more: Any) -> CommandRecord:
        header = CommandHeader(os.urandom(4).hex(), self._journal.id, self._store.root, title, **more)
        return CommandRecord(self._store.blobs.folder, header, state)

    async def record_jobs(self, before_change: bool = True) -> None:
        """Records what watched jobs have changed so far, before each call, each turn and undo.

        A slow command that goes on as a job is left alone until something else may change files, so that all of its
        changes can still be refused at its end.
        """
        for watch in [watch for watch in self._watches if watch.is_job or before_change]:
            with contextlib.suppress(HarnessError, OSError):  # The record stays, so the next try finds the changes.
                await uninterrupted(watch.record_closed_files())

    async def record_all_jobs(self) -> None:
        """Before undo. For an unconfined job, this takes a snapshot."""
        await self.record_jobs()
        for capture in list(self._snapshots)[:1]:
            await uninterrupted(capture.record_so_far())

    async def end_turn(self) -> None:
        await self.record_jobs()
        for capture in list(self._snapshots):
            with contextlib.suppress(HarnessError, OSError):  # The next snapshot finds the changes.
                await uninterrupted(capture.outlive_turn())

    async def apply(
        self, title: str, planned: Sequence[Change], by_tool: bool = False, is_unseen: bool = False
    ) -> None:
        """Makes all the changes of a file tool or a preview as the agent's, or raises."""

        def commit(applied: Applied) -> None:
            event = events.Changed(
                applied.files,
                backup_id=applied.id,
                git=applied.git,
                call=title[:MAX_TITLE],
                by_tool=by_tool,
                stays=applied.stays,
                is_unseen=is_unseen,
            )
            self._journal.record(event)

        if planned:
            author: Author = "agent" if by_tool else "command"
            change_set = ChangeSet(title, planned, commit, self._turn, author, unlocks=not by_tool)
            await apply_changes(self._store, self._journal, change_set)
        self._show([change.path for change in planned if change.after and change.after.kind == "file"], by_tool)

    def _show(self, written: Sequence[str], by_tool: bool = False) -> None:
        marked = [path for path in written if path in self._journal.ledger.marks]
        follow = marked[0] if marked and by_tool else GeneratedFiles(self._store.sandbox).first_source(marked)
        self._journal.files_changed(follow)

    @contextlib.contextmanager
    def _leaving_to_recovery(self, record: CommandRecord) -> Iterator[None]:
        try:
            yield
        except (HarnessError, OSError) as error:
            lacks = f"The command ran, but its changes could not be recorded for undo. {explain(error).rstrip('.')}."
            self._journal.note(f"{lacks} That is tried again with your next message or undo.", "warning")
        finally:
            record.close()

    @contextlib.asynccontextmanager
    async def by_watch(self, title: str, is_job: bool) -> AsyncIterator[WatchCapture]:
        """However the block ends, what has been changed and not rolled back is recorded."""
        record = self._new_record("watching", title, is_job=is_job)
        self._watches.add(watch := WatchCapture(self._store, self._journal, record, self._show))
        try:
            with record.heartbeat():
                async with in_background(watch.note_closed_files()):
                    yield watch
        finally:
            self._watches.discard(watch)
            with self._leaving_to_recovery(record):
                await uninterrupted(watch.finish())

    def warm_up(self) -> None:
        """Makes the first backup while the model thinks. From another machine, it would hold up edits for too long."""
        if self._store.sandbox.abilities.local and not (self._store.baseline.rows or self._store.root):
            self.uncovered()

    def uncovered(self) -> "asyncio.Future[Uncovered]":
        """Starts a snapshot, which says what it cannot cover before it backs up the rest."""
        if not self._planned:
            self._planned = asyncio.get_running_loop().create_future()
            self._background.spawn(self._snapshot_in_advance(self._planned))
        return asyncio.shield(self._planned)

    async def _snapshot_in_advance(self, planned: "asyncio.Future[Uncovered]") -> None:
        try:
            with contextlib.suppress(HarnessError, OSError):  # The command's own snapshot reports that.
                async with recovery.recovered(self._store, self._journal) as meter:
                    await attribution.take_snapshot(self._store, meter, on_planned=planned.set_result)
        finally:
            self._planned = None
            if not planned.done():
                planned.set_result(Uncovered())

    @contextlib.asynccontextmanager
    async def by_snapshots(
        self, title: str, expected: Expectation, lingers: float, is_agents: bool
    ) -> AsyncIterator[SnapshotCapture | None]:
        """On another machine, the command may outlive this process by `lingers` seconds."""
        record = self._new_record(
            "running",
            title,
            turn=self._turn if is_agents else "",
            named=with_folders(path for path in expected.paths if not path.startswith("/"))[1:],
            lingers=0 if self._store.sandbox.abilities.local else lingers,
            at_risk=expected.at_risk,
            is_previewed=expected.is_whole,
        )
        capture = SnapshotCapture(self._store, self._journal, record, self._show)
        try:
            uncovered = await capture.begin()
        except (HarnessError, OSError) as error:
            if is_agents:
                raise
            # The person's command may be the very one that frees the disk.
            self._journal.note(f"This command runs without a backup. {explain(error)}", "warning")
            yield None
            return
        self._snapshots.add(capture)
        try:
            if is_agents and not self._told.issuperset(names := (*uncovered.sizes, *uncovered.unlisted)):
                self._told.update(names)
                self._journal.note(" ".join(uncovered.warnings()), "warning")
            with record.heartbeat():
                yield capture
        finally:
            self._snapshots.discard(capture)
            with self._leaving_to_recovery(record), record.heartbeat():
                await uninterrupted(capture.finish())
