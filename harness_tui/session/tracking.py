"""Records what a command changed: exactly from a layer, or as the difference across its run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from harness_tui.errors import HarnessError, SandboxError
from harness_tui.policy.paths import in_git_folder
from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange
from harness_tui.sandbox import changes
from harness_tui.sandbox.files import MAX_ENTRIES, Change
from harness_tui.session.gate import Call
from harness_tui.session.state import Session
from harness_tui.store.blobs import Stamped
from harness_tui.workspace import git

T = TypeVar("T")
_TOO_MANY = (
    f"Undo does not cover shell commands here: the workspace has over {MAX_ENTRIES:,} files that are not ignored. "
    "Open a smaller folder."
)


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finishes the work even if Esc comes meanwhile, and then lets the interruption through."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise


async def warm_up(session: Session) -> None:
    """The first backup of a large tree is slow, and the time that a person takes to read a prompt hides it."""
    with contextlib.suppress(HarnessError, OSError):
        if not await session.checkpoints.last():
            await session.checkpoints.take()


async def record_since(
    session: Session, before: Stamped, also: Sequence[str] = (), head: str | None = None
) -> list[FileChange]:
    after = await session.checkpoints.take(also)
    files = await asyncio.to_thread(session.checkpoints.difference, before, after, also) if after is not None else []
    moved_git = head is not None and head != await git.head(session.backend)
    if files or moved_git:
        session.record(events.Changed(tuple(files), moved_git))
    _refresh(session, [change.path for change in files if change.after])
    return files


@contextlib.asynccontextmanager
async def tracked(call: Call, named: Sequence[str]) -> AsyncIterator[list[FileChange]]:
    """`named` are paths that the command is expected to touch, which are covered even inside ignored folders."""
    session = call.session
    within = [path for path in named if not path.startswith("/") and not in_git_folder(path)]
    also = list({*within, *(str(folder) for path in within for folder in PurePosixPath(path).parents[:-1])})
    session.update(activity="backing up")
    before, head = await session.checkpoints.take(also), await git.head(session.backend)
    session.update(activity="")
    if before is None and not any(
        isinstance(e, events.Noted) and e.text == _TOO_MANY for e in session.conversation.talk
    ):
        session.note(_TOO_MANY, "warning")
    call.begin(tracked=before is not None)
    made: list[FileChange] = []
    try:
        yield made
    finally:
        if before is None:
            session.files_changed()
        else:
            try:
                made += await uninterrupted(record_since(session, before, also, head))
            except SandboxError as error:
                session.note(
                    f"Undo does not cover that command, since its changes could not be read: {error}", "warning"
                )


async def apply_exactly(session: Session, planned: Sequence[Change]) -> list[Change]:
    """Applies the changes of a file tool or a layer, and returns those that had to be left."""

    async def work() -> list[Change]:
        async with session.checkpoints.locked():
            head = await git.head(session.backend)
            stored = await asyncio.to_thread(session.checkpoints.store, [c for c in planned if not c.conflict])
            # Recorded before the write, so that a crash between the two cannot cost the old bytes.
            if stored:
                session.record(events.Changed(stored))
            _, left = await changes.apply(session.backend, planned)
        missed = {change.path for change in left}
        back = tuple(FileChange(c.path, c.after, c.before) for c in stored if c.path in missed)
        moved_git = head != await git.head(session.backend)
        if back or moved_git:
            session.record(events.Changed(back, moved_git))
        return left

    left = await uninterrupted(work())
    _refresh(session, [change.path for change in planned if change.after and change.after.kind == "file"])
    return left


def _refresh(session: Session, written: Sequence[str]) -> None:
    marked = [path for path in written if path in session.ledger.marks][:100]
    session.files_changed(follow=min(marked, key=session.backend.ignored, default=""))
