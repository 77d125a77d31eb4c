"""Shares out what a scan finds among the commands that were running, whichever sessions they belong to."""

import os
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from harness_tui.background import in_thread
from harness_tui.changes.backups.entries import Backup, BackupFile
from harness_tui.changes.pending import Running
from harness_tui.changes.snapshot.take import Scan, Seen
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch import write_log
from harness_tui.errors import HarnessError, explain
from harness_tui.fs.files import is_unread
from harness_tui.journal.journal import Journal
from harness_tui.progress import Meter
from harness_tui.protocol import events, wire
from harness_tui.protocol.data import MAX_TITLE, FileChange
from harness_tui.store import catalog
from harness_tui.text import some

HEARTBEAT_SECONDS = 0.2
SLACK_SECONDS = 0.5  # A command that was last known to run at some time may have gone on for this long.


async def observe(
    undo_store: UndoStore, meter: Meter, named: Collection[str] = (), own: Collection[str] = (), ending: str = ""
) -> None:
    """Needs the lock. `own` paths were just written by this program, and `ending` is a command that has just ended."""
    commands = undo_store.pending.commands()
    scan = await Scan.begin(undo_store, {*named, *(path for found in commands for path in found.command.named)}, meter)
    if scan:
        try:
            await scan.back_up(meter)
            meter.begin("saving the backup")
            await in_thread(_save, undo_store, scan, commands, set(own))
        except (HarnessError, OSError) as error:
            changed = f"{some(scan.comparison.changed, 10)}: " if ending and scan.comparison.changed else ""
            raise HarnessError(f"{changed}{explain(error)}") from error
    for command, until in commands:
        if until is not None or command.id == ending:
            undo_store.pending.end_command(command)


def _save(undo_store: UndoStore, scan: Scan, commands: Sequence[Running], own: set[str]) -> None:
    agents = [found for found in commands if found.command.turn]
    # What a watch has seen is recorded from that, exactly.
    own = own.union(*(log.seen for log in write_log.logs(undo_store.blobs.folder, undo_store.root)))
    lost = tuple(scan.comparison.lost(own))
    with undo_store.blobs.open() as db:
        seen = [found for found in scan.changes() if found.change.path not in own] if agents else []
        for (command, until), changes in zip(commands, _share_out(seen, commands), strict=True):
            if not command.turn:
                continue
            entry = Backup(os.urandom(4).hex(), command.title, command.turn, undo_store.root)
            if seen:
                _keep(undo_store, entry, seen)
            if changes or lost:
                event = events.Changed(
                    tuple(changes),
                    backup_id=entry.id,
                    happened=until or 0.0,
                    lost=lost,
                    by_snapshot=True,
                    call=command.title[:MAX_TITLE],
                    foreseen=tuple({change.path for change in changes}.intersection(command.named)),
                )
                db.execute("INSERT INTO observed VALUES (?, ?, ?)", (entry.id, command.id, wire.encode(event)))
        scan.save()


def _share_out(seen: list[Seen], commands: Sequence[Running]) -> list[list[FileChange]]:
    """A command that names a path has the first claim to it."""
    shares: list[list[FileChange]] = [[] for _ in commands]
    named = [set(found.command.named) for found in commands]
    ends = [float("inf") if until is None else until + command.lingers + SLACK_SECONDS for command, until in commands]
    for change, _, when in seen:
        possible = [index for index, end in enumerate(ends) if when <= end]
        likely = [index for index in possible if change.path in named[index]] or possible
        # The commands of one turn are undone together, so they need not be told apart.
        likely = list({commands[index].command.turn or index: index for index in likely}.values())
        for index in likely:
            shares[index].append(replace(change, doubt="during" if len(likely) == 1 else "shared"))
    return shares


def _keep(undo_store: UndoStore, entry: Backup, seen: list[Seen]) -> None:
    moved = {found.change.moved_from for found in seen}
    files = [
        BackupFile(change.path, change.before, size, change.modified)
        for change, size, _ in seen
        if change.before
        and change.before.kind != "folder"
        and not is_unread(change.before)
        and change.path not in moved
    ]
    # A merge needs the bytes that the command left too. A new file may be a deleted one under another name.
    deletes = any(not found.change.after for found in seen)
    undo_store.backups.add(entry, files, (c.after.digest for c, _, _ in seen if c.after and (c.before or deletes)))


async def collect(undo_store: UndoStore, journal: Journal) -> list[FileChange]:
    """Needs the lock. Records what has been found for this session's commands."""
    made: list[FileChange] = []
    ended = undo_store.pending.ended_commands()
    for command, _ in (*ended, *undo_store.pending.commands()):
        if command.session == journal.id and command.turn:
            for event in await in_thread(_observed, undo_store, command.id):
                if not any(isinstance(e, events.Changed) and e.backup_id == event.backup_id for e in journal.history):
                    made += journal.record(event).files
    for command, _ in ended:
        if command.session == journal.id or not command.turn or not catalog.log_of(command.session).exists():
            if command.turn:
                await in_thread(_forget, undo_store, command.id)
            undo_store.pending.remove(command.id)
    return made


def _observed(undo_store: UndoStore, command: str) -> list[events.Changed]:
    with undo_store.blobs.open() as db:
        stored = db.execute("SELECT event FROM observed WHERE command = ? ORDER BY rowid", (command,)).fetchall()
    return [event for (line,) in stored if isinstance(event := wire.to_event(wire.parse(line)), events.Changed)]


def _forget(undo_store: UndoStore, command: str) -> None:
    with undo_store.blobs.open() as db:
        db.execute("DELETE FROM observed WHERE command = ?", (command,))
