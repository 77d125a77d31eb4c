"""Uses inotify to tell which folders of a tree have changed, without a look at each."""

import contextlib
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from harness_tui.fs.file_watcher import sends_all_events

if TYPE_CHECKING:
    from harness_tui.fs.inotify import Inotify

MIN_FOLDERS = 1000  # A look at fewer takes under 5 ms.
_ALLOWANCE = Path("/proc/sys/fs/inotify/max_user_watches")
_ENTRIES = 0x40 | 0x80 | 0x100 | 0x200  # Moved out, moved in, created, deleted.
_CHANGES = _ENTRIES | 0x2 | 0x4 | 0x8  # Also written, attributes changed, and closed after writing.
_UNMOUNTED, _OVERFLOWED, _ENDED, _ONLY_FOLDER, _IS_FOLDER = 0x2000, 0x4000, 0x8000, 0x01000000, 0x40000000
_LOST_TRACK = _UNMOUNTED | _OVERFLOWED | _ENDED | _IS_FOLDER


def _most_watches(share: int) -> int:
    """Editors, dev servers and other sessions draw on the same allowance, so each watcher takes only a part."""
    return int(_ALLOWANCE.read_text()) // share


class FolderEvents:
    """Tells which folders of a large tree have gained or lost an entry."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._inode = 0
        self._folders: list[bytes] = []
        self._inotify: Inotify | None = None
        self._places: dict[int, int] = {}  # For each watch's number, the index of its folder.

    def changed(self, folders: list[bytes]) -> set[int] | None:
        """The indexes of the folders that changed since the last call with this same list. None if not known."""
        if folders is self._folders:
            if not self._inotify:
                return None
            events = self._inotify.events()
            if not any(mask & _LOST_TRACK for _, mask in events) and self._root_inode() == self._inode:
                return {self._places[number] for number, _ in events}
        self._folders, self._inode = folders, self._root_inode()
        self._stop()
        if sys.platform == "linux" and len(folders) >= MIN_FOLDERS:
            try:
                self._start()
            except OSError:
                self._stop()
        return None

    def _root_inode(self) -> int:
        with contextlib.suppress(OSError):
            return os.stat(self._root).st_ino
        return 0

    def _start(self) -> None:
        from harness_tui.fs.inotify import Inotify

        if len(self._folders) <= _most_watches(share=16) and sends_all_events(self._root):
            self._inotify = inotify = Inotify()
            top = os.fsencode(f"{self._root}/")
            self._places = {inotify.watch(top + path, _ENTRIES): at for at, path in enumerate(self._folders)}
            if len(self._places) < len(self._folders):
                self._stop()  # One folder is mounted at two places.

    def _stop(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify = None


class DirtyFolders:
    """Tells in which folders an entry, its bytes or its attributes changed. An unwatched folder is always dirty."""

    def __init__(self, root: str) -> None:
        from harness_tui.fs.inotify import Inotify

        self._root = root
        self._watched: dict[int, str] = {}
        self._unwatched: set[str] = set()
        self._inotify, self._most = None, 0
        with contextlib.suppress(OSError):
            if sys.platform == "linux" and sends_all_events(root):
                self._inotify, self._most = Inotify(), _most_watches(share=8)

    def watch(self, folder: str) -> None:
        self._unwatched.add(folder)
        if self._inotify and len(self._watched) < self._most:
            with contextlib.suppress(OSError):
                number = self._inotify.watch(os.fsencode(os.path.join(self._root, folder)), _CHANGES | _ONLY_FOLDER)
                self._watched[number] = folder
                self._unwatched.remove(folder)

    def forget(self, folder: str) -> None:
        self._unwatched.discard(folder)

    def take(self) -> set[str]:
        """The folders that have changed since the last call."""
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
