"""Time that stands still until the test moves it."""

import asyncio

from harness_tui.clock import Clock


class StoppedClock(Clock):
    def __init__(self):
        self._now = 0.0
        self._moved = asyncio.Event()

    def now(self):
        return self._now

    async def sleep(self, seconds):
        end = self._now + seconds
        while self._now < end:
            await self._moved.wait()

    def advance(self, seconds):
        self._now += seconds
        self._moved.set()
        self._moved = asyncio.Event()
