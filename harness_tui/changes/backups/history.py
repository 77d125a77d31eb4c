"""A workspace's history: each operation of any session, with its author, its changes and its backups."""

import time
from collections.abc import Iterable, Iterator

import msgspec

from harness_tui.changes import command_record
from harness_tui.changes.backups import baseline, schema
from harness_tui.changes.backups.blobs import BlobStore, blob_name
from harness_tui.errors import UsageError
from harness_tui.protocol import wire
from harness_tui.protocol.data import Author, BackupRow, FileChange, GitChange, Version
from harness_tui.store import catalog
from harness_tui.text import one_line, size

_COLUMNS = "SELECT id, time, title, turn, root, files FROM entries"
LANDED = "landed"  # The turn of a landing that no session has taken in yet.


class BackupFile(msgspec.Struct, frozen=True, array_like=True):
    path: str
    version: Version
    size: int
    modified: int

    @property
    def blob(self) -> str:
        return blob_name(self.path, self.version.digest)


class HistoryEntry(msgspec.Struct, frozen=True):
    id: str
    title: str
    author: Author = "you"
    turn: str = ""  # Set for the agent's own work.
    root: str = ""  # As in `UndoStore`.
    time: float = 0.0
    files: tuple[BackupFile, ...] = ()  # What the operation removed or replaced.
    changes: tuple[FileChange, ...] = ()
    git: tuple[GitChange, ...] = ()

    @property
    def holder(self) -> bytes:
        return self.id.encode()


def _entry(name: str, when: float, title: str, turn: str, root: str, stored: bytes) -> HistoryEntry:
    columns = {"id": name, "time": when, "title": title, "turn": turn, "root": root}
    return msgspec.convert({"author": "agent" if turn else "you"} | wire.parse(stored) | columns, HistoryEntry)


def _stored(entry: HistoryEntry) -> bytes:
    return wire.encode({name: getattr(entry, name) for name in ("author", "files", "changes", "git")})


class WorkspaceHistory:
    def __init__(self, blobs: BlobStore) -> None:
        self.blobs = blobs

    def add(self, entry: HistoryEntry, also: Iterable[str] = ()) -> None:
        """The files' blobs must have been added. `also` names further blobs that last as long as the entry."""
        row = entry.id, time.time(), one_line(entry.title)[:200], entry.turn, entry.root, 0, _stored(entry)
        with self.blobs.open() as db:
            db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            self.blobs.hold({entry.holder: [*(file.blob for file in entry.files), *also]})

    def drop(self, name: str) -> None:
        with self.blobs.open() as db:
            db.execute("DELETE FROM entries WHERE id = ?", (name,))
            self.blobs.hold({name.encode(): ()})

    def drop_for_good(self, start: str) -> str:
        """Returns what the person should hear."""
        entry, before = self.find(start), self.blobs.size()
        self.drop(entry.id)
        if not any(record.state == "running" for record in command_record.read_all(self.blobs.folder, entry.root)):
            baseline.Baseline(self.blobs, entry.root).forget()  # The last snapshot may hold the same bytes.
            baseline.drop_stray_packs(self.blobs)
        self.blobs.shrink()
        return f"Dropped “{entry.title}”, which freed {size(max(before - self.blobs.size(), 0))}."

    def entries(self) -> list[HistoryEntry]:
        """Oldest first."""
        if not self.blobs.path.exists():
            return []
        with self.blobs.open() as db:
            return [_entry(*row) for row in db.execute(f"{_COLUMNS} ORDER BY time")]

    def waiting_landings(self) -> list[HistoryEntry]:
        """Those that no session has taken in, oldest first."""
        if not self.blobs.path.exists():
            return []
        with self.blobs.open() as db:
            return [_entry(*row) for row in db.execute(f"{_COLUMNS} WHERE turn = ? ORDER BY time", (LANDED,))]

    def amend(self, entry: HistoryEntry) -> None:
        """Its time and its backups stay."""
        with self.blobs.open() as db:
            db.execute("UPDATE entries SET turn = ?, files = ? WHERE id = ?", (entry.turn, _stored(entry), entry.id))

    def backed_up(self, entry: HistoryEntry) -> list[BackupFile]:
        """The entry's files, without those that were evicted."""
        held = self.blobs.held_by(entry.holder)
        return [file for file in entry.files if file.blob in held]

    def rows(self) -> Iterator[BackupRow]:
        """Latest first."""
        for entry in reversed(self.entries()):
            files, changed = self.backed_up(entry), tuple(change.path for change in entry.changes)
            if files or changed or entry.git:
                paths, total = tuple(file.path for file in files), sum(file.size for file in files)
                yield BackupRow(entry.id, entry.time, entry.title, paths, total, entry.author, changed, bool(entry.git))

    def find(self, start: str) -> HistoryEntry:
        with self.blobs.open() as db:
            chosen = f"{_COLUMNS} WHERE title != '' AND instr(id, ?) = 1"
            found = db.execute(chosen, (one_line(start),)).fetchall() if start else []
        if len(found) != 1:
            problem = "Several backups start with" if found else "No backup starts with"
            raise UsageError(f"{problem} {start!r}. `harness-tui kept` lists the backups.")
        return _entry(*found[0])

    def protected(self) -> set[str]:
        """The entries that stay whatever their age or size: the latest turn, and work in a copy that still exists."""
        with self.blobs.open() as db:
            rows = db.execute("SELECT id, turn, root FROM entries ORDER BY time").fetchall()
        turns = [turn for _, turn, _ in rows if turn]
        # A job may add to an earlier turn, so the latest is the one with the highest number.
        of_session = (turn for turn in turns if turn.partition(":")[0] == turns[-1].partition(":")[0])
        latest = max(of_session, key=lambda turn: (len(turn), turn), default=None)
        copies = set(filter(catalog.has_copy, {root for _, _, root in rows if root}))
        return {name for name, turn, root in rows if turn == latest or root in copies}

    def expire(self) -> None:
        with self.blobs.open() as db:
            limit = time.time() - schema.BACKUP_DAYS * schema.DAY
            if old := {name for (name,) in db.execute("SELECT id FROM entries WHERE time < ?", (limit,))}:
                for name in old - self.protected():
                    self.drop(name)
