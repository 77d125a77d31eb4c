"""Keeps files before this program removes or replaces them."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness_tui.background import in_thread
from harness_tui.changes.backups.entries import Backup, BackupFile
from harness_tui.changes.undo_store import UndoStore
from harness_tui.fs.files import Node, Stat, digest, is_unread, version
from harness_tui.paths import sync
from harness_tui.policy.paths import is_cache
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.transactions.transaction import ConflictError


def is_too_large(undo_store: UndoStore, path: str, stat: Stat) -> bool:
    return stat.size > undo_store.cap and not _costs_nothing(undo_store, path, stat)


def _costs_nothing(undo_store: UndoStore, path: str, stat: Stat) -> bool:
    """A second name keeps a file, unless it has others through which it could be written to."""
    source = undo_store.sandbox
    if not source.abilities.local or stat.links > 1:
        return False
    return os.lstat(source.absolute(path)).st_dev == undo_store.blobs.folder.stat().st_dev


async def keep(
    undo_store: UndoStore,
    entry: Backup,
    nodes: Mapping[str, Node],
    stats: Mapping[str, Stat],
    meter: Meter,
    also: Iterable[bytes] = (),
) -> None:
    """The bytes that a node does not hold are read from its path. `also` are contents that last as long."""
    wanted = {path: node for path, node in nodes.items() if node.kind in ("file", "link") and not is_cache(path)}
    meter.begin("keeping the old files", len(wanted))
    versions: dict[str, Version] = await in_thread(lambda: {p: v for p, node in wanted.items() if (v := version(node))})
    large = {}
    for number, path in enumerate(path for path, found in versions.items() if is_unread(found)):
        large[path] = undo_store.backups.place_for(entry, number)
        await _keep_large(undo_store, path, stats[path], large[path])
        meter.advance(1)
    unread = {path for path, node in wanted.items() if node.data is None} - large.keys()
    async for batch in undo_store.sandbox.read_many(sorted(unread)):
        found = await in_thread(_add, undo_store, batch.values(), meter)
        unread -= {path for path, name in zip(batch, found, strict=True) if name == versions[path].digest}
    if unread:
        raise ConflictError(f"{min(unread)}: it has changed since")

    def finish() -> None:
        with undo_store.blobs.open():
            for path, node in wanted.items():
                if node.data is not None:
                    undo_store.blobs.add({versions[path].digest: node.data})
                    meter.advance(1)
            others = _add(undo_store, also, Meter())
            files = []
            for path, found in sorted(versions.items()):
                size = stats[path].size if path in stats else len(wanted[path].data or b"")
                files.append(
                    BackupFile(path, found, size, wanted[path].modified, large[path].name if path in large else "")
                )
            undo_store.backups.add(entry, files, others)

    if wanted:
        await in_thread(finish)


def _add(undo_store: UndoStore, contents: Iterable[bytes], meter: Meter) -> list[str]:
    digests = []
    with undo_store.blobs.open():
        for data in contents:
            digests.append(digest(data))
            undo_store.blobs.add({digests[-1]: data})
            meter.advance(1)
    return digests


async def _keep_large(undo_store: UndoStore, path: str, stat: Stat, target: Path) -> None:
    sandbox = undo_store.sandbox
    if _costs_nothing(undo_store, path, stat):
        with contextlib.suppress(OSError):
            os.link(sandbox.absolute(path), target)
    if not target.exists():
        if sandbox.abilities.local:
            await in_thread(shutil.copyfile, sandbox.absolute(path), target)
        else:
            await sandbox.download(path, target)
        os.utime(target, ns=(stat.modified, stat.modified))
        await in_thread(sync, target)
    await in_thread(sync, target.parent)
