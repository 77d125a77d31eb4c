"""Records what the agent changed: exactly for a file tool or a layer, or as the difference across a command's run."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence

from harness_tui.background import in_thread, uninterrupted
from harness_tui.errors import HarnessError, explain
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import in_git_folder
from harness_tui.protocol import events
from harness_tui.protocol.data import MAX_TITLE, FileChange
from harness_tui.sandbox.files import MAX_ENTRIES, Change, with_folders
from harness_tui.store import baseline
from harness_tui.workspace import git, landing, observing
from harness_tui.workspace.checkpoints import Checkpoints
from harness_tui.workspace.generated import Generated
from harness_tui.workspace.pending import Command
from harness_tui.workspace.workspace import Workspace

_TOO_MANY = (
    f"Undo does not cover shell commands here: the workspace has over {MAX_ENTRIES:,} files that are not ignored. "
    "Open a smaller folder."
)
_HEADS = (".git/HEAD", ".git/logs/HEAD")


def _turn_of(journal: Journal) -> str:
    return f"{journal.id}:{journal.ledger.turn.seq}"


async def warm_up(checkpoints: Checkpoints, journal: Journal) -> None:
    """The first backup of a large tree is slow, and the time that a person takes to read a prompt hides it."""
    if checkpoints.baseline.rows:
        return
    with contextlib.suppress(HarnessError, OSError), journal.live.progress() as meter:
        if checkpoints.root not in await in_thread(baseline.roots, checkpoints.backups):
            async with checkpoints.locked(meter):
                await landing.settle(checkpoints, journal, meter)
                await observing.observe(checkpoints, meter)


@contextlib.contextmanager
def _running(checkpoints: Checkpoints, command: Command) -> Iterator[None]:
    """Its record is touched all the while, so that after a crash later changes are not taken for its own."""
    fd, loop = checkpoints.pending.begin_command(command), asyncio.get_running_loop()
    timer: asyncio.Handle

    def beat() -> None:
        nonlocal timer
        with contextlib.suppress(OSError):
            os.utime(fd)
        timer = loop.call_later(observing.HEARTBEAT_SECONDS, beat)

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
        self._checkpoints = workspace.checkpoints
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
        checkpoints, journal, name = self._checkpoints, self._journal, os.urandom(4).hex()
        within = with_folders(path for path in named if not path.startswith("/") and not in_git_folder(path))[1:]
        lingers = 0 if checkpoints.backend.abilities.local else timeout
        command = Command(
            name, _turn_of(journal), within, lingers, session=journal.id, root=checkpoints.root, title=title
        )
        with contextlib.ExitStack() as running:
            with journal.live.progress() as meter:
                async with checkpoints.locked(meter):
                    await landing.settle(checkpoints, journal, meter)
                    await observing.observe(checkpoints, meter, within)
                    if self._open:
                        await observing.collect(checkpoints, journal)
                    running.enter_context(_running(checkpoints, command))
            head = await git.head(checkpoints.backend)
            notes = (event.text for event in journal.conversation.talk if isinstance(event, events.Noted))
            if checkpoints.too_many and _TOO_MANY not in notes:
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
        checkpoints, journal, made = self._checkpoints, self._journal, []
        try:
            with running, journal.live.progress() as meter:
                async with checkpoints.locked(meter):
                    await landing.settle(checkpoints, journal, meter)
                    await observing.observe(checkpoints, meter, ending=command)
                    if made := await observing.collect(checkpoints, journal):
                        with contextlib.suppress(HarnessError, OSError):
                            await in_thread(checkpoints.kept.trim, checkpoints.cap)
            if head != await git.head(checkpoints.backend):
                journal.record(events.Changed((), moved_git=True))
            then(made)
        except (HarnessError, OSError) as error:
            lacks = f"The command ran, but undo lacks its changes for now. {explain(error).rstrip('.')}."
            journal.note(f"{lacks} The next message or undo takes them up.", "warning")
        _refresh(self._workspace, journal, [change.path for change in made if change.after])


@contextlib.asynccontextmanager
async def by_the_person(checkpoints: Checkpoints, journal: Journal) -> AsyncIterator[None]:
    """Tells other sessions that a command of the person's runs. It never keeps that from running."""
    command = Command(os.urandom(4).hex(), "", session=journal.id, root=checkpoints.root, title="")

    async def observe_for_others() -> None:
        with contextlib.suppress(HarnessError, OSError), journal.live.progress() as meter:
            if any(found.command.turn for found in checkpoints.pending.commands()):
                async with checkpoints.locked(meter):
                    await landing.settle(checkpoints, journal, meter)
                    await observing.observe(checkpoints, meter)

    await observe_for_others()
    with contextlib.ExitStack() as running:
        with contextlib.suppress(OSError):
            running.enter_context(_running(checkpoints, command))
        try:
            yield
        finally:
            await uninterrupted(observe_for_others())
            checkpoints.pending.remove(command.id)


async def apply_exactly(
    workspace: Workspace, journal: Journal, title: str, planned: Sequence[Change], by_tool: bool = False
) -> None:
    """Makes all the changes of a file tool or a layer, or raises."""
    moved_git = any(change.path in _HEADS for change in planned)

    def commit(landed: landing.Landed) -> None:
        journal.record(events.Changed(landed.files, moved_git, landed.id, call=title[:MAX_TITLE], by_tool=by_tool))

    if planned:
        job = landing.Job(title, planned, commit, _turn_of(journal), unlocks=not by_tool)
        await landing.land(workspace.checkpoints, journal, job)
    _refresh(
        workspace, journal, [change.path for change in planned if change.after and change.after.kind == "file"], by_tool
    )


def _refresh(workspace: Workspace, journal: Journal, written: Sequence[str], by_tool: bool = False) -> None:
    marked = [path for path in written if path in journal.ledger.marks]
    journal.files_changed(follow=marked[0] if marked and by_tool else Generated(workspace.backend).first_source(marked))
