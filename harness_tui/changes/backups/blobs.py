"""The database behind one workspace's backups, and the file contents in it, by digest."""

import contextlib
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from harness_tui.errors import HarnessError
from harness_tui.files import digest
from harness_tui.store import versioned

FORMAT = 2
DAY = 86_400
BACKUP_DAYS = 30
_NEVER = 1e18  # A process of format 1 that is still running drops each blob when it expires.
_SETTINGS = "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL;"
# Format 1 had only `blobs`, each with its own end, and `stamps`. Its blobs become unlisted entries, one for each hour.
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, expires REAL, data BLOB);
CREATE TABLE IF NOT EXISTS holds (holder BLOB, digest TEXT, PRIMARY KEY (holder, digest)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS held ON holds (digest);
CREATE TABLE IF NOT EXISTS entries (
    id TEXT PRIMARY KEY, time REAL, title TEXT, turn TEXT, root TEXT, large INTEGER, files BLOB
);
CREATE TABLE IF NOT EXISTS roots (root TEXT PRIMARY KEY, pack TEXT, generation INTEGER);
CREATE TABLE IF NOT EXISTS folders (
    root TEXT, path BLOB, generation INTEGER, size INTEGER, rows BLOB, places BLOB, PRIMARY KEY (root, path)
);
CREATE INDEX IF NOT EXISTS newer ON folders (root, generation);
CREATE TABLE IF NOT EXISTS observed (id TEXT PRIMARY KEY, command TEXT, event BLOB);
INSERT OR IGNORE INTO holds
    SELECT CAST('1-' || CAST(expires / 3600 AS INTEGER) AS BLOB), digest FROM blobs WHERE expires < {_NEVER};
INSERT OR IGNORE INTO entries
    SELECT '1-' || hour, (hour + 1) * 3600 - {BACKUP_DAYS * DAY}, '', '1-' || hour, '', 0, '{{"files":[]}}'
    FROM (SELECT DISTINCT CAST(expires / 3600 AS INTEGER) AS hour FROM blobs WHERE expires < {_NEVER});
CREATE TABLE IF NOT EXISTS stamps (root TEXT);
DELETE FROM stamps;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class BlobStore:
    """A blob lasts while something holds it. Only the holder of the workspace's lock may write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "checkpoints.db"
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._depth = 0

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self.path.touch(0o600)
        connection = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
        found = connection.execute("PRAGMA user_version").fetchone()[0]
        versioned.require_known(self.path, found, FORMAT)
        connection.executescript(_SETTINGS + (_SCHEMA if found < FORMAT else ""))
        return connection

    @contextlib.contextmanager
    def open(self) -> Iterator[sqlite3.Connection]:
        """All that is written before the outermost block ends is saved together."""
        with self._lock:
            self._depth += 1
            try:
                self._connection = self._connection or self._connect()
                with self._connection if self._depth == 1 else contextlib.nullcontext():
                    yield self._connection
            except sqlite3.Error as error:
                advice = "Free some space" if isinstance(error, sqlite3.OperationalError) else "Move it away"
                raise HarnessError(f"Cannot use the backups in {self.path}: {error}. {advice}.") from error
            finally:
                self._depth -= 1

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def add(self, contents: Mapping[str, bytes]) -> None:
        with self.open() as db:
            stored = "SELECT 1 FROM blobs WHERE digest = ?"
            new = [name for name in contents if not db.execute(stored, (name,)).fetchone()]
        rows = [(name, _NEVER, zlib.compress(contents[name], 1)) for name in new]
        with self.open() as db:
            db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", rows)

    def add_all(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Takes contents by their paths, and returns their digests."""
        digests = {path: digest(data) for path, data in files.items()}
        self.add({digests[path]: data for path, data in files.items()})
        return digests

    def get(self, digest: str) -> bytes | None:
        with self.open() as db:
            row = db.execute("SELECT data FROM blobs WHERE digest = ?", (digest,)).fetchone()
        return zlib.decompress(row[0]) if row else None

    def hold(self, holders: Mapping[bytes, Iterable[str]]) -> None:
        """Replaces the blobs that each holder holds. Blobs that nothing holds any more are dropped."""
        with self.open() as db:
            released = []
            for holder, digests in holders.items():
                had = {row[0] for row in db.execute("SELECT digest FROM holds WHERE holder = ?", (holder,))}
                wanted = set(digests)
                db.executemany("INSERT INTO holds VALUES (?, ?)", ((holder, name) for name in wanted - had))
                db.executemany("DELETE FROM holds WHERE holder = ? AND digest = ?", ((holder, n) for n in had - wanted))
                released += [{"name": name} for name in had - wanted]
            unheld = "NOT EXISTS (SELECT 1 FROM holds WHERE digest = :name)"
            db.executemany(f"DELETE FROM blobs WHERE digest = :name AND {unheld}", released)

    def drop_unheld(self) -> None:
        """Drops the blobs that were added for work which then failed."""
        with self.open() as db:
            db.execute("DELETE FROM blobs WHERE digest NOT IN (SELECT digest FROM holds)")

    def size(self) -> int:
        with self.open() as db:
            pages, free, each = (
                db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size")
            )
        return int((pages - free) * each)

    def shrink(self) -> None:
        with self.open() as db:
            if db.execute("PRAGMA freelist_count").fetchone()[0] > 256:
                db.executescript("PRAGMA incremental_vacuum;")
