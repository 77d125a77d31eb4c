"""Finds the files on this machine that deny rules hide, in ignored folders too."""

import contextlib
import os
import threading
from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.confinement.limits import ConfinementError
from harness_tui.files import MAX_ENTRIES
from harness_tui.fs import disk, snapshot_worker
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import inside


class _CheckedFolder(NamedTuple):
    stamp: int | None
    entries: int
    to_search: list[str]
    denied: list[str]


class DeniedFiles:
    """Paths start from the workspace, or are absolute. A wholly denied folder is listed without its contents."""

    def __init__(self, root: str, place: str) -> None:
        """The workspace's files are at `root`, and the rules may also name the workspace as `place`."""
        self._root, self._place = root, place
        self._globs: object = None
        self._known: dict[str, _CheckedFolder] = {}
        self._lock = threading.Lock()

    def find(self, rules: FileRules, repository: str, readable: Sequence[str]) -> list[str]:
        """Searches the repository around the workspace, and any readable path that a rule names. Blocks."""
        starts = set()
        for _, start, _ in (globs := rules.globs()):
            if inside(start, repository):
                starts.add(repository)
            elif any(inside(top, start) for top in (self._root, repository, *readable)):
                starts.add(start)
        with self._lock:
            if globs != self._globs:
                self._globs, self._known = globs, {}
            return self._below(sorted(set(map(self._path, starts))), rules)

    def _path(self, full: str) -> str:
        return inside(self._root, full) or inside(self._place, full) or full

    def _below(self, starts: list[str], rules: FileRules) -> list[str]:
        found, seen, entries = _CheckedFolder(None, 0, [], []), dict[str, _CheckedFolder](), 0
        for start in starts:
            if stat := disk.lstat(os.path.join(self._root, start)):
                self._classify(start, stat.kind, rules, found)
        for folder in found.to_search:
            if folder not in seen:
                with contextlib.suppress(OSError):
                    seen[folder] = read = self._read(folder, rules)
                    found.to_search.extend(read.to_search)
                    found.denied.extend(read.denied)
                    entries += read.entries
            if entries > MAX_ENTRIES:
                raise ConfinementError(f"over {MAX_ENTRIES:,} files would have to be checked against the deny rules")
        self._known = seen
        return sorted(set(found.denied))

    def _read(self, folder: str, rules: FileRules) -> _CheckedFolder:
        stamp = os.stat(full := os.path.join(self._root, folder)).st_mtime_ns
        if (known := self._known.get(folder)) and known.stamp == stamp:
            return known
        with os.scandir(full) as scanner:
            entries = [entry for entry in scanner if not entry.is_symlink()]
        found = _CheckedFolder(None if snapshot_worker.is_fresh(stamp) else stamp, len(entries), [], [])
        for entry in entries:
            path = os.path.normpath(os.path.join(folder, entry.name))
            kind = "folder" if entry.is_dir() else "file" if entry.is_file() else "other"
            self._classify(self._path(path) if path.startswith("/") else path, kind, rules, found)
        return found

    def _classify(self, path: str, kind: str, rules: FileRules, into: _CheckedFolder) -> None:
        if ".git" in path.split("/"):
            return  # Git cannot work without its own folder.
        holds_workspace = path == "." or inside(path, self._place)
        if kind == "folder" and (holds_workspace or not rules.covers_all_in(path)):
            into.to_search.append(path)
        elif kind == "folder" or (kind == "file" and rules.covering(path)):
            into.denied.append(path)
