"""Brings a tree's baseline up to date, and says what has changed since the last time."""

import contextlib
import stat
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from harness_tui.background import in_thread
from harness_tui.changes import backup_writer
from harness_tui.changes.backups import baseline
from harness_tui.changes.backups.baseline import Folder, Place
from harness_tui.changes.backups.blobs import FILE, SMALL
from harness_tui.changes.snapshot.comparison import Comparison
from harness_tui.changes.snapshot.coverage import Uncovered
from harness_tui.changes.undo_store import EMPTY, UndoStore
from harness_tui.files import MAX_FILE, backup_name, digest, unread_digest, with_backup_name
from harness_tui.fs import disk, disk_snapshot
from harness_tui.fs.snapshot import UNLISTED, Snapshot, SnapshotEntry, folders_of
from harness_tui.git import layout
from harness_tui.git.refs import belongs_to_git
from harness_tui.progress import Meter
from harness_tui.protocol.data import FileChange, Version
from harness_tui.sandbox.transactions.conflicts import unit_of

MAX_TOTAL = 1 << 30
MAX_REMOTE_TOTAL = 200 << 20


class SeenChange(NamedTuple):
    change: FileChange
    size: int  # Of the file before.
    time: float  # 0 for a removal, which leaves no time behind.
    written: float  # The time that the file has now.


