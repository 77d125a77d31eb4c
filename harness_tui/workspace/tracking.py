"""Records what a command changed: exactly from a layer, or as the difference across its run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from harness_tui.background import uninterrupted
from harness_tui.errors import SandboxError
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import in_git_folder
from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange
from harness_tui.sandbox import changes
from harness_tui.sandbox.files import MAX_ENTRIES, Change
from harness_tui.store.blobs import Stamped
from harness_tui.text import parents
from harness_tui.workspace import git
from harness_tui.workspace.workspace import Workspace

_TOO_MANY = (
    f"Undo does not cover shell commands here: the workspace has over {MAX_ENTRIES:,} files that are not ignored. "
    "Open a smaller folder."
)


async def record_since(
    workspace: Workspace, journal: Journal, before: Stamped, also: Sequence[str] = (), head: str | None = None
) -> list[FileChange]:
    after = await workspace.checkpoints.take(also)
    files = await asyncio.to_thread(workspace.checkpoints.difference, before, after, also) if after is not None else []
    moved_git = head is not None and head != await git.head(workspace.backend)
    if files or moved_git:
        journal.record(events.Changed(tuple(files), moved_git))
    _refresh(workspace, journal, [change.path for change in files if change.after])
    return files


@contextlib.asynccontextmanager
async def tracked(
    workspace: Workspace, journal: Journal, named: Sequence[str], begin: Callable[[bool], None]
) -> AsyncIterator[list[FileChange]]:
    """`named` are paths that the command is expected to touch, which are covered even inside ignored folders.

    `begin` is called last thing before the command, with whether there is a backup.
    """
    within = [path for path in named if not path.startswith("/") and not in_git_folder(path)]
    also = list({*within, *(folder for path in within for folder in parents(path))})
    journal.live.doing("backing up")
    before, head = await workspace.checkpoints.take(also), await git.head(workspace.backend)
    journal.live.doing(None)
    notes = (event.text for event in journal.conversation.talk if isinstance(event, events.Noted))
    if before is None and _TOO_MANY not in notes:
        journal.note(_TOO_MANY, "warning")
    begin(before is not None)
    made: list[FileChange] = []
    try:
        yield made
    finally:
        if before is None:
            journal.files_changed()
        else:
            try:
                made += await uninterrupted(record_since(workspace, journal, before, also, head))
            except SandboxError as error:
                journal.note(
                    f"Undo does not cover that command, since its changes could not be read: {error}", "warning"
                )


async def apply_exactly(workspace: Workspace, journal: Journal, planned: Sequence[Change]) -> list[Change]:
    """Applies the changes of a file tool or a layer, and returns those that had to be left."""

    async def work() -> list[Change]:
        async with workspace.checkpoints.locked():
            head = await git.head(workspace.backend)
            stored = await asyncio.to_thread(workspace.checkpoints.store, [c for c in planned if not c.conflict])
            # Recorded before the write, so that a crash between the two cannot cost the old bytes.
            if stored:
                journal.record(events.Changed(stored))
            _, left = await changes.apply(workspace.backend, planned)
        missed = {change.path for change in left}
        back = tuple(FileChange(c.path, c.after, c.before) for c in stored if c.path in missed)
        moved_git = head != await git.head(workspace.backend)
        if back or moved_git:
            journal.record(events.Changed(back, moved_git))
        return left

    left = await uninterrupted(work())
    _refresh(workspace, journal, [change.path for change in planned if change.after and change.after.kind == "file"])
    return left


def _refresh(workspace: Workspace, journal: Journal, written: Sequence[str]) -> None:
    marked = [path for path in written if path in journal.ledger.marks][:100]
    journal.files_changed(follow=min(marked, key=workspace.backend.ignored, default=""))
