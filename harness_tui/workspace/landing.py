"""The one way that this program changes files: check all, keep what goes, record the intent, write, and commit."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from harness_tui.background import in_thread, uninterrupted
from harness_tui.confinement.repository import GitError
from harness_tui.errors import HarnessError, explain
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import in_git_folder, is_cache
from harness_tui.progress import Meter
from harness_tui.protocol import events
from harness_tui.protocol.data import FileChange, GitChange
from harness_tui.sandbox import changes, moves, transaction
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.changes import Checked
from harness_tui.sandbox.files import Change, same, version
from harness_tui.sandbox.intent import WORK_FOLDER, lay_out
from harness_tui.sandbox.transaction import Transaction
from harness_tui.store import catalog, log
from harness_tui.store.kept import Entry
from harness_tui.text import some
from harness_tui.workspace import git_state, harvest, keeping, observing
from harness_tui.workspace.checkpoints import Checkpoints
from harness_tui.workspace.pending import Landing


class NotLandedError(HarnessError):
    """None of the changes was made."""


class UnfinishedError(HarnessError):
    """They failed, and not all could be taken back."""


class Landed(NamedTuple):
    id: str
    made: list[Change]
    left: list[Change]  # Each with its conflict.
    files: tuple[FileChange, ...]  # Those that were made, as far as undo covers them.


class Job(NamedTuple):
    title: str  # Under which what it replaces is listed.
    changes: Sequence[Change]
    commit: Callable[[Landed], object] | None = None  # Puts its id in the log. If that fails, it is rolled back.
    turn: str = ""  # Set for the agent's own work.
    may_leave_conflicts: bool = False
    unlocks: bool = True  # Read-only folders are opened for it, and locked again.
    git: tuple[GitChange, ...] = ()  # These are made with the files, or neither is.


async def check(checkpoints: Checkpoints, planned: Sequence[Change]) -> Checked:
    """A file that cannot be kept is a conflict too."""
    moving = moves.targets(planned)
    unheld = [c.path for c in planned if c.before and c.before.data is None and c.path not in moving]
    stats = await checkpoints.backend.stats(unheld)
    large = {path for path, stat in stats.items() if keeping.is_too_large(checkpoints, path, stat)}
    conflict = f"it is too large to keep a copy of (kept_mb is {checkpoints.cap >> 20:,})"
    marked = [change._replace(conflict=conflict) if change.path in large else change for change in planned]
    return await changes.check(checkpoints.backend, marked)


async def land(checkpoints: Checkpoints, journal: Journal, job: Job) -> Landed:
    """Once it has the lock, it goes on to its end even if Esc comes."""
    with journal.live.progress() as meter:
        async with checkpoints.locked(meter):
            return await uninterrupted(_land_among_others(checkpoints, journal, job, meter))


async def _land_among_others(checkpoints: Checkpoints, journal: Journal, job: Job, meter: Meter) -> Landed:
    """A scan on either side keeps these changes from being taken for those of a command that is running."""
    try:
        await settle(checkpoints, journal, meter)
        if watched := any(found.command.turn for found in checkpoints.pending.commands()):
            await observing.observe(checkpoints, meter)
            await observing.collect(checkpoints, journal)
        landed = await _land(checkpoints, journal.id, job, meter)
    except UnfinishedError:
        raise
    except (HarnessError, OSError) as error:
        raise NotLandedError(f"{_cause(error)}. Nothing was changed.") from error
    with contextlib.suppress(HarnessError, OSError):
        if watched:
            await observing.observe(checkpoints, meter, own=[change.path for change in landed.made])
        await in_thread(checkpoints.kept.trim, checkpoints.cap)
    return landed


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error.strerror}. Free some space, and try again"
    # The name of a draft would mean nothing to the reader.
    return WORK_FOLDER.sub("", explain(error)).removeprefix(": ").rstrip(".")


async def _land(checkpoints: Checkpoints, session: str, job: Job, meter: Meter) -> Landed:
    meter.begin("checking files")
    checked, name = await check(checkpoints, job.changes), os.urandom(4).hex()
    if not job.may_leave_conflicts and (conflicts := [change for change in checked.left if not is_cache(change.path)]):
        raise transaction.refuse(conflicts)
    landed = Landed(name, checked.ready, checked.left, await in_thread(_for_the_log, checked.ready))
    intent = await in_thread(lay_out, name, checked, job.unlocks)
    running = Transaction(checkpoints.backend, intent, meter, partial(checkpoints.pending.enter, name))
    try:
        await _keep(checkpoints, Entry(name, job.title, job.turn, checkpoints.root), checked, meter)
        record = Landing(intent, job.git, session=session, root=checkpoints.root, title=job.title)
        await in_thread(checkpoints.pending.begin_landing, record)
    except BaseException:
        _forget(checkpoints, name)
        raise
    try:
        await running.write(checked)
        if job.git:
            await in_thread(git_state.apply, job.git)
        if job.commit:
            job.commit(landed)
        else:
            await running.commit()
    except Exception as error:
        await _roll_back(checkpoints, running, record, error)
        raise
    # It is made. If clearing up fails, the next start does that.
    with contextlib.suppress(HarnessError, OSError):
        await running.finish()
        checkpoints.pending.remove(name)
    return landed


async def _keep(checkpoints: Checkpoints, entry: Entry, checked: Checked, meter: Meter) -> None:
    moving = moves.targets(checked.ready)
    losing = [c for c in checked.ready if c.path not in moving and not same(c.before, c.after)]
    old = {change.path: change.before for change in losing if change.before}
    await keeping.keep(checkpoints, entry, old, checked.stats, meter, _for_merging(checkpoints.backend, losing))


def _for_merging(backend: Backend, made: Sequence[Change]) -> Iterator[bytes]:
    """A merge needs the bytes that were written too. A new file may be a deleted one of like size, under a new name."""
    files = [change for change in made if not in_git_folder(change.path)]
    deleted = (len(c.before.data) for c in files if c.before and c.before.data and not c.after)
    largest = 2 * max(deleted, default=0)
    for change in files:
        data = change.after.data if change.after else None
        if data and (change.before or (len(data) <= largest and not backend.ignored(change.path))):
            yield data


async def _take_back(transaction: Transaction, record: Landing) -> list[str]:
    if record.git and transaction.phase == "placing":
        await in_thread(git_state.apply, git_state.inverse(record.git), False)
    return await transaction.roll_back()


async def _roll_back(checkpoints: Checkpoints, running: Transaction, record: Landing, cause: Exception) -> None:
    name = record.intent.id
    try:
        left = await _take_back(running, record)
    except (HarnessError, OSError) as error:
        raise UnfinishedError(
            f"{_cause(cause)}. What was written is taken back as soon as that is possible, which it is not yet: "
            f"{_cause(error)}."
        ) from error
    if left:
        checkpoints.pending.remove(name)
        raise UnfinishedError(f"{_cause(cause)}. All was taken back, but for what has changed since: {some(left)}.")
    _forget(checkpoints, name)


def _forget(checkpoints: Checkpoints, name: str) -> None:
    checkpoints.pending.remove(name)
    with contextlib.suppress(HarnessError, OSError):
        checkpoints.kept.drop(name)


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


async def recover(checkpoints: Checkpoints, meter: Meter) -> list[str]:
    """Needs the lock, so any transaction that it finds was cut short. Returns what the person should hear."""
    notes = []
    for landing, phase in await in_thread(checkpoints.pending.landings):
        name = landing.intent.id
        cut = Transaction(checkpoints.backend, landing.intent, meter, partial(checkpoints.pending.enter, name), phase)
        try:
            if phase == "done" or (phase == "placing" and await in_thread(_is_in_log, landing)):
                await cut.finish()
                checkpoints.pending.remove(name)
                continue
            left = await _take_back(cut, landing)
        except (OSError, GitError) as error:
            record = checkpoints.pending.path(name, cut.phase)
            raise HarnessError(
                f"“{landing.title}” was cut short, and cannot be cleared up: {explain(error)}. "
                f"Mend that, or remove {record} to leave things as they are."
            ) from error
        notes.append(f"“{landing.title}” was cut short, so what it had written was taken back.")
        if left:
            notes[-1] += f" Changed since, and left alone: {some(left, 10)}. What they replaced is kept as {name}."
            checkpoints.pending.remove(name)
        else:
            _forget(checkpoints, name)
    return notes


def _is_in_log(landing: Landing) -> bool:
    recorded = log.read(catalog.log_of(landing.session))[0]
    return any(isinstance(e, events.Changed | events.Restored) and e.landing == landing.intent.id for e in recorded)


async def settle(checkpoints: Checkpoints, journal: Journal, meter: Meter) -> None:
    """Needs the lock. Deals with the transactions and commands that a crash or a broken connection left open."""
    for note in await recover(checkpoints, meter):
        journal.note(note, "warning", for_model=True)
    if any(found.until is not None for found in checkpoints.pending.commands()):
        await observing.observe(checkpoints, meter)
    await observing.collect(checkpoints, journal)
    await harvest.take_up(checkpoints, journal, meter)
