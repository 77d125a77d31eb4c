"""The one way that this program changes files: check, back up, record the plan, write, and commit."""

import contextlib
import errno
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from harness_tui.background import in_thread, uninterrupted
from harness_tui.changes import backup_writer, recovery
from harness_tui.changes.backups.history import HistoryEntry
from harness_tui.changes.git import restore as git_restore
from harness_tui.changes.git.record import Undoable, sort_out
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.transaction_record import TransactionRecord
from harness_tui.changes.undo_store import UndoStore
from harness_tui.errors import HarnessError, explain
from harness_tui.files import Change, same, version
from harness_tui.fs import moves
from harness_tui.git import layout
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import is_cache
from harness_tui.progress import Meter
from harness_tui.protocol.data import Author, FileChange, GitChange, Version
from harness_tui.sandbox.transactions import conflicts, transaction
from harness_tui.sandbox.transactions.conflicts import Checked
from harness_tui.sandbox.transactions.steps import WORK_FOLDER, lay_out
from harness_tui.sandbox.transactions.transaction import Transaction
from harness_tui.text import some

T = TypeVar("T")


class NotAppliedError(HarnessError):
    """None of the changes was made."""


class UnfinishedError(HarnessError):
    """The transaction failed, and not all of its changes could be taken back."""


class Applied(NamedTuple):
    id: str
    made: list[Change]
    left: list[Change]  # Each with its conflict.
    files: tuple[FileChange, ...]  # The changes made, as far as undo covers them.
    git: tuple[GitChange, ...] = ()
    stays: tuple[str, ...] = ()  # As in `events.Changed`.


class ChangeSet(NamedTuple):
    title: str  # Names the backup.
    changes: Sequence[Change]
    commit: Callable[[Applied], object] | None = None  # Logs the transaction. If it fails, all is rolled back.
    turn: str = ""  # Set for the agent's own work.
    author: Author = "you"
    may_leave_conflicts: bool = False
    unlocks: bool = True  # Read-only folders are made writable meanwhile.
    git: tuple[GitChange, ...] = ()  # These are made with the files, or neither is.


async def check_changes(undo_store: UndoStore, planned: Sequence[Change]) -> Checked:
    """A file that cannot be backed up is a conflict too."""
    moving = moves.targets(planned)
    unheld = [c.path for c in planned if c.before and c.before.data is None and c.path not in moving]
    stats = await undo_store.sandbox.stats(unheld)
    large = {path for path, stat in stats.items() if backup_writer.is_too_large(undo_store, path, stat)}
    conflict = f"it is too large to back up (the setting kept_mb is {undo_store.cap >> 20:,})"
    marked = [change._replace(conflict=conflict) if change.path in large else change for change in planned]
    return await conflicts.check(undo_store.sandbox, marked)


async def apply_changes(undo_store: UndoStore, journal: Journal, change_set: ChangeSet) -> Applied:
    """Makes the changes as one transaction. Once the lock is held, Esc does not interrupt it."""
    with journal.live.progress() as meter:
        async with undo_store.locked(meter):
            return await uninterrupted(_apply_among_others(undo_store, journal, change_set, meter))


async def _apply_among_others(undo_store: UndoStore, journal: Journal, change_set: ChangeSet, meter: Meter) -> Applied:
    """A snapshot before and after stops a running command from being blamed for these changes."""
    try:
        await recovery.recover(undo_store, journal, meter)
        if attribution.is_command_running(undo_store):
            await attribution.take_snapshot(undo_store, meter)
            await recovery.log_changes(undo_store, journal, meter)
        applied = await _apply(undo_store, journal.id, change_set, meter)
    except UnfinishedError:
        raise
    except (HarnessError, OSError) as error:
        raise NotAppliedError(f"{_cause(error)}. Nothing was changed.") from error
    with contextlib.suppress(HarnessError, OSError):
        own = {*(change.path for change in applied.made), *(change.folder for change in applied.git)}
        await attribution.update_running(undo_store, meter, own)
    await undo_store.make_room(journal)
    return applied


async def change_refs(undo_store: UndoStore, work: Callable[[], T]) -> T:
    """Runs a blocking function that changes the repository's refs, so that no running command is blamed for that."""
    meter, folders = Meter(), await undo_store.sandbox.outside_git_folders()
    async with undo_store.locked(meter):
        await attribution.update_running(undo_store, meter)
        try:
            return await in_thread(work)
        finally:
            await attribution.update_running(undo_store, meter, {undo_store.sandbox.absolute(".git"), *folders})


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error.strerror}. Free some space, and try again"
    # The name of a draft would mean nothing to the reader.
    return WORK_FOLDER.sub("", explain(error)).removeprefix(": ").rstrip(".")


