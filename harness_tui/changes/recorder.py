"""Records a session's changes for undo, whether a file tool, a preview or a command made them."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from harness_tui.background import in_background, in_thread, uninterrupted
from harness_tui.changes import recovery
from harness_tui.changes.apply import Applied, ChangeSet, apply_changes
from harness_tui.changes.backups.baseline import roots
from harness_tui.changes.command_record import CommandHeader, CommandRecord, RecordState
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch_capture import WatchCapture
from harness_tui.errors import HarnessError, explain
from harness_tui.files import MAX_ENTRIES, Change, with_folders
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import in_git_folder
from harness_tui.progress import Meter
from harness_tui.project.generated_files import GeneratedFiles
from harness_tui.protocol import events
from harness_tui.protocol.data import MAX_TITLE, FileChange

_TOO_MANY = (
    f"Undo does not cover shell commands here: the workspace has over {MAX_ENTRIES:,} files that are not ignored. "
    "Open a smaller folder."
)
_HEADS = (".git/HEAD", ".git/logs/HEAD")
OnChanges = Callable[[list[FileChange]], None]


class ChangeRecorder:
    def __init__(self, undo_store: UndoStore, journal: Journal) -> None:
        self._store = undo_store
        self._journal = journal
        self._watches: set[WatchCapture] = set()
        self._running: dict[CommandRecord, Callable[[], None]] = {}  # Each with what starts its last snapshot.
        self._snapshots: list[asyncio.Task[None]] = []  # The last snapshots, which run while the model thinks.

    @property
    def _turn(self) -> str:
        return f"{self._journal.id}:{self._journal.ledger.turn.seq}"

    def _new_record(self, state: RecordState, title: str, **more: Any) -> CommandRecord:
        header = CommandHeader(os.urandom(4).hex(), self._journal.id, self._store.root, title, **more)
        return CommandRecord(self._store.blobs.folder, header, state)

    @contextlib.asynccontextmanager
    async def _recovered(self) -> AsyncIterator[Meter]:
        """Holds the workspace's lock."""
        with self._journal.live.progress() as meter:
            async with self._store.locked(meter):
                await recovery.recover(self._store, self._journal, meter)
                yield meter

    async def wait(self, before_change: bool = True) -> None:
        """Waits until the last command's changes are in the journal, before each call and the turn's end."""
        while self._snapshots:
            await uninterrupted(self._snapshots.pop(0))
        await self.record_jobs(before_change)

    async def record_jobs(self, before_change: bool = True) -> None:
        """Records what watched jobs have changed so far, before each call, each turn and undo.

        A slow command that goes on as a job is left alone until something else may change files, so that all of its
        changes can still be refused at its end.
        """
        for watch in [watch for watch in self._watches if watch.is_job or before_change]:
            with contextlib.suppress(HarnessError, OSError):  # The record stays, so the next try finds the changes.
                await uninterrupted(watch.record_closed_files())

    async def end_turn(self) -> None:
        """After the turn, a snapshot could not tell a job's changes from the person's."""
        for end in list(self._running.values()):
            end()
        await self.wait()

    async def apply(self, title: str, planned: Sequence[Change], by_tool: bool = False) -> None:
        """Makes all the changes of a file tool or a preview as the agent's, or raises."""
        moved_git = any(change.path in _HEADS for change in planned)

        def commit(applied: Applied) -> None:
            event = events.Changed(applied.files, moved_git, applied.id, call=title[:MAX_TITLE], by_tool=by_tool)
            self._journal.record(event)

        if planned:
            change_set = ChangeSet(title, planned, commit, self._turn, unlocks=not by_tool)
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
            lacks = f"The command ran, but undo lacks its changes for now. {explain(error).rstrip('.')}."
            self._journal.note(f"{lacks} The next message or undo takes them up.", "warning")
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

    async def warm_up(self) -> None:
        """Takes the first snapshot, which is slow in a large tree, while the person reads an approval."""
        with contextlib.suppress(HarnessError, OSError):
            if not self._store.baseline.rows and self._store.root not in await in_thread(roots, self._store.blobs):
                async with self._recovered() as meter:
                    await attribution.take_snapshot(self._store, meter)

    @contextlib.asynccontextmanager
    async def by_snapshots(
        self, title: str, named: Sequence[str], lingers: float, on_changes: OnChanges
    ) -> AsyncIterator[None]:
        """`named` are paths that the command is expected to touch, which are covered even inside ignored folders.

        On another machine, the command may outlive this process by `lingers` seconds.
        """
        within = with_folders(path for path in named if not path.startswith("/") and not in_git_folder(path))[1:]
        lingers = 0 if self._store.sandbox.abilities.local else lingers
        record = self._new_record("running", title, turn=self._turn, named=within, lingers=lingers)
        async with self._recovered() as meter:
            await attribution.take_snapshot(self._store, meter, within)
            if self._running:
                await recovery.log_changes(self._store, self._journal, meter)
            head = await self._head()  # Only here, since the person may commit during a slow snapshot.
            record.create()

        def end() -> None:
            if self._running.pop(record, None):
                self._snapshots.append(asyncio.create_task(self._take_last_snapshot(record, head, on_changes)))

        self._running[record] = end
        try:
            notes = (event.text for event in self._journal.conversation.chat if isinstance(event, events.Notice))
            if self._store.too_many and _TOO_MANY not in notes:
                self._journal.note(_TOO_MANY, "warning")
            with record.heartbeat():
                yield
        finally:
            end()

    async def _head(self) -> list[str]:
        """Stamps that change with a commit or a switch of branch."""
        return [stat.stamp for stat in (await self._store.sandbox.stats(_HEADS)).values()]

    async def _take_last_snapshot(self, record: CommandRecord, head: list[str], on_changes: OnChanges) -> None:
        made: list[FileChange] = []
        with self._leaving_to_recovery(record), record.heartbeat():
            async with self._recovered() as meter:
                await attribution.take_snapshot(self._store, meter, ending=record.header.id)
                if made := await recovery.log_changes(self._store, self._journal, meter):
                    await self._store.trim()
            if head != await self._head():
                self._journal.record(events.Changed((), moved_git=True))
            on_changes(made)
        self._show([change.path for change in made if change.after])

    @contextlib.asynccontextmanager
    async def as_the_persons(self) -> AsyncIterator[None]:
        """Stops other sessions from claiming the changes of the person's command. A failure here is ignored."""

        async def snapshot_for_others() -> None:
            with contextlib.suppress(HarnessError, OSError):
                if attribution.is_agent_running(self._store):
                    async with self._recovered() as meter:
                        await attribution.take_snapshot(self._store, meter)

        await snapshot_for_others()
        record = self._new_record("running", "")
        with contextlib.suppress(OSError):
            record.create()
        try:
            with record.heartbeat():
                yield
        finally:
            await uninterrupted(snapshot_for_others())
            record.remove()
