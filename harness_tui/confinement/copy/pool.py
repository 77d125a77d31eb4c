"""Holds a session's warm copies between commands, and lends each to one trial run at a time."""

import asyncio
import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from harness_tui.confinement.copy.relocation import Relocation
from harness_tui.confinement.copy.warm_copy import TooLargeError, WarmCopy
from harness_tui.confinement.hidden.masks import Mask
from harness_tui.confinement.limits import ConfinementError
from harness_tui.errors import explain
from harness_tui.fs import disk, file_watcher
from harness_tui.fs.index import Index
from harness_tui.paths import cache_folder, socket_folder
from harness_tui.policy.paths import inside
from harness_tui.store import locks


class _Slot:
    """Holds one copy, which the first refresh makes. A refresh goes on in its thread even after a cancellation."""

    def __init__(self) -> None:
        self.borrower: object = None
        self.busy = threading.Lock()
        self.copy: WarmCopy | None = None
        self.removal = contextlib.ExitStack()

    def empty(self) -> None:
        self.copy = None
        self.removal.close()


class CopyPool:
    def __init__(self, index: Index, scratch: Callable[[], Path], can_mount: bool) -> None:
        self._index = index
        self._scratch = scratch
        self._can_mount = can_mount
        self._slots = [_Slot()]
        self._failure: ConfinementError | None = None
        self._is_closed = False

    async def warm_up(self, masks: Mapping[str, Mask]) -> None:
        if not self._failure and not self._slots[0].busy.locked():
            with contextlib.suppress(ConfinementError):  # The trial run that needs the copy reports the error.
                await asyncio.to_thread(self._refresh, self._slots[0], None, masks)

    async def lend(self, borrower: object, masks: Mapping[str, Mask]) -> WarmCopy:
        """An up-to-date copy. The borrower has it until `take_back`, even if this call is interrupted."""
        if isinstance(self._failure, TooLargeError):
            raise self._failure
        self.take_back(borrower)
        if not (slot := next((slot for slot in self._slots if slot.borrower is None), None)):
            self._slots.append(slot := _Slot())
        slot.borrower = borrower
        if not (copy := await asyncio.to_thread(self._refresh, slot, borrower, masks)):
            raise ConfinementError("the session is ending")
        return copy

    def take_back(self, borrower: object) -> None:
        for slot in self._slots:
            if slot.borrower is borrower:
                slot.borrower = None

    def close(self) -> None:
        """Removes every copy. Blocks."""
        self._is_closed = True
        for slot in self._slots:
            if copy := slot.copy:
                copy.is_closing = True
            with slot.busy:
                slot.empty()

    def _refresh(self, slot: _Slot, borrower: object, masks: Mapping[str, Mask]) -> WarmCopy | None:
        with slot.busy:
            if slot.borrower is not borrower or self._is_closed:
                return None  # Another borrower's command may be running in the copy.
            try:
                slot.copy = slot.copy or self._new_copy(slot.removal)
                slot.copy.refresh(masks)
            except (TooLargeError, OSError) as error:
                slot.empty()
                failed = ConfinementError(f"the workspace could not be copied ({explain(error)})")
                self._failure = error if isinstance(error, TooLargeError) else failed
                raise self._failure from None
            self._failure = None
            return slot.copy

    def _new_copy(self, removal: contextlib.ExitStack) -> WarmCopy:
        within = self._best_place()
        with locks.held(within, wait=True):
            _remove_abandoned(within)
            folder = os.path.realpath(tempfile.mkdtemp(dir=within))
            removal.enter_context(locks.held(folder, wait=True))
        removal.callback(disk.remove_tree, folder)
        own = frozenset(map(os.path.realpath, (socket_folder(), cache_folder())))
        copy = WarmCopy(self._index, Relocation(self._index.root, folder), self._can_mount, own)
        removal.callback(copy.close)
        return copy

    def _best_place(self) -> Path:
        """On the workspace's own disk, a reflink may spare the copying. And /tmp is often held in memory."""
        scratch, cache, root = self._scratch(), cache_folder() / "copies", self._index.root
        with contextlib.suppress(OSError):
            if scratch.stat().st_dev != os.stat(root).st_dev and not inside(root, os.path.realpath(cache)):
                cache.mkdir(0o700, parents=True, exist_ok=True)
                if not file_watcher.silent_mount(os.path.realpath(cache)):
                    return cache
        return scratch


def _remove_abandoned(within: Path) -> None:
    """Removes the copies of sessions that have crashed."""
    for folder in within.iterdir():
        with contextlib.suppress(OSError), locks.held(folder) as is_abandoned:
            if is_abandoned:
                disk.remove_tree(folder)