async def _apply(undo_store: UndoStore, session: str, change_set: ChangeSet, meter: Meter) -> Applied:
    meter.begin("checking files")
    checked, name = await check_changes(undo_store, change_set.changes), os.urandom(4).hex()
    conflicting = [change for change in checked.left if not is_cache(change.path)]
    if conflicting and not change_set.may_leave_conflicts:
        raise transaction.refuse(conflicting)
    plan = await in_thread(lay_out, name, checked, change_set.unlocks)
    running = Transaction(undo_store.sandbox, plan, meter, partial(undo_store.transactions.enter, name))
    try:
        applied = await _back_up(undo_store, name, change_set, checked, meter)
        record = TransactionRecord(session, undo_store.root, change_set.title, plan, change_set.git)
        await in_thread(undo_store.transactions.begin, record)
    except BaseException:
        undo_store.transactions.remove(name)
        undo_store.drop_backup(name)
        raise
    try:
        await running.write(checked)
        if change_set.git:
            await git_restore.apply(undo_store.sandbox, change_set.git)
        if change_set.commit:
            change_set.commit(applied)
        else:
            await running.commit()
    except Exception as error:
        await _roll_back(undo_store, running, record, error)
        raise
    # The transaction is committed. If clearing up fails, the next recovery finishes it.
    with contextlib.suppress(HarnessError, OSError):
        await running.finish()
        undo_store.transactions.remove(name)
    return applied


async def _roll_back(undo_store: UndoStore, running: Transaction, record: TransactionRecord, cause: Exception) -> None:
    try:
        left = await recovery.roll_back(undo_store, running, record)
    except (HarnessError, OSError) as error:
        raise UnfinishedError(
            f"{_cause(cause)}. What was written is taken back as soon as that is possible, which it is not yet: "
            f"{_cause(error)}."
        ) from error
    if left:
        raise UnfinishedError(f"{_cause(cause)}. All was taken back, but for what has changed since: {some(left)}.")


async def _back_up(undo_store: UndoStore, name: str, change_set: ChangeSet, checked: Checked, meter: Meter) -> Applied:
    """Adds the transaction to the history, and returns it as it will have been applied."""
    sandbox, moving = undo_store.sandbox, moves.targets(checked.ready)

    def is_covered(change: Change) -> bool:
        is_rebuilt = (
            change_set.author == "command" and is_cache(change.path) and change.path not in sandbox.ignore.tracked
        )
        return not (is_rebuilt or same(change.before, change.after))

    losing = await in_thread(lambda: [c for c in checked.ready if c.path not in moving and is_covered(c)])
    losing = await backup_writer.with_old_bytes(undo_store, losing, checked.stats, meter)
    made = {c.path: c for c in checked.ready if c.path in moving or (c.after and c.after.moved_from)}
    made |= {change.path: change for change in losing}
    files = await in_thread(lambda: [_for_the_log(made[c.path]) for c in checked.ready if c.path in made])

    def load(change: FileChange, side: Version) -> bytes | None:
        node = made[change.path].after if side is change.after else made[change.path].before
        return node.data if node else None

    if change_set.turn:
        undoable = await sort_out(sandbox, files, load)
    else:
        outside = await sandbox.outside_git_folders()
        undoable = Undoable([c for c in files if c.path in moving or _can_be_redone(c, outside)], list(change_set.git))
    changes, git = tuple(undoable.files), tuple(undoable.git)
    entry = HistoryEntry(
        name, change_set.title, change_set.author, change_set.turn, undo_store.root, 0, (), changes, git
    )
    await in_thread(backup_writer.write, undo_store, entry, losing, backup_writer.old_sizes(losing, checked.stats))
    return Applied(name, checked.ready, checked.left, changes, git, undoable.stays)


def _can_be_redone(change: FileChange, outside: Sequence[str]) -> bool:
    """Git's objects and logs stay once they are back."""
    if place := layout.locate(change.path, outside):
        return bool(change.moved_from) or place.role not in ("object", "reflog")
    return not change.path.startswith("/")


def _for_the_log(change: Change) -> FileChange:
    path, before, after, _ = change
    origin, modified = after.moved_from if after else "", before.modified if before else 0
    return FileChange(path, version(before), version(after), origin, modified)
