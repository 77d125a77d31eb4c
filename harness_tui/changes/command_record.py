"""The record of a running command, from which any process can find its changes after a crash.

The record is a file of JSON lines: a header, and then facts, such as those of the write watch. The file is
locked and touched while the command runs. Its suffix is its state, since a rename needs no room on a full disk.
"""

import asyncio
import contextlib
import errno
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec

from harness_tui.errors import HarnessError
from harness_tui.fs import disk
from harness_tui.paths import sync, write_private
from harness_tui.protocol import wire
from harness_tui.store import locks, versioned

HEARTBEAT_SECONDS = 0.2
SLACK_SECONDS = 0.5  # A command that was last known to run at some time may have gone on for this long.
_RENAMED_FACTS = {b"harvested": b"recorded", b"unkept": b"without_backup"}
_OUTLIVED = ["outlived"]
RecordState = Literal[
    "watching",  # The write watch captures the command.
    "running",  # Snapshots capture the command, and the last snapshot has yet to be taken.
    "ended",  # Snapshots have found all of its changes, and its session has yet to log them.
]


class CommandHeader(msgspec.Struct, frozen=True):
    id: str
    session: str
    root: str  # As in `UndoStore`.
    title: str
    turn: str = ""  # Set if snapshots are to give its changes to the agent, and not to the person.
    named: Sequence[str] = ()  # The paths that the command is expected to touch.
    lingers: float = 0.0  # How many seconds the command may outlive its session.
    is_job: bool = False
    at_risk: Sequence[str] = ()  # The files that the command is expected to remove or replace.
    is_previewed: bool = False  # A whole preview has shown all of `named`, and nothing else.
    format: int = 1


class CommandRecord:
    def __init__(self, workspace_state: Path, header: CommandHeader, state: RecordState) -> None:
        self.header, self.state = header, state
        self.path = workspace_state / "pending" / f"{header.id}.{state}"
        self.old_files = workspace_state / "watched" / header.id  # The write watch saves old versions here.
        self.until: float | None = None  # When the command was last known to run. None while it runs.
        self._fd: int | None = None

    @property
    def is_over(self) -> bool:
        """Whether no more of the command's changes can turn up."""
        return self.state == "ended" or (self.state == "watching" and self.until is not None)

    @property
    def git_trace(self) -> str:
        """A path on the machine on which the command runs."""
        return f"/tmp/harness-git-{self.header.session}-{self.header.id}"

    def outlive_turn(self) -> None:
        self.append(_OUTLIVED)

    def has_outlived_turn(self) -> bool:
        return self.state == "running" and _OUTLIVED in self.facts()

    def create(self) -> None:
        """The command counts as running from here until `close`."""
        self.path.parent.mkdir(0o700, exist_ok=True)
        self._fd = locks.acquire(draft := self.path.with_name(f".{self.path.name}"), wait=True)
        try:
            self._write(wire.encode(self.header))
            if self.state == "watching":
                self.old_files.mkdir(0o700, parents=True, exist_ok=True)
            else:
                sync(draft)
            draft.rename(self.path)
        except OSError:
            self.close()
            draft.unlink()
            raise
        if self.state != "watching":
            sync(self.path.parent)

    def append(self, fact: Sequence[Any]) -> None:
        """The first fact creates the record, so a command that writes nothing costs nothing."""
        if self._fd is None:
            self.create()
        self._write(wire.encode(fact))

    def _write(self, line: bytes) -> None:
        assert self._fd is not None
        if (written := os.write(self._fd, line)) < len(line):
            os.ftruncate(self._fd, os.lseek(self._fd, -written, os.SEEK_CUR))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def facts(self) -> list[list[Any]]:
        with contextlib.suppress(FileNotFoundError):
            return _rows(self.path)[1:]
        return []

    @contextlib.contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Touches the file all the while, so that after a crash later changes are not taken for the command's."""
        timer: asyncio.Handle

        def beat() -> None:
            nonlocal timer
            with contextlib.suppress(OSError):
                if self._fd is not None:
                    os.utime(self._fd)
            timer = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, beat)

        beat()
        try:
            yield
        finally:
            timer.cancel()

    def close(self) -> None:
        """If the record stays, the command now counts as cut short, and the next recovery deals with it."""
        if self._fd is not None:
            os.close(self._fd)
        self._fd = None

    def end(self) -> None:
        self.path.rename(self.path.with_suffix(".ended"))

    def remove(self) -> None:
        for state in get_args(RecordState):
            self.path.with_suffix(f".{state}").unlink(missing_ok=True)
        self.close()
        disk.remove_tree(self.old_files)


@contextlib.contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, wire.WireError) as error:
        raise HarnessError(f"{path} is damaged: {error}. Move it away.") from error


def _rows(path: Path) -> list[Any]:
    with naming_damage(path), path.open("rb") as file:
        return [json.loads(line) for line in file if line.endswith(b"\n")]


def read_all(workspace_state: Path, root: str) -> list[CommandRecord]:
    """The records of one tree, as they stand."""
    for path in workspace_state.glob("watched/*/log"):
        with contextlib.suppress(FileNotFoundError):
            _migrate(workspace_state, path)
    found = []
    for state in get_args(RecordState):
        for path in workspace_state.glob(f"pending/[!.]*.{state}"):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file, naming_damage(path):
                if line := file.readline():  # A power cut can leave a watched command's record empty.
                    versioned.require_known(path, (header := wire.parse(line)).get("format"))
                    record = CommandRecord(workspace_state, msgspec.convert(header, CommandHeader), state)
                    is_running = state != "ended" and locks.is_taken(file)
                    record.until = None if is_running else os.fstat(file.fileno()).st_mtime
                    found.append(record)
    return [record for record in found if record.header.root == root]


def _migrate(workspace_state: Path, path: Path) -> None:
    """Converts an earlier version's write log, which lies beside the old files and has a list for a header."""
    with path.open("rb") as file, naming_damage(path):
        if locks.is_taken(file) or not (rows := _rows(path)):
            return
        versioned.require_known(path, rows[0][0])
        _, session, root, title, *is_job = rows[0]
        header = CommandHeader(path.parent.name, session, root, title, is_job=any(is_job))
        target, modified = CommandRecord(workspace_state, header, "watching").path, path.stat().st_mtime_ns
        target.parent.mkdir(0o700, exist_ok=True)
        facts = file.read().partition(b"\n")[2]
        for old, new in _RENAMED_FACTS.items():
            facts = facts.replace(b'\n["%s", ' % old, b'\n["%s", ' % new)
        write_private(target, wire.encode(header) + facts, durable=True)
        os.utime(target, ns=(modified, modified))
        path.unlink()
