"""The checkpoint store of one workspace: file contents by digest, in SQLite."""

import contextlib
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from harness_tui.errors import HarnessError
from harness_tui.places import state_folder, workspace_state
from harness_tui.protocol.data import Version

FORMAT = 1
DAY = 86_400
KEEP_DAYS = 30
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, expires REAL, data BLOB);
CREATE TABLE IF NOT EXISTS stamps (
    root TEXT, path BLOB, stamp TEXT, kind TEXT, mode INTEGER, digest TEXT, PRIMARY KEY (root, path)
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
"""
Stamped = dict[str, tuple[str, Version]]


class Blobs:
    """`stamps` holds the last scan of each tree, so that unchanged files are never read again."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        path = workspace_state(self._workspace) / "checkpoints.db"
        try:
            with self._lock:
                if self._connection is None:
                    path.touch(0o600)
                    connection = sqlite3.connect(path, timeout=30, check_same_thread=False)
                    if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                        raise HarnessError(f"{path} was written by a later harness-tui. Upgrade to use it.")
                    connection.executescript(_SCHEMA)
                    self._connection = connection
                with self._connection:
                    yield self._connection
        except sqlite3.Error as error:
            raise HarnessError(
                f"Cannot use the checkpoints in {path}: {error}. Free some space, or move it away."
            ) from error

    def add(self, contents: Mapping[str, bytes]) -> None:
        rows = [(digest, time.time() + DAY, zlib.compress(data, 1)) for digest, data in contents.items()]
        with self._open() as db:
            db.executemany(
                "INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET expires = max(expires, excluded.expires)",
                rows,
            )

    def keep(self, digests: Iterable[str], contents: Mapping[str, bytes]) -> None:
        """Hold these for undo, adding any whose bytes are given."""
        until = time.time() + KEEP_DAYS * DAY
        with self._open() as db:
            rows = ((digest, until, zlib.compress(data, 1)) for digest, data in contents.items())
            db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", rows)
            db.executemany("UPDATE blobs SET expires = ? WHERE digest = ?", ((until, digest) for digest in digests))

    def get(self, digest: str) -> bytes | None:
        with self._open() as db:
            row = db.execute("SELECT data FROM blobs WHERE digest = ?", (digest,)).fetchone()
        return zlib.decompress(row[0]) if row else None

    def stamps(self, root: str) -> Stamped:
        with self._open() as db:
            rows = db.execute("SELECT path, stamp, kind, mode, digest FROM stamps WHERE root = ?", (root,))
            return {os.fsdecode(path): (stamp, Version(*rest)) for path, stamp, *rest in rows}

    def restamp(self, root: str, old: Stamped, new: Stamped) -> None:
        gone = [(root, os.fsencode(path)) for path in old.keys() - new.keys()]
        rows = [
            (root, os.fsencode(path), entry[0], entry[1].kind, entry[1].mode, entry[1].digest)
            for path, entry in new.items()
            if old.get(path) != entry
        ]
        if gone or rows:
            with self._open() as db:
                db.executemany("DELETE FROM stamps WHERE root = ? AND path = ?", gone)
                db.executemany("INSERT OR REPLACE INTO stamps VALUES (?, ?, ?, ?, ?, ?)", rows)

    def prune(self, forget_root: str = "") -> None:
        """Drops what has expired here, and the whole store of any workspace that has long been unused."""
        if self._connection:
            with self._open() as db:
                db.execute("DELETE FROM stamps WHERE root = ?", (forget_root,))
                unused = "digest NOT IN (SELECT digest FROM stamps)"
                db.execute(f"DELETE FROM blobs WHERE expires < ? AND {unused}", (time.time(),))
                db.commit()
                db.executescript("PRAGMA incremental_vacuum;")
        stores: Iterable[Path] = state_folder("workspaces").glob("*/checkpoints.db")
        for store in stores:
            with contextlib.suppress(OSError):
                if store.stat().st_mtime < time.time() - KEEP_DAYS * DAY:
                    store.unlink()
