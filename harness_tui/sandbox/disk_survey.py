"""Surveys a tree on this machine. It is run around every unconfined command, so each step of it counts."""

import contextlib
import itertools
import operator
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence

from harness_tui.sandbox import disk, ignore
from harness_tui.sandbox.files import MAX_ENTRIES, MAX_IGNORED
from harness_tui.sandbox.index import Index
from harness_tui.sandbox.survey import Survey, pack

_ROW = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_Rows = list[tuple[int, ...]]


def survey(index: Index, also: Collection[str], advance: Callable[[int], None]) -> Survey:
    walked, ignored = index.names()
    folders = {}
    for folder, listed in walked.items():
        with contextlib.suppress(OSError):
            folders[folder] = pack(False, *_rows(f"{index.root}/{folder}", listed))
        advance(len(listed))
    pending, room = deque(ignored), MAX_IGNORED
    while pending and room > 0:
        if os.path.basename(folder := pending.popleft()) in ignore.ALWAYS:
            continue
        with contextlib.suppress(OSError), os.scandir(full := f"{index.root}/{folder}") as scanner:
            listed = sorted(entry.name for entry in itertools.islice(scanner, room + 1))
            if len(listed) <= room:
                names, rows = _rows(full, listed)
                folders[folder], room = pack(True, names, rows), room - len(names) - 1
                pending += (f"{folder}/{name}" for name, row in zip(names, rows, strict=True) if stat.S_ISDIR(row[0]))
    for folder in sorted(set(also) - folders.keys()):
        with contextlib.suppress(OSError):
            # Step by step from the top, so that no link is followed.
            if folder.rpartition("/")[0] in folders:
                full = f"{index.root}/{folder}"
                folders[folder] = pack(True, *_rows(full, sorted(os.listdir(full))))
    return Survey(folders, sum(map(len, walked.values())) < MAX_ENTRIES)


def _rows(folder: str, names: Sequence[str]) -> tuple[Sequence[str], _Rows]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        try:
            found = [os.lstat(name, dir_fd=fd) for name in names]
        except FileNotFoundError:
            still_there = {}
            for name in names:
                with contextlib.suppress(FileNotFoundError):
                    still_there[name] = os.lstat(name, dir_fd=fd)
            names, found = list(still_there), list(still_there.values())
    finally:
        os.close(fd)
    rows: _Rows = list(map(_ROW, found))
    if rows and disk.is_fresh(max(map(operator.itemgetter(3), rows))):
        rows = [(*row[:3], -time.time_ns(), row[4]) if disk.is_fresh(row[3]) else row for row in rows]
    return names, rows
