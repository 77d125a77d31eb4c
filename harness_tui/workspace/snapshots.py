"""Saves the work of a sandbox that expires: after each turn, shortly before its end, and on demand."""

import asyncio
import time

from harness_tui.errors import HarnessError
from harness_tui.journal.live import Live
from harness_tui.sandbox.base import Backend, Expiring
from harness_tui.text import count

_LAST_SECONDS = 120


async def on_demand(backend: Backend) -> str:
    if not isinstance(backend, Expiring):
        raise HarnessError(f"The {backend.type} sandbox does not expire, so it needs no snapshot.")
    return f"Saved {count(await backend.snapshot(), 'changed path')} on this machine."


async def save(backend: Backend, live: Live) -> None:
    if isinstance(backend, Expiring):
        try:
            await backend.snapshot()
        except (HarnessError, OSError) as error:
            live.warn(f"Could not save a snapshot: {error}")


async def before_expiry(backend: Backend, live: Live) -> None:
    """Ever more often as the end comes nearer, so that a turn which is still running loses little."""
    if not isinstance(backend, Expiring):
        return
    left = backend.expires_at - time.time()
    await asyncio.sleep(left - min(_LAST_SECONDS, left / 2))
    live.warn("The sandbox is about to expire. Its work is saved here; resuming rebuilds it.")
    while (left := backend.expires_at - time.time()) > 1:
        await save(backend, live)
        await asyncio.sleep(left / 2)
