"""Finds sessions on disk, and tells which of them are running."""

import contextlib
import os
import shutil
import time
from pathlib import Path

import msgspec

from harness_tui.errors import HarnessError, UsageError
from harness_tui.paths import socket_folder, state_folder, write_private
from harness_tui.protocol import events, wire
from harness_tui.protocol.data import Role
from harness_tui.store import locks, log
from harness_tui.text import title_of


class Summary(msgspec.Struct):
    """What a list of sessions needs from a log. This is a cache, which is rebuilt if it is missing."""

    id: str
    folder: str = ""
    sandbox: str = "local"
    title: str = ""
    messages: int = 0
    updated: float = 0.0
    changed: float = 0.0  # When the latest turn that can be undone ran.
    role: Role = ""
    format: int = 1

    def follow(self, event: events.Recorded) -> None:
        self.updated = event.time
        if isinstance(event, events.Opened):
            self.folder, self.sandbox, self.role = event.launch.folder, event.launch.sandbox, event.launch.role
            self.title = event.launch.title if event.launch.attempt else ""
        elif isinstance(event, events.Renamed):
            self.title = event.title
        elif isinstance(event, events.UserMessage):
            self.title = self.title or title_of(event.text)
            self.messages += 1
        elif isinstance(event, events.Changed):
            self.changed = event.time
            self.messages += bool(event.landed)  # A session that holds only a landing is worth resuming too.

    def save(self) -> None:
        with contextlib.suppress(OSError):
            write_private(folder_of(self.id) / "summary.json", wire.encode(self))


def new_id() -> str:
    return time.strftime("%y%m%d-") + os.urandom(3).hex()


def folder_of(session_id: str) -> Path:
    return state_folder("sessions") / session_id


def log_of(session_id: str) -> Path:
    return folder_of(session_id) / "log.jsonl"


def draft_of(session_id: str) -> Path:
    """The unsent message, as plain text. The file exists only while there is a draft."""
    return folder_of(session_id) / "draft"


def errors_of(session_id: str) -> Path:
    return folder_of(session_id) / "errors.log"


def socket_of(session_id: str) -> Path:
    return socket_folder() / f"{session_id}.sock"


def has_copy(session_id: str) -> bool:
    """Whether the session has a copy of the workspace, which may hold unapplied changes."""
    return (folder_of(session_id) / "sandbox/copied.json").exists()


def summary(session_id: str) -> Summary:
    with contextlib.suppress(OSError, ValueError, wire.WireError):
        return msgspec.convert(wire.parse((folder_of(session_id) / "summary.json").read_bytes()), Summary)
    rebuilt = Summary(session_id)
    with contextlib.suppress(OSError, HarnessError):
        for event in log.read(log_of(session_id))[0]:
            rebuilt.follow(event)
    return rebuilt


def sessions(folder: str | None = None) -> list[Summary]:
    """The sessions that hold a message, a draft or a copy, latest first."""
    found = (summary(name) for name in os.listdir(state_folder("sessions")))
    here = (s for s in found if s.folder and folder in (None, s.folder))
    chosen = (s for s in here if s.messages or has_copy(s.id) or draft_of(s.id).exists())
    return sorted(chosen, key=lambda s: s.updated, reverse=True)


def find(prefix: str) -> Summary:
    names = [name for name in os.listdir(state_folder("sessions")) if prefix and name.startswith(prefix)]
    if len(names) != 1:
        problem = "Several sessions start with" if names else "There is no session"
        raise UsageError(f"{problem} {prefix!r}. `harness-tui sessions` lists them.")
    return summary(names[0])


def lock_of(session_id: str) -> Path:
    """Only the holder of this file's lock may run the session, or change its folder."""
    return state_folder("sessions", session_id) / "lock"


def locked(session_id: str) -> contextlib.AbstractContextManager[bool]:
    return locks.held(lock_of(session_id))


def sign_lock(fd: int) -> None:
    os.ftruncate(fd, 0)
    os.pwrite(fd, f"{os.uname().nodename} {os.getpid()}".encode(), 0)


def holder(session_id: str) -> tuple[str, str] | None:
    """The host and process that a session is running in."""
    with contextlib.suppress(OSError), (folder_of(session_id) / "lock").open() as file:
        if locks.is_taken(file):
            host, _, pid = file.read().partition(" ")
            return host or os.uname().nodename, pid
    return None


def running() -> list[str]:
    """The sessions that are running on this host."""
    return [path.stem for path in socket_folder().glob("*.sock") if holder(path.stem)]


def delete(session_id: str) -> None:
    with locked(session_id) as is_ours:
        if not is_ours:
            raise HarnessError(f"Session {session_id} is running. Attach to it and quit it first.")
        shutil.rmtree(folder_of(session_id), ignore_errors=True)
