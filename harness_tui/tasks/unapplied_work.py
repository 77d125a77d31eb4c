"""Finds the work in a sandbox's copy that has yet to be applied, and backs it up before the copy goes."""

import asyncio
import contextlib
import itertools
import os
import posixpath
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harness_tui.changes.backup_writer import back_up_files
from harness_tui.changes.snapshot.baseline_update import MAX_REMOTE_TOTAL
from harness_tui.changes.undo_store import UndoStore
from harness_tui.errors import SandboxError
from harness_tui.files import Change
from harness_tui.fs.snapshot import COVERED, folders_of, unpack
from harness_tui.git.refs import belongs_to_git
from harness_tui.journal.ledger import Ledger
from harness_tui.journal.live import Live
from harness_tui.progress import Meter
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.origin import Copy, StrayFiles
from harness_tui.text import some
from harness_tui.workspace.workspace import Workspace

_UNAPPLIED = "Unapplied work of “{}”"


async def unapplied(workspace: Workspace, ledger: Ledger) -> list[Change]:
    if not isinstance(copy := workspace.sandbox, Copy):
        return []
    return await copy.origin.pending(copy, [*ledger.first, *await asyncio.to_thread(copy.ignored_outside)])


async def holds_work(workspace: Workspace, ledger: Ledger) -> bool:
    if await unapplied(workspace, ledger):
        return True
    return isinstance(copy := workspace.sandbox, Copy) and await asyncio.to_thread(copy.has_other_work)


async def with_bytes(copy: BaseSandbox, live: Live, changes: Sequence[Change], scratch: Path) -> list[Change]:
    """Brings the large files of a copy that is on another machine to `scratch`."""
    found = []
    with live.progress() as meter:
        meter.begin("fetching large files", len(changes))
        for change in changes:
            if (after := change.after) and not (after.has_bytes or after.moved_from or change.conflict):
                scratch.mkdir(0o700, exist_ok=True)
                await copy.download(change.path, target := scratch / os.urandom(8).hex())
                change = change._replace(after=after._replace(source=str(target)))
            found.append(change)
            meter.advance(1)
    return found


async def back_up_work(copy: Copy, undo_store: UndoStore, title: str, touched: Iterable[str], meter: Meter) -> None:
    """Backs up what the copy has and the original lacks. An unreachable copy leaves only its last saved work."""
    meter.begin("looking through the copy")
    try:
        also = {*touched, *await _ignored_files(copy, meter), *await asyncio.to_thread(copy.ignored_work)}
        also.update(await asyncio.to_thread(copy.ignored_outside))
        left_out = await _too_much_to_fetch(copy, also)
        pending = await copy.origin.pending(copy, also - left_out)
    except SandboxError:
        if copy.abilities.local:
            raise
        await back_up_saved_work(copy, undo_store, title, meter)
        return
    work = {change.path: change.after for change in pending if change.after}
    outdated = set(await copy.origin.outdated()) - {change.path for change in pending}
    stats = await copy.exact_stats({*work, *outdated})
    older = await copy.nodes(stats, outdated)
    await back_up_files(undo_store, f"Older versions in the copy of “{title}”", older, stats, meter)
    without = f", without the ignored {some(sorted(left_out))}" if left_out else ""
    await back_up_files(undo_store, _UNAPPLIED.format(title) + without, work, stats, meter)
    for stray_files in await asyncio.to_thread(copy.stray_files):
        await _back_up_strays(stray_files, undo_store.cap, title, meter)


async def _back_up_strays(stray_files: StrayFiles, cap: int, title: str, meter: Meter) -> None:
    stats = await stray_files.source.exact_stats(stray_files.paths)
    nodes = await stray_files.source.nodes(stats, stray_files.paths)
    undo_store = UndoStore(stray_files.source, stray_files.backed_up_in, "", cap)
    with contextlib.closing(undo_store.blobs):
        await back_up_files(undo_store, f"{stray_files.title} by “{title}”", nodes, stats, meter)


async def back_up_saved_work(copy: Copy, undo_store: UndoStore, title: str, meter: Meter) -> None:
    work = {path: node for path, node in copy.saved_work().items() if node}
    await back_up_files(undo_store, _UNAPPLIED.format(title), work, {}, meter)


async def _ignored_files(copy: BaseSandbox, meter: Meter) -> list[str]:
    """Leaves out git's own files, and the folders that a tool can build again."""
    folders = await copy.snapshot(meter.advance)

    def choose() -> Iterator[str]:
        for folder in itertools.filterfalse(belongs_to_git, folders_of(folders, COVERED)):
            for name, row in unpack(folders[folder]).items():
                if not stat.S_ISDIR(row.mode) and copy.ignored(path := posixpath.join(folder, name)):
                    yield path

    return await asyncio.to_thread(list, choose())


async def _too_much_to_fetch(copy: BaseSandbox, paths: set[str]) -> set[str]:
    """Of the ignored files on another machine only the smallest get a backup, since most are build output."""
    if copy.abilities.local:
        return set()
    stats, room = await copy.stats([path for path in paths if copy.ignored(path)]), MAX_REMOTE_TOTAL
    return {path for path in sorted(stats, key=lambda path: stats[path].size) if (room := room - stats[path].size) < 0}
