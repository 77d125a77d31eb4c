"""The one writer of backups. Transactions, the write watch and snapshots all hand it the files that they replace."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from harness_tui.background import in_thread
from harness_tui.changes.backups.history import LANDED, BackupFile, HistoryEntry
from harness_tui.changes.undo_store import UndoStore
from harness_tui.errors import HarnessError
from harness_tui.files import UNREAD, Change, Node, Stat, digest, with_backup_name
from harness_tui.fs import disk
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.transactions.transaction import ConflictError
from harness_tui.text import some

_MAX_CHUNKED = 1 << 30


def write(undo_store: UndoStore, entry: HistoryEntry, changes: Sequence[Change], sizes: Mapping[str, int]) -> None:
    """Adds the entry to the history, with a backup of the old side of each change whose path is in `sizes`.

    A node that has neither bytes nor a source is among the blobs already. This blocks.
    """

    def store(node: Node) -> Version:
        data = Path(node.source).read_bytes() if node.data is None and node.source else node.data
        found = Version(node.kind, node.mode, node.digest or digest(data or b""))
        undo_store.blobs.add({} if data is None else {found.digest: data})
        return found

    with undo_store.blobs.open():
        replaced = sorted((path, old) for path, old, _, _ in changes if old and path in sizes)
        files = tuple(BackupFile(path, store(old), sizes[path], old.modified) for path, old in replaced)
        bases = [store(node._replace(source="")).digest for node in _merge_bases(undo_store.sandbox, changes, sizes)]
        if files or entry.changes or entry.git or entry.turn == LANDED:  # A landing's commits may follow.
            undo_store.history.add(replace(entry, files=files), bases)


def _merge_bases(sandbox: BaseSandbox, changes: Sequence[Change], sizes: Mapping[str, int]) -> Iterator[Node]:
    """Undo merges around later edits, and for that it needs the bytes that were written too.

    A new file may be a deleted file of like size, under a new name.
    """
    files = [change for change in changes if not change.is_folder]
    largest = 2 * max((sizes.get(change.path, 0) for change in files if not change.after), default=0)
    for path, old, new, _ in files:
        if not new or new.digest.startswith(UNREAD):
            continue
        if old or (largest and len(new.data or b"") <= largest and not sandbox.ignored(path)):
            yield new


def store_open_file(undo_store: UndoStore, file: BinaryIO) -> str:
    """Backs up a file of any size, and returns the backup's name. This blocks."""
    return undo_store.blobs.add_clone(file) or undo_store.blobs.add_copy(file)


def store_file(undo_store: UndoStore, source: str | Path) -> str:
    with open(source, "rb") as file:
        return store_open_file(undo_store, file)


async def store_large(undo_store: UndoStore, path: str) -> str:
    """Backs up a large file of the sandbox, and returns the backup's name."""
    if source := undo_store.sandbox.path_here(path):
        return await in_thread(store_file, undo_store, source)
    with tempfile.TemporaryDirectory(dir=undo_store.blobs.folder) as scratch:
        await undo_store.sandbox.download(path, fetched := Path(scratch, "file"))
        return await in_thread(store_file, undo_store, fetched)


def is_best_linked(undo_store: UndoStore, size: int, is_deleted: bool) -> bool:
    """A link takes no time, but the versions of a file that stays can share their chunks."""
    return is_deleted or size > min(undo_store.cap // 2, _MAX_CHUNKED, disk.room(undo_store.blobs.folder))


def is_too_large(undo_store: UndoStore, path: str, stat: Stat) -> bool:
    return stat.size > undo_store.cap and not _can_link(undo_store, path, stat)


def _can_link(undo_store: UndoStore, path: str, stat: Stat) -> bool:
    """A hard link backs up a file that is about to go, unless it could still change through another name."""
    source = undo_store.sandbox.path_here(path)
    return bool(source) and stat.links == 1 and os.lstat(source).st_dev == undo_store.blobs.folder.stat().st_dev


async def with_old_bytes(
    undo_store: UndoStore, changes: Sequence[Change], stats: Mapping[str, Stat], meter: Meter
) -> list[Change]:
    """Needs the lock. Stores each old file whose bytes are not held, and returns the changes as `write` takes them."""
    old = {
        c.path: c.before for c in changes if c.before and c.before.kind in ("file", "link") and c.before.data is None
    }
    meter.begin("backing up the old files", len(old))
    to_read = {path for path, node in old.items() if not node.digest.startswith(UNREAD)}
    deleted = {change.path for change in changes if not change.after}
    for path in old.keys() - to_read:
        stat = stats[path]
        can_link = is_best_linked(undo_store, stat.size, path in deleted) and _can_link(undo_store, path, stat)
        name = await in_thread(undo_store.blobs.add_link, undo_store.sandbox.path_here(path)) if can_link else ""
        name = name or await store_large(undo_store, path)
        old[path] = old[path]._replace(digest=with_backup_name(old[path].digest, name))
        meter.advance(1)
    async for batch in undo_store.sandbox.read_many(sorted(to_read)):
        found = await in_thread(undo_store.blobs.add_all, batch)
        to_read -= {path for path, name in found.items() if name == old[path].digest}
        meter.advance(len(batch))
    if to_read:
        raise ConflictError(f"{min(to_read)}: it has changed since")
    return [c._replace(before=old[c.path]._replace(source="")) if c.path in old else c for c in changes]


def old_sizes(changes: Sequence[Change], stats: Mapping[str, Stat]) -> dict[str, int]:
    old = ((change.path, change.before) for change in changes if change.before)
    files = ((path, node) for path, node in old if node.kind in ("file", "link"))
    return {path: stats[path].size if path in stats else len(node.data or b"") for path, node in files}


async def back_up_files(
    undo_store: UndoStore, title: str, nodes: Mapping[str, Node], stats: Mapping[str, Stat], meter: Meter
) -> None:
    """Takes the lock, and backs up files that something other than a transaction is about to remove."""
    if large := [path for path in nodes if path in stats and is_too_large(undo_store, path, stats[path])]:
        raise HarnessError(f"{some(large)} is larger than the setting kept_mb allows")
    if nodes:
        async with undo_store.locked(meter):
            changes = await with_old_bytes(undo_store, [Change(*item, None) for item in nodes.items()], stats, meter)
            entry = HistoryEntry(os.urandom(4).hex(), title)
            await in_thread(write, undo_store, entry, changes, old_sizes(changes, stats))
