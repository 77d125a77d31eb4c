"""Finds the secret files in ignored folders, which a listing does not enter."""

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from harness_tui.fs import snapshot_worker
from harness_tui.fs.ignored_folders import LIBRARY_MARKS
from harness_tui.git.ignore_rules import ALWAYS
from harness_tui.policy.paths import is_secret

MAX_FOLDERS = 300
MAX_NAMES = 2000  # In one folder.


class _SearchedFolder(NamedTuple):
    stamp: int | None
    folders: list[str]
    secrets: list[str]


class IgnoredSecrets:
    def __init__(self, root: str) -> None:
        self._root = root
        self._known: dict[str, _SearchedFolder] = {}

    def below(self, ignored: Iterable[str]) -> list[str]:
        """The shallowest folders come first, so that a large build cannot crowd out the others."""
        pending, seen = deque(ignored), dict[str, _SearchedFolder]()
        while pending and len(seen) < MAX_FOLDERS:
            if os.path.basename(folder := pending.popleft()) not in ALWAYS:
                with contextlib.suppress(OSError):
                    seen[folder] = self._read(folder)
                    pending += seen[folder].folders
        self._known = seen
        return [path for found in seen.values() for path in found.secrets]

    def _read(self, folder: str) -> _SearchedFolder:
        stamp = os.stat(full := f"{self._root}/{folder}").st_mtime_ns
        if (known := self._known.get(folder)) and known.stamp == stamp:
            return known
        found = _SearchedFolder(None if snapshot_worker.is_fresh(stamp) else stamp, [], [])
        with os.scandir(full) as scanner:
            entries = sorted(itertools.islice(scanner, MAX_NAMES), key=lambda entry: entry.name)
        # The `.pem` files of an environment are a library's own, and hiding them would break that library.
        for entry in entries if LIBRARY_MARKS.isdisjoint(entry.name for entry in entries) else ():
            path = f"{folder}/{entry.name}"
            if entry.is_dir(follow_symlinks=False):
                found.folders.append(path)
            elif entry.is_file(follow_symlinks=False) and is_secret(path):
                found.secrets.append(path)
        return found
