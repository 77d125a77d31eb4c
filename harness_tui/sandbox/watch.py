"""Watches folders on this machine with the operating system's notifications."""

import contextlib
import os
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from harness_tui.policy.paths import inside

# Changes made from the other side of these mounts send no events.
_SILENT_MOUNTS = ("nfs", "cifs", "smb", "9p", "virtiofs", "vboxsf", "fuse.", "ceph", "lustre")


def silent_mount(root: str) -> str:
    """The type of the file system at `root`, if it is one that cannot be watched."""
    kind, longest = "", -1
    with contextlib.suppress(OSError):
        for line in Path("/proc/mounts").read_text(errors="replace").splitlines():
            _, place, found = line.split()[:3]
            if len(place) >= longest and inside(place.replace("\\040", " "), root):
                kind, longest = found, len(place)
    return kind if kind.startswith(_SILENT_MOUNTS) else ""


async def notifications(folders: Sequence[str]) -> AsyncIterator[None]:
    """Only the given folders are watched, so the size of the tree costs nothing."""
    from watchfiles import awatch

    while True:
        present = [folder for folder in folders if os.access(folder, os.R_OK) and os.path.isdir(folder)]
        if not present:
            raise FileNotFoundError("the workspace is gone")
        first = True
        stream = awatch(
            *present,
            watch_filter=None,
            recursive=False,
            step=35,
            debounce=1000,
            rust_timeout=300,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        async with contextlib.aclosing(stream):
            async for changes in stream:
                # The first quiet spell shows that the watch stands, and covers what happened before it did.
                if changes or first:
                    yield
                first = False
                if any(path in folders for _, path in changes):
                    break  # A watched folder was removed or replaced, and its watch went with it.
