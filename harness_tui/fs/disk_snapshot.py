"""Takes a snapshot of a tree on this machine. Speed matters, since this runs around every unconfined command."""

import contextlib
import itertools
import marshal
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable

from harness_tui import process
from harness_tui.files import MAX_ENTRIES, MAX_IGNORED
from harness_tui.fs import snapshot_worker
from harness_tui.fs.index import Index
from harness_tui.fs.snapshot import Snapshot
from harness_tui.git.ignore_rules import ALWAYS

SHARE = 8000  # Fewer entries than this are not worth a process.
_MAX_SHARES = 8


def take(index: Index, also: Collection[str], advance: Callable[[int], None]) -> Snapshot:
    walked, ignored = index.names()
    entries = sum(map(len, walked.values()))
    folders = _side_by_side(index.root, walked, min(entries // SHARE, os.cpu_count() or 1, _MAX_SHARES) or 1, advance)
    folders |= _first_ignored(index.root, ignored)
    for folder in sorted(set(also) - folders.keys()):
        with contextlib.suppress(OSError):
            # Step by step from the top, so that no link is followed.
            if folder.rpartition("/")[0] in folders:
                names = sorted(os.listdir(f"{index.root}/{folder}"))
                if packed := snapshot_worker.look(*_named(index.root, folder, names), ignored=True):
                    folders[folder] = packed
    return Snapshot(folders, entries < MAX_ENTRIES)


def _named(root: str, folder: str, names: Iterable[str]) -> tuple[bytes, bytes]:
    return os.fsencode(f"{root}/{folder}"), os.fsencode("/".join(names))


def _side_by_side(
    root: str, walked: dict[str, list[str]], shares: int, advance: Callable[[int], None]
) -> dict[str, bytes]:
    """Shares the folders out among processes, since threads would spend their time waiting for each other."""
    order, found, helpers = sorted(walked, key=lambda folder: len(walked[folder])), {}, []
    own, *others = (order[start::shares] for start in range(shares))

    def look_here(share: list[str]) -> None:
        for folder in share:
            found[folder] = snapshot_worker.look(*_named(root, folder, walked[folder]))
            advance(len(walked[folder]))

    with contextlib.ExitStack() as running:
        for share in others:
            with process.memory_file(marshal.dumps([_named(root, folder, walked[folder]) for folder in share])) as work:
                argv = [sys.executable, "-I", "-S", snapshot_worker.__file__]
                helpers.append(running.enter_context(subprocess.Popen(argv, stdin=work, stdout=subprocess.PIPE)))
        look_here(own)
        for share, helper in zip(others, helpers, strict=True):
            output = helper.communicate()[0]
            if helper.returncode:  # As when an upgrade has removed the worker's file.
                look_here(share)
            else:
                found.update(zip(share, marshal.loads(output), strict=True))
    return {folder: packed for folder, packed in found.items() if packed}


def _first_ignored(root: str, tops: Iterable[str]) -> dict[str, bytes]:
    """Lists the shallowest ignored folders, only so that a move into or out of one can be recognised."""
    found, pending, room = {}, deque(tops), MAX_IGNORED
    while pending and room > 0:
        if os.path.basename(folder := pending.popleft()) in ALWAYS:
            continue
        with contextlib.suppress(OSError), os.scandir(f"{root}/{folder}") as scanner:
            entries = sorted(itertools.islice(scanner, room + 1), key=lambda entry: entry.name)
            names = (entry.name for entry in entries)
            if len(entries) <= room and (packed := snapshot_worker.look(*_named(root, folder, names), ignored=True)):
                found[folder], room = packed, room - len(entries) - 1
                pending += (f"{folder}/{entry.name}" for entry in entries if entry.is_dir(follow_symlinks=False))
    return found
