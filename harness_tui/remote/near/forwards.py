"""Opens the ports of the far side's jobs on this machine's loopback address."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Collection, Iterable
from functools import partial

from harness_tui.background import Background
from harness_tui.confinement.network import relay
from harness_tui.errors import HarnessError
from harness_tui.protocol.tunnel import DialPort
from harness_tui.remote.near.dialler import Dialler

_MOST = 32


class PortForwards:
    def __init__(self, dialler: Dialler, background: Background, reserved: Callable[[], Collection[int]]) -> None:
        """`reserved` gives the ports to which this machine sends keys, which the far side must never get."""
        self._dialler, self._background, self._reserved = dialler, background, reserved
        self._wanted: dict[object, set[int]] = {}
        self._open: dict[int, tuple[int, asyncio.Task[None]]] = {}

    def only(self, source: object, ports: Iterable[int]) -> dict[int, int]:
        """Forwards these for that source, in place of its earlier ones. Returns each one's number on this machine."""
        self._wanted[source] = own = {port for port in ports if 0 < port < 1 << 16}
        self._wanted = {source: ports for source, ports in self._wanted.items() if ports}
        for port in self._open.keys() - set[int]().union(*self._wanted.values()):
            self._open.pop(port)[1].cancel()
        for port in sorted(own - self._open.keys())[: _MOST - len(self._open)]:
            bound = self._bind(port)
            self._open[port] = bound.getsockname()[1], self._background.spawn(self._serve(bound, port))
        return {port: self._open[port][0] for port in own & self._open.keys()}

    def _bind(self, port: int) -> socket.socket:
        """Takes the same number, if that is free."""
        bound = None
        with contextlib.suppress(OSError):
            if port >= 1024 and port not in self._reserved() and not _is_taken(port):
                bound = relay.bind(socket.socket(), "127.0.0.1", port)
        (bound := bound or relay.bind(socket.socket(), "127.0.0.1", 0)).listen()
        return bound

    async def _serve(self, bound: socket.socket, port: int) -> None:
        async with relay.serving(bound, partial(self._pass_on, port)):
            await asyncio.Event().wait()

    async def _pass_on(self, port: int, client: relay.Stream) -> None:
        with contextlib.suppress(HarnessError):
            async with self._dialler.while_up():
                _, server = await self._dialler.open(DialPort(port))
            await relay.join(client, server)


def _is_taken(port: int) -> bool:
    """Binding would succeed beside a server that listens only on IPv6."""
    with contextlib.suppress(OSError), socket.create_connection(("localhost", port), 0.2):
        return True
    return False
