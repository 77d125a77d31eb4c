"""Asks about a command that is running, and stops its time limit during the wait."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator

from harness_tui import process
from harness_tui.approval.approvals import Approvals
from harness_tui.policy.verdict import Verdict
from harness_tui.protocol.data import Approval
from harness_tui.protocol.requests import Answer


class Pauses:
    def __init__(self, approvals: Approvals, command: str, noun: str) -> None:
        self.noun = noun  # "command" or "job".
        self._approvals = approvals
        self.command = command
        self._pid = 0
        self._lock = threading.Lock()
        self._depth = 0
        self._spent = 0.0
        self._since: float | None = None  # While the clock runs.

    def start(self, pid: int = 0) -> None:
        self._pid, self._since = pid, time.monotonic()

    def processes(self) -> list[int]:
        return process.descendants(self._pid) if self._pid else []

    @property
    def seconds_run(self) -> float:
        with self._lock:
            return self._spent + (time.monotonic() - self._since if self._since else 0)

    @contextlib.contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """Safe to use from any thread."""
        with self._lock:
            self._depth += 1
            self._spent += time.monotonic() - self._since if self._since else 0
            self._since = None
        try:
            yield
        finally:
            with self._lock:
                self._depth -= 1
                self._since = None if self._depth else time.monotonic()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Stops the command's processes, which would otherwise give up on a connection that waits for approval."""
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    async def ask(self, title: str, verdict: Verdict) -> Answer:
        with self.clock_stopped():
            approval = Approval("paused", title, self.command, verdict.reason, rules=verdict.rules)
            return await self._approvals.ask(approval)
