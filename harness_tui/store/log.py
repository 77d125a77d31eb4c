"""The append-only log of a session: one recorded event a line."""

import contextlib
import os
from pathlib import Path

from harness_tui.errors import HarnessError
from harness_tui.paths import write_private
from harness_tui.protocol import events, wire
from harness_tui.protocol.events import Recorded
from harness_tui.store import versioned

FORMAT = 1
OUTCOMES = events.CallEnded | events.Notice | events.TurnEnded  # These tell of what has happened already.
_RESERVE = 1 << 18


class LogError(HarnessError):
    pass


def read(path: Path) -> tuple[list[Recorded], list[str]]:
    """Every record that can be read, and a message for each record that cannot."""
    found: list[Recorded] = []
    problems = []
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if not line.endswith(b"\n"):
                    raise wire.WireError("it was cut short, probably by a crash or a full disk")
                value = wire.parse(line)
                if value.get("type") == "Opened":
                    versioned.require_known(path, value.get("format"), FORMAT)
                if not isinstance(event := wire.to_event(value), Recorded):
                    raise wire.WireError("not a recorded event")
                found.append(event)
            except wire.WireError as error:
                problems.append(f"Record {number} of the log was skipped: {error}.")
    return found, problems


class Writer:
    """Appends to a log. Only the holder of the session's lock may create a writer."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._reserve = path.with_name("reserve")
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = os.fstat(self._fd).st_size
        if self._size and os.pread(self._fd, 1, self._size - 1) != b"\n":
            whole, newline, torn = path.read_bytes().rpartition(b"\n")
            with contextlib.suppress(OSError), path.with_suffix(".torn").open("ab") as aside:
                aside.write(torn + b"\n")
            self._size = len(whole + newline)
            os.ftruncate(self._fd, self._size)

    def append(self, event: Recorded) -> None:
        if isinstance(event, events.CallAllowed) and not self._reserve.exists():
            with contextlib.suppress(OSError):
                write_private(self._reserve, os.urandom(_RESERVE))
        line = wire.encode(event)
        durable = isinstance(event, events.UserMessage | events.TurnEnded | events.Changed | events.Restored)
        try:
            try:
                self._write(line, durable)
            except OSError:
                if not isinstance(event, OUTCOMES):
                    raise
                self.release()
                self._write(line, durable)
        except OSError as error:
            raise LogError(
                f"Cannot write the session's log {self._path}: {error.strerror}. Free some space, then send again."
            ) from error

    def _write(self, line: bytes, durable: bool) -> None:
        rest = line
        try:
            while rest:
                rest = rest[os.write(self._fd, rest) :]
            if durable:
                os.fsync(self._fd)
        except OSError:
            os.ftruncate(self._fd, self._size)
            raise
        self._size += len(line)

    def release(self) -> None:
        """Frees the disk space that is reserved for recording how a call ended."""
        self._reserve.unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._fd)