class BaselineUpdate:
    """The workspace's lock must be held from `begin` until `save`."""

    def __init__(self, undo_store: UndoStore, snapshot: Snapshot, at_risk: Collection[str]) -> None:
        """The files `at_risk` get a backup even beyond the budget."""
        self._undo_store, self._baseline = undo_store, undo_store.baseline
        self._snapshot, self._at_risk = snapshot, set(at_risk)
        self._is_first = not self._baseline.rows
        self._budget = min(MAX_TOTAL if undo_store.sandbox.abilities.local else MAX_REMOTE_TOTAL, undo_store.cap // 2)
        self._on_disk = disk.room(undo_store.blobs.folder)
        room, lacking = min(self._budget - sum(self._baseline.sizes.values()), self._on_disk), self._baseline.uncovered
        with_room = {path.rpartition("/")[0] for path in at_risk} & lacking.keys()
        with_room |= {folder for folder, files in lacking.items() if min(files.values()) <= room}
        self.comparison = Comparison(self._baseline.rows, snapshot, with_room)
        self._old_places: dict[str, Place] = {}
        for folder, paths in self.comparison.old.paths.items():
            self._old_places.update(zip(paths, self._baseline.places(folder), strict=True))
        self._places: dict[str, Place] = {}
        self._not_small: set[str] = set()  # These do not go into the pack.
        self._wanted = self._without_place()
        self._chosen = self._within_budget()

    @classmethod
    async def begin(cls, undo_store: UndoStore, at_risk: Collection[str], meter: Meter) -> "BaselineUpdate":
        meter.begin("looking through files")
        await in_thread(undo_store.baseline.load)
        snapshot = await undo_store.sandbox.snapshot(meter.advance)
        if any(record.state == "running" for record in undo_store.commands()):
            # That command may be another session's, which has added other folders.
            own = tuple(f"{name}/" for name in undo_store.sandbox.added)
            rows = undo_store.baseline.rows.items()
            snapshot |= {path: row for path, row in rows if path.startswith("../") and not f"{path}/".startswith(own)}
        return await in_thread(cls, undo_store, snapshot, at_risk)

    def _without_place(self) -> list[str]:
        """Takes over the places that still hold, and makes those that take no room. Returns the other files."""
        comparison, old, new, wanted = self.comparison, self.comparison.old.rows, self.comparison.new.rows, []
        for folder, paths in comparison.new.paths.items():
            is_covered = not comparison.new.is_rebuildable(folder)
            for path in paths:
                row, source = new[path], comparison.moves.get(path, path)
                place = self._old_places.get(source)
                if place and old[source].changed > 0 and (source != path or old[path] == row):
                    self._places[path] = place
                elif is_covered and (stat.S_ISREG(row.mode) or stat.S_ISLNK(row.mode)):
                    if row.size > SMALL:
                        if name := self._link_or_clone(path, row):
                            self._places[path] = _named(row, name)
                            continue
                        self._not_small.add(path)
                    wanted.append(path)
        return wanted

    def _link_or_clone(self, path: str, row: SnapshotEntry) -> str:
        """Only git's objects are linked, since programs such as `gzip` refuse a file that has a second name."""
        blobs, source = self._undo_store.blobs, self._undo_store.sandbox.path_here(path)
        if source and layout.is_object(path) and (name := blobs.add_link(source, may_be_touched=True)):
            return name
        if source and row.size > MAX_FILE:
            with contextlib.suppress(OSError), open(source, "rb") as file:
                return blobs.add_clone(file)
        return ""

    def _room_taken(self, paths: Iterable[str]) -> int:
        rows, places = self.comparison.new.rows, self._places
        return sum(rows[path].size for path in paths if path in places and not _is_link_or_clone(places[path]))

    def _within_budget(self) -> list[str]:
        """The smallest files get the room first."""
        rows, stale = self.comparison.new.rows, self.comparison.stale
        used = sum(size for folder, size in self._baseline.sizes.items() if folder not in stale)
        room, on_disk = self._budget - used - self._room_taken(self._places), self._on_disk
        if sum(rows[path].size for path in self._wanted) <= min(room, on_disk):
            return self._wanted
        chosen, changed = [], set(self.comparison.changed)
        for path in sorted(self._wanted, key=lambda path: (path not in self._at_risk, rows[path].size)):
            size = rows[path].size
            if path in self._at_risk:
                fits = size <= self._undo_store.cap
            elif fits := size <= room or (size <= MAX_FILE and size <= room + self._overdraft(path, path in changed)):
                room -= size
            if fits and size <= on_disk:
                chosen.append(path)
                on_disk -= size
        return sorted(chosen)

    def _overdraft(self, path: str, has_changed: bool) -> int:
        """Data and build output may fill the budget, and must not crowd out the files that are being worked on."""
        is_gits = belongs_to_git(path) and not layout.is_object(path)
        if is_gits or not self._undo_store.sandbox.ignored(path):
            return self._budget // 2
        return self._budget // 4 if has_changed else 0

    def uncovered(self) -> Uncovered:
        """What will have no backup. It is known before the backup is made."""
        known = (files for folder, files in self._baseline.uncovered.items() if folder not in self.comparison.stale)
        lacking = set(self._wanted).difference(self._chosen) if self._chosen is not self._wanted else ()
        sizes = {path: self.comparison.new.rows[path].size for path in lacking}
        sizes |= {path: size for files in known for path, size in files.items()}
        return Uncovered(sizes, folders_of(self._snapshot, UNLISTED), min(self._undo_store.cap, self._on_disk))

    async def back_up(self, meter: Meter) -> None:
        undo_store, rows = self._undo_store, self.comparison.new.rows
        meter.begin("backing up", len(self._chosen))
        if self._is_first:
            await in_thread(baseline.drop_stray_packs, undo_store.blobs)
            self._baseline.start_pack()
        not_small = self._not_small.intersection(self._chosen)
        large = {path for path in not_small if rows[path].size > MAX_FILE}
        add_small = self._baseline.add_to_pack if self._is_first else undo_store.blobs.add_all
        small = {path: rows[path].size for path in self._chosen if path not in self._not_small}
        if self._is_first and undo_store.sandbox.abilities.local:
            batches = disk_snapshot.read_small(undo_store.sandbox.working_directory, small)
            while (batch := await in_thread(next, batches, None)) is not None:
                self._places.update(await in_thread(add_small, batch))
                meter.advance(len(batch))
        for paths, add in (
            (self._still_without_place(small), add_small),
            (not_small - large, undo_store.blobs.add_all),
        ):
            async for batch in undo_store.sandbox.read_many(sorted(paths)):
                self._places.update(await in_thread(add, batch))
                meter.advance(len(batch))
        for path in large:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                self._places[path] = _named(rows[path], await backup_writer.store_large(undo_store, path))
            meter.advance(1)

    def _still_without_place(self, paths: Iterable[str]) -> set[str]:
        return {path for path in paths if path not in self._places}

    def changes(self) -> Iterator[SeenChange]:
        """Stores each change's old bytes as a blob."""
        comparison, sources = self.comparison, set(self.comparison.moves.values())
        for path in comparison.changed:
            old, new = comparison.old.rows.get(path), comparison.new.rows.get(path)
            place = self._old_places.get(path)
            if old and new and not place and old.identity == new.identity:
                place = self._places.get(path)  # The bytes are the same, and may just have got their first backup.
            elif old and not place and path not in sources:
                place = self._from_open_file(old)
            before = self._version(old, place, store=path not in sources)
            after = self._version(new, self._places.get(path), store=False)
            if before != after or path in comparison.moves or path in sources:
                change = FileChange(path, before, after, comparison.moves.get(path, ""), old.modified if old else 0)
                # Whatever comes into a folder later gives the folder a later time.
                times = (abs(new.changed) / 1e9, new.modified / 1e9) if new and not stat.S_ISDIR(new.mode) else (0, 0)
                yield SeenChange(change, old.size if old else 0, *times)

    def unchanged_database(self, log: str) -> SeenChange | None:
        """A database that has changed only in its log can be restored only together with that log."""
        row, place = self.comparison.old.rows.get(path := unit_of(log)), self._old_places.get(path)
        if not row or not place:
            return None
        return SeenChange(FileChange(path, self._version(row, place, True), None, "", row.modified), row.size, 0, 0)

    def _from_open_file(self, old: SnapshotEntry) -> Place:
        """A file that was deleted or replaced can still be read, if it was held open."""
        file = self._undo_store.held_open.pop(old.identity, None)
        with file or contextlib.nullcontext():
            if file and disk.identity(file) == old.identity and old.size <= disk.room(self._undo_store.blobs.folder):
                return _named(old, backup_writer.store_open_file(self._undo_store, file))
        return None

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
        stale, rows, wanted = self.comparison.stale, self.comparison.new.rows, self._still_without_place(self._wanted)
        changed = {
            folder: Folder(self._snapshot[folder], [], 0, {}) if folder in self._snapshot else None for folder in stale
        }
        for folder, paths in self.comparison.new.paths.items():
            uncovered = {path: rows[path].size for path in wanted.intersection(paths)} if wanted else {}
            places, size = list(map(self._places.get, paths)), self._room_taken(paths)
            changed[folder] = Folder(self._snapshot[folder], places, size, uncovered)
        if changed:
            self._baseline.save(changed)


def _is_link_or_clone(place: Place) -> bool:
    return isinstance(place, str) and backup_name(place).startswith(FILE)


def _named(row: SnapshotEntry, backup: str) -> str:
    return with_backup_name(unread_digest(row.modified, row.size), backup)
