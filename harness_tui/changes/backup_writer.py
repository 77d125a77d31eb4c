"""The one writer of backups. Transactions, the write watch and snapshots all hand it the files that they replace."""

import contextlib
import os
import shutil
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

from harness_tui.background import in_thread
from harness_tui.changes.backups.entries import Backup, BackupFile
from harness_tui.changes.undo_store import UndoStore
from harness_tui.errors import HarnessError
from harness_tui.files import UNREAD, Change, Node, Stat, digest
from harness_tui.git.refs import belongs_to_git
from harness_tui.paths import sync
from harness_tui.policy.paths import is_cache
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.transactions.transaction import ConflictError
from harness_tui.text import some


def write(
    undo_store: UndoStore,
    backup: Backup,
    changes: Sequence[Change],
    sizes: Mapping[str, int],
    unlisted: Container[str] = (),
) -> None:
    """Backs up the old side of each change whose path is in `sizes`. `unlisted` paths serve only a rollback.

    A node without bytes is among the blobs already. A large node's `source` is from `Backups.place_for`. This blocks.
    """
    files, others = list[BackupFile](), list[str]()

    def store(node: Node) -> Version:
        data = Path(node.source).read_bytes() if node.data is None and node.source else node.data
        found = Version(node.kind, node.mode, node.digest or digest(data or b""))
        undo_store.blobs.add({} if data is None else {found.digest: data})
        return found

    with undo_store.blobs.open():
        for path, old, _, _ in sorted(changes, key=lambda change: change.path):
            if not old or path not in sizes:
                continue
            if old.digest.startswith(UNREAD):
                large = os.path.basename(old.source)
                files.append(BackupFile(path, store(old._replace(source="")), sizes[path], old.modified, large))
            elif path in unlisted:
                others.append(store(old).digest)
            else:
                files.append(BackupFile(path, store(old), sizes[path], old.modified))
        others += (store(node._replace(source="")).digest for node in _merge_bases(undo_store.sandbox, changes, sizes))
        if files or others:
            undo_store.backups.add(backup, files, others)


def _merge_bases(sandbox: BaseSandbox, changes: Sequence[Change], sizes: Mapping[str, int]) -> Iterator[Node]:
    """Undo merges around later edits, and for that it needs the bytes that were written too.

    A new file may be a deleted file of like size, under a new name.
    """
    files = [c for c in changes if not (c.is_folder or belongs_to_git(c.path) or is_cache(c.path))]
    largest = 2 * max((sizes.get(change.path, 0) for change in files if not change.after), default=0)
    for path, old, new, _ in files:
        if new and (old or (largest and len(new.data or b"") <= largest and not sandbox.ignored(path))):
            yield new


def is_too_large(undo_store: UndoStore, path: str, stat: Stat) -> bool:
    return stat.size > undo_store.cap and not _can_link(undo_store, path, stat)


def _can_link(undo_store: UndoStore, path: str, stat: Stat) -> bool:
    """A hard link backs a file up at no cost, unless the file has other links through which it could change."""
    source = undo_store.sandbox.path_here(path)
    return bool(source) and stat.links == 1 and os.lstat(source).st_dev == undo_store.blobs.folder.stat().st_dev


async def back_up(
    undo_store: UndoStore, backup: Backup, changes: Sequence[Change], stats: Mapping[str, Stat], meter: Meter
) -> None:
    """Needs the lock. Backs up what the changes will replace, reading any missing bytes from the sandbox."""
    old = {c.path: c.before for c in changes if c.before and c.before.kind in ("file", "link") and not is_cache(c.path)}
    meter.begin("backing up the old files", len(old))
    unread = {path for path, node in old.items() if node.data is None}
    sources = dict.fromkeys(unread, "")
    for path in [path for path in unread if old[path].digest.startswith(UNREAD)]:
        sources[path] = str(target := undo_store.backups.place_for(backup))
        await _copy_large(undo_store, path, stats[path], target)
        unread.remove(path)
        meter.advance(1)
    async for batch in undo_store.sandbox.read_many(sorted(unread)):
        found = await in_thread(undo_store.blobs.add_all, batch)
        unread -= {path for path, name in found.items() if name == old[path].digest}
        meter.advance(len(batch))
    if unread:
        raise ConflictError(f"{min(unread)}: it has changed since")
    sizes = {path: stats[path].size if path in stats else len(node.data or b"") for path, node in old.items()}
    old |= {path: old[path]._replace(source=source) for path, source in sources.items()}
    ready = [change._replace(before=old.get(change.path, change.before)) for change in changes]
    await in_thread(write, undo_store, backup, ready, sizes)


async def back_up_files(
    undo_store: UndoStore, title: str, nodes: Mapping[str, Node], stats: Mapping[str, Stat], meter: Meter
) -> None:
    """Takes the lock, and backs up files that something other than a transaction is about to remove."""
    if large := [path for path in nodes if path in stats and is_too_large(undo_store, path, stats[path])]:
        raise HarnessError(f"{some(large)} is larger than kept_mb")
    if nodes:
        async with undo_store.locked(meter):
            changes = [Change(path, node, None) for path, node in nodes.items()]
            await back_up(undo_store, Backup(os.urandom(4).hex(), title), changes, stats, meter)


async def _copy_large(undo_store: UndoStore, path: str, stat: Stat, target: Path) -> None:
    source = undo_store.sandbox.path_here(path)
    if _can_link(undo_store, path, stat):
        with contextlib.suppress(OSError):
            os.link(source, target)
    if not target.exists():
        await (in_thread(shutil.copyfile, source, target) if source else undo_store.sandbox.download(path, target))
        os.utime(target, ns=(stat.modified, stat.modified))
        await in_thread(sync, target)
    await in_thread(sync, target.parent)
