"""Clears up after sessions that have ended or died."""

import asyncio
import contextlib
import re
import socket
import time
from pathlib import Path

from harness_tui.changes.backups.schema import DAY
from harness_tui.changes.undo_store import UndoStore
from harness_tui.confinement.options import SandboxOptions
from harness_tui.errors import HarnessError
from harness_tui.fs import disk
from harness_tui.journal.live import Live
from harness_tui.paths import socket_folder, state_folder
from harness_tui.sandbox import registry
from harness_tui.sandbox.origin import Copy
from harness_tui.store import board, catalog
from harness_tui.tasks import unapplied_work


def remove_if_empty(session_id: str) -> None:
    has_worktree = (catalog.folder_of(session_id) / "sandbox/worktree.json").exists()
    if _is_empty(session_id) and not catalog.has_copy(session_id) and not has_worktree:
        disk.remove_tree(catalog.folder_of(session_id))


def _is_empty(session_id: str) -> bool:
    """A log that cannot be read is not an empty one."""
    if catalog.draft_of(session_id).exists():
        return False
    with contextlib.suppress(FileNotFoundError), catalog.log_of(session_id).open("rb") as file:
        return all(re.match(rb'{"type":"(Opened|Switched|GoalSet)"', line) for line in file)
    return True


async def sweep(folder: str, cap: int, live: Live) -> None:
    """Removes what dead sessions left behind, and points out any copy that still holds changes."""
    await _remove_half_made(folder)
    await asyncio.to_thread(_sweep_socket_folder)
    await asyncio.to_thread(board.sweep, folder)
    for record in await asyncio.to_thread(lambda: list(state_folder("sessions").glob("*/sandbox/copied.json"))):
        other = catalog.summary(record.parts[-3])
        if other.folder != folder or (other.role == "task" and board.read(folder, other.id)):
            continue
        with catalog.locked(other.id) as locked, contextlib.suppress(HarnessError, OSError):
            if locked and not await _drop_if_unchanged(other, cap, live):
                live.warn(
                    f"Session {other.id} may hold changes that were never applied. "
                    f"`harness-tui --resume {other.id}` opens it, and /apply there brings them here."
                )


async def _remove_half_made(folder: str) -> None:
    """Removes the work trees of sessions that died while making or removing one."""
    for record in await asyncio.to_thread(lambda: list(state_folder("sessions").glob("*/sandbox/worktree.json"))):
        if not catalog.has_copy(name := record.parts[-3]) and (other := catalog.summary(name)).folder == folder:
            with catalog.locked(name) as locked, contextlib.suppress(HarnessError, OSError):
                if locked and not catalog.has_copy(name):
                    await _copy_of(other).stop()


def _sweep_socket_folder() -> None:
    for path in [*socket_folder().glob("*.sock"), *socket_folder().glob("*.scratch")]:
        if catalog.folder_of(path.stem).exists() and not catalog.holder(path.stem):
            with catalog.locked(path.stem) as locked:
                if locked:
                    _remove(path)
                    remove_if_empty(path.stem)
        elif _is_abandoned(path):
            _remove(path)


def _copy_of(other: catalog.Summary) -> Copy:
    copy = registry.create(
        other.sandbox, other.folder, SandboxOptions(catalog.folder_of(other.id) / "sandbox", other.id)
    )
    assert isinstance(copy, Copy)
    copy.origin.load()
    return copy


async def _back_up_work(copy: Copy, other: catalog.Summary, cap: int, live: Live) -> None:
    undo_store = UndoStore(copy, other.folder, other.id, cap)
    with live.progress() as meter, contextlib.closing(undo_store.blobs):
        if copy.abilities.local:
            await unapplied_work.back_up_work(copy, undo_store, other.title, (), meter)
        else:
            await unapplied_work.back_up_saved_work(copy, undo_store, other.title, meter)


async def _drop_if_unchanged(other: catalog.Summary, cap: int, live: Live) -> bool:
    if other.sandbox != "memory" or other.changed:
        return False
    copy = _copy_of(other)
    if await copy.origin.pending(copy):
        return False
    await _back_up_work(copy, other, cap, live)
    await copy.stop()
    return True


async def delete(session_id: str, cap: int, live: Live) -> None:
    """Any work in the session's copy is backed up first."""
    other = catalog.find(session_id)
    with catalog.locked(other.id) as locked:  # Otherwise a sweep would take it for dead, and clear its scratch folder.
        if locked and catalog.has_copy(other.id):
            await (_end_worktree if other.sandbox == "worktree" else _back_up_work)(_copy_of(other), other, cap, live)
    await asyncio.to_thread(catalog.delete, other.id)


async def _end_worktree(copy: Copy, other: catalog.Summary, cap: int, live: Live) -> None:
    try:
        await copy.start()
        if said := await asyncio.to_thread(copy.end_branch):
            live.warn(said)
        await _back_up_work(copy, other, cap, live)
    except BaseException:
        await copy.detach()
        raise
    await copy.stop()


def _is_abandoned(path: Path) -> bool:
    """Whether a socket or scratch folder of an unknown session is old, and has no process listening."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        return time.time() - path.stat().st_mtime > DAY and probe.connect_ex(str(path.with_suffix(".sock"))) != 0
    return False


def _remove(path: Path) -> None:
    disk.remove_tree(path) if path.is_dir() else path.unlink(missing_ok=True)
