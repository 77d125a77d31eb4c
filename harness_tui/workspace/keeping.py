"""Keeps files before this program removes or replaces them."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness_tui.background import in_thread
from harness_tui.places import sync
from harness_tui.policy.paths import is_cache
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.files import Node, Stat, digest, is_unread, version
from harness_tui.sandbox.transaction import ConflictError
from harness_tui.store.kept import Entry, KeptFile
from harness_tui.workspace.checkpoints import Checkpoints


def is_too_large(checkpoints: Checkpoints, path: str, stat: Stat) -> bool:
    return stat.size > checkpoints.cap and not _costs_nothing(checkpoints, path, stat)


def _costs_nothing(checkpoints: Checkpoints, path: str, stat: Stat) -> bool:
    """A second name keeps a file, unless it has others through which it could be written to."""
    source = checkpoints.backend
    if not source.abilities.local or stat.links > 1:
        return False
    return os.lstat(source.absolute(path)).st_dev == checkpoints.backups.folder.stat().st_dev


async def keep(
    checkpoints: Checkpoints,
    entry: Entry,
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
        large[path] = checkpoints.kept.place_for(entry, number)
        await _keep_large(checkpoints, path, stats[path], large[path])
        meter.advance(1)
    unread = {path for path, node in wanted.items() if node.data is None} - large.keys()
    async for batch in checkpoints.backend.read_many(sorted(unread)):
        found = await in_thread(_add, checkpoints, batch.values(), meter)
        unread -= {path for path, name in zip(batch, found, strict=True) if name == versions[path].digest}
    if unread:
        raise ConflictError(f"{min(unread)}: it has changed since")

    def finish() -> None:
        with checkpoints.backups.open():
            for path, node in wanted.items():
                if node.data is not None:
                    checkpoints.backups.add({versions[path].digest: node.data})
                    meter.advance(1)
            others = _add(checkpoints, also, Meter())
            files = []
            for path, found in sorted(versions.items()):
                size = stats[path].size if path in stats else len(wanted[path].data or b"")
                files.append(
                    KeptFile(path, found, size, wanted[path].modified, large[path].name if path in large else "")
                )
            checkpoints.kept.add(entry, files, others)

    if wanted:
        await in_thread(finish)


def _add(checkpoints: Checkpoints, contents: Iterable[bytes], meter: Meter) -> list[str]:
    digests = []
    with checkpoints.backups.open():
        for data in contents:
            digests.append(digest(data))
            checkpoints.backups.add({digests[-1]: data})
            meter.advance(1)
    return digests


async def _keep_large(checkpoints: Checkpoints, path: str, stat: Stat, target: Path) -> None:
    backend = checkpoints.backend
    if _costs_nothing(checkpoints, path, stat):
        with contextlib.suppress(OSError):
            os.link(backend.absolute(path), target)
    if not target.exists():
        if backend.abilities.local:
            await in_thread(shutil.copyfile, backend.absolute(path), target)
        else:
            await backend.download(path, target)
        os.utime(target, ns=(stat.modified, stat.modified))
        await in_thread(sync, target)
    await in_thread(sync, target.parent)
