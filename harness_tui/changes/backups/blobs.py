"""The database behind one workspace's backups, and the file contents in it, by name.

A small content is compressed. A larger one is a list of parts, down to chunks of a fixed size, so that versions share
what they have in common, as a database's pages do. A clone or a hard link is a file beside the database.
"""

import contextlib
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import zstandard

from harness_tui.changes.backups import schema
from harness_tui.errors import HarnessError
from harness_tui.files import UNREAD, Node, backup_name, digest, pieces_of
from harness_tui.fs import disk
from harness_tui.paths import sync

CHUNK = 1 << 16
SMALL = 4 * CHUNK  # Up to this size, a content is stored in one piece.
FILE = "="  # How the name of a clone or a link starts.
_GROUP = 64  # Chunks in one part. A change then rewrites one short list, and the list of lists.
_PARTS, _ZLIB = b"P", b"x"  # The first byte of a list of parts, and of what formats 1 and 2 compressed.
_SETTINGS = "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL;"


def blob_name(path: str, digest: str) -> str:
    """The blob that has the bytes of a version, if it has a backup."""
    if digest.startswith(UNREAD):
        return backup_name(digest) or schema.name_by_path(path, digest)
    return digest


class BlobStore:
    """A blob lasts while something holds it. Only the holder of the workspace's lock may write."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "checkpoints.db"
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._depth = 0
        self._compressor = zstandard.ZstdCompressor(level=1)  # Used under the lock.

    def _connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self.path.touch(0o600)
        connection = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
        connection.executescript(_SETTINGS)
        schema.upgrade(connection, self.path)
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
        with self.open():
            for name, data in contents.items():
                if self._is_in_database(name):
                    continue
                if len(data) <= SMALL:
                    self._insert(name, self._compressor.compress(data))
                else:
                    self._add_list(self._add_chunks(data), name)

    def add_all(self, files: Mapping[str, bytes]) -> dict[str, str]:
        """Takes contents by their paths, and returns their digests."""
        digests = {path: digest(data) for path, data in files.items()}
        self.add({digests[path]: data for path, data in files.items()})
        return digests

    def _add_chunks(self, data: bytes) -> list[str]:
        chunks = [data[start : start + CHUNK] for start in range(0, len(data), CHUNK)]
        self.add(dict(zip(names := list(map(digest, chunks)), chunks, strict=True)))
        return names

    def _add_list(self, parts: list[str], name: str = "") -> str:
        listed = _PARTS + " ".join(parts).encode()
        if not self._is_in_database(name := name or f"p{digest(listed)}"):
            self._insert(name, listed)
            self.hold({_holder(name): parts})
        return name

    def _insert(self, name: str, stored: bytes) -> None:
        with self.open() as db:
            db.execute("INSERT INTO blobs VALUES (?, ?, ?)", (name, schema.NEVER, stored))

    def _is_in_database(self, name: str) -> bool:
        with self.open() as db:
            return bool(db.execute("SELECT 1 FROM blobs WHERE digest = ?", (name,)).fetchone())

    def add_copy(self, source: BinaryIO) -> str:
        """Stores a file of any size in chunks, and returns its name."""
        with self.open():
            groups = iter(lambda: source.read(_GROUP * CHUNK), b"")
            return self._add_list([self._add_list(self._add_chunks(group)) for group in groups])

    def add_clone(self, source: BinaryIO) -> str:
        """Returns its name, or "" if the disk cannot clone."""
        target = self._new_file()
        return self._list_file(target, 0) if disk.clone_to(source.fileno(), str(target)) else ""

    def add_link(self, source: str, may_be_touched: bool = False) -> str:
        """Only for a file that nothing will write to. Returns its name, or "" if it cannot be linked."""
        try:
            os.link(source, target := self._new_file(), follow_symlinks=False)
        except OSError:
            return ""
        return self._list_file(target, 0 if may_be_touched else target.lstat().st_mtime_ns)

    def _new_file(self) -> Path:
        (self.folder / "files").mkdir(0o700, exist_ok=True)
        return self.folder / "files" / os.urandom(8).hex()

    def _list_file(self, path: Path, modified: int) -> str:
        sync(path.parent)
        with self.open() as db:
            row = FILE + path.name, f"files/{path.name}", path.lstat().st_size, modified
            db.execute("INSERT INTO files VALUES (?, ?, ?, ?)", row)
        return row[0]

    def _file(self, name: str) -> str:
        """The path of an intact file, or "". After a crash, a link may have changed with the file in the workspace."""
        with self.open() as db:
            row = db.execute("SELECT path, size, modified FROM files WHERE digest = ?", (name,)).fetchone()
        found = row and disk.lstat(str(self.folder / row[0]))
        is_intact = found and found.size == row[1] and (not row[2] or abs(found.modified - row[2]) < 2 * 10**9)
        return str(self.folder / row[0]) if is_intact else ""

    def has(self, name: str) -> bool:
        return self._is_in_database(name) or bool(self._file(name))

    def pieces(self, name: str) -> Iterator[bytes]:
        with self.open() as db:
            row = db.execute("SELECT data FROM blobs WHERE digest = ?", (name,)).fetchone()
        if not row:
            if not (path := self._file(name)):
                raise HarnessError("A backup has just been dropped. Look at the changes again.")
            yield from pieces_of(Node("file", data=None, source=path))
        elif row[0].startswith(_PARTS):
            for part in row[0].removeprefix(_PARTS).decode().split():
                yield from self.pieces(part)
        else:
            yield zlib.decompress(row[0]) if row[0].startswith(_ZLIB) else zstandard.decompress(row[0])

    def get(self, name: str) -> bytes | None:
        with self.open():
            return b"".join(self.pieces(name)) if self._is_in_database(name) else None

    def held_by(self, holder: bytes) -> set[str]:
        with self.open() as db:
            return {name for (name,) in db.execute("SELECT digest FROM holds WHERE holder = ?", (holder,))}

    def hold(self, holders: Mapping[bytes, Iterable[str]]) -> None:
        """Replaces the blobs that each holder holds. Blobs that nothing holds any more are dropped."""
        with self.open() as db:
            released = set[str]()
            for holder, digests in holders.items():
                had, wanted = self.held_by(holder), set(digests)
                db.executemany("INSERT INTO holds VALUES (?, ?)", ((holder, name) for name in wanted - had))
                db.executemany("DELETE FROM holds WHERE holder = ? AND digest = ?", ((holder, n) for n in had - wanted))
                released |= had - wanted
            self.drop_if_unheld(released)

    def release(self, name: str, holders: Iterable[bytes]) -> None:
        with self.open() as db:
            db.executemany("DELETE FROM holds WHERE holder = ? AND digest = ?", ((holder, name) for holder in holders))
            self.drop_if_unheld([name])

    def drop_if_unheld(self, names: Iterable[str]) -> None:
        with self.open() as db:
            for name in names:
                if not db.execute("SELECT 1 FROM holds WHERE digest = ?", (name,)).fetchone():
                    for table in ("blobs", "files"):
                        db.execute(f"DELETE FROM {table} WHERE digest = ?", (name,))
                    self.hold({_holder(name): ()})

    def drop_unheld(self) -> None:
        """Drops the blobs that were added for work which then failed."""
        with self.open() as db:
            every = "SELECT digest FROM blobs UNION ALL SELECT digest FROM files"
            self.drop_if_unheld([name for (name,) in db.execute(f"{every} EXCEPT SELECT digest FROM holds")])

    def size(self) -> int:
        """Leaves out the clones and links of files as they still are, since those take no room."""
        with self.open() as db:
            pages, free, each = (
                db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("page_count", "freelist_count", "page_size")
            )
            of_entries = "SELECT 1 FROM holds JOIN entries ON id = CAST(holder AS TEXT) WHERE digest = files.digest"
            (files,) = db.execute(f"SELECT total(size) FROM files WHERE EXISTS ({of_entries})").fetchone()
        return int((pages - free) * each + files) + sum(path.stat().st_size for path in self.folder.glob("*.pack"))

    def shrink(self) -> None:
        """Gives the room of dropped blobs back to the disk."""
        with self.open() as db:
            schema.adopt_large_files(db)  # A session of format 2 may still be running.
            listed = {self.folder / path for (path,) in db.execute("SELECT path FROM files")}
            for path in {*self.folder.glob("files/*"), *self.folder.glob("kept/*")} - listed:
                path.unlink()
            if db.execute("PRAGMA freelist_count").fetchone()[0] > 256:
                db.executescript("PRAGMA incremental_vacuum;")


def _holder(name: str) -> bytes:
    """A list holds its parts."""
    return f"#{name}".encode()
