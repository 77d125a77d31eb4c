"""Watches folders on this machine with the operating system's notifications."""

import asyncio
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path

from harness_tui.errors import SandboxError
from harness_tui.policy.paths import inside

POLL_SECONDS = 0.7
_STEP_MS = 65  # A change shows after one or two steps. Each step is also a wake-up while idle.
_BURST_MS = 1000
_TABLE = Path("/proc/mounts")
# Changes made from the other side of these mounts send no events.
_SILENT_MOUNTS = ("nfs", "cifs", "smb", "9p", "virtiofs", "vboxsf", "fuse.", "ceph", "lustre")


def _mounts(table: Path) -> list[tuple[str, str]]:
    """Each mount point, with the type of its file system."""
    with contextlib.suppress(OSError):
        rows = map(str.split, table.read_text(errors="replace").splitlines())
        return [(place.replace("\\040", " "), kind) for _, place, kind, *_ in rows]
    return []


def silent_mount(root: str, table: Path = _TABLE) -> str:
    """The type of the file system at `root` if that type sends no events, or else ""."""
    kind, longest = "", -1
    for place, found in _mounts(table):
        if len(place) >= longest and inside(place, root):
            kind, longest = found, len(place)
    return kind if kind.startswith(_SILENT_MOUNTS) else ""


def sends_all_events(root: str, table: Path = _TABLE) -> bool:
    below = (kind for place, kind in _mounts(table) if inside(root, place))
    return not silent_mount(root, table) and not any(kind.startswith(_SILENT_MOUNTS) for kind in below)


async def notifications(folders: Sequence[str]) -> AsyncIterator[None]:
    """Only the given folders are watched, so the size of the tree costs nothing."""
    # watchfiles' documented lower level. Unlike `awatch`, it tells when the watch is ready, without polling.
    from watchfiles._rust_notify import RustNotify

    while True:
        present = [folder for folder in folders if os.access(folder, os.R_OK) and os.path.isdir(folder)]
        if not present:
            raise FileNotFoundError("the workspace is gone")
        # Told to ignore denied folders, it would ignore the system's limit on watches too.
        watcher, stop = RustNotify(present, False, False, 0, False, False), threading.Event()
        waiting = None
        try:
            yield
            while True:
                waiting = asyncio.ensure_future(asyncio.to_thread(watcher.watch, _BURST_MS, _STEP_MS, 0, stop))
                changes = await asyncio.shield(waiting)
                # A watched folder that was removed or replaced took its watch with it.
                if isinstance(changes, str) or any(path in folders for _, path in changes):
                    break
                yield
        finally:
            stop.set()
            if waiting:
                await asyncio.wait([waiting])
            watcher.close()


async def polling(fingerprint: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """In place of notifications: yields for the first fingerprint, and for each that differs from the last."""
    last = None
    while True:
        now = None
        with contextlib.suppress(SandboxError):
            now = await fingerprint()
        if now is not None and now != last:
            yield
        last = now
        await asyncio.sleep(POLL_SECONDS)
