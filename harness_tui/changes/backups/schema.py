"""The tables of a workspace's backups, and the migrations from earlier formats."""

import sqlite3
from pathlib import Path

from harness_tui.protocol import wire
from harness_tui.store import versioned

FORMAT = 3
DAY = 86_400
BACKUP_DAYS = 30
NEVER = 1e18  # A process of format 1 that is still running drops each blob when it expires.
# Format 1 had only `blobs`, each with its own end, and `stamps`. Its blobs become unlisted entries, one for each hour.
_FORMAT_2 = f"""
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
    SELECT CAST('1-' || CAST(expires / 3600 AS INTEGER) AS BLOB), digest FROM blobs WHERE expires < {NEVER};
INSERT OR IGNORE INTO entries
    SELECT '1-' || hour, (hour + 1) * 3600 - {BACKUP_DAYS * DAY}, '', '1-' || hour, '', 0, '{{"files":[]}}'
    FROM (SELECT DISTINCT CAST(expires / 3600 AS INTEGER) AS hour FROM blobs WHERE expires < {NEVER});
CREATE TABLE IF NOT EXISTS stamps (root TEXT);
DELETE FROM stamps
"""
# The last scan of format 1 is all that is known of a command which that release crashed in.
_LAST_SCAN = f"""
CREATE TABLE last_scan AS SELECT * FROM stamps;
UPDATE blobs SET expires = strftime('%s', 'now') + {BACKUP_DAYS * DAY} WHERE digest IN (SELECT digest FROM stamps)
"""
_FORMAT_3 = """
CREATE TABLE IF NOT EXISTS last_scan (root, path, stamp, kind, mode, digest);
CREATE TABLE IF NOT EXISTS files (digest TEXT PRIMARY KEY, path TEXT, size INTEGER, modified INTEGER);
CREATE TABLE IF NOT EXISTS uncovered (root TEXT, folder BLOB, path BLOB, size INTEGER, PRIMARY KEY (root, folder, path))
"""


def upgrade(db: sqlite3.Connection, path: Path) -> None:
    """Brings the database to the present format, in one transaction."""
    if _format_of(db, path) == FORMAT:
        return
    db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    with db:
        db.execute("BEGIN IMMEDIATE")
        found = _format_of(db, path)  # Another process may have been quicker.
        scripts = [*([_LAST_SCAN] if found == 1 else []), *([_FORMAT_2] if found < 2 else []), _FORMAT_3]
        for statement in ";".join(scripts).split(";"):
            db.execute(statement)
        adopt_large_files(db)
        db.execute(f"PRAGMA user_version = {FORMAT}")


def _format_of(db: sqlite3.Connection, path: Path) -> int:
    versioned.require_known(path, found := int(db.execute("PRAGMA user_version").fetchone()[0]), FORMAT)
    return found


def adopt_large_files(db: sqlite3.Connection) -> None:
    """In format 2, a large file belonged to one entry, and a log found it by its path and digest."""
    for entry, stored in db.execute("SELECT id, files FROM entries WHERE large > 0 ORDER BY time").fetchall():
        for path, version, size, modified, *large in wire.parse(stored)["files"]:
            if any(large):
                name = name_by_path(path, version["digest"])
                db.execute(
                    "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", (name, f"kept/{large[0]}", size, modified)
                )
                db.execute("INSERT OR IGNORE INTO holds VALUES (?, ?)", (entry.encode(), name))
        db.execute("UPDATE entries SET large = 0 WHERE id = ?", (entry,))  # In format 3, that column is always 0.


def name_by_path(path: str, digest: str) -> str:
    return f"{digest} {path!a}"
