"""Follows a folder's board with inotify, and polls where there is none."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator, Iterator

from harness_tui.errors import HarnessError
from harness_tui.fs.inotify import Inotify
from harness_tui.protocol.data import Card
from harness_tui.store import board, catalog

_MOVED_IN_OR_DELETED, _CLOSED_AFTER_WRITE = 0x80 | 0x200, 0x8
_SETTLE_SECONDS = 0.1  # Gathers a burst of cards. The kernel also reports a close just before it frees the lock.
_RECHECK_SECONDS = 10  # A session on another machine that shares the home folder causes no event here.
_POLL_SECONDS, _BUSY_POLL_SECONDS = 1.0, 0.25


class _BoardEvents(Inotify):
    def follow(self, folder: str) -> bool:
        """Returns whether every watch stands. A killed session writes no card, but its lock file gets closed."""
        try:
            self.watch(os.fsencode(board.create(folder)), _MOVED_IN_OR_DELETED)
            for session_id in board.session_ids(folder):
                with contextlib.suppress(FileNotFoundError):
                    self.watch(os.fsencode(catalog.folder_of(session_id) / "lock"), _CLOSED_AFTER_WRITE)
        except (HarnessError, OSError):
            return False
        return True


@contextlib.contextmanager
def _board_events(changed: asyncio.Event) -> Iterator[_BoardEvents | None]:
    loop, source = asyncio.get_running_loop(), None
    with contextlib.ExitStack() as exits:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # Each user may have only so many.
                source = exits.enter_context(contextlib.closing(_BoardEvents()))
        if source:
            loop.add_reader(source, lambda: changed.set() if source.events() else None)
            exits.callback(loop.remove_reader, source)
        yield source


async def watch(folder: str) -> AsyncIterator[list[Card]]:
    changed, cards = asyncio.Event(), None
    with _board_events(changed) as source:
        while True:
            changed.clear()
            has_events, previous = source is not None and await asyncio.to_thread(source.follow, folder), cards
            with contextlib.suppress(HarnessError, OSError):
                cards = await asyncio.to_thread(board.cards, folder)
            if cards is not None and cards != previous:
                yield cards
            is_busy = sum(card.state != "ended" for card in cards or ()) > 1
            seconds = _RECHECK_SECONDS if has_events else _BUSY_POLL_SECONDS if is_busy else _POLL_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await changed.wait()
                await asyncio.sleep(_SETTLE_SECONDS)
