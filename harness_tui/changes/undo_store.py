"""A tree that changes are made in, with all that is stored to take them back."""

import asyncio
import contextlib
import fcntl
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from harness_tui.changes.backups import baseline
from harness_tui.changes.backups.baseline import Baseline
from harness_tui.changes.backups.blobs import DAY, KEEP_DAYS, BlobStore
from harness_tui.changes.backups.entries import Backups
from harness_tui.changes.pending import Pending
from harness_tui.errors import HarnessError
from harness_tui.fs.files import Node, digest
from harness_tui.paths import state_folder, workspace_state
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.store import catalog

EMPTY = digest(b"")


class UndoStore:
    def __init__(self, sandbox: BaseSandbox, workspace: str, root: str, cap: int) -> None:
        """`root` is empty for the workspace itself. For a copy of it, it is the session that the copy belongs to."""
        self.sandbox = sandbox
        self.root = root
        self.cap = cap
        self.blobs = BlobStore(workspace_state(workspace))
        self.backups = Backups(self.blobs)
        self.baseline = Baseline(self.blobs, root)
        self.pending = Pending(self.blobs.folder, root)
        self.too_many = False  # It has more files than can be surveyed.

    def node(self, found: Version | None) -> Node | None:
        """Has no data if the file was too large, or if it has been dropped."""
        if found is None:
            return None
        data = b"" if found.digest == EMPTY else self.blobs.get(found.digest)
        return Node(found.kind, found.mode, data, found.digest)

    @contextlib.asynccontextmanager
    async def locked(self, meter: Meter) -> AsyncIterator[None]:
        """Held for each survey and transaction, against all others in the same workspace."""
        with _lock_file(self.blobs.folder) as file:
            while not _take(file):
                meter.begin("waiting for other work in this folder")
                await asyncio.sleep(0.02)
            meter.begin("")
            yield

    def prune(self, copy_gone: bool) -> None:
        """Also drops all but the latest turn of any workspace that has long been unused. It waits for nobody."""
        for path in state_folder("workspaces").glob("*/checkpoints.db"):
            with contextlib.suppress(OSError, HarnessError), _lock_file(path.parent) as file:
                is_unused = path.stat().st_mtime < time.time() - KEEP_DAYS * DAY
                if path == self.blobs.path and _take(file):
                    _prune(self.blobs, self.cap, [self.root] if copy_gone else [])
                elif is_unused and _take(file):
                    with contextlib.closing(BlobStore(path.parent)) as other:
                        _prune(
                            other, float("inf"), [] if Pending(path.parent, "").commands() else baseline.roots(other)
                        )
                    path.touch()


def _lock_file(folder: Path) -> IO[str]:
    return (folder / "lock").open("a")


def _take(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _prune(blobs: BlobStore, cap: float, forgotten: list[str]) -> None:
    for root in baseline.roots(blobs):
        if root in forgotten or (root and not catalog.folder_of(root).exists()):
            Baseline(blobs, root).forget()
    baseline.drop_stray_packs(blobs)
    kept = Backups(blobs)
    kept.drop_strays()
    kept.trim(cap)
