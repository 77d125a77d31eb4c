"""Saves the work of a sandbox that expires: after each turn, shortly before its end, and on demand."""

import asyncio
import time

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from harness_tui.sandbox.base import Expiring
from harness_tui.session.state import Session
from harness_tui.text import count

_LAST_SECONDS = 120


async def on_demand(session: Session, request: requests.Snapshot) -> str:
    if not isinstance(session.backend, Expiring):
        raise HarnessError(f"The {session.backend.type} sandbox does not expire, so it needs no snapshot.")
    return f"Saved {count(await session.backend.snapshot(), 'changed path')} on this machine."


async def save(session: Session) -> None:
    if isinstance(session.backend, Expiring):
        try:
            await session.backend.snapshot()
        except (HarnessError, OSError) as error:
            session.broadcast(events.Told(f"Could not save a snapshot: {error}", "warning"))


async def before_expiry(session: Session) -> None:
    """Ever more often as the end comes nearer, so that a turn which is still running loses little."""
    backend = session.backend
    if not isinstance(backend, Expiring):
        return
    left = backend.expires_at - time.time()
    await asyncio.sleep(left - min(_LAST_SECONDS, left / 2))
    session.broadcast(
        events.Told("The sandbox is about to expire. Its work is saved here; resuming rebuilds it.", "warning")
    )
    while (left := backend.expires_at - time.time()) > 1:
        await save(session)
        await asyncio.sleep(left / 2)
