"""What a watched command has touched, on disk from before each write, so that a crash loses none of it."""

import contextlib
import errno
import fcntl
import json
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from harness_tui.errors import HarnessError

FORMAT = 1


class Owner(NamedTuple):
    session: str
    root: str  # As in `Checkpoints`.
    title: str
    is_job: bool = False


class Before(NamedTuple):
    """A path as the command first found it, or as it left it."""

    turn: int
    mode: int = 0  # With the kind. 0 if nothing was there.
    size: int = 0
    modified: int = 0
    inode: int = 0
    target: str = ""  # A link's.

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def identity(self) -> tuple[int, int, int]:
        return self.inode, self.size, self.modified


class WriteLog:
    """A folder with one line for each fact, and the old files. It is made with the first fact, and locked until closed.

    Paths start from the workspace, but for those in a repository's folder outside it.
    """

    def __init__(self, folder: Path, owner: Owner) -> None:
        self.folder = folder
        self.owner = owner
        self.seen: dict[str, Before] = {}
        self.carried: dict[str, str] = {}  # For a path that a file was moved or linked to, the one that it had.
        self.shared: set[str] = set()  # Another program had these open for writing.
        self.left: dict[str, Before] = {}  # Files that it has closed, and not come back to.
        self.mixed: set[str] = set()  # Someone else changed these between two of its writes.
        self.unkept: set[str] = set()  # The person let these be written without a copy.
        self.refs: dict[str, tuple[str, str]] = {}  # Each of git's files that it locked, with a ref's two values.
        self.locks: set[str] = set()  # Those that it still holds.
        self.built: set[str] = set()
        self.harvests = 0
        self.until: float | None = None  # When its process was last known to run, if that has gone.
        self._fd = -1

    def old_file(self, before: Before) -> Path:
        return self.folder / f"{before.inode:x}.{before.size:x}.{before.modified:x}"

    def add(self, *fact: Any) -> None:
        line = json.dumps(fact).encode() + b"\n"
        if self._fd < 0:
            self._create()
        if os.write(self._fd, line) < len(line):
            os.ftruncate(self._fd, self.folder.joinpath("log").read_bytes().rfind(b"\n") + 1)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._follow(*fact)

    def _create(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        fd = os.open(self.folder / "draft", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            os.write(fd, json.dumps([FORMAT, *self.owner]).encode() + b"\n")
            os.rename(self.folder / "draft", self.folder / "log")
        except OSError:
            os.close(fd)
            raise
        self._fd = fd

    def _follow(self, kind: str, path: Any, *rest: Any) -> None:
        match kind:
            case "seen":
                self.seen[path] = Before(*rest)
            case "left":
                self.left[path] = Before(*rest)
            case "resumed":
                del self.left[path]
            case "carried":
                self.carried[path] = rest[0]
            case "locked":
                self.refs.setdefault(path, (rest[0], rest[0]))
                self.locks.add(path)
            case "released":
                self.refs[path] = self.refs[path][0], rest[0]
                self.locks.discard(path)
            case "shared" | "mixed" | "unkept" | "built":
                getattr(self, kind).add(path)
            case "harvested":
                self.harvests += 1
                self.built.clear()
                for done in path:
                    for facts in (self.seen, self.left, self.carried, self.refs):
                        facts.pop(done, None)
                for marked in (self.shared, self.mixed, self.unkept):
                    marked.difference_update(path)

    def beat(self) -> None:
        if self._fd >= 0:
            with contextlib.suppress(OSError):
                os.utime(self._fd)

    def close(self) -> None:
        """From here on it counts as cut short, and is taken up by the next that settles the workspace."""
        if self._fd >= 0:
            os.close(self._fd)
        self._fd = -1

    def remove(self) -> None:
        (self.folder / "log").unlink(missing_ok=True)
        self.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def folder_for(workspace_state: Path) -> Path:
    return workspace_state / "watched" / os.urandom(4).hex()


def logs(workspace_state: Path, root: str, cut_short: bool = False) -> Iterator[WriteLog]:
    """As they stand, for reading. With `cut_short`, only those whose process has gone."""
    for path in workspace_state.glob("watched/*/log"):
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            until = None
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                until = os.fstat(file.fileno()).st_mtime
            if cut_short and until is None:
                continue
            try:
                rows = [json.loads(line) for line in file if line.endswith(b"\n")]
                if not rows:
                    continue
                if rows[0][0] > FORMAT:
                    raise HarnessError(f"{path} was written by a later harness-tui. Upgrade to go on in this folder.")
                log = WriteLog(path.parent, Owner(*rows[0][1:]))
                for fact in rows[1:]:
                    log._follow(*fact)
            except (ValueError, TypeError, LookupError) as error:
                raise HarnessError(f"{path} is damaged: {error}. Move its folder away.") from error
            log.until = until
            if log.owner.root == root:
                yield log
