"""Saves the work of a sandbox that expires: after each turn, shortly before its end, and on demand."""

import asyncio
import time

from harness_tui.errors import HarnessError
from harness_tui.journal.live import Live
from harness_tui.sandbox.base import BaseSandbox, Expiring
from harness_tui.text import count

_LAST_SECONDS = 120


async def on_demand(sandbox: BaseSandbox) -> str:
    if not isinstance(sandbox, Expiring):
        raise HarnessError(f"The {sandbox.type} sandbox does not expire, so it needs no snapshot.")
    return f"Saved {count(await sandbox.save_work(), 'changed path')} on this machine."


async def save(sandbox: BaseSandbox, live: Live) -> None:
    if isinstance(sandbox, Expiring):
        try:
            await sandbox.save_work()
        except (HarnessError, OSError) as error:
            live.warn(f"Could not save a snapshot: {error}")


async def before_expiry(sandbox: BaseSandbox, live: Live) -> None:
    """Saves ever more often as the expiry nears, so that a turn which is still running loses little."""
    if not isinstance(sandbox, Expiring):
        return
    left = sandbox.expires_at - time.time()
    await asyncio.sleep(left - min(_LAST_SECONDS, left / 2))
    live.warn("The sandbox is about to expire. Its work is saved here; resuming rebuilds it.")
    while (left := sandbox.expires_at - time.time()) > 1:
        await save(sandbox, live)
        await asyncio.sleep(left / 2)
