"""Shares out what a snapshot finds among the commands that were running, whichever sessions they belong to."""

import os
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from msgspec.structs import replace

from harness_tui.background import in_thread
from harness_tui.changes import backup_writer
from harness_tui.changes.backups.history import HistoryEntry
from harness_tui.changes.command_record import SLACK_SECONDS, CommandRecord
from harness_tui.changes.git import trace
from harness_tui.changes.git.record import Undoable, sort_out
from harness_tui.changes.snapshot.baseline_update import BaselineUpdate, SeenChange
from harness_tui.changes.snapshot.coverage import Uncovered
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch.write_log import WriteLog
from harness_tui.errors import HarnessError, explain
from harness_tui.files import Change, is_unread, node_of
from harness_tui.git import layout
from harness_tui.progress import Meter
from harness_tui.protocol import events, wire
from harness_tui.protocol.data import MAX_TITLE, Author, Doubt, GitChange, Version
from harness_tui.text import some


def is_command_running(undo_store: UndoStore) -> bool:
    """Whether any session has a command whose changes snapshots have yet to find."""
    return any(record.state == "running" for record in undo_store.commands())


async def update_running(undo_store: UndoStore, meter: Meter, own: Collection[str] = ()) -> None:
    """Needs the lock. Taken around other changes, so that a running command is not blamed for them."""
    if is_command_running(undo_store):
        await take_snapshot(undo_store, meter, own=own)


async def take_snapshot(
    undo_store: UndoStore,
    meter: Meter,
    at_risk: Collection[str] = (),
    own: Collection[str] = (),
    ending: str = "",
    on_planned: Callable[[Uncovered], object] = lambda _: None,
) -> None:
    """Needs the lock. This program has just changed the `own` files and git folders. `ending` has just ended."""
    records = undo_store.commands()
    running = [_Claim(record) for record in records if record.state == "running"]
    update = await BaselineUpdate.begin(undo_store, {*at_risk, *(p for c in running for p in c.header.at_risk)}, meter)
    on_planned(await in_thread(update.uncovered))
    try:
        await update.back_up(meter)
        meter.begin("saving the backup")
        seen = await in_thread(_seen, undo_store, update, records, own) if running else {}
        if seen:
            await _share_out(undo_store, seen, running, own)
        await in_thread(_save, undo_store, update, seen, running)
    except (HarnessError, OSError) as error:
        changed = f"{some(update.comparison.changed, 10)}: " if ending and update.comparison.changed else ""
        raise HarnessError(f"{changed}{explain(error)}") from error
    for claim in running:
        if claim.record.until is not None or claim.header.id == ending:
            claim.record.end()


class _Claim:
    """A running command, and its share of the changes."""

    def __init__(self, record: CommandRecord) -> None:
        self.record, self.header = record, record.header
        self.share = Undoable()
        self.is_late = record.has_outlived_turn()
        self.end = float("inf") if record.until is None else record.until + self.header.lingers + SLACK_SECONDS

    @cached_property
    def named(self) -> set[str]:
        return set(self.header.named)

    @property
    def author(self) -> Author:
        return "job" if self.is_late else "command" if self.header.turn else "you"

    def doubt(self, ends: Collection[str]) -> Doubt:
        if self.is_late:
            return "job"
        return "unforeseen" if self.header.is_previewed and self.named.isdisjoint(ends) else "during"


def _seen(
    undo_store: UndoStore, update: BaselineUpdate, records: Sequence[CommandRecord], own: Collection[str]
) -> dict[str, SeenChange]:
    # The write watch records its own paths, and more exactly.
    own = set(own).union(*(WriteLog(record).seen for record in records if record.state == "watching"))
    with undo_store.blobs.open():
        return {found.change.path: found for found in update.changes() if found.change.path not in own}


def _first_of(*choices: Sequence[_Claim]) -> list[_Claim]:
    """The commands of one turn are undone together, so they need not be told apart."""
    chosen = next(filter(None, choices), ())
    return list({claim.header.turn or claim.header.id: claim for claim in chosen}.values())


