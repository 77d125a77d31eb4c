"""Connects to a session's socket, and starts the session's process if there is none."""

import os
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from harness_tui.errors import HarnessError
from harness_tui.paths import module_command, socket_folder
from harness_tui.protocol import wire
from harness_tui.protocol.data import Launch
from harness_tui.store import catalog, locks

LISTENER = "listener"
_children: list[subprocess.Popen[bytes]] = []


class SessionSocket(NamedTuple):
    session_id: str
    launch: Launch
    socket: socket.socket
    started: bool  # False if the session was already running.
    near_folder: Path | None = None  # For a session on another machine, holds what this one stores for it.
    far_log: str = ""  # Where such a session writes its own errors.

    @property
    def error_log(self) -> Path:
        return self._here(catalog.errors_of(self.session_id))

    @property
    def draft(self) -> Path:
        return self._here(catalog.draft_of(self.session_id))

    def _here(self, path: Path) -> Path:
        return self.near_folder / path.name if self.near_folder else path


def connect(path: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(str(path)) == 0:
        return connection
    connection.close()
    return None


def start(package: str, path: Path, errors: Path, arguments: list[str], *handed: int) -> socket.socket:
    """Runs one of this program's packages, with a listening socket's descriptor for `LISTENER` in the arguments.

    Returns a connection to that socket. It listens before the process exists, so nobody has to wait or poll for it.
    """
    path.unlink(missing_ok=True)
    log = os.open(errors, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with open(log, "wb") as stderr, socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        (connection := socket.socket(socket.AF_UNIX)).connect(str(path))
        words = [str(listener.fileno()) if word == LISTENER else word for word in arguments]
        _children[:] = [child for child in _children if child.poll() is None]
        child = subprocess.Popen(
            [*module_command(f"harness_tui.{package}"), *words],
            stdin=subprocess.DEVNULL,
            stdout=stderr,
            stderr=stderr,
            cwd="/",
            pass_fds=(*handed, listener.fileno()),
            start_new_session=True,
        )
        _children.append(child)
    return connection


def connect_to_shared(package: str, name: str, errors: Path, arguments: list[str]) -> socket.socket:
    """Connects to the process whose socket has that name, and starts it if there is none."""
    path = socket_folder() / f"{name}.sock"
    with locks.held(socket_folder(), wait=True):
        return connect(path) or start(package, path, errors, arguments)


def connect_or_start(session_id: str, launch: Launch) -> SessionSocket:
    """Whoever gets the lock starts the process, so two clients can never start two."""
    deadline, path = time.monotonic() + 25, catalog.socket_of(session_id)
    while True:
        if connection := connect(path):
            return SessionSocket(session_id, launch, connection, started=False)
        if (lock := locks.acquire(catalog.lock_of(session_id))) is not None:
            try:
                arguments = [session_id, str(lock), LISTENER, os.fsdecode(wire.encode(launch))]
                connection = start("session", path, catalog.errors_of(session_id), arguments, lock)
            finally:
                os.close(lock)
            return SessionSocket(session_id, launch, connection, started=True)
        host, pid = catalog.holder(session_id) or (os.uname().nodename, "")
        if host != os.uname().nodename:
            raise HarnessError(
                f"Session {session_id} is running on {host}. Attach to it there, or quit it there first."
            )
        if time.monotonic() > deadline:
            raise HarnessError(f"Session {session_id} does not answer. End it with `kill {pid}`, then resume it.")
        time.sleep(0.02)
