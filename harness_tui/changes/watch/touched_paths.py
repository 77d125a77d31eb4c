"""Compares what a watched command touched with what is there now, and stores the old files for undo."""

import contextlib
import filecmp
import os
import re
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from harness_tui.background import in_thread
from harness_tui.changes import backup_writer
from harness_tui.changes.backups.history import HistoryEntry
from harness_tui.changes.command_record import SLACK_SECONDS, CommandRecord
from harness_tui.changes.git.record import Undoable, sort_out
from harness_tui.changes.undo_store import EMPTY, UndoStore
from harness_tui.changes.watch import closed_files
from harness_tui.changes.watch.write_log import Before, WriteLog
from harness_tui.errors import HarnessError
from harness_tui.files import (
    MAX_FILE,
    UNREAD,
    Change,
    Node,
    Stat,
    digest,
    folded,
    is_unread,
    node_of,
    unread_digest,
    version,
    with_backup_name,
    with_folders,
)
from harness_tui.fs import disk
from harness_tui.fs.disk import has_writer
from harness_tui.git import refs
from harness_tui.policy.paths import inside
from harness_tui.progress import Meter
from harness_tui.project.build_folders import BuildFolders
from harness_tui.protocol import events
from harness_tui.protocol.data import MAX_TITLE, Doubt, FileChange, Version
from harness_tui.sandbox.transactions.conflicts import SQLITE, unit_of

_OBJECT = re.compile(r"/objects/([0-9a-f]{2}/[0-9a-f]{38,}|pack/[^/]*\.(pack|idx))$")
_ONLY_UNDER_LOCK = re.compile(r"/(HEAD|index|packed-refs|refs/(heads|tags)/.*)$")


class WatchedChanges(NamedTuple):
    """The changes of one turn."""

    event: events.Changed
    for_rollback: events.Changed  # Unlike undo, a rollback removes a new repository.
    damages_git: bool

    @property
    def is_empty(self) -> bool:
        return not (self.event.files or self.event.git or self.event.built or self.event.stays)


async def compare(
    undo_store: UndoStore, log: WriteLog, built: BuildFolders, paths: Collection[str], meter: Meter
) -> list[WatchedChanges]:
    """Needs the lock."""
    turns: dict[int, list[str]] = {}
    for path in sorted(paths):
        turns.setdefault(log.seen.get(log.carried.get(path, path), log.seen[path]).turn, []).append(path)
    found = []
    for turn, group in sorted(turns.items()) or [(0, [])]:
        meter.begin("backing up the old files", len(group))
        stats = await undo_store.sandbox.exact_stats(group)
        comparison = await in_thread(_Comparison, undo_store, log, built, group, stats)
        now = await undo_store.sandbox.nodes(stats, comparison.to_read)
        changes = await in_thread(comparison.changes, now, meter)
        locked = {path: log.refs[path] for path in group if path in log.refs}
        undoable = await sort_out(undo_store.sandbox, changes, comparison.load, locked)
        found.append(await in_thread(comparison.record, turn, changes, undoable))
    return found


def drop_git_locks(log: WriteLog, root: str) -> None:
    """A git that was killed leaves its lock, and every later git command would fail on that lock."""
    for path in log.locks:
        with contextlib.suppress(OSError):
            lock = os.path.join(root, f"{path}.lock")
            if log.record.until is None or os.lstat(lock).st_mtime <= log.record.until + SLACK_SECONDS:
                os.unlink(lock)


async def after_crash(undo_store: UndoStore, record: CommandRecord, meter: Meter) -> list[events.Changed]:
    """Needs the lock. The changes of a command that was cut short."""
    drop_git_locks(log := await in_thread(WriteLog, record), undo_store.sandbox.working_directory)
    await undo_store.sandbox.listing()  # Loads the ignore rules.
    found = await compare(undo_store, log, BuildFolders(undo_store.sandbox), list(log.seen), meter)
    return [one.event for one in found if not one.is_empty]