async def _share_out(
    undo_store: UndoStore, seen: dict[str, SeenChange], running: Sequence[_Claim], own: Collection[str]
) -> None:
    """A command that names a path has the first claim to it, and a job whose turn is over the last."""
    changes = [found.change for found in seen.values()]
    found = await sort_out(undo_store.sandbox, changes, lambda _, side: undo_store.blobs.get(side.digest))

    def share_files() -> None:
        targets = {change.moved_from: change.path for change in found.files}
        for change in found.files:
            ends = change.path, change.moved_from, targets.get(change.path, "")  # A move is one change.
            possible = [claim for claim in running if seen[change.path].time <= claim.end]
            active = [claim for claim in possible if not claim.is_late]
            named = [claim for claim in active if not claim.named.isdisjoint(ends)]
            likely = _first_of(named, [claim for claim in active if not claim.header.is_previewed], active, possible)
            for claim in likely:
                doubt = claim.doubt(ends) if len(likely) == 1 else "shared"
                claim.share.files.append(replace(change, doubt=doubt))

    await in_thread(share_files)
    git = [change for change in found.git if change.folder not in own]
    if any(change.before != change.after for change in git) or found.stays:
        written = _times_written(undo_store, git, seen)
        possible = [claim for claim in running if max(written, default=0) <= claim.end]
        sure = [claim for claim in possible if await _moved_git(undo_store, claim, written)]
        likely = _first_of(sure, [claim for claim in possible if not claim.is_late], possible)
        for claim in likely:
            is_sure = len(likely) == 1 and claim in sure
            claim.share.git = [replace(change, is_sure=is_sure) for change in git]
            claim.share.new_repositories = [] if claim.is_late else found.new_repositories
            claim.share.work_trees = found.work_trees if is_sure else []


def _times_written(undo_store: UndoStore, git: Sequence[GitChange], seen: dict[str, SeenChange]) -> list[float]:
    """When each moved ref's file was written. The index tells nothing, since any `git status` may write it."""
    files = {
        f"{change.folder}/{change.name}" for change in git if change.before != change.after and change.kind != "index"
    }
    return [
        found.written for path, found in seen.items() if found.written and undo_store.sandbox.absolute(path) in files
    ]


async def _moved_git(undo_store: UndoStore, claim: _Claim, written: Sequence[float]) -> bool:
    if claim.is_late:
        return False
    # As `rm .git/index` does. A preview of git names such files too, but the trace is the better witness.
    places = (layout.locate(path, ()) for path in claim.header.at_risk if not written)
    if any(place and place.role == "state" for place in places):
        return True
    return await trace.ran_git(undo_store.sandbox, claim.record.git_trace, written)


def _save(
    undo_store: UndoStore, update: BaselineUpdate, seen: dict[str, SeenChange], running: Sequence[_Claim]
) -> None:
    """The baseline and the changes are saved together, since no later snapshot would find the changes."""
    with undo_store.blobs.open() as db:
        for claim in running:
            command, files, git = claim.header, tuple(claim.share.files), tuple(claim.share.git)
            name, built = os.urandom(4).hex(), () if claim.is_late else tuple(sorted(update.comparison.built))
            entry = HistoryEntry(
                name, command.title, claim.author, command.turn, undo_store.root, changes=files, git=git
            )
            _back_up(undo_store, entry, seen)
            if command.turn and (files or git or built or claim.share.stays):
                event = events.Changed(
                    files,
                    backup_id=name,
                    happened=claim.record.until or 0.0,
                    git=git,
                    built=built,
                    turn=int(command.turn.rpartition(":")[2]),
                    by_job=claim.is_late,
                    by_snapshot=True,
                    call=command.title[:MAX_TITLE],
                    foreseen=tuple(claim.named.intersection(change.path for change in files)),
                    stays=claim.share.stays,
                )
                db.execute("INSERT INTO observed VALUES (?, ?, ?)", (name, command.id, wire.encode(event)))
        update.save()
        undo_store.blobs.drop_if_unheld(found.change.before.digest for found in seen.values() if found.change.before)


def _back_up(undo_store: UndoStore, entry: HistoryEntry, seen: dict[str, SeenChange]) -> None:
    moved, sides, sizes = {change.moved_from for change in entry.changes}, [], {}
    for change in entry.changes:
        old = node_of(change.before)
        if change.before and change.path not in moved and _has_backup(change.before):
            sizes[change.path] = seen[change.path].size
        sides.append(Change(change.path, old and old._replace(modified=change.modified), node_of(change.after)))
    backup_writer.write(undo_store, entry, sides, sizes)


def _has_backup(old: Version) -> bool:
    return old.kind != "folder" and (not is_unread(old) or "#" in old.digest)


def found_for(undo_store: UndoStore, record: CommandRecord) -> list[events.Changed]:
    """What snapshots have found for a command so far."""
    with undo_store.blobs.open() as db:
        query = "SELECT event FROM observed WHERE command = ? ORDER BY rowid"
        stored = db.execute(query, (record.header.id,)).fetchall()
    return [event for (line,) in stored if isinstance(event := wire.to_event(wire.parse(line)), events.Changed)]
