"""Stores a tree's latest snapshot with the files' bytes, for all sessions in a workspace."""

import contextlib
import itertools
import os
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import zstandard

from harness_tui.changes.backups.blobs import BlobStore, blob_name

# A version's digest, or an offset, a length and a checksum in the pack. None is a file that has no backup.
Place = str | tuple[int, int, int] | None
_WORTH_COMPRESSING = 512
_decode = msgspec.msgpack.Decoder(list[Place]).decode


class Folder(NamedTuple):
    rows: bytes
    places: list[Place]  # One for each row.
    size: int  # Of the files that have a place, apart from clones and links.
    uncovered: dict[str, int]  # The sizes of the files that have no backup.


class Baseline:
    """The first backup's small files go into one file, the pack, since a row and a digest for each would be slow."""

    def __init__(self, blobs: BlobStore, root: str) -> None:
        self.rows: dict[str, bytes] = {}
        self.sizes: dict[str, int] = {}
        self.uncovered: dict[str, dict[str, int]] = {}  # By folder, the sizes of the files that have no backup.
        self._blobs = blobs
        self._root = root
        self._pack = ""
        self._generation = 0

    def load(self) -> None:
        """Catches up with what any session has saved."""
        with self._blobs.open() as db:
            stored = db.execute("SELECT pack, generation FROM roots WHERE root = ?", (self._root,)).fetchone()
            pack, generation = stored or ("", 0)
            if pack != self._pack:
                self.rows, self.sizes, self.uncovered, self._generation = {}, {}, {}, 0
            newer = "SELECT path, size, rows FROM folders WHERE root = ? AND generation > ?"
            for path, size, rows in db.execute(newer, (self._root, self._generation)):
                if rows is None:
                    self.rows.pop(os.fsdecode(path), None)
                else:
                    self.rows[os.fsdecode(path)] = rows
                self.sizes[os.fsdecode(path)] = size
                self.uncovered.pop(os.fsdecode(path), None)
            lacking = """SELECT folder, uncovered.path, uncovered.size FROM folders JOIN uncovered
                ON uncovered.root = folders.root AND folder = folders.path WHERE folders.root = ? AND generation > ?"""
            for folder, path, size in db.execute(lacking, (self._root, self._generation)):
                self.uncovered.setdefault(os.fsdecode(folder), {})[os.fsdecode(path)] = size
            self._pack, self._generation = pack, generation

    def places(self, folder: str) -> list[Place]:
        with self._blobs.open() as db:
            key = self._root, os.fsencode(folder)
            return _decode(db.execute("SELECT places FROM folders WHERE root = ? AND path = ?", key).fetchone()[0])

    def start_pack(self) -> None:
        self._pack = f"{os.urandom(6).hex()}.pack"
        (self._blobs.folder / self._pack).touch(0o600)

    def add_to_pack(self, contents: Mapping[str, bytes]) -> dict[str, Place]:
        compress = zstandard.ZstdCompressor(level=1).compress
        stored = [data if len(data) < _WORTH_COMPRESSING else compress(data) for data in contents.values()]
        with (self._blobs.folder / self._pack).open("ab") as file:
            offsets = itertools.accumulate(map(len, stored), initial=file.tell())
            file.write(b"".join(stored))
        places = zip(offsets, map(len, stored), map(zlib.crc32, contents.values()), strict=False)
        return dict(zip(contents, places, strict=True))

    def unpack(self, place: tuple[int, int, int]) -> bytes | None:
        """None if the bytes were lost in a power cut."""
        offset, length, checksum = place
        pack = self._blobs.folder / self._pack
        with contextlib.suppress(FileNotFoundError, zstandard.ZstdError), pack.open("rb", 0) as file:
            if zlib.crc32(data := os.pread(file.fileno(), length, offset)) != checksum:
                data = zstandard.decompress(data)
            return data if zlib.crc32(data) == checksum else None
        return None

    def save(self, changed: Mapping[str, Folder | None]) -> None:
        generation, holders = self._generation + 1, {}
        with self._blobs.open() as db:
            db.execute("INSERT OR REPLACE INTO roots VALUES (?, ?, ?)", (self._root, self._pack, generation))
            for path, folder in changed.items():
                rows, places, size, uncovered = folder or (None, [], 0, {})
                row = self._root, os.fsencode(path), generation, size, rows, folder and msgspec.msgpack.encode(places)
                db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?, ?, ?, ?)", row)
                db.execute("DELETE FROM uncovered WHERE root = ? AND folder = ?", row[:2])
                missing = ((*row[:2], os.fsencode(file), length) for file, length in uncovered.items())
                db.executemany("INSERT INTO uncovered VALUES (?, ?, ?, ?)", missing)
                if (held := [blob_name("", place) for place in places if isinstance(place, str)]) or self._generation:
                    holders[self._holder(path)] = held
            self._blobs.hold(holders)

    def _holder(self, folder: str) -> bytes:
        return os.fsencode(f"{self._root}\0{folder}")

    def forget(self) -> None:
        with self._blobs.open() as db:
            paths = db.execute("SELECT path FROM folders WHERE root = ?", (self._root,)).fetchall()
            self._blobs.hold({self._holder(os.fsdecode(path)): () for (path,) in paths})
            for table in ("folders", "roots", "uncovered"):
                db.execute(f"DELETE FROM {table} WHERE root = ?", (self._root,))


def roots(blobs: BlobStore) -> list[str]:
    with blobs.open() as db:
        return [root for (root,) in db.execute("SELECT root FROM roots")]


def drop_stray_packs(blobs: BlobStore) -> None:
    with blobs.open() as db:
        used = {pack for (pack,) in db.execute("SELECT pack FROM roots")}
    for path in blobs.folder.glob("*.pack"):
        if path.name not in used:
            path.unlink()
