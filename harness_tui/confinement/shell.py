"""Starts a confined command's shell, and tells a failure to confine from a failure of the command."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness_tui import process
from harness_tui.confinement.limits import MAX_DISK, MAX_PROCESSES, ConfinementError, Limits
from harness_tui.process import Sink

_FIRST_WRITE = ": >/dev/null || exit; "  # It fails if the listener cannot read the command's calls.


@dataclass
class Shell:
    argv: Sequence[str]
    fds: Sequence[int]
    witness: int  # Readable once the shell is confined, so that no command can pose as a failure to confine.
    _sink: Sink
    _complaint: bytearray = field(default_factory=bytearray)

    def take(self, chunk: bytes) -> None:
        self._complaint.extend(chunk[: 400 - len(self._complaint)])
        self._sink(chunk)

    def has_started(self) -> bool:
        return process.is_readable(self.witness)

    def checked(self, code: int | None) -> int | None:
        if code is not None and not self.has_started():
            said = self._complaint.decode(errors="replace").strip()
            raise ConfinementError(said or f"setting up confinement ended with {code}")
        return code


@contextlib.contextmanager
def for_command(command: str, limits: Limits, sink: Sink, other_processes: int = 0) -> Iterator[Shell]:
    """`other_processes` count toward the same limit."""
    # bash counts file sizes in KB. The kernel exempts root from the process limit, so previews count them too.
    ulimit = f"ulimit -f {MAX_DISK >> 10} -c 0 -u {other_processes + 2 * MAX_PROCESSES} 2>/dev/null; "
    with process.pipe() as (witness, saying):
        prelude = f"echo >&{saying}; exec {saying}>&-; {_FIRST_WRITE}{ulimit if limits.caps_files else ''}"
        with process.bash(command, prelude) as (argv, fds):
            yield Shell(argv, [saying, *fds], witness, sink)
