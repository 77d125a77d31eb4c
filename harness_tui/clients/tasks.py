"""Starts and ends tasks, and reads the board."""

import asyncio

from harness_tui.clients import launching
from harness_tui.clients.connection import Connection, SessionLostError
from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.protocol.data import Card, NewTask
from harness_tui.store import board


async def cards(folder: str, but: str = "") -> list[Card]:
    return await asyncio.to_thread(board.cards, folder, but)


def number_kept(folder: str) -> int:
    return sum(card.is_task for card in board.cards(folder))


async def start(task: NewTask) -> str:
    """Returns its id once it has its message. It gets that even if this process goes first."""
    connection = Connection(await asyncio.to_thread(launching.reach, None, task.launch), lambda event: None)
    try:
        await connection.call(requests.Send(task.prompt))
    except SessionLostError as error:
        raise HarnessError(f"The task did not start. {error}") from error
    finally:
        connection.detach()
    return connection.link.session_id


async def finish(connection: Connection, keeps_branch: bool = False) -> str:
    """Ends a session, and removes its copy. Returns what became of its commits."""
    said = await connection.call(requests.DecideOnBranch(keeps_branch))
    await connection.quit(discard=True)
    if connection.closed and connection.closed.error:
        raise HarnessError(connection.closed.error)
    return said
