"""Notices when the person builds or installs in a folder that a work tree shares."""

import contextlib
import os
from collections import deque
from itertools import islice

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.fs.index import Index
from harness_tui.sandbox.worktree.merge_base import WorktreeState

_MOST_STATS, _MOST_PER_FOLDER, _MOST_LISTED = 1000, 100, 5000


class SharedChanges:
    def __init__(self, mounts: TaskMounts, saved: WorktreeState) -> None:
        self._mounts, self._saved = mounts, saved
        self._seen: dict[str, int] = {}

    def look(self) -> set[str]:
        """The shared folders that changed since the last look. Also makes the task's sources look newer. Blocks."""
        times = {name: _last_change(f"{self._saved.root}/{name}") for name in self._saved.large}
        changed = {name for name, time in times.items() if time != self._seen.get(name)}
        changed -= {name for name, time in times.items() if 0 < time < self._saved.began}
        self._seen = times
        if changed:
            self._renew_sources(max(times.values()))
        return changed

    def _renew_sources(self, built: int) -> None:
        """Touches the task's sources, or a tool that goes by times would take the person's build for current."""
        root, tree = self._saved.root, self._mounts.tree
        for path in Index(tree).listing().files:
            own = _modified(f"{tree}/{path}")
            if own != _modified(f"{root}/{path}") and own <= built:  # A copy has its original's time.
                with contextlib.suppress(OSError):
                    os.utime(f"{tree}/{path}", follow_symlinks=False)


def _modified(path: str) -> int:
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return 0


def _last_change(top: str) -> int:
    """The latest change among a folder's top entries, where a build leaves a trace. 0 if the folder is gone."""
    latest, waiting, room = 0, deque([top]), _MOST_STATS
    with contextlib.suppress(OSError):
        latest = os.lstat(top).st_ctime_ns
    while waiting and room > 0:
        with contextlib.suppress(OSError), os.scandir(waiting.popleft()) as listing:
            entries = sorted(islice(listing, _MOST_LISTED), key=lambda entry: entry.name)[:_MOST_PER_FOLDER]
            latest = max([latest, *(_modified(entry.path) for entry in entries)])
            waiting += (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
            room -= len(entries)
    return latest
