"""Holds a tree's sandbox together with the backups and records that undo needs."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import BinaryIO

from harness_tui.background import in_thread
from harness_tui.changes import command_record
from harness_tui.changes.backups import baseline, eviction
from harness_tui.changes.backups.baseline import Baseline
from harness_tui.changes.backups.blobs import BlobStore, blob_name
from harness_tui.changes.backups.eviction import Worth
from harness_tui.changes.backups.history import WorkspaceHistory
from harness_tui.changes.backups.schema import BACKUP_DAYS, DAY
from harness_tui.changes.command_record import CommandRecord
from harness_tui.changes.transaction_record import PendingTransactions
from harness_tui.errors import HarnessError
from harness_tui.files import Node, digest, is_unread
from harness_tui.fs import disk
from harness_tui.git.command import GitError, LocalGit
from harness_tui.journal.journal import Journal
from harness_tui.paths import state_folder, workspace_state
from harness_tui.progress import Meter
from harness_tui.protocol.data import Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.store import catalog, locks
from harness_tui.text import size, some

EMPTY = digest(b"")
_WORTH_FREEING = 1 << 20
_RECENT_OBJECTS = "git ls-tree -r HEAD; git log --all -n 2000 --format= --raw --no-abbrev --no-renames"


class UndoStore:
    def __init__(self, sandbox: BaseSandbox, workspace: str, root: str, cap: int) -> None:
        """`root` is empty for the workspace itself. For a copy, `root` is the session that owns the copy."""
        self.sandbox = sandbox
        self.root = root
        self.cap = cap
        self.blobs = BlobStore(workspace_state(workspace))
        self.history = WorkspaceHistory(self.blobs)
        self.baseline = Baseline(self.blobs, root)
        self.transactions = PendingTransactions(self.blobs.folder, root)
        # Files without a backup that are held open while a command runs, by their identity.
        self.held_open: dict[tuple[int, int, int], BinaryIO] = {}

    def commands(self) -> list[CommandRecord]:
        return command_record.read_all(self.blobs.folder, self.root)

    def forget(self, record: CommandRecord) -> None:
        """Removes the record of a command whose changes are in its session's log."""
        if record.header.turn:
            with self.blobs.open() as db:
                db.execute("DELETE FROM observed WHERE command = ?", (record.header.id,))
        record.remove()

    def drop_backup(self, name: str) -> None:
        """If this fails, the backup goes with age."""
        with contextlib.suppress(HarnessError, OSError):
            self.history.drop(name)
            self.blobs.shrink()

    async def make_room(self, journal: Journal) -> None:
        """Needs the lock. Evicts backups while the store is past its cap, or its disk is nearly full."""
        with contextlib.suppress(HarnessError, OSError):
            if lost := await in_thread(self._evict):
                journal.note(
                    f"The backups outgrew the setting kept_mb, so the only old copy of {some(lost, 8)} is gone.",
                    "warning",
                )
            if disk.room(self.blobs.folder) < 0 and (advice := await in_thread(self._how_to_free_room)):
                journal.note_once(advice, "warning", for_model=True)

    def _evict(self) -> list[str]:
        self.history.expire()
        lost, evict = [], partial(eviction.evict, self.history, is_ignored=self.sandbox.ignored, in_git=self._in_git)
        if self.blobs.size() > self.cap:
            lost = evict(self.cap * 9 // 10, Worth.ONLY_COPY)  # So that the next change does not evict again.
        self.blobs.shrink()
        if (room := disk.room(self.blobs.folder)) < 0 and self.blobs.size() > _WORTH_FREEING:
            evict(self.blobs.size() + room, Worth.AGENTS)
            self.blobs.shrink()
        return lost

    def _in_git(self) -> set[str]:
        with contextlib.suppress(GitError):
            if self.sandbox.abilities.local:
                listed = LocalGit(self.sandbox.working_directory).script(_RECENT_OBJECTS, compares_files=False)
                return set(re.findall(r"\b[0-9a-f]{40}\b", os.fsdecode(listed)))
        return set()

    def _how_to_free_room(self) -> str:
        largest = max(self.history.rows(), key=lambda row: row.size, default=None)
        if not largest or largest.size < _WORTH_FREEING:
            return ""
        return (
            f"The disk is nearly full, and the backup of {some(list(largest.paths))} ({size(largest.size)}) is on it. "
            f"`harness-tui kept --drop {largest.id}` deletes that backup for good, and frees its room."
        )

    def build_output(self, versions: Mapping[str, Version]) -> list[str]:
        """The paths of those versions that are ignored, and that only the agent's commands wrote. This blocks."""
        provenance = eviction.Provenance(self.sandbox.ignored)
        for entry in self.history.entries():
            provenance.follow(entry)
        return [path for path, found in versions.items() if provenance.is_build_output(self.root, path, found)]

    def node(self, found: Version | None, path: str = "") -> Node | None:
        """The node has no bytes if it never had a backup, or if that has been dropped."""
        if found is None:
            return None
        if is_unread(found):
            pieces = partial(self.blobs.pieces, name) if self.blobs.has(name := blob_name(path, found.digest)) else None
            return Node(found.kind, found.mode, None, found.digest, pieces=pieces)
        data = b"" if found.digest == EMPTY else self.blobs.get(found.digest)
        node = Node(found.kind, found.mode, data, found.digest)
        return node._replace(why_unread="its backup has been dropped") if data is None else node

    @contextlib.asynccontextmanager
    async def locked(self, meter: Meter) -> AsyncIterator[None]:
        """Held for each snapshot and transaction, against all others in the same workspace."""
        while (lock := locks.acquire(self.blobs.folder / "lock")) is None:
            meter.begin("waiting for this folder's backup")
            await asyncio.sleep(0.02)
        try:
            meter.begin("")
            yield
        finally:
            os.close(lock)

    def prune(self, copy_gone: bool) -> None:
        """Drops what is stray or old, here and in workspaces that have long been unused. Skips any that is locked."""
        for path in state_folder("workspaces").glob("*/checkpoints.db"):
            with contextlib.suppress(OSError, HarnessError), locks.held(path.with_name("lock")) as is_locked:
                if is_locked and path == self.blobs.path:
                    _prune(self.blobs, [self.root] if copy_gone else [])
                elif is_locked and path.stat().st_mtime < time.time() - BACKUP_DAYS * DAY:
                    with contextlib.closing(BlobStore(path.parent)) as other:
                        is_needed = any(one.state == "running" for one in command_record.read_all(path.parent, ""))
                        _prune(other, [] if is_needed else baseline.roots(other))
                    path.touch()


def _prune(blobs: BlobStore, forgotten: list[str]) -> None:
    for root in baseline.roots(blobs):
        if root in forgotten or (root and not catalog.folder_of(root).exists()):
            Baseline(blobs, root).forget()
    baseline.drop_stray_packs(blobs)
    WorkspaceHistory(blobs).expire()
    blobs.drop_unheld()
    blobs.shrink()