class _Comparison:
    def __init__(
        self, undo_store: UndoStore, log: WriteLog, built: BuildFolders, paths: list[str], stats: dict[str, Stat]
    ) -> None:
        self._undo_store = undo_store
        self._log = log
        self._paths = paths
        self._stats = stats
        self._saved = {path for path in paths if log.seen[path].is_file and log.old_file(log.seen[path]).exists()}
        group = set(paths)
        self._arrived = {
            path: origin
            for path in paths
            if (origin := log.carried.get(path)) and origin in group and not self._is_at(origin, origin)
            if self._is_at(path, origin) or (path in stats and folded(path) == folded(origin))
        }
        wanted = {*self._arrived.values(), *with_folders(self._arrived)}
        built.look_again(log.is_new)
        self._built = set(log.built)

        def matters(path: str) -> bool:
            before, now = log.seen[path], stats.get(path)
            if before.mode or path in wanted:
                return True
            # A new object harms nothing, and a later commit may come to need it.
            is_object = refs.belongs_to_git(path) and "/objects/" in path
            if now and (top := built.around(path, now.kind == "folder")):
                self._built.add(top)
                return False
            return bool(now) and not is_object

        self._wanted = list(filter(matters, paths))
        self._changed_since = {p for p in self._wanted if closed_files.is_changed_since(log, p, stats.get(p))}
        self._as_left = {path: node for path in self._changed_since if (node := closed_files.as_left(log, path))}
        self._now: dict[str, Node] = {}
        self.to_read = [path for path in self._wanted if path in stats]

    def _is_at(self, path: str, origin: str) -> bool:
        before, now = self._log.seen[origin], self._stats.get(path)
        return bool(now and now.kind == "file" and before.is_file and now.inode == before.inode)

    def changes(self, now: dict[str, Node], meter: Meter) -> list[FileChange]:
        self._now = now | self._as_left
        after = {path: version(node) for path, node in self._now.items() if node.kind != "other"}
        with self._undo_store.blobs.open():
            return list(self._changes(after, meter))

    def load(self, change: FileChange, side: Version) -> bytes | None:
        if side is change.after:
            return self._now[change.path].data
        return self._log.old_file(self._log.seen[change.path]).read_bytes() if change.path in self._saved else None

    def record(self, turn: int, changes: list[FileChange], undoable: Undoable) -> WatchedChanges:
        log, header, undo_store = self._log, self._log.record.header, self._undo_store
        name = digest(f"{header.id} {log.batches} {turn}".encode())[:8]  # An earlier try may have got this far.
        files, git = tuple(undoable.files), tuple(undoable.git)
        of_turn = f"{header.session}:{turn}"
        self._back_up(HistoryEntry(name, header.title, "command", of_turn, undo_store.root, changes=files, git=git))
        event = events.Changed(
            files,
            backup_id=name,
            happened=log.record.until or 0.0,
            git=git,
            built=tuple(sorted(self._built)),
            turn=turn,
            by_job=log.is_job,
            call=header.title[:MAX_TITLE],
            stays=undoable.stays,
        )
        new = undoable.new_repositories
        of_new = [change for change in changes if any(inside(folder, change.path) for folder in new)]
        of_others = tuple(change for change in git if change.folder not in map(undo_store.sandbox.absolute, new))
        for_rollback = replace(event, files=(*files, *of_new), git=of_others, stays=())
        losses = {change.path for change in changes if refs.belongs_to_git(change.path) and self._is_loss(change)}
        return WatchedChanges(event, for_rollback, bool(losses - {change.moved_from for change in changes}))

    def _is_loss(self, change: FileChange) -> bool:
        """Whether git itself would not have made this change, short of collecting garbage."""
        if not change.before or change.before.kind != "file" or change.path in self._log.refs:
            return False
        is_log = "/logs/" in change.path.rpartition(".git")[2]
        return bool(_OBJECT.search(change.path) or (_ONLY_UNDER_LOCK.search(change.path) and not is_log))

    def _changes(self, after: dict[str, Version | None], meter: Meter) -> Iterator[FileChange]:
        seen, moves, before = self._log.seen, dict[str, str](), dict[str, Version | None]()
        departed = {origin: path for path, origin in self._arrived.items()}
        for path in self._wanted:
            meter.advance(1)
            before[path] = self._before(path, after.get(departed.get(path, path)), path in departed)
        for origin, path in departed.items():
            old, new = before[origin], after.get(path)
            if old and new and old.digest == new.digest:
                moves[path] = origin
        ends, shared = {*moves, *moves.values()}, self._shared_units()
        for path in self._wanted:
            is_written = path in self._saved or path in self._log.without_backup or path in departed
            is_ours = is_written or not seen[path].is_file
            # A file that the command neither wrote nor removed can have been changed by it only in its mode.
            differs = before[path] != after.get(path) or self._only_bytes_differ(path, before[path])
            if path in ends or (differs and (is_ours or self._is_at(path, path))):
                old, doubt = self._with_backup(path, before[path]), self._doubt(path, shared)
                yield FileChange(path, old, after.get(path), moves.get(path, ""), seen[path].modified, doubt)

    def _only_bytes_differ(self, path: str, before: Version | None) -> bool:
        """A large file's version is its size and time, which a program may put back."""
        if not (before and is_unread(before) and path in self._saved):
            return False
        filecmp.clear_cache()
        with contextlib.suppress(OSError):
            old = self._log.old_file(self._log.seen[path])
            return not filecmp.cmp(old, self._undo_store.sandbox.absolute(path), shallow=False)
        return False

    def _with_backup(self, path: str, before: Version | None) -> Version | None:
        """Stores a large file at once, since its version names its backup."""
        if not (before and is_unread(before) and path in self._saved):
            return before
        old = self._log.old_file(found := self._log.seen[path])
        is_linked = backup_writer.is_best_linked(self._undo_store, found.size, path not in self._stats)
        name = self._undo_store.blobs.add_link(str(old)) if is_linked else ""
        name = name or backup_writer.store_file(self._undo_store, old)
        return replace(before, digest=with_backup_name(before.digest, name))

    def _before(self, path: str, now: Version | None, has_moved: bool) -> Version | None:
        found: Before = self._log.seen[path]
        kind, mode = disk.kind_of(found.mode), stat.S_IMODE(found.mode)
        if not found.mode or kind == "other":
            return None
        if kind == "folder":
            return Version(kind, mode, EMPTY)
        if kind == "link":
            return Version(kind, 0, digest(os.fsencode(found.target)))
        if path in self._saved and found.size <= MAX_FILE:
            with contextlib.suppress(PermissionError):
                return Version(kind, mode, digest(self._log.old_file(found).read_bytes()))
        is_untouched = path not in self._saved and path not in self._log.without_backup
        if is_untouched and now and (has_moved or self._is_at(path, path)):
            return Version(kind, mode, now.digest)
        return Version(kind, mode, unread_digest(found.modified, found.size))

    def _shared_units(self) -> set[str]:
        absolute = self._undo_store.sandbox.absolute
        still_open = (path for path in self._saved if self._is_at(path, path) and has_writer(absolute(path)))
        return {unit_of(path) for path in (*self._log.shared, *still_open)}

    def _doubt(self, path: str, shared: set[str]) -> Doubt:
        now, until = self._stats.get(path), self._log.record.until
        # A file that is gone can come back without harm, unless the rest of its database is still there.
        if unit_of(path) in shared and (now or unit_of(path) in self._stats):
            return "open"
        if path in self._log.mixed or self._is_servers_database(path):
            return "shared"
        if path in self._log.left:
            return "shared" if now and path in self._changed_since and path not in self._as_left else ""
        if until is not None and now and now.kind != "folder" and now.changed / 1e9 > until + SLACK_SECONDS:
            return "shared"
        return ""

    def _is_servers_database(self, path: str) -> bool:
        """A job's SQLite database is likely to hold data that the person entered through that job."""
        if self._log.is_job:
            with contextlib.suppress(OSError, HarnessError):
                return disk.read(self._undo_store.sandbox.absolute(unit_of(path)), len(SQLITE))[0] == SQLITE
        return False

    def _back_up(self, entry: HistoryEntry) -> None:
        sides, sizes = [], {}
        # A database that has changed only in its log can be restored only together with that log.
        unchanged = {unit_of(change.path) for change in entry.changes} - {change.path for change in entry.changes}
        databases = (
            (path, self._with_backup(path, self._before(path, None, False))) for path in unchanged & self._saved
        )
        for change in (*entry.changes, *(FileChange(path, old, None) for path, old in databases)):
            old, found = node_of(change.before), self._log.seen[change.path]
            if old and (old.kind == "link" or change.path in self._saved):
                sizes[change.path] = found.size
                source = "" if old.digest.startswith(UNREAD) else str(self._log.old_file(found))
                target = os.fsencode(found.target) if old.kind == "link" else None
                old = old._replace(data=target, source=source, modified=found.modified)
            sides.append(Change(change.path, old, self._now[change.path] if change.after else None))
        backup_writer.write(self._undo_store, entry, sides, sizes)
