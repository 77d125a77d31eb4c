"""Holds a tree's sandbox together with the backups and records that undo needs."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator

from harness_tui.background import in_thread
from harness_tui.changes import command_record
from harness_tui.changes.backups import baseline
from harness_tui.changes.backups.baseline import Baseline
from harness_tui.changes.backups.blobs import BACKUP_DAYS, DAY, BlobStore
from harness_tui.changes.backups.entries import Backups
from harness_tui.changes.command_record import CommandRecord
from harness_tui.changes.transaction_record import PendingTransactions
from harness_tui.errors import HarnessError
from harness_tui.files import Node, digest, is_unread
from harness_tui.paths import state_folder, workspace_state
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.store import catalog, locks

EMPTY = digest(b"")


class UndoStore:
    def __init__(self, sandbox: BaseSandbox, workspace: str, root: str, cap: int) -> None:
        """`root` is empty for the workspace itself. For a copy, `root` is the session that owns the copy."""
        self.sandbox = sandbox
        self.root = root
        self.cap = cap
        self.blobs = BlobStore(workspace_state(workspace))
        self.backups = Backups(self.blobs)
        self.baseline = Baseline(self.blobs, root)
        self.transactions = PendingTransactions(self.blobs.folder, root)
        self.too_many = False  # The tree has more files than a snapshot can hold.

    def commands(self) -> list[CommandRecord]:
        return command_record.read_all(self.blobs.folder, self.root)

    def forget(self, record: CommandRecord) -> None:
        """Removes the record of a command whose changes are in its session's log."""
        if record.header.turn:
            with self.blobs.open() as db:
                db.execute("DELETE FROM observed WHERE command = ?", (record.header.id,))
        record.remove()

    def drop_backup(self, name: str) -> None:
        """If this fails, the backup goes with age. The same holds for `trim`."""
        with contextlib.suppress(HarnessError, OSError):
            self.backups.drop(name)

    async def trim(self) -> None:
        with contextlib.suppress(HarnessError, OSError):
            await in_thread(self.backups.trim, self.cap)

    def node(self, found: Version | None) -> Node | None:
        """The node has no data if the file was too large, or if its backup has been dropped."""
        if found is None:
            return None
        data = b"" if found.digest == EMPTY else self.blobs.get(found.digest)
        node = Node(found.kind, found.mode, data, found.digest)
        is_dropped = data is None and not is_unread(found)
        return node._replace(why_unread="its backup has been dropped") if is_dropped else node

    @contextlib.asynccontextmanager
    async def locked(self, meter: Meter) -> AsyncIterator[None]:
        """Held for each snapshot and transaction, against all others in the same workspace."""
        while (lock := locks.acquire(self.blobs.folder / "lock")) is None:
            meter.begin("waiting for other work in this folder")
            await asyncio.sleep(0.02)
        try:
            meter.begin("")
            yield
        finally:
            os.close(lock)

    def prune(self, copy_gone: bool) -> None:
        """Trims the backups here, and in workspaces that have long been unused. Skips any that is locked."""
        for path in state_folder("workspaces").glob("*/checkpoints.db"):
            with contextlib.suppress(OSError, HarnessError), locks.held(path.with_name("lock")) as is_locked:
                if is_locked and path == self.blobs.path:
                    _prune(self.blobs, self.cap, [self.root] if copy_gone else [])
                elif is_locked and path.stat().st_mtime < time.time() - BACKUP_DAYS * DAY:
                    with contextlib.closing(BlobStore(path.parent)) as other:
                        is_needed = any(one.state == "running" for one in command_record.read_all(path.parent, ""))
                        _prune(other, float("inf"), [] if is_needed else baseline.roots(other))
                    path.touch()


def _prune(blobs: BlobStore, cap: float, forgotten: list[str]) -> None:
    for root in baseline.roots(blobs):
        if root in forgotten or (root and not catalog.folder_of(root).exists()):
            Baseline(blobs, root).forget()
    baseline.drop_stray_packs(blobs)
    backups = Backups(blobs)
    backups.drop_strays()
    backups.trim(cap)
