"""Passes a landing from the task that makes it to the person's own session, through the workspace's history.

The task's process changes the files, whether or not the person has a session or that is busy. Its entry waits in the
history until a session in the folder takes it in, and from then on it is a step of that session like a turn.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from harness_tui.changes.apply import Applied, ChangeSet, apply_changes, check_changes
from harness_tui.changes.backups.history import LANDED, HistoryEntry
from harness_tui.changes.git import restore as git_restore
from harness_tui.changes.undo_store import UndoStore
from harness_tui.files import Change
from harness_tui.journal.journal import Journal
from harness_tui.protocol import events
from harness_tui.sandbox.transactions.conflicts import NOT_EMPTY
from harness_tui.store import locks
from harness_tui.text import some
from harness_tui.workspace.workspace import Workspace

_TITLE = "Landing of "


def title_of(task: Journal) -> str:
    return f"{_TITLE}{task.summary.title or 'a copy'}"


@contextlib.asynccontextmanager
async def one_at_a_time(undo_store: UndoStore) -> AsyncIterator[None]:
    """No session takes in a landing while this is held, since its commits may be yet to come."""
    while (lock := locks.acquire(undo_store.blobs.folder / "landing")) is None:
        await asyncio.sleep(0.05)
    try:
        yield
    finally:
        os.close(lock)


async def land(original: UndoStore, task: Journal, changes: Sequence[Change]) -> Applied:
    """Applies all of the changes, or none."""
    # A folder that the person has put files in just stays.
    staying = {one.path for one in (await check_changes(original, changes)).left if one.conflict == NOT_EMPTY}
    wanted = [change for change in changes if not (change.is_folder and change.path in staying)]
    return await apply_changes(original, task, ChangeSet(title_of(task), wanted, turn=LANDED, author="agent"))


def waiting(undo_store: UndoStore) -> list[HistoryEntry]:
    """Each landing that no session has taken in, with what the command that committed it did. This blocks."""
    found: list[HistoryEntry] = []
    for entry in undo_store.history.since_waiting_landing():
        if entry.turn == LANDED:
            found.append(entry)
        elif not entry.turn and found and entry.title == found[-1].title:
            # The hooks may have changed the landed files. Any other change made meanwhile may be the person's.
            later = {change.path: change.after for change in entry.changes}
            changes = tuple(replace(change, after=later.get(change.path, change.after)) for change in found[-1].changes)
            found[-1] = replace(found[-1], changes=changes, git=entry.git)
    return found


async def take_in(workspace: Workspace, journal: Journal) -> bool:
    """Returns whether there was a landing to take in."""
    store = workspace.undo_store
    if workspace.sandbox.type != "local" or not await asyncio.to_thread(store.history.since_waiting_landing):
        return False
    with locks.held(store.blobs.folder / "landing") as is_ours:
        found = await asyncio.to_thread(waiting, store) if is_ours else []
        for entry in found:
            if entry.id not in journal.ledger.backup_ids and (entry.changes or entry.git):
                _record(journal, entry)
            store.history.set_turn(entry.id, f"{journal.id}:{journal.history[-1].seq}")
    if found:
        journal.files_changed()
    return bool(found)


def _record(journal: Journal, entry: HistoryEntry) -> None:
    title, paths = entry.title.removeprefix(_TITLE), [change.path for change in entry.changes if not change.is_folder]
    moved = git_restore.described([change for change in entry.git if change.kind == "ref"])
    how = f"with commits: {moved}" if moved else "as uncommitted changes"
    event = events.Changed(
        entry.changes, backup_id=entry.id, happened=entry.time, git=entry.git, call="a landing", by_tool=True
    )
    journal.record(replace(event, landed=title))
    journal.note(f"Landed “{title}” {how}. /undo takes that back.")
    changed = some(sorted(paths), 40) or "no file"
    journal.note(
        f"The person landed the task “{title}” in this folder, {how}. It changed {changed}.", "quiet", for_model=True
    )
