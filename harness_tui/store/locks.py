"""Locks on files and folders. A lock lasts while its descriptor is open, so a crash cannot leave it behind."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any


def _lock(fd: int, shared: bool, wait: bool) -> bool:
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def acquire(path: str | Path, shared: bool = False, wait: bool = False) -> int | None:
    """Returns the descriptor that holds the lock, or None if it is taken. A missing file is created."""
    with contextlib.ExitStack() as closing:
        fd = os.open(path, os.O_RDONLY if os.path.isdir(path) else os.O_RDWR | os.O_CREAT, 0o600)
        closing.callback(os.close, fd)
        if not _lock(fd, shared, wait):
            return None
        closing.pop_all()
    return fd


@contextlib.contextmanager
def held(path: str | Path, shared: bool = False, wait: bool = False) -> Iterator[bool]:
    """Yields whether the block has the lock."""
    fd = acquire(path, shared, wait)
    try:
        yield fd is not None
    finally:
        if fd is not None:
            os.close(fd)


def is_taken(file: IO[Any]) -> bool:
    """Whether the lock of this open file is held exclusively, through another descriptor."""
    return not _lock(file.fileno(), shared=True, wait=False)
