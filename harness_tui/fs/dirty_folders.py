"""Tells in which folders of a tree anything has changed: an entry, its bytes or its attributes."""

import contextlib
import os

from harness_tui.fs.file_watcher import sends_all_events
from harness_tui.fs.folder_events import watch_allowance

_SHARE = 8  # Of the watches that a user may have.
# Written, attributes changed, closed after writing, moved out, moved in, created, deleted; and only for a folder.
_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x01000000
_OVERFLOWED, _ENDED = 0x4000, 0x8000


class DirtyFolders:
    """One that cannot be watched always counts as dirty."""

    def __init__(self, root: str) -> None:
        from harness_tui.fs.inotify import Inotify

        self._root = root
        self._watched: dict[int, str] = {}
        self._unwatched: set[str] = set()
        self._inotify, self._most = None, 0
        with contextlib.suppress(OSError):
            if sends_all_events(root):
                self._inotify, self._most = Inotify(), watch_allowance() // _SHARE

    def watch(self, folder: str) -> None:
        self._unwatched.add(folder)
        if self._inotify and len(self._watched) < self._most:
            with contextlib.suppress(OSError):
                self._watched[self._inotify.watch(os.fsencode(f"{self._root}/{folder}"), _CHANGES)] = folder
                self._unwatched.remove(folder)

    def take(self) -> set[str]:
        """Those since the last call."""
        dirty = set(self._unwatched)
        for number, mask in self._inotify.events() if self._inotify else ():
            if mask & _OVERFLOWED:
                dirty.update(self._watched.values())
            elif number in self._watched:
                dirty.add(self._watched.pop(number) if mask & _ENDED else self._watched[number])
        return dirty

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify = None
