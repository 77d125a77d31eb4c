"""Shares out what a snapshot finds among the commands that were running, whichever sessions they belong to."""

import os
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from harness_tui.background import in_thread
from harness_tui.changes import backup_writer
from harness_tui.changes.backups.entries import Backup
from harness_tui.changes.command_record import SLACK_SECONDS, CommandRecord
from harness_tui.changes.snapshot.baseline_update import BaselineUpdate, SeenChange
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch.write_log import WriteLog
from harness_tui.errors import HarnessError, explain
from harness_tui.files import UNREAD, Change, node_of
from harness_tui.progress import Meter
from harness_tui.protocol import events, wire
from harness_tui.protocol.data import MAX_TITLE, FileChange
from harness_tui.text import some


def is_agent_running(undo_store: UndoStore) -> bool:
    """Whether any session has a command whose changes snapshots have yet to find."""
    return any(record.state == "running" and record.header.turn for record in undo_store.commands())


async def update_running(undo_store: UndoStore, meter: Meter, own: Collection[str] = ()) -> None:
    """Needs the lock. Taken around other changes, so that a running command is not blamed for them."""
    if is_agent_running(undo_store):
        await take_snapshot(undo_store, meter, own=own)


async def take_snapshot(
    undo_store: UndoStore, meter: Meter, named: Collection[str] = (), own: Collection[str] = (), ending: str = ""
) -> None:
    """Needs the lock. `own` paths were just written by this program, and `ending` is a command that has just ended."""
    records = undo_store.commands()
    running = [record for record in records if record.state == "running"]
    named = {*named, *(path for record in running for path in record.header.named)}
    if update := await BaselineUpdate.begin(undo_store, named, meter):
        try:
            await update.back_up(meter)
            meter.begin("saving the backup")
            await in_thread(_save, undo_store, update, records, set(own))
        except (HarnessError, OSError) as error:
            changed = f"{some(update.comparison.changed, 10)}: " if ending and update.comparison.changed else ""
            raise HarnessError(f"{changed}{explain(error)}") from error
    for record in running:
        if record.until is not None or record.header.id == ending:
            record.end()


def _save(undo_store: UndoStore, update: BaselineUpdate, records: Sequence[CommandRecord], own: set[str]) -> None:
    """The baseline and the changes are saved together, since no later snapshot would find the changes."""
    running = [record for record in records if record.state == "running"]
    # The write watch records its own paths, and more exactly.
    own = own.union(*(WriteLog(record).seen for record in records if record.state == "watching"))
    lost = tuple(update.comparison.lost(own))
    with undo_store.blobs.open() as db:
        is_wanted = any(record.header.turn for record in running)
        seen = [found for found in update.changes() if found.change.path not in own] if is_wanted else []
        for record, changes in zip(running, _share_out(seen, running), strict=True):
            if not (command := record.header).turn:
                continue
            backup = Backup(os.urandom(4).hex(), command.title, command.turn, undo_store.root)
            _back_up(undo_store, backup, seen)
            if changes or lost:
                event = events.Changed(
                    tuple(changes),
                    backup_id=backup.id,
                    happened=record.until or 0.0,
                    lost=lost,
                    by_snapshot=True,
                    call=command.title[:MAX_TITLE],
                    foreseen=tuple({change.path for change in changes}.intersection(command.named)),
                )
                db.execute("INSERT INTO observed VALUES (?, ?, ?)", (backup.id, command.id, wire.encode(event)))
        update.save()


def _share_out(seen: list[SeenChange], commands: Sequence[CommandRecord]) -> list[list[FileChange]]:
    """A command that names a path has the first claim to it."""
    shares: list[list[FileChange]] = [[] for _ in commands]
    named = [set(found.header.named) for found in commands]
    ends = [float("inf") if c.until is None else c.until + c.header.lingers + SLACK_SECONDS for c in commands]
    for change, _, when in seen:
        possible = [index for index, end in enumerate(ends) if when <= end]
        likely = [index for index in possible if change.path in named[index]] or possible
        # The commands of one turn are undone together, so they need not be told apart.
        likely = list({commands[index].header.turn or index: index for index in likely}.values())
        for index in likely:
            shares[index].append(replace(change, doubt="during" if len(likely) == 1 else "shared"))
    return shares


def _back_up(undo_store: UndoStore, backup: Backup, seen: list[SeenChange]) -> None:
    moved, sides, sizes = {found.change.moved_from for found in seen}, [], {}
    for change, size, _ in seen:
        old = node_of(change.before)
        if old and old.kind != "folder" and not old.digest.startswith(UNREAD) and change.path not in moved:
            sizes[change.path] = size
        sides.append(Change(change.path, old and old._replace(modified=change.modified), node_of(change.after)))
    backup_writer.write(undo_store, backup, sides, sizes)


def found_for(undo_store: UndoStore, record: CommandRecord) -> list[events.Changed]:
    """What snapshots have found for a command so far."""
    with undo_store.blobs.open() as db:
        query = "SELECT event FROM observed WHERE command = ? ORDER BY rowid"
        stored = db.execute(query, (record.header.id,)).fetchall()
    return [event for (line,) in stored if isinstance(event := wire.to_event(wire.parse(line)), events.Changed)]
