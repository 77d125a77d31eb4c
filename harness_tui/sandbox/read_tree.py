"""What is at many paths now, by their exact names and never through a link."""

import asyncio
import posixpath
from collections.abc import Iterable, Mapping

from harness_tui.fs.files import (
    MAX_FILE,
    MAX_HELD,
    Change,
    Node,
    Stat,
    digest,
    folded,
    folder_of,
    unread_digest,
    with_folders,
)
from harness_tui.sandbox.base import BaseSandbox


async def stats(sandbox: BaseSandbox, paths: Iterable[str]) -> dict[str, Stat]:
    """Of these paths and the folders above them."""
    wanted = with_folders(paths)
    found, real = await sandbox.stats(wanted), dict[str, Stat]()
    names = {}
    if await sandbox.ignores_case():
        folders = [path for path, stat in found.items() if stat.kind == "folder" and not path.startswith("/")]
        names = {folder: set(listed) for folder, listed in (await sandbox.names(folders)).items()}
    for path in filter(found.__contains__, wanted):
        folder = folder_of(path)
        misspelled = folder in names and posixpath.basename(path) not in names[folder]
        if folder == path or (folder in real and real[folder].kind == "folder" and not misspelled):
            real[path] = found[path]
    return real


async def nodes(
    sandbox: BaseSandbox, found: Mapping[str, Stat], paths: Iterable[str], room: int = MAX_HELD
) -> dict[str, Node]:
    """The smallest files are held, as far as there is room. The others have only their digest."""
    present = {path: found[path] for path in paths if path in found}
    made = {path: _unread(stat) for path, stat in present.items()}
    if sandbox.abilities.local:
        files = (path for path, stat in present.items() if stat.kind == "file")
        made |= {path: made[path]._replace(source=sandbox.absolute(path)) for path in files}
    readable = [path for path, stat in present.items() if stat.kind in ("file", "link") and stat.size <= MAX_FILE]

    def take(batch: dict[str, bytes]) -> None:
        nonlocal room
        for path, data in sorted(batch.items(), key=lambda item: len(item[1])):
            room -= len(data)
            is_held = room >= 0 or made[path].kind == "link"
            made[path] = made[path]._replace(data=data if is_held else None, digest=digest(data))

    async for batch in sandbox.read_many(sorted(readable, key=lambda path: present[path].size)):
        await asyncio.to_thread(take, batch)
    return made


async def nodes_at(sandbox: BaseSandbox, paths: Iterable[str]) -> dict[str, Node]:
    wanted = list(paths)
    return await nodes(sandbox, await stats(sandbox, wanted), wanted)


def _unread(stat: Stat) -> Node:
    if stat.kind in ("folder", "other"):
        return Node(stat.kind, stat.mode)
    return Node(stat.kind, stat.mode, None, unread_digest(stat.modified, stat.size), modified=stat.modified)


async def for_other_names(sandbox: BaseSandbox, change: Change) -> list[Change]:
    """The same edit for each hard link to its file in the workspace. Any elsewhere keeps the old bytes."""
    found = await sandbox.stat(change.path) if change.before and change.after else None
    if not found or found.links == 1 or change.path.startswith("/"):
        return []
    twins = (path for path, stat in (await sandbox.scan()).items() if stat.identity == found.identity)
    return [change._replace(path=path) for path in twins if path != change.path]


async def spelled(sandbox: BaseSandbox, path: str) -> str:
    """A path in the workspace as a disk that ignores case has it."""
    if not await sandbox.ignores_case():
        return path
    found = "."
    for part in path.split("/"):
        names = (await sandbox.names([found])).get(found, [])
        found = posixpath.normpath(f"{found}/{next((name for name in names if folded(name) == folded(part)), part)}")
    return found
