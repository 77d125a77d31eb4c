"""Forwards TCP ports between this machine's loopback address and the session's own network."""

import asyncio
import contextlib
import os
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

from harness_tui.confinement.network import loopback, relay
from harness_tui.confinement.network.loopback import Listening, Loopback
from harness_tui.confinement.network.proxy import Permit
from harness_tui.policy.hosts import THIS_MACHINE, Destination


class Ports:
    def __init__(self, network: Loopback, same_numbers: bool) -> None:
        self._network = network
        self._same_numbers = same_numbers
        self._own: set[int] = set()  # The inodes of the sockets that only forward, on either side.
        self._lent: dict[tuple[str, int], contextlib.AsyncExitStack] = {}
        self._borrowers: defaultdict[tuple[str, int], list[Permit]] = defaultdict(list)
        self._changing = asyncio.Lock()

    def inside(self) -> list[Listening]:
        return [found for found in self._network.listeners() if found.inode not in self._own]

    def services(self) -> list[Listening]:
        """What listens on the person's machine."""
        return [found for found in loopback.listeners() if found.inode not in self._own]

    def outside(self, port: int) -> Listening | None:
        return next((found for found in self.services() if found.port == port), None)

    @contextlib.asynccontextmanager
    async def published(self, server: Listening) -> AsyncIterator[int]:
        """Yields the port of this machine that reaches `server`: the same number, if that is wanted and free."""

        async def serve(stream: relay.Stream) -> None:
            with contextlib.ExitStack() as unless_connected:
                inside = unless_connected.enter_context(self._network.socket_for(server.address))
                await asyncio.get_running_loop().sock_connect(inside, (server.address, server.port))
                unless_connected.pop_all()
            await relay.join(stream, await asyncio.open_connection(sock=inside))

        wanted = server.port if self._same_numbers and not self.outside(server.port) else 0
        try:
            bound = relay.bind(socket.socket(), "127.0.0.1", wanted)
        except OSError:
            bound = relay.bind(socket.socket(), "127.0.0.1", 0)
        self._own.add(os.fstat(bound.fileno()).st_ino)
        async with relay.serving(bound, serve) as port:
            yield port

    @contextlib.asynccontextmanager
    async def lent(self, service: Listening, address: str, permit: Permit) -> AsyncIterator[None]:
        """Makes a service of this machine answer at `address` inside. Its latest borrower judges each connection."""

        async def serve(stream: relay.Stream) -> None:
            if await self._borrowers[key][-1](Destination(THIS_MACHINE, service.port)):
                await relay.join(stream, await asyncio.open_connection(service.address, service.port))

        key = address, service.port
        async with self._changing:
            if key not in self._lent:
                bound, stack = relay.bind(self._network.socket_for(address), *key), contextlib.AsyncExitStack()
                self._own.add(os.fstat(bound.fileno()).st_ino)
                await stack.enter_async_context(relay.serving(bound, serve))
                self._lent[key] = stack
            self._borrowers[key].append(permit)
        try:
            yield
        finally:
            self._borrowers[key].remove(permit)
            if not self._borrowers[key]:
                await self._lent.pop(key).aclose()


class PublishedPorts:
    """The ports of one job that this machine reaches."""

    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._forwards: dict[int, tuple[Listening, int, contextlib.AsyncExitStack]] = {}

    async def only(self, servers: Sequence[Listening]) -> tuple[tuple[int, int], ...]:
        """Publishes exactly these servers. Returns each inside port with the port of this machine that leads there."""
        wanted = {server.port: server for server in reversed(servers)}
        for port, (server, _, stack) in list(self._forwards.items()):
            if port not in wanted or wanted[port].address != server.address:
                del self._forwards[port]
                await stack.aclose()
        for port in wanted.keys() - self._forwards.keys():
            stack = contextlib.AsyncExitStack()
            outside = await stack.enter_async_context(self._ports.published(wanted[port]))
            self._forwards[port] = wanted[port], outside, stack
        return tuple(sorted((port, outside) for port, (_, outside, _) in self._forwards.items()))

    async def aclose(self) -> None:
        await self.only(())
