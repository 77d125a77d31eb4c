"""Brings a tree's baseline up to date, and says what has changed since the last time."""

import asyncio
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from harness_tui.background import in_thread
from harness_tui.changes.backups import baseline
from harness_tui.changes.backups.baseline import Folder, Place
from harness_tui.changes.snapshot.comparison import Comparison
from harness_tui.changes.undo_store import EMPTY, UndoStore
from harness_tui.files import MAX_FILE, digest, unread_digest
from harness_tui.fs import disk
from harness_tui.fs.snapshot import SnapshotEntry
from harness_tui.policy.paths import is_cache
from harness_tui.progress import Meter
from harness_tui.protocol.data import FileChange, Version

MAX_TOTAL = 1 << 30
MAX_REMOTE_TOTAL = 200 << 20
_SMALL = 1 << 18  # A file that changes gets a backup up to this size even when the room is taken.


class SeenChange(NamedTuple):
    change: FileChange
    size: int  # Of the file before.
    time: float  # 0 for a removal, which leaves no time behind.


class BaselineUpdate:
    """The workspace's lock must be held from `begin` until `save`."""

    def __init__(self, undo_store: UndoStore, folders: dict[str, bytes], named: Collection[str]) -> None:
        self._undo_store = undo_store
        self._baseline = undo_store.baseline
        self._folders = folders
        self._is_first = not self._baseline.rows
        self.comparison = Comparison(self._baseline.rows, folders, named)
        self._old_places: dict[str, Place] = {}
        for folder, paths in self.comparison.old.paths.items():
            self._old_places.update(zip(paths, self._baseline.places(folder), strict=True))
        self._places: dict[str, Place] = {}

    @classmethod
    async def begin(cls, undo_store: UndoStore, named: Collection[str], meter: Meter) -> "BaselineUpdate | None":
        """None if the tree has too many files."""
        if undo_store.too_many:
            return None
        meter.begin("looking through files")
        await in_thread(undo_store.baseline.load)
        snapshot = await undo_store.sandbox.snapshot({path.rpartition("/")[0] for path in named} - {""}, meter.advance)
        undo_store.too_many = not snapshot.complete
        return await in_thread(cls, undo_store, snapshot.folders, named) if snapshot.complete else None

    async def back_up(self, meter: Meter) -> None:
        wanted = await asyncio.to_thread(self._unread)
        meter.begin("backing up", len(wanted))
        if self._is_first:
            await in_thread(baseline.drop_stray_packs, self._undo_store.blobs)
            self._baseline.start_pack()
        async for batch in self._undo_store.sandbox.read_many(wanted):
            add = self._baseline.add_to_pack if self._is_first else self._undo_store.blobs.add_all
            self._places.update(await in_thread(add, batch))
            meter.advance(len(batch))

    def _unread(self) -> list[str]:
        """Takes over the places that still hold, and returns the files to read. The smallest get the room first."""
        comparison, old, new = self.comparison, self.comparison.old.rows, self.comparison.new.rows
        most = MAX_TOTAL if self._undo_store.sandbox.abilities.local else MAX_REMOTE_TOTAL
        allowed = min(most, self._undo_store.cap // 4)
        room = allowed - sum(size for folder, size in self._baseline.sizes.items() if folder not in comparison.stale)
        wanted = []
        for folder, paths in comparison.new.paths.items():
            covered = not comparison.new.is_ignored(folder) and not is_cache(folder)
            for path in paths:
                row, source = new[path], comparison.moves.get(path, path)
                place = self._old_places.get(source)
                if place and old[source].changed > 0 and (source != path or old[path] == row):
                    self._places[path] = place
                    room -= row.size
                elif (covered or path in comparison.named) and row.size <= MAX_FILE and _has_bytes(row):
                    wanted.append(path)
        if sum(new[path].size for path in wanted) <= room:
            return wanted
        chosen = []
        for path in sorted(wanted, key=lambda path: new[path].size):
            room -= new[path].size
            if room >= 0 or (not self._is_first and new[path].size <= _SMALL and room >= -allowed):
                chosen.append(path)
        return sorted(chosen)

    def changes(self) -> Iterator[SeenChange]:
        """Stores each change's old bytes as a blob, so hold those blobs in the same database block."""
        comparison, sources = self.comparison, set(self.comparison.moves.values())
        for path in comparison.changed:
            old, new = comparison.old.rows.get(path), comparison.new.rows.get(path)
            before = self._version(old, self._old_places.get(path), store=path not in sources)
            after = self._version(new, self._places.get(path), store=False)
            if old and new and not self._old_places.get(path) and (old.mode, old.identity) == (new.mode, new.identity):
                continue  # The file is unchanged, and has just got its first backup.
            if before != after or path in comparison.moves or path in sources:
                change = FileChange(path, before, after, comparison.moves.get(path, ""), old.modified if old else 0)
                # Whatever comes into a folder later gives the folder a later time.
                when = abs(new.changed) / 1e9 if new and not stat.S_ISDIR(new.mode) else 0
                yield SeenChange(change, old.size if old else 0, when)

    def _version(self, row: SnapshotEntry | None, place: Place, store: bool) -> Version | None:
        if row is None or (kind := disk.kind_of(row.mode)) == "other":
            return None
        name = EMPTY if kind == "folder" else unread_digest(row.modified, row.size)
        if isinstance(place, str):
            name = place
        elif place and (data := self._baseline.unpack(place)) is not None:
            name = digest(data)
            self._undo_store.blobs.add({name: data} if store else {})
        return Version(kind, 0 if kind == "link" else stat.S_IMODE(row.mode), name)

    def save(self) -> None:
        changed: dict[str, Folder | None] = dict.fromkeys(self.comparison.stale)
        rows = self.comparison.new.rows
        for folder, paths in self.comparison.new.paths.items():
            places = list(map(self._places.get, paths))
            size = sum(rows[path].size for path in paths if path in self._places)
            changed[folder] = Folder(self._folders[folder], places, size)
        if changed:
            self._baseline.save(changed)


def _has_bytes(row: SnapshotEntry) -> bool:
    return stat.S_ISREG(row.mode) or stat.S_ISLNK(row.mode)
