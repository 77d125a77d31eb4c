"""The one recovery: finishes what a crash or a broken connection left open, and logs the changes that it finds."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from functools import partial

from harness_tui.background import in_thread
from harness_tui.changes.git import restore as git_restore
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.transaction_record import TransactionRecord
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch import touched_paths
from harness_tui.errors import HarnessError, explain
from harness_tui.fs.operations import Erase
from harness_tui.git.command import GitError
from harness_tui.journal.journal import Journal
from harness_tui.progress import Meter
from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange
from harness_tui.sandbox.transactions.transaction import Transaction
from harness_tui.store import catalog, log
from harness_tui.text import some


def is_needed(undo_store: UndoStore, session: str) -> bool:
    """Whether there is anything for this session to clear up. Needs no lock."""
    waiting = (record for record in undo_store.commands() if record.until is not None)
    is_waiting = any(record.state == "running" or record.header.session == session for record in waiting)
    return is_waiting or bool(undo_store.transactions.read_all())


async def recover(undo_store: UndoStore, journal: Journal, meter: Meter) -> None:
    """Needs the lock. Runs before each snapshot and each transaction."""
    for note in await _recover_transactions(undo_store, meter):
        journal.note(note, "warning", for_model=True)
    if any(record.state == "running" and record.until is not None for record in undo_store.commands()):
        await attribution.take_snapshot(undo_store, meter)
    await log_changes(undo_store, journal, meter)


@contextlib.asynccontextmanager
async def recovered(undo_store: UndoStore, journal: Journal) -> AsyncIterator[Meter]:
    """Holds the workspace's lock, once all is recovered."""
    with journal.live.progress() as meter:
        async with undo_store.locked(meter):
            await recover(undo_store, journal, meter)
            yield meter


async def log_changes(undo_store: UndoStore, journal: Journal, meter: Meter) -> list[FileChange]:
    """Needs the lock. Logs what has been found for this session's commands, and drops the finished records."""
    made: list[FileChange] = []
    for record in sorted(undo_store.commands(), key=lambda record: not record.is_over):
        is_ours, is_watched = record.header.session == journal.id, record.state == "watching"
        is_awaited = (is_watched or record.header.turn) and catalog.log_of(record.header.session).exists()
        if (is_awaited and not is_ours) or (is_watched and not record.is_over):
            continue
        found: list[events.Changed] = []
        if is_watched:
            await attribution.update_running(undo_store, meter)
            found = await touched_paths.after_crash(undo_store, record, meter)
        elif is_ours:
            found = await in_thread(attribution.found_for, undo_store, record, journal.ledger.backup_ids)
        for event in found if is_ours else ():
            if event.backup_id not in journal.ledger.backup_ids:
                made += journal.record(event).files
        if record.is_over:
            with contextlib.suppress(HarnessError, OSError):
                await undo_store.sandbox.perform([Erase(record.git_trace)], lambda _: None)
            await in_thread(undo_store.forget, record)
    return made


def _is_logged(backup_id: str, history: Iterable[events.Recorded]) -> bool:
    return any(isinstance(e, events.Changed | events.Restored) and e.backup_id == backup_id for e in history)


async def finish_transactions(undo_store: UndoStore) -> list[str]:
    """Recovers the transactions for a process that has no session. Returns what the person should hear."""
    if not undo_store.transactions.read_all():
        return []
    async with undo_store.locked(meter := Meter()):
        return await _recover_transactions(undo_store, meter)


async def _recover_transactions(undo_store: UndoStore, meter: Meter) -> list[str]:
    """Needs the lock, so any pending transaction was cut short."""
    notes, pending = [], undo_store.transactions
    for record, phase in await in_thread(pending.read_all):
        name = record.plan.id
        cut = Transaction(undo_store.sandbox, record.plan, meter, partial(pending.enter, name), phase)
        try:
            history = (await in_thread(log.read, catalog.log_of(record.session)))[0] if phase == "placing" else []
            if phase == "done" or _is_logged(name, history):
                await cut.finish()
                pending.remove(name)
                continue
            left = await roll_back(undo_store, cut, record)
        except (OSError, GitError) as error:
            raise HarnessError(
                f"“{record.title}” was cut short, and cannot be cleared up: {explain(error)}. "
                f"Fix that, or remove {pending.path(name, cut.phase)} to leave things as they are."
            ) from error
        notes.append(f"“{record.title}” was cut short, so what it had written was taken back.")
        if left:
            notes[-1] += (
                f" Changed since, and left alone: {some(left, 10)}. What they replaced is in the backup {name}."
            )
    return notes


async def roll_back(undo_store: UndoStore, transaction: Transaction, record: TransactionRecord) -> list[str]:
    """Returns the paths that have changed since, and are left alone. The backup stays only if there are any."""
    if record.git and transaction.phase == "placing":
        await git_restore.apply(undo_store.sandbox, git_restore.inverse(record.git), strictly=False)
    left = await transaction.roll_back()
    undo_store.transactions.remove(record.plan.id)
    if not left:
        undo_store.drop_backup(record.plan.id)
    return left
