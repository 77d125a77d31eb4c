"""Connects to a session's socket, and starts the session's process if there is none."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from harness_tui.errors import HarnessError
from harness_tui.protocol import wire
from harness_tui.protocol.data import Launch
from harness_tui.store import catalog, locks

_children: list[subprocess.Popen[bytes]] = []


class SessionSocket(NamedTuple):
    session_id: str
    launch: Launch
    socket: socket.socket
    started: bool  # False if the session was already running.

    @property
    def error_log(self) -> Path:
        return catalog.errors_of(self.session_id)


def _connect(session_id: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(str(catalog.socket_of(session_id))) == 0:
        return connection
    connection.close()
    return None


def _spawn(session_id: str, lock: int, launch: Launch) -> None:
    """The socket listens before the process exists, so nobody has to wait or poll for it."""
    path = catalog.socket_of(session_id)
    path.unlink(missing_ok=True)
    errors = os.open(catalog.errors_of(session_id), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with socket.socket(socket.AF_UNIX) as listener, open(errors, "wb") as stderr:
        listener.bind(str(path))
        listener.listen()
        handed = (lock, listener.fileno())
        # -P keeps a module in the workspace from shadowing one of ours.
        argv = [sys.executable, "-P", "-m", "harness_tui.session", session_id, *map(str, handed)]
        argv.append(os.fsdecode(wire.encode(launch)))
        _children[:] = [child for child in _children if child.poll() is None]
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=stderr,
            stderr=stderr,
            cwd="/",
            pass_fds=handed,
            start_new_session=True,
        )
        _children.append(child)


def connect_or_start(session_id: str, launch: Launch) -> SessionSocket:
    """Whoever gets the lock starts the process, so two clients can never start two."""
    deadline = time.monotonic() + 25
    while True:
        if connection := _connect(session_id):
            return SessionSocket(session_id, launch, connection, started=False)
        if (lock := locks.acquire(catalog.lock_of(session_id))) is not None:
            try:
                _spawn(session_id, lock, launch)
            finally:
                os.close(lock)
            if connection := _connect(session_id):
                return SessionSocket(session_id, launch, connection, started=True)
        host, pid = catalog.holder(session_id) or (os.uname().nodename, "")
        if host != os.uname().nodename:
            raise HarnessError(
                f"Session {session_id} is running on {host}. Attach to it there, or quit it there first."
            )
        if time.monotonic() > deadline:
            raise HarnessError(f"Session {session_id} does not answer. End it with `kill {pid}`, then resume it.")
        time.sleep(0.02)
