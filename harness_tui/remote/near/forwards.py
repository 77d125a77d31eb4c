"""Opens the ports of the far side's jobs on this machine's loopback address."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterable
from functools import partial
from urllib.parse import urlsplit

from harness_tui.background import Background
from harness_tui.confinement.network import relay
from harness_tui.errors import HarnessError
from harness_tui.protocol.tunnel import DialPort
from harness_tui.remote.near.dialer import Dialer

_MOST = 32
_UNREAD = 1 << 18


class PortForwards:
    def __init__(self, dialer: Dialer, background: Background, trusted_urls: Callable[[], list[str]]) -> None:
        """This machine sends keys to `trusted_urls`, so the far side never gets their ports."""
        self._dialer, self._background, self._trusted_urls = dialer, background, trusted_urls
        self._wanted: dict[object, set[int]] = {}
        self._open: dict[int, tuple[int, asyncio.Task[None]]] = {}

    def forward(self, source: object, ports: Iterable[int]) -> dict[int, int]:
        """Forwards these for that source, in place of its earlier ones. Returns each one's number on this machine."""
        self._wanted[source] = asked = {port for port in ports if 0 < port < 1 << 16}
        self._wanted = {source: ports for source, ports in self._wanted.items() if ports}
        for port in self._open.keys() - set[int]().union(*self._wanted.values()):
            self._open.pop(port)[1].cancel()
        for port in sorted(asked - self._open.keys())[: _MOST - len(self._open)]:
            bound = self._bind(port)
            self._open[port] = bound.getsockname()[1], self._background.spawn(self._serve(bound, port))
        return {port: self._open[port][0] for port in asked & self._open.keys()}

    def refuse_forwarded(self, url: str) -> None:
        """For a server that the person has chosen after its port was forwarded."""
        is_forwarded = any(_port_of(url) == here for here, _ in self._open.values())
        if is_forwarded and urlsplit(url).hostname in ("localhost", "127.0.0.1"):
            raise HarnessError(
                f"Port {_port_of(url)} here leads to a job on {self._dialer.address.host}, which gets no key. "
                "Stop that job, or use another port."
            )

    def _bind(self, port: int) -> socket.socket:
        """Takes the same number, if that is free."""
        bound = None
        with contextlib.suppress(OSError):
            if port >= 1024 and port not in map(_port_of, self._trusted_urls()) and not _is_taken(port):
                bound = relay.bind(socket.socket(), "127.0.0.1", port)
        (bound := bound or relay.bind(socket.socket(), "127.0.0.1", 0)).listen()
        return bound

    async def _serve(self, bound: socket.socket, port: int) -> None:
        async with relay.serving(bound, partial(self._pass_on, port)):
            await asyncio.Event().wait()

    async def _pass_on(self, port: int, client: relay.Stream) -> None:
        with contextlib.suppress(HarnessError):
            async with self._dialer.while_up():
                _, server = await self._dialer.open(DialPort(port), _UNREAD)
            await relay.join(client, server)


def _port_of(url: str) -> int | None:
    with contextlib.suppress(ValueError):
        return urlsplit(url).port
    return None


def _is_taken(port: int) -> bool:
    """Binding would succeed beside a server that listens only on IPv6."""
    with contextlib.suppress(OSError), socket.create_connection(("localhost", port), 0.2):
        return True
    return False
