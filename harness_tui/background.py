"""Runs tasks in the background, and makes sure that they end."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Background:
    """A set of running tasks that can be cancelled together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def finish(self, seconds: float) -> None:
        """Cancels what has not ended by then."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)
        await self.cancel_all()

    async def cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=10)


@contextlib.asynccontextmanager
async def in_background(work: Coroutine[Any, Any, T]) -> AsyncIterator["asyncio.Task[T]"]:
    """Runs `work` during the block. On leaving, cancels the work and waits for it to end."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def wait_at_most(work: Awaitable[T], seconds: float | None) -> T:
    """Python 3.11's `asyncio.wait_for` swallows an Esc that comes just as the work ends."""
    async with asyncio.timeout(seconds):
        return await work


async def uninterrupted(work: Awaitable[T]) -> T:
    """Finishes the work even if Esc comes meanwhile, and then lets the interruption through."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        while not task.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([task])
        if not task.cancelled():
            task.exception()  # Otherwise asyncio would log it as never seen.
        raise


async def in_thread(work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Waits for the thread even if Esc comes, since no thread can be stopped. So a lock around the call holds."""
    return await uninterrupted(asyncio.to_thread(work, *arguments))
