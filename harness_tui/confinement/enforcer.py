"""The interface that each way of confining a command implements, such as bubblewrap or Landlock."""

import asyncio
import concurrent.futures
import contextlib
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from harness_tui.confinement.limits import Limits
from harness_tui.confinement.syscalls import Syscall
from harness_tui.process import Sink

T = TypeVar("T")


class Monitor:
    """Sees a confined command's writes and connections, one at a time, while each is held.

    `decide` runs in a thread of its own. It returns 0 to let the call go on, or an error number to fail it with.
    """

    def __init__(
        self, decide: Callable[[Syscall], int], trouble: Callable[[str], None], sees_reads: bool = False
    ) -> None:
        """`trouble` is told why a call could not be read or decided. Only some enforcers honour `sees_reads`."""
        self.decide, self.trouble, self.sees_reads = decide, trouble, sees_reads
        self.sees_writes = True  # Without, an enforcer that can holds only what tells of a program's start.
        self.has_ended = False
        self.has_missed_call = False  # A signal has interrupted a call before it could be held.
        # `decide` wraps slow work in this. An enforcer replaces it, to receive further calls meanwhile.
        self.slow_work: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        self._loop = asyncio.get_running_loop()
        self._awaited: concurrent.futures.Future[Any] | None = None

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        """For `decide`: runs the work on the event loop. Raises CancelledError if the command ends first."""
        self._awaited = future = asyncio.run_coroutine_threadsafe(work, self._loop)
        if self.has_ended:
            future.cancel()
        with self.slow_work():
            return future.result()

    def end(self) -> None:
        self.has_ended = True
        if self._awaited:
            self._awaited.cancel()


class ConfinedCommand(NamedTuple):
    command: str
    sink: Sink
    timeout: float | None = None
    fds: Sequence[int] = ()
    started: Callable[[int], None] | None = None  # Called with the id of the command's first process.
    monitor: Monitor | None = None


class Enforcer(Protocol):
    async def run(self, limits: Limits, invocation: ConfinedCommand) -> int | None:
        """The exit status, or None after a time-out. Raises ConfinementError if the command could not be confined."""
