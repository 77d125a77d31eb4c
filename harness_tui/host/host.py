"""The sessions of this machine.

A client opens its session before it imports asyncio, so that the two processes load side by side. The async methods
therefore import what they need themselves.
"""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from harness_tui.errors import HarnessError
from harness_tui.host import spawn
from harness_tui.protocol import requests
from harness_tui.protocol.data import Card, Launch, NewTask, SessionRow
from harness_tui.store import board, catalog

if TYPE_CHECKING:
    from harness_tui.host.connection import Connection


class Host:
    is_remote = False

    def open(self, session_id: str | None, launch: Launch) -> spawn.SessionSocket:
        """Starts the session's process unless it is running. None opens a new session. This call can block."""
        return spawn.connect_or_start(session_id or catalog.new_id(), launch)

    @contextlib.asynccontextmanager
    async def visit(self, session_id: str | None, launch: Launch) -> AsyncIterator["Connection"]:
        """A connection for requests only. A process that was started for the visit ends with it, unless it has work."""
        import asyncio

        from harness_tui.host.connection import Connection, SessionLostError

        connection = Connection(await asyncio.to_thread(self.open, session_id, launch), lambda event: None)
        try:
            await connection.call(requests.Ping())
            yield connection
        except SessionLostError as error:
            # The screen hides this kind of error, because it reports the loss of its own session in another way.
            raise HarnessError(str(error)) from error
        finally:
            await connection.leave() if connection.link.started else connection.detach()

    async def start_task(self, task: NewTask) -> str:
        """Returns the task's id once it has its first message."""
        import asyncio

        from harness_tui.host.connection import Connection, SessionLostError

        connection = Connection(await asyncio.to_thread(self.open, None, task.launch), lambda event: None)
        try:
            first = requests.Send(task.prompt, bool(task.launch.attempt), context=task.context, images=task.images)
            await connection.call(first)
        except SessionLostError as error:
            raise HarnessError(f"The task did not start. {error}") from error
        finally:
            connection.detach()
        return connection.link.session_id

    async def drop(self, session_id: str, folder: str) -> None:
        """Ends a task, and removes its copy once its work has a backup."""
        async with self.visit(session_id, Launch(folder)) as task:
            await task.call(requests.DropCopy())
            await task.wait_closed()

    def sessions(self, folder: str | None = None) -> list[SessionRow]:
        """The sessions that hold a message, a draft or a copy, latest first."""
        return list(map(_row, catalog.sessions(folder)))

    def find(self, id_prefix: str) -> SessionRow:
        return _row(catalog.find(id_prefix))

    def running(self) -> list[str]:
        return catalog.running()

    def has_copy(self, session_id: str) -> bool:
        return catalog.has_copy(session_id)

    def delete(self, session_id: str) -> None:
        """Removes the files of a session that has ended, and makes no backup of its copy."""
        catalog.delete(session_id)

    def images_in(self, text: str) -> dict[str, bytes]:
        """The images of this machine that a message names, and that the session cannot read itself."""
        return {}

    def cards(self, folder: str) -> list[Card]:
        return board.cards(folder)

    def watch(self, folder: str) -> AsyncIterator[list[Card]]:
        """Yields the folder's cards at once, and again whenever they change."""
        from harness_tui.host import board_watch

        return board_watch.watch(folder)


def _row(summary: catalog.Summary) -> SessionRow:
    running = catalog.holder(summary.id) is not None
    card = board.read(summary.folder, summary.id) if running else None
    stored = {name: getattr(summary, name) for name in SessionRow.__struct_fields__ if hasattr(summary, name)}
    state = card.state if card else "ended"
    return SessionRow(**stored, running=running, state=state, has_copy=catalog.has_copy(summary.id))
