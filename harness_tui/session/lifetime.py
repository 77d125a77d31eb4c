"""Starts and ends a session, and clears up after dead ones."""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from harness_tui.errors import HarnessError
from harness_tui.places import socket_folder, state_folder
from harness_tui.protocol import events
from harness_tui.sandbox import disk
from harness_tui.sandbox.memory import MemorySandbox
from harness_tui.sandbox.options import Options
from harness_tui.session import recovery
from harness_tui.session.session import Session
from harness_tui.store import catalog
from harness_tui.store.blobs import DAY
from harness_tui.workspace import snapshots, undo


async def start(session: Session) -> None:
    session.journal.live.doing("starting the sandbox")
    session.mcp.start(session.workspace.project)
    await session.workspace.backend.start()
    await session.workspace.backend.probe()
    for problem in session.journal.problems[:5]:
        session.journal.note(f"{problem} All other records are intact.", "warning")
    await recovery.recover(session.workspace, session.journal)
    session.started.set()
    session.journal.live.update(activity=None, started=True)
    session.describe()
    session.background.spawn(snapshots.before_expiry(session.workspace.backend, session.journal.live))


def advice(session: Session) -> list[events.Told]:
    """What a person who attaches should know about this folder."""
    said = list(session.mcp.problems)
    if session.workspace.project.wants_trust:
        said.append(
            "This project's settings loosen rules or start programs, so those parts are off. Review them with /trust."
        )
    for other in map(catalog.summary, catalog.running()):
        if other.id != session.journal.id and other.folder == session.workspace.project.launch.folder:
            said.append(
                f"Another session is still running in this folder: “{other.title or 'no message yet'}”. "
                f"Both can change the same files. Attach to it with /sessions, or `harness-tui --resume {other.id}`."
            )
    return [events.Told(text, "warning") for text in said]


async def end(session: Session, discard: bool) -> None:
    await session.turns.stop()
    await session.background.cancel_all()
    backend = session.workspace.backend
    keep = bool(session.workspace.origin) and not discard and catalog.has_copy(session.journal.id)
    if keep and session.started.is_set():
        # If the copy cannot be read, it is kept: only a look can show that it holds nothing.
        with contextlib.suppress(HarnessError, OSError):
            keep = bool(await undo.unapplied(session.workspace, session.journal.ledger))
    await (backend.detach() if keep else backend.stop())
    if session.workspace.origin and not keep and session.journal.ledger.first:
        session.journal.record(events.CopyRemoved())
        session.journal.note(
            "The sandbox's copy was removed, with any changes that had not been applied.", "quiet", for_model=True
        )
    with contextlib.suppress(HarnessError):
        session.workspace.checkpoints.blobs.prune(
            session.workspace.checkpoints.root if session.workspace.origin and not keep else ""
        )
    session.journal.summary.save()
    if not keep and _is_empty(session.journal.id):
        disk.remove_tree(catalog.folder_of(session.journal.id))


def _is_empty(session_id: str) -> bool:
    """A log that cannot be read is not an empty one."""
    if catalog.draft_of(session_id).exists():
        return False
    with contextlib.suppress(FileNotFoundError), catalog.log_of(session_id).open("rb") as file:
        return all(line.startswith((b'{"type":"Opened"', b'{"type":"Switched"')) for line in file)
    return True


async def sweep(session: Session) -> None:
    """Removes what dead sessions left behind, and points out any copy that still holds changes."""
    await asyncio.to_thread(_sweep_socket_folder)
    for record in await asyncio.to_thread(lambda: list(state_folder("sessions").glob("*/sandbox/copied.json"))):
        other = catalog.summary(record.parts[-3])
        if other.folder != session.workspace.project.launch.folder:
            continue
        with _locked(other.id) as locked, contextlib.suppress(HarnessError, OSError):
            if locked and not await _drop_if_unchanged(other, record.parent):
                session.journal.live.warn(
                    f"Session {other.id} may hold changes that were never applied. "
                    f"`harness-tui --resume {other.id}` opens it, and /apply there brings them here."
                )


def _sweep_socket_folder() -> None:
    for path in [*socket_folder().glob("*.sock"), *socket_folder().glob("*.scratch")]:
        if catalog.folder_of(path.stem).exists() and not catalog.holder(path.stem):
            with _locked(path.stem) as locked:
                if locked:
                    _remove(path)
                    if _is_empty(path.stem) and not catalog.has_copy(path.stem):
                        disk.remove_tree(catalog.folder_of(path.stem))
        elif _is_abandoned(path):
            _remove(path)


async def _drop_if_unchanged(other: catalog.Summary, home: Path) -> bool:
    if other.sandbox != "memory" or other.changed:
        return False
    copy = MemorySandbox(other.folder, Options(home, other.id))
    if not copy.origin.load() or await copy.origin.pending(copy):
        return False
    await copy.stop()
    return True


def _is_abandoned(path: Path) -> bool:
    """For what belongs to no session in this state folder: it is old, and nothing listens for it."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        return time.time() - path.stat().st_mtime > DAY and probe.connect_ex(str(path.with_suffix(".sock"))) != 0
    return False


def _remove(path: Path) -> None:
    disk.remove_tree(path) if path.is_dir() else path.unlink(missing_ok=True)


@contextlib.contextmanager
def _locked(session_id: str) -> Iterator[bool]:
    lock = catalog.try_lock(session_id)
    try:
        yield lock is not None
    finally:
        if lock is not None:
            os.close(lock)
