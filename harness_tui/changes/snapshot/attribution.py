"""Shares out what a snapshot finds among the commands that were running, whichever sessions they belong to."""

import os
from collections.abc import Callable, Collection, Container, Sequence
from functools import cached_property

from msgspec.structs import replace

from harness_tui.background import in_thread
from harness_tui.changes import backup_writer
from harness_tui.changes.backups.blobs import blob_name
from harness_tui.changes.backups.history import HistoryEntry
from harness_tui.changes.command_record import SLACK_SECONDS, CommandRecord
from harness_tui.changes.git import trace
from harness_tui.changes.git.record import Undoable, sort_out
from harness_tui.changes.snapshot.baseline_update import BaselineUpdate, SeenChange
from harness_tui.changes.snapshot.coverage import Uncovered
from harness_tui.changes.undo_store import UndoStore
from harness_tui.changes.watch.write_log import WriteLog
from harness_tui.errors import HarnessError, explain
from harness_tui.files import Change, backup_name, is_unread, node_of
from harness_tui.git import layout
from harness_tui.progress import Meter
from harness_tui.protocol import events, wire
from harness_tui.protocol.data import MAX_TITLE, Author, Doubt, FileChange, Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.transactions.conflicts import unit_of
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
    def names_git(self) -> bool:
        """As `rm .git/index` does."""
        return any((place := layout.locate(path, ())) and place.role == "state" for path in self.header.at_risk)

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
    changes = [found.change for found in seen.values()]
    found = await sort_out(undo_store.sandbox, changes, lambda _, side: undo_store.blobs.get(side.digest))
    found.git = [change for change in found.git if change.folder not in own]
    has_git = any(change.before != change.after for change in found.git) or found.stays
    by_persons_git = await _share_out_git(undo_store.sandbox, found, seen, running) if has_git else set()
    await in_thread(_share_out_files, found.files, seen, running, by_persons_git)


def _share_out_files(
    files: Sequence[FileChange], seen: dict[str, SeenChange], running: Sequence[_Claim], by_persons_git: set[str]
) -> None:
    """A command that names a path has the first claim to it, and a job whose turn is over the last."""
    targets = {change.moved_from: change.path for change in files}
    for change in files:
        ends = change.path, change.moved_from, targets.get(change.path, "")  # A move is one change.
        possible = [claim for claim in running if seen[change.path].time <= claim.end]
        active = [claim for claim in possible if not claim.is_late]
        named = [claim for claim in active if not claim.named.isdisjoint(ends)]
        likely = _first_of(named, [claim for claim in active if not claim.header.is_previewed], active, possible)
        is_shared = len(likely) > 1 or (change.path in by_persons_git and not named)
        for claim in likely:
            claim.share.files.append(replace(change, doubt="shared" if is_shared else claim.doubt(ends)))


async def _share_out_git(
    sandbox: BaseSandbox, found: Undoable, seen: dict[str, SeenChange], running: Sequence[_Claim]
) -> set[str]:
    """Returns the paths that the person's own git may have written, as in a switch of branch."""
    moved = {f"{c.folder}/{c.name}" for c in found.git if c.before != c.after and c.kind != "index"}
    written = [one.written for path, one in seen.items() if one.written and sandbox.absolute(path) in moved]
    staged = [change.name for change in found.git if change.kind == "index"]
    possible = [claim for claim in running if max(written, default=0) <= claim.end]
    runs = {claim: await trace.runs(sandbox, claim.record.git_trace) for claim in possible if not claim.is_late}
    sure = [c for c in runs if trace.explain_changes(runs[c], written, bool(staged)) or (c.names_git and not written)]
    likely = _first_of(sure, list(runs), possible)
    for claim in likely:
        is_sure = len(likely) == 1 and claim in sure
        claim.share.git = [replace(change, is_sure=is_sure) for change in found.git]
        claim.share.new_repositories = [] if claim.is_late else found.new_repositories
        claim.share.work_trees = found.work_trees if is_sure else []
    if sure or any(runs.values()) or found.new_repositories:
        return set()
    # The index names a file from the repository's root, which may lie above the workspace.
    tails = {name.split("/", depth)[-1] for name in staged for depth in range(name.count("/") + 1)}
    return tails.intersection(seen)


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
            _back_up(undo_store, entry, update, seen)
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
        undo_store.blobs.drop_if_unheld(
            blob_name(path, one.change.before.digest) for path, one in seen.items() if one.change.before
        )


def _back_up(undo_store: UndoStore, entry: HistoryEntry, update: BaselineUpdate, seen: dict[str, SeenChange]) -> None:
    moved, sides, sizes = {change.moved_from for change in entry.changes}, [], {}
    databases = {
        unit_of(c.path): update.unchanged_database(c.path) for c in entry.changes if unit_of(c.path) not in seen
    }
    seen = seen | {path: found for path, found in databases.items() if found}
    for change in (*entry.changes, *(found.change for found in databases.values() if found)):
        old = node_of(change.before)
        if change.before and change.path not in moved and _has_backup(change.before):
            sizes[change.path] = seen[change.path].size
        sides.append(Change(change.path, old and old._replace(modified=change.modified), node_of(change.after)))
    backup_writer.write(undo_store, entry, sides, sizes)


def _has_backup(old: Version) -> bool:
    return old.kind != "folder" and (not is_unread(old) or bool(backup_name(old.digest)))


def found_for(undo_store: UndoStore, record: CommandRecord, logged: Container[str] = ()) -> list[events.Changed]:
    """What snapshots have found for a command so far, apart from the events with these ids."""
    with undo_store.blobs.open() as db:
        query = "SELECT id, event FROM observed WHERE command = ? ORDER BY rowid"
        stored = db.execute(query, (record.header.id,)).fetchall()
    found = (wire.to_event(wire.parse(line)) for name, line in stored if name not in logged)
    return [event for event in found if isinstance(event, events.Changed)]
