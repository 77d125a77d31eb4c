"""Records what the agent changed: exactly for a file tool or a layer, or as the difference across a command's run."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from harness_tui.background import in_thread, uninterrupted
from harness_tui.changes.apply import Applied, ChangeSet, apply_changes, settle
from harness_tui.changes.backups import baseline
from harness_tui.changes.pending import PendingCommand
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.undo_store import UndoStore
from harness_tui.errors import HarnessError, explain
from harness_tui.fs.files import MAX_ENTRIES, Change, with_folders
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import in_git_folder
from harness_tui.project import git
from harness_tui.project.generated_files import Generated
from harness_tui.protocol import events
from harness_tui.protocol.data import MAX_TITLE, FileChange
from harness_tui.workspace.workspace import Workspace

_TOO_MANY = (
    f"Undo does not cover shell commands here: the workspace has over {MAX_ENTRIES:,} files that are not ignored. "
    "Open a smaller folder."
)
_HEADS = (".git/HEAD", ".git/logs/HEAD")


def _turn_of(journal: Journal) -> str:
    return f"{journal.id}:{journal.ledger.turn.seq}"


async def warm_up(undo_store: UndoStore, journal: Journal) -> None:
    """The first backup of a large tree is slow, and the time that a person takes to read a prompt hides it."""
    if undo_store.baseline.rows:
        return
    with contextlib.suppress(HarnessError, OSError), journal.live.progress() as meter:
        if undo_store.root not in await in_thread(baseline.roots, undo_store.blobs):
            async with undo_store.locked(meter):
                await settle(undo_store, journal, meter)
                await attribution.observe(undo_store, meter)


@contextlib.contextmanager
def _running(undo_store: UndoStore, command: PendingCommand) -> Iterator[None]:
    """Its record is touched all the while, so that after a crash later changes are not taken for its own."""
    fd, loop = undo_store.pending.begin_command(command), asyncio.get_running_loop()
    timer: asyncio.Handle

    def beat() -> None:
        nonlocal timer
        with contextlib.suppress(OSError):
            os.utime(fd)
        timer = loop.call_later(attribution.HEARTBEAT_SECONDS, beat)

    timer = loop.call_soon(beat)
    try:
        yield
    finally:
        timer.cancel()
        os.close(fd)


class Tracker:
    """Scans before and after each unconfined command of a turn. The second scan runs while the model thinks."""

    def __init__(self, workspace: Workspace, journal: Journal) -> None:
        self._workspace = workspace
        self._undo_store = workspace.undo_store
        self._journal = journal
        self._recordings: list[asyncio.Task[None]] = []
        self._open: dict[str, Callable[[], None]] = {}  # How to end the cover of each command that runs.

    async def wait(self, before_change: bool = True) -> None:
        """Until the last command's changes are in the journal. It comes before the next call and the turn's end."""
        while self._recordings:
            await uninterrupted(self._recordings.pop(0))
        await self._workspace.watching.catch_up(before_change)

    async def close(self) -> None:
        """At the turn's end. After it, a scan could not tell a job's changes from the person's."""
        for end in list(self._open.values()):
            end()
        await self.wait()

    async def begin(
        self, title: str, named: Sequence[str], timeout: float, then: Callable[[list[FileChange]], None]
    ) -> Callable[[], None]:
        """Returns what to call when the command has ended.

        `named` are paths that it is expected to touch, which are covered even inside ignored folders.
        """
        undo_store, journal, name = self._undo_store, self._journal, os.urandom(4).hex()
        within = with_folders(path for path in named if not path.startswith("/") and not in_git_folder(path))[1:]
        lingers = 0 if undo_store.sandbox.abilities.local else timeout
        command = PendingCommand(
            name, _turn_of(journal), within, lingers, session=journal.id, root=undo_store.root, title=title
        )
        with contextlib.ExitStack() as running:
            with journal.live.progress() as meter:
                async with undo_store.locked(meter):
                    await settle(undo_store, journal, meter)
                    await attribution.observe(undo_store, meter, within)
                    if self._open:
                        await attribution.collect(undo_store, journal)
                    running.enter_context(_running(undo_store, command))
            head = await git.head(undo_store.sandbox)
            notes = (event.text for event in journal.conversation.chat if isinstance(event, events.Notice))
            if undo_store.too_many and _TOO_MANY not in notes:
                journal.note(_TOO_MANY, "warning")
            held = running.pop_all()

        def end() -> None:
            if self._open.pop(name, None):
                self._recordings.append(asyncio.create_task(self._record(name, head, held, then)))

        self._open[name] = end
        return end

    async def _record(
        self, command: str, head: str, running: contextlib.ExitStack, then: Callable[[list[FileChange]], None]
    ) -> None:
        undo_store, journal, made = self._undo_store, self._journal, []
        try:
            with running, journal.live.progress() as meter:
                async with undo_store.locked(meter):
                    await settle(undo_store, journal, meter)
                    await attribution.observe(undo_store, meter, ending=command)
                    if made := await attribution.collect(undo_store, journal):
                        with contextlib.suppress(HarnessError, OSError):
                            await in_thread(undo_store.backups.trim, undo_store.cap)
            if head != await git.head(undo_store.sandbox):
                journal.record(events.Changed((), moved_git=True))
            then(made)
        except (HarnessError, OSError) as error:
            lacks = f"The command ran, but undo lacks its changes for now. {explain(error).rstrip('.')}."
            journal.note(f"{lacks} The next message or undo takes them up.", "warning")
        _refresh(self._workspace, journal, [change.path for change in made if change.after])


@contextlib.asynccontextmanager
async def by_the_person(undo_store: UndoStore, journal: Journal) -> AsyncIterator[None]:
    """Tells other sessions that a command of the person's runs. It never keeps that from running."""
    command = PendingCommand(os.urandom(4).hex(), "", session=journal.id, root=undo_store.root, title="")

    async def observe_for_others() -> None:
        with contextlib.suppress(HarnessError, OSError), journal.live.progress() as meter:
            if any(found.command.turn for found in undo_store.pending.commands()):
                async with undo_store.locked(meter):
                    await settle(undo_store, journal, meter)
                    await attribution.observe(undo_store, meter)

    await observe_for_others()
    with contextlib.ExitStack() as running:
        with contextlib.suppress(OSError):
            running.enter_context(_running(undo_store, command))
        try:
            yield
        finally:
            await uninterrupted(observe_for_others())
            undo_store.pending.remove(command.id)


async def apply_exactly(
    workspace: Workspace, journal: Journal, title: str, planned: Sequence[Change], by_tool: bool = False
) -> None:
    """Makes all the changes of a file tool or a layer, or raises."""
    moved_git = any(change.path in _HEADS for change in planned)

    def commit(landed: Applied) -> None:
        journal.record(events.Changed(landed.files, moved_git, landed.id, call=title[:MAX_TITLE], by_tool=by_tool))

    if planned:
        job = ChangeSet(title, planned, commit, _turn_of(journal), unlocks=not by_tool)
        await apply_changes(workspace.undo_store, journal, job)
    _refresh(
        workspace, journal, [change.path for change in planned if change.after and change.after.kind == "file"], by_tool
    )


def _refresh(workspace: Workspace, journal: Journal, written: Sequence[str], by_tool: bool = False) -> None:
    marked = [path for path in written if path in journal.ledger.marks]
    journal.files_changed(follow=marked[0] if marked and by_tool else Generated(workspace.sandbox).first_source(marked))
