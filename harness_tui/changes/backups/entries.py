"""Lists the backups of a workspace, and drops them by age or when they pass the cap."""

import contextlib
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from harness_tui.changes.backups.blobs import BACKUP_DAYS, DAY, BlobStore
from harness_tui.errors import UsageError
from harness_tui.protocol import wire
from harness_tui.protocol.data import BackupRow, Version
from harness_tui.store import catalog
from harness_tui.text import one_line


class BackupFile(msgspec.Struct, frozen=True, array_like=True):
    path: str
    version: Version
    size: int
    modified: int
    large: str = ""  # The name of the file that holds the bytes, if they are too large for the database.


class Backup(NamedTuple):
    id: str
    title: str
    turn: str = ""  # Set for the agent's own work.
    root: str = ""  # As in `UndoStore`.


def _files(stored: bytes) -> list[BackupFile]:
    return msgspec.convert(wire.parse(stored)["files"], list[BackupFile])


class Backups:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self._large = blobs.folder / "kept"

    def place_for(self, entry: Backup) -> Path:
        """A new path for the backup of a file that is too large for the database."""
        self._large.mkdir(0o700, exist_ok=True)
        return self._large / f"{entry.id}-{os.urandom(4).hex()}"

    def add(self, entry: Backup, files: Sequence[BackupFile], also: Iterable[str] = ()) -> None:
        """The files' blobs must have been added. `also` names further blobs that last as long as the backup."""
        large = sum(file.size for file in files if file.large)
        row = entry.id, time.time(), one_line(entry.title)[:200], entry.turn, entry.root, large
        with self._blobs.open() as db:
            db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, wire.encode({"files": files})))
            self._blobs.hold({entry.id.encode(): [*(file.version.digest for file in files), *also]})

    def drop(self, name: str) -> None:
        with self._blobs.open() as db:
            db.execute("DELETE FROM entries WHERE id = ?", (name,))
            self._blobs.hold({name.encode(): ()})
        for path in self._large.glob(f"{name}-*"):
            path.unlink()

    def rows(self) -> list[BackupRow]:
        if not self._blobs.path.exists():
            return []
        with self._blobs.open() as db:
            stored = db.execute("SELECT id, time, title, files FROM entries ORDER BY time DESC").fetchall()
        return [
            BackupRow(name, when, title, tuple(file.path for file in files), sum(file.size for file in files))
            for name, when, title, packed in stored
            if (files := _files(packed))
        ]

    def find(self, start: str) -> tuple[Backup, list[BackupFile]]:
        with self._blobs.open() as db:
            chosen = "SELECT id, title, turn, root, files FROM entries WHERE title != '' AND instr(id, ?) = 1"
            found = db.execute(chosen, (one_line(start),)).fetchall() if start else []
        if len(found) != 1:
            problem = "Several backups start with" if found else "No backup starts with"
            raise UsageError(f"{problem} {start!r}. `harness-tui kept` lists the backups.")
        return Backup(*found[0][:4]), _files(found[0][4])

    def large_files(self) -> dict[tuple[str, str], BackupFile]:
        """The backups that lie outside the database, by path and digest."""
        with self._blobs.open() as db:
            stored = db.execute("SELECT files FROM entries WHERE large > 0 ORDER BY time").fetchall()
        return {(file.path, file.version.digest): file for (packed,) in stored for file in _files(packed) if file.large}

    def source_of(self, file: BackupFile) -> str:
        """The path of a large backup, or "". After a crash it may be a hard link that changed with the live file."""
        with contextlib.suppress(OSError):
            found = (self._large / file.large).stat()
            if file.large and found.st_size == file.size and abs(found.st_mtime_ns - file.modified) < 2 * 10**9:
                return str(self._large / file.large)
        return ""

    def trim(self, cap: float) -> None:
        """Drops the oldest first. The latest backup, the latest turn and work in a copy that still exists all stay."""
        with self._blobs.open() as db:
            entries = db.execute("SELECT id, time, turn, root, large FROM entries ORDER BY time").fetchall()
        latest_turn = next((turn for _, _, turn, _, _ in reversed(entries) if turn), None)
        beside = sum(entry[4] for entry in entries) + sum(p.stat().st_size for p in self._blobs.folder.glob("*.pack"))
        for name, when, turn, root, large in entries:
            is_old = when < time.time() - BACKUP_DAYS * DAY
            if not is_old and (self._blobs.size() + beside <= cap or name == entries[-1][0]):
                break
            if turn != latest_turn and not (root and catalog.has_copy(root)):
                self.drop(name)
                beside -= large
        self._blobs.shrink()

    def drop_strays(self) -> None:
        """Removes the files that a crash left backed up but not listed."""
        with self._blobs.open() as db:
            names = {name for (name,) in db.execute("SELECT id FROM entries")}
        for path in self._large.glob("*"):
            if path.name.partition("-")[0] not in names:
                path.unlink()
        self._blobs.drop_unheld()
