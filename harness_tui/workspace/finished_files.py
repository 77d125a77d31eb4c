"""Notes how a running command has left each file, so that a later edit by someone else is not taken for its own."""

import contextlib
import os
import stat
import time
from pathlib import Path

from harness_tui.sandbox.files import Node, Stat
from harness_tui.store.watch_log import Before, WatchLog
from harness_tui.workspace import git_refs
from harness_tui.workspace.keeper import QUIET_SECONDS, Keeper, has_writer, identity

_LARGEST = 1 << 20
_UNCHANGED_SECONDS = 3  # A file that is as its last call found it may only be waiting for a slow disk.


def note(keeper: Keeper, root: str) -> None:
    """For the files that it has closed. It blocks."""
    for path in list(keeper.unfinished):
        with keeper.lock:
            try:
                if path in keeper.unfinished and _is_finished(keeper, path, os.path.join(root, path)):
                    del keeper.unfinished[path]
            except OSError:
                del keeper.unfinished[path]


def _is_finished(keeper: Keeper, path: str, full: str) -> bool:
    if git_refs.is_gits(path):
        return True
    found = os.lstat(full)
    is_carried_out = identity(found) != keeper.unfinished[path]
    if time.monotonic() < keeper.touched[path] + (QUIET_SECONDS if is_carried_out else _UNCHANGED_SECONDS):
        return False
    if (writer := has_writer(full)) is False:
        _record(keeper.log, path, full)
    return not writer


def _record(log: WatchLog, path: str, full: str) -> None:
    before, found = log.seen[path], os.lstat(full)
    is_rewritten = before.is_file and log.old_file(before).exists()
    if stat.S_ISREG(found.st_mode) and (is_rewritten or not (before.mode or path in log.carried)):
        left = Before(before.turn, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino)
        # A merge needs the bytes. A new file that someone else has changed cannot be merged anyway.
        if is_rewritten and left.size <= _LARGEST and not log.old_file(left).exists():
            (draft := log.folder / "copying").write_bytes(Path(full).read_bytes())
            draft.rename(log.old_file(left))
        log.add("left", path, *left)


def is_changed_since(log: WatchLog, path: str, now: Stat | None) -> bool:
    return path in log.left and log.left[path].identity != (now and now.identity)


def as_left(log: WatchLog, path: str) -> Node | None:
    """None if its bytes were not kept."""
    with contextlib.suppress(OSError):
        return Node("file", stat.S_IMODE(log.left[path].mode), log.old_file(log.left[path]).read_bytes())
    return None
