"""Backs up what a watched command is about to change, while its system call is held. The methods block."""

import contextlib
import errno
import os
import shutil
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from harness_tui.changes.watch.write_log import Before, WriteLog
from harness_tui.confinement.syscalls import Action
from harness_tui.files import folded
from harness_tui.fs import disk
from harness_tui.fs.disk import has_writer
from harness_tui.fs.ignored_folders import MARKS
from harness_tui.git import layout, refs
from harness_tui.policy.paths import is_cache
from harness_tui.project.build_folders import BuildFolders
from harness_tui.text import size

# A call that has been let through may not have been carried out yet, so its path is left alone for this long.
QUIET_SECONDS = 0.3
NO_ROOM = "all files that there is no room to back up"
LINKED_OUTSIDE = "all files that have such a link"
_QUICK = 1 << 20
Slowly = Callable[[], contextlib.AbstractContextManager[None]]


class NoBackupError(Exception):
    def __init__(self, reason: str, scope: str) -> None:
        self.reason = reason
        self.scope = scope  # What the person would waive by letting the write go on.


def identity(found: os.stat_result | None) -> tuple[int, int, int] | None:
    return (found.st_ino, found.st_size, found.st_mtime_ns) if found else None


class WriteWatch:
    def __init__(self, log: WriteLog, root: str, room: int, built: BuildFolders, turn: Callable[[], int]) -> None:
        self.log = log
        self.built = built
        self.lock = threading.Lock()
        self.touched: dict[str, float] = {}  # When each path last had a call.
        self.last_call = 0.0
        self.unfinished: dict[str, object] = {}  # Paths that may still be written, as the last call found them.
        self._root = root
        self._room = room
        self._turn = turn
        self._linked: set[Path] = set()  # Old files that are a second name of the file itself.
        self._in_call: list[str] = []
        self._moved: set[str] = set()
        self._names: dict[int, list[str]] = {}
        self._has_searched_links = self._wrote_mark = False
        self._waived: Collection[str] = ()
        self._slowly: Slowly = contextlib.nullcontext

    def prepare(
        self, action: Action, path: str, source: str, is_folder: bool, waived: Collection[str], slowly: Slowly
    ) -> None:
        """Runs before a call. The call may then fail, since the changes are found by comparing afterwards."""
        with self.lock:
            self._waived, self._slowly = waived, slowly
            try:
                self._prepare(action, path, source, is_folder)
            except OSError as error:
                if NO_ROOM not in waived:
                    raise NoBackupError(f"undo cannot back up {path} ({error.strerror})", NO_ROOM) from error
            finally:
                self.last_call = time.monotonic()  # Only now, since the backup may have been slow.
                while self._in_call:
                    self.touched[self._in_call.pop()] = self.last_call

    def _prepare(self, action: Action, path: str, source: str, is_folder: bool) -> None:
        if self._wrote_mark:
            self.built.look_again(self.log.is_new)
        self._wrote_mark = path.rpartition("/")[2] in MARKS
        if refs.is_lock(source or path):
            self._follow_lock(action, source or path)
        if action == "rename" and path.endswith("/packed-refs") and refs.belongs_to_git(path):
            self._follow_packed(path.removesuffix("/packed-refs"), source)
        if action in ("rename", "swap"):
            self._rename(source, path, replaces=action == "rename")
            if action == "swap":
                self._rename(path, source, replaces=False)
        elif action in ("write", "chmod"):
            for name in self._names_of(path):
                if self._is_covered(name) and (found := self._see(name)) and action == "write":
                    self._save(name, found, is_last_name=False)
        elif self._is_covered(path, is_folder):
            if (found := self._see(path)) and action == "remove":
                self._save(path, found, is_last_name=True)
            elif action == "link" and source and self._is_covered(source):
                self._carry(source, linked := self._see(source), path)
                self._names.setdefault(linked.st_ino if linked else 0, []).extend((source, path))

    def _is_covered(self, path: str, is_folder: bool = False) -> bool:
        if path in self.log.seen:
            return True
        top = self.built.around(path, is_folder)
        if top and top not in self.log.built and is_cache(top) == is_cache(path):
            self.log.add("built", top)
        return not top

    def _look(self, path: str) -> os.stat_result | None:
        try:
            return os.lstat(path if path.startswith("/") else f"{self._root}/{path}")
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP):
                raise
            return None

    def _see(self, path: str, as_absent: bool = False) -> os.stat_result | None:
        found, known = None if as_absent else self._look(path), self.log.seen.get(path)
        self.unfinished[path] = identity(found)
        self._in_call.append(path)
        if left := self.log.left.get(path):
            self.log.add("resumed", path)
            if known and left.identity != known.identity:
                self.log.old_file(left).unlink(missing_ok=True)
            if left.identity != identity(found):
                self.log.add("mixed", path)
        # Someone else has saved another file there, since a call of the command's that left its bytes alone.
        is_stale = known and found and known.is_file and known.inode != found.st_ino and path not in self._moved
        if not known or (is_stale and not self._is_settled(path)):
            before = Before(self._turn())
            if found:
                target = os.readlink(os.path.join(self._root, path)) if stat.S_ISLNK(found.st_mode) else ""
                before = Before(before.turn, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ino, target)
            self.log.add("seen", path, *before)
            self._moved.discard(path)
        return found

    def _is_settled(self, origin: str) -> bool:
        return origin in self.log.without_backup or self.log.old_file(self.log.seen[origin]).exists()

    def _origin(self, path: str, found: os.stat_result | None) -> str:
        """The path that this file had when the command began. Empty if the command made it."""
        for candidate in (path, self.log.carried.get(path, "")):
            before = self.log.seen.get(candidate)
            if found and before and before.is_file and before.inode == found.st_ino and stat.S_ISREG(found.st_mode):
                return candidate
        return ""

    def _carry(self, source: str, found: os.stat_result | None, path: str) -> None:
        if (origin := self._origin(source, found)) and origin != path:
            self._moved.add(origin)
            self.log.add("carried", path, origin)

    def _rename(self, source: str, path: str, replaces: bool) -> None:
        if not (moving := self._look(source)):
            return
        is_folder = stat.S_ISDIR(moving.st_mode)
        is_followed = self._is_covered(source, is_folder)
        if not self._is_covered(path, is_folder) and not is_followed:
            return
        is_followed = is_followed or self.built.around(source, is_folder) == source
        # On a disk that ignores case, the new spelling seems to exist already.
        folder, name = os.path.split(os.path.join(self._root, path))
        respelled = folded(source) == folded(path) and name not in os.listdir(folder)
        with self._slowly() if is_folder else contextlib.nullcontext():
            below = [f"/{name}" for name in disk.walk(os.path.join(self._root, source))] if is_folder else []
            for tail in ("", *below):
                found = self._see(source + tail) if is_followed else None
                origin = self._origin(source + tail, found)
                was_there = is_followed and self.log.seen[source + tail].mode
                is_covered = self._is_covered(path + tail, is_folder and not tail)
                if not (is_covered or origin or was_there):
                    continue
                # A folder can replace no file.
                if (replaced := self._see(path + tail, as_absent=respelled)) and replaces and not is_folder:
                    self._save(path + tail, replaced, is_last_name=True)
                # The next build may delete the file. And a new spelling may bring a new inode, hiding the move.
                if found and origin and (respelled or not is_covered):
                    self._save(source + tail, found, is_last_name=False)
                self._carry(source + tail, found, path + tail)

    def _names_of(self, path: str) -> list[str]:
        """A write in place reaches every hard link to the file."""
        found = self._look(path)
        if not found or not stat.S_ISREG(found.st_mode) or found.st_nlink == 1:
            return [path]
        origin = self._origin(path, found)
        links = found.st_nlink - bool(origin and self.log.old_file(self.log.seen[origin]) in self._linked)

        def known() -> list[str]:
            names = {path, origin or path, *self._names.get(found.st_ino, ())}
            return sorted(name for name in names if (other := self._look(name)) and os.path.samestat(found, other))

        if len(known()) < links and not (self._has_searched_links and LINKED_OUTSIDE in self._waived):
            with self._slowly():
                self._names, self._has_searched_links = _hard_links(self._root), True
        if len(known()) < links and LINKED_OUTSIDE not in self._waived:
            reason = f"{path} is hard-linked from outside the workspace, and changing it in place changes that file too"
            raise NoBackupError(reason, LINKED_OUTSIDE)
        return known()

    def _save(self, path: str, found: os.stat_result, is_last_name: bool) -> None:
        if not (origin := self._origin(path, found)) or origin in self.log.without_backup:
            return
        full, old = os.path.join(self._root, path), self.log.old_file(self.log.seen[origin])
        # A call that was to remove the file's name has failed, if the link to it is still a link to a live file.
        if old.exists() and (is_last_name or old not in self._linked or not old.samefile(full)):
            return
        if writer := has_writer(full):
            self.log.add("shared", origin)
        if is_last_name and (found.st_nlink == 1 or layout.is_object(path)) and writer is False:
            with contextlib.suppress(OSError):
                os.link(full, old)
                self._linked.add(old)
                return
        try:
            self._copy(full, found, old)
        except OSError as error:
            if NO_ROOM not in self._waived:
                raise NoBackupError(f"undo cannot back up {path} ({error.strerror})", NO_ROOM) from error
            self.log.add("without_backup", origin)

    def _copy(self, path: str, found: os.stat_result, old: Path) -> None:
        draft = old.with_name("copying")
        try:
            with open(path, "rb") as source, draft.open("wb") as target:
                if not disk.clone(source.fileno(), target.fileno()):
                    self._take_room(found.st_size)
                    with self._slowly() if found.st_size > _QUICK else contextlib.nullcontext():
                        shutil.copyfileobj(source, target, _QUICK)
            os.utime(draft, ns=(found.st_mtime_ns, found.st_mtime_ns))
            draft.rename(old)
            self._linked.discard(old)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def _take_room(self, wanted: int) -> None:
        if wanted > self._room:
            raise OSError(errno.EFBIG, f"its {size(wanted)} would pass kept_mb in the settings")
        if wanted > _QUICK and wanted > disk.room(self.log.record.old_files):
            raise OSError(errno.ENOSPC, f"the disk of the state folder has no room for its {size(wanted)}")
        self._room -= wanted

    def _follow_lock(self, action: Action, lock: str) -> None:
        """Git changes a ref only under its lock, so the two values are exactly this command's."""
        path = lock.removesuffix(".lock")
        full = os.path.join(self._root, path)
        if action == "create":
            self._see(path)
            self.log.add("locked", path, refs.value_at(full))
        elif action in ("rename", "remove") and path in self.log.locks:
            self.log.add("released", path, refs.value_at(full, f"{full}.lock" if action == "rename" else ""))

    def _follow_packed(self, folder: str, pending: str) -> None:
        """Some versions of git delete a packed ref first, and take that ref's lock afterwards."""
        for name, held in refs.unpacked(*(os.path.join(self._root, path) for path in (folder, pending))).items():
            if (path := f"{folder}/{name}") not in self.log.locks:
                self._see(path)
                self.log.add("locked", path, held)
                self.log.add("released", path, "")

    def forget(self, paths: Iterable[str], unless_touched_after: float) -> None:
        """Drops the facts and old files of paths whose changes have been recorded."""
        with self.lock:
            done = [path for path in paths if self.touched.get(path, 0) < unless_touched_after]
            old = {self.log.old_file(self.log.seen[path]) for path in done}
            left = {self.log.old_file(self.log.left[path]) for path in done if path in self.log.left}
            self.log.add("recorded", done)
            for path in done:
                self.touched.pop(path, None)
                self.unfinished.pop(path, None)
            for file in (old | left).difference(map(self.log.old_file, self.log.seen.values())):
                with contextlib.suppress(FileNotFoundError):
                    self._room += file.stat().st_size if file in old and file not in self._linked else 0
                    file.unlink()
                self._linked.discard(file)


def _hard_links(root: str) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for path in disk.walk(root):
        with contextlib.suppress(OSError):
            if (entry := os.lstat(f"{root}/{path}")).st_nlink > 1 and stat.S_ISREG(entry.st_mode):
                found.setdefault(entry.st_ino, []).append(path)
    return found
