"""Bounds what the far side can spend between two of the person's messages. An honest session stops sooner by itself."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from harness_tui.config import Settings
from harness_tui.model.base import ModelError

_AT_ONCE = 32  # A request's cost is known only at its end, so this bounds how far the limit is overrun.
_LEAST_GUESS = 0.1


class Budget:
    def __init__(self) -> None:
        self._spent = 0.0
        self._dearest = _LEAST_GUESS
        self._slots = asyncio.Semaphore(_AT_ONCE)

    def renew(self) -> None:
        self._spent = 0.0

    @contextlib.asynccontextmanager
    async def request(self, settings: Settings) -> AsyncIterator[Callable[[float], None]]:
        """Yields the function that takes the reply's cost. A cancelled request counts as the dearest so far."""
        async with self._slots:
            if self._spent >= (most := settings.max_cost + settings.max_tasks_cost):
                raise ModelError(
                    f"Stopped: this folder's sessions have cost ${self._spent:.2f} since your last message, "
                    f"and max_cost and max_tasks_cost come to ${most:g}. Send a message to go on."
                )
            try:
                yield self._count
            except asyncio.CancelledError:
                self._count(self._dearest)
                raise

    def _count(self, cost: float) -> None:
        self._spent += cost
        self._dearest = max(self._dearest, cost)
