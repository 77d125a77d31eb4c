"""A tree that changes are made in, with all that is stored to take them back."""

import asyncio
import contextlib
import fcntl
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from harness_tui.errors import HarnessError
from harness_tui.places import state_folder, workspace_state
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.files import Node, digest
from harness_tui.store import baseline, catalog
from harness_tui.store.backups import DAY, KEEP_DAYS, Backups
from harness_tui.store.baseline import Baseline
from harness_tui.store.kept import Kept
from harness_tui.workspace.pending import Pending

EMPTY = digest(b"")


class Checkpoints:
    def __init__(self, backend: Backend, workspace: str, root: str, cap: int) -> None:
        """`root` is empty for the workspace itself. For a copy of it, it is the session that the copy belongs to."""
        self.backend = backend
        self.root = root
        self.cap = cap
        self.backups = Backups(workspace_state(workspace))
        self.kept = Kept(self.backups)
        self.baseline = Baseline(self.backups, root)
        self.pending = Pending(self.backups.folder, root)
        self.too_many = False  # It has more files than can be surveyed.

    def node(self, found: Version | None) -> Node | None:
        """Has no data if the file was too large, or if it has been dropped."""
        if found is None:
            return None
        data = b"" if found.digest == EMPTY else self.backups.get(found.digest)
        return Node(found.kind, found.mode, data, found.digest)

    @contextlib.asynccontextmanager
    async def locked(self, meter: Meter) -> AsyncIterator[None]:
        """Held for each survey and transaction, against all others in the same workspace."""
        with _lock_file(self.backups.folder) as file:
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
                if path == self.backups.path and _take(file):
                    _prune(self.backups, self.cap, [self.root] if copy_gone else [])
                elif is_unused and _take(file):
                    with contextlib.closing(Backups(path.parent)) as other:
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


def _prune(backups: Backups, cap: float, forgotten: list[str]) -> None:
    for root in baseline.roots(backups):
        if root in forgotten or (root and not catalog.folder_of(root).exists()):
            Baseline(backups, root).forget()
    baseline.drop_stray_packs(backups)
    kept = Kept(backups)
    kept.drop_strays()
    kept.trim(cap)
