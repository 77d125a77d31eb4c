"""Sends the requests of a session on the far side to the person's machine, and waits while none is connected."""

import asyncio
import contextlib
import os
import socket
from pathlib import Path

from harness_tui.background import Background
from harness_tui.host import spawn
from harness_tui.host.tunnel_sockets import sockets_to_near_side
from harness_tui.model.connection import ModelConnection
from harness_tui.protocol import requests

_LOOK_SECONDS = 0.25
_STALL_SECONDS = 1


class TunnelConnection(ModelConnection):
    """Several computers may be connected. The one from which the person last wrote to this session comes first."""

    def __init__(self, folder: str, background: Background) -> None:
        super().__init__(0)
        self._folder = folder
        self._background = background
        self._path = Path()

    def _online(self) -> list[Path]:
        return sorted(sockets_to_near_side(self._folder), key=lambda path: str(path) != os.environ.get(requests.TUNNEL))

    async def _connect(self) -> socket.socket:
        while True:
            for path in self._online():
                if connection := spawn.connect(path):
                    self._path = path
                    self._background.spawn(self._move_on_if_stalled(connection))
                    return connection
            await asyncio.sleep(_LOOK_SECONDS)

    def _loss(self) -> str:
        return "The connection to your machine ended."

    async def _connected(self) -> asyncio.StreamWriter:
        wanted = Path(os.environ.get(requests.TUNNEL, self._path))
        if self._writer and not self._waiting and wanted != self._path and _answers(wanted):
            self._writer.close()
            await asyncio.wait([self._listening])
        return await super()._connected()

    async def _move_on_if_stalled(self, connection: socket.socket) -> None:
        """A tunnel that is down holds its requests until it is back, so only another tunnel is a reason to leave."""
        while connection.fileno() >= 0:
            if self._writer and self._waiting and not self._path.exists() and any(map(_answers, self._online())):
                self._writer.transport.abort()
            await asyncio.sleep(_STALL_SECONDS)


def _answers(path: Path) -> bool:
    with spawn.connect(path) or contextlib.nullcontext() as probe:
        return probe is not None
