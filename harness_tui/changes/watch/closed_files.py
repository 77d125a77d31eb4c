"""Notes how a running command has left each file, so that a later edit by someone else is not taken for its own."""

import contextlib
import os
import stat
import time
from pathlib import Path

from harness_tui.changes.watch.write_log import Before, WriteLog
from harness_tui.changes.watch.write_watch import QUIET_SECONDS, WriteWatch, identity
from harness_tui.files import Node, Stat
from harness_tui.fs.disk import has_writer
from harness_tui.git import refs

_LARGEST = 1 << 20
_NEW_WHILE_BUSY, _PAUSE_SECONDS = 100, 0.05
_UNCHANGED_SECONDS = 3  # A file that has not changed since the last call may only be waiting for a slow disk.


def note(write_watch: WriteWatch, root: str) -> None:
    """Records each file that the command has closed. This function blocks.

    The command's calls wait for this thread, so while it is busy writing, most of its new files are left for later.
    """
    new_files, quiet_since = 0, time.monotonic() - QUIET_SECONDS
    for path in sorted(write_watch.unfinished, key=write_watch.log.is_new):
        is_new = write_watch.log.is_new(path)
        if is_new and new_files >= _NEW_WHILE_BUSY and time.monotonic() < write_watch.last_call + _PAUSE_SECONDS:
            return
        with write_watch.lock:
            try:
                is_quiet = path in write_watch.unfinished and write_watch.touched[path] < quiet_since
                if is_quiet and _is_finished(write_watch, path, os.path.join(root, path)):
                    del write_watch.unfinished[path]
                    new_files += is_new
            except OSError:
                del write_watch.unfinished[path]


def _is_finished(write_watch: WriteWatch, path: str, full: str) -> bool:
    if refs.belongs_to_git(path):
        return True
    found = os.lstat(full)
    if stat.S_ISDIR(found.st_mode):
        return True
    is_unchanged = identity(found) == write_watch.unfinished[path]
    if is_unchanged and time.monotonic() < write_watch.touched[path] + _UNCHANGED_SECONDS:
        return False
    if (writer := has_writer(full)) is False:
        _record(write_watch.log, path, full)
    return not writer


def _record(log: WriteLog, path: str, full: str) -> None:
    before, found = log.seen[path], os.lstat(full)
    is_rewritten = before.is_file and log.old_file(before).exists()
    if stat.S_ISREG(found.st_mode) and (is_rewritten or not (before.mode or path in log.carried)):
        left = Before(before.turn, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino)
        # A merge needs the bytes. A new file that someone else has changed cannot be merged anyway.
        if is_rewritten and left.size <= _LARGEST and not log.old_file(left).exists():
            (draft := log.record.old_files / "copying").write_bytes(Path(full).read_bytes())
            draft.rename(log.old_file(left))
        log.add("left", path, *left)


def is_changed_since(log: WriteLog, path: str, now: Stat | None) -> bool:
    return path in log.left and log.left[path].identity != (now and now.identity)


def as_left(log: WriteLog, path: str) -> Node | None:
    """The file as the command left it, or None if those bytes were not saved."""
    with contextlib.suppress(OSError):
        return Node("file", stat.S_IMODE(log.left[path].mode), log.old_file(log.left[path]).read_bytes())
    return None
