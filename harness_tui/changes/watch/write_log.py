"""Logs each path to disk before a watched command writes it, so that a crash loses no change."""

import stat
from pathlib import Path
from typing import Any, NamedTuple

from harness_tui.changes.command_record import CommandRecord, naming_damage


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
    """The facts in a watched command's record. Paths start from the workspace, or lie in a repository outside it."""

    def __init__(self, record: CommandRecord) -> None:
        self.record = record
        self.is_job = record.header.is_job
        self.seen: dict[str, Before] = {}
        self.carried: dict[str, str] = {}  # For a path that a file was moved or linked to, the file's first path.
        self.shared: set[str] = set()  # Another program had these open for writing.
        self.left: dict[str, Before] = {}  # Files that the command has closed and not reopened.
        self.mixed: set[str] = set()  # Someone else changed these between two of the command's writes.
        self.without_backup: set[str] = set()  # The person let these be written without a backup.
        self.refs: dict[str, tuple[str, str]] = {}  # Each file that git locked, with a ref's old and new value.
        self.locks: set[str] = set()  # The locks that git still holds.
        self.built: set[str] = set()
        self.batches = 0  # How often changes have been recorded while the command ran.
        with naming_damage(record.path):
            for fact in record.facts():
                self._follow(*fact)

    def add(self, *fact: Any) -> None:
        self.record.append(fact)
        self._follow(*fact)

    def is_new(self, path: str) -> bool:
        return path in self.seen and not self.seen[path].mode

    def old_file(self, before: Before) -> Path:
        return self.record.old_files / f"{before.inode:x}.{before.size:x}.{before.modified:x}"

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
            case "shared" | "mixed" | "without_backup" | "built":
                getattr(self, kind).add(path)
            case "recorded":
                self.batches += 1
                self.built.clear()
                for done in path:
                    for facts in (self.seen, self.left, self.carried, self.refs):
                        facts.pop(done, None)
                for marked in (self.shared, self.mixed, self.without_backup):
                    marked.difference_update(path)
