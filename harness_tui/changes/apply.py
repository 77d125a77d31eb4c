"""The one way that this program changes files: check all, keep what goes, record the intent, write, and commit."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from harness_tui.background import in_thread, uninterrupted
from harness_tui.changes import backup_writer
from harness_tui.changes.backups.entries import Backup
from harness_tui.changes.pending import PendingTransaction
from harness_tui.changes.snapshot import attribution
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch import git_changes, touched_paths
from harness_tui.errors import HarnessError, explain
from harness_tui.fs import moves
from harness_tui.fs.files import Change, same, version
from harness_tui.git.discovery import GitError
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import in_git_folder, is_cache
from harness_tui.progress import Meter
from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange, GitChange
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.transactions import conflicts, transaction
from harness_tui.sandbox.transactions.conflicts import Checked
from harness_tui.sandbox.transactions.steps import WORK_FOLDER, lay_out
from harness_tui.sandbox.transactions.transaction import Transaction
from harness_tui.store import catalog, log
from harness_tui.text import some


class NotAppliedError(HarnessError):
    """None of the changes was made."""


class UnfinishedError(HarnessError):
    """They failed, and not all could be taken back."""


class Applied(NamedTuple):
    id: str
    made: list[Change]
    left: list[Change]  # Each with its conflict.
    files: tuple[FileChange, ...]  # Those that were made, as far as undo covers them.


class ChangeSet(NamedTuple):
    title: str  # Under which what it replaces is listed.
    changes: Sequence[Change]
    commit: Callable[[Applied], object] | None = None  # Puts its id in the log. If that fails, it is rolled back.
    turn: str = ""  # Set for the agent's own work.
    may_leave_conflicts: bool = False
    unlocks: bool = True  # Read-only folders are opened for it, and locked again.
    git: tuple[GitChange, ...] = ()  # These are made with the files, or neither is.


async def check_changes(undo_store: UndoStore, planned: Sequence[Change]) -> Checked:
    """A file that cannot be kept is a conflict too."""
    moving = moves.targets(planned)
    unheld = [c.path for c in planned if c.before and c.before.data is None and c.path not in moving]
    stats = await undo_store.sandbox.stats(unheld)
    large = {path for path, stat in stats.items() if backup_writer.is_too_large(undo_store, path, stat)}
    conflict = f"it is too large to keep a copy of (kept_mb is {undo_store.cap >> 20:,})"
    marked = [change._replace(conflict=conflict) if change.path in large else change for change in planned]
    return await conflicts.check(undo_store.sandbox, marked)


async def apply_changes(undo_store: UndoStore, journal: Journal, job: ChangeSet) -> Applied:
    """Once it has the lock, it goes on to its end even if Esc comes."""
    with journal.live.progress() as meter:
        async with undo_store.locked(meter):
            return await uninterrupted(_apply_among_others(undo_store, journal, job, meter))


async def _apply_among_others(undo_store: UndoStore, journal: Journal, job: ChangeSet, meter: Meter) -> Applied:
    """A scan on either side keeps these changes from being taken for those of a command that is running."""
    try:
        await settle(undo_store, journal, meter)
        if watched := any(found.command.turn for found in undo_store.pending.commands()):
            await attribution.observe(undo_store, meter)
            await attribution.collect(undo_store, journal)
        landed = await _apply(undo_store, journal.id, job, meter)
    except UnfinishedError:
        raise
    except (HarnessError, OSError) as error:
        raise NotAppliedError(f"{_cause(error)}. Nothing was changed.") from error
    with contextlib.suppress(HarnessError, OSError):
        if watched:
            await attribution.observe(undo_store, meter, own=[change.path for change in landed.made])
        await in_thread(undo_store.backups.trim, undo_store.cap)
    return landed


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error.strerror}. Free some space, and try again"
    # The name of a draft would mean nothing to the reader.
    return WORK_FOLDER.sub("", explain(error)).removeprefix(": ").rstrip(".")


async def _apply(undo_store: UndoStore, session: str, job: ChangeSet, meter: Meter) -> Applied:
    meter.begin("checking files")
    checked, name = await check_changes(undo_store, job.changes), os.urandom(4).hex()
    if not job.may_leave_conflicts and (conflicts := [change for change in checked.left if not is_cache(change.path)]):
        raise transaction.refuse(conflicts)
    landed = Applied(name, checked.ready, checked.left, await in_thread(_for_the_log, checked.ready))
    intent = await in_thread(lay_out, name, checked, job.unlocks)
    running = Transaction(undo_store.sandbox, intent, meter, partial(undo_store.pending.enter, name))
    try:
        await _keep(undo_store, Backup(name, job.title, job.turn, undo_store.root), checked, meter)
        record = PendingTransaction(intent, job.git, session=session, root=undo_store.root, title=job.title)
        await in_thread(undo_store.pending.begin_landing, record)
    except BaseException:
        _forget(undo_store, name)
        raise
    try:
        await running.write(checked)
        if job.git:
            await in_thread(git_changes.apply, job.git)
        if job.commit:
            job.commit(landed)
        else:
            await running.commit()
    except Exception as error:
        await _roll_back(undo_store, running, record, error)
        raise
    # It is made. If clearing up fails, the next start does that.
    with contextlib.suppress(HarnessError, OSError):
        await running.finish()
        undo_store.pending.remove(name)
    return landed


async def _keep(undo_store: UndoStore, entry: Backup, checked: Checked, meter: Meter) -> None:
    moving = moves.targets(checked.ready)
    losing = [c for c in checked.ready if c.path not in moving and not same(c.before, c.after)]
    old = {change.path: change.before for change in losing if change.before}
    await backup_writer.keep(undo_store, entry, old, checked.stats, meter, _for_merging(undo_store.sandbox, losing))


def _for_merging(sandbox: BaseSandbox, made: Sequence[Change]) -> Iterator[bytes]:
    """A merge needs the bytes that were written too. A new file may be a deleted one of like size, under a new name."""
    files = [change for change in made if not in_git_folder(change.path)]
    deleted = (len(c.before.data) for c in files if c.before and c.before.data and not c.after)
    largest = 2 * max(deleted, default=0)
    for change in files:
        data = change.after.data if change.after else None
        if data and (change.before or (len(data) <= largest and not sandbox.ignored(change.path))):
            yield data


async def _take_back(transaction: Transaction, record: PendingTransaction) -> list[str]:
    if record.git and transaction.phase == "placing":
        await in_thread(git_changes.apply, git_changes.inverse(record.git), False)
    return await transaction.roll_back()


async def _roll_back(undo_store: UndoStore, running: Transaction, record: PendingTransaction, cause: Exception) -> None:
    name = record.intent.id
    try:
        left = await _take_back(running, record)
    except (HarnessError, OSError) as error:
        raise UnfinishedError(
            f"{_cause(cause)}. What was written is taken back as soon as that is possible, which it is not yet: "
            f"{_cause(error)}."
        ) from error
    if left:
        undo_store.pending.remove(name)
        raise UnfinishedError(f"{_cause(cause)}. All was taken back, but for what has changed since: {some(left)}.")
    _forget(undo_store, name)


def _forget(undo_store: UndoStore, name: str) -> None:
    undo_store.pending.remove(name)
    with contextlib.suppress(HarnessError, OSError):
        undo_store.backups.drop(name)


def _for_the_log(made: Sequence[Change]) -> tuple[FileChange, ...]:
    moving = moves.targets(made)
    files = []
    for path, before, after, _ in made:
        is_move = path in moving or bool(after and after.moved_from)
        covered = not (is_cache(path) or in_git_folder(path) or same(before, after))
        if not path.startswith("/") and (covered or is_move):
            origin, modified = after.moved_from if after else "", before.modified if before else 0
            files.append(FileChange(path, version(before), version(after), origin, modified))
    return tuple(files)


async def recover_transactions(undo_store: UndoStore, meter: Meter) -> list[str]:
    """Needs the lock, so any transaction that it finds was cut short. Returns what the person should hear."""
    notes = []
    for landing, phase in await in_thread(undo_store.pending.landings):
        name = landing.intent.id
        cut = Transaction(undo_store.sandbox, landing.intent, meter, partial(undo_store.pending.enter, name), phase)
        try:
            if phase == "done" or (phase == "placing" and await in_thread(_is_in_log, landing)):
                await cut.finish()
                undo_store.pending.remove(name)
                continue
            left = await _take_back(cut, landing)
        except (OSError, GitError) as error:
            record = undo_store.pending.path(name, cut.phase)
            raise HarnessError(
                f"“{landing.title}” was cut short, and cannot be cleared up: {explain(error)}. "
                f"Mend that, or remove {record} to leave things as they are."
            ) from error
        notes.append(f"“{landing.title}” was cut short, so what it had written was taken back.")
        if left:
            notes[-1] += f" Changed since, and left alone: {some(left, 10)}. What they replaced is kept as {name}."
            undo_store.pending.remove(name)
        else:
            _forget(undo_store, name)
    return notes


def _is_in_log(landing: PendingTransaction) -> bool:
    recorded = log.read(catalog.log_of(landing.session))[0]
    return any(isinstance(e, events.Changed | events.Restored) and e.backup_id == landing.intent.id for e in recorded)


async def settle(undo_store: UndoStore, journal: Journal, meter: Meter) -> None:
    """Needs the lock. Deals with the transactions and commands that a crash or a broken connection left open."""
    for note in await recover_transactions(undo_store, meter):
        journal.note(note, "warning", for_model=True)
    if any(found.until is not None for found in undo_store.pending.commands()):
        await attribution.observe(undo_store, meter)
    await attribution.collect(undo_store, journal)
    await touched_paths.take_up(undo_store, journal, meter)
