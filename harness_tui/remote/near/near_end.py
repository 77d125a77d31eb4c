"""Serves the clients of one address, and ends once neither they nor sessions on the far side need the tunnel."""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from harness_tui.background import Background, in_background
from harness_tui.confinement.network.relay import Stream
from harness_tui.errors import HarnessError
from harness_tui.host.remote_host import RemoteHost
from harness_tui.protocol import requests, tunnel, wire
from harness_tui.protocol.data import Card
from harness_tui.remote.near.dialer import Dialer
from harness_tui.remote.near.redaction import public_url
from harness_tui.remote.near.services import NearServices
from harness_tui.remote.near.session_filter import SessionFilter
from harness_tui.remote.near.state import NearState
from harness_tui.remote.tunnel import HEARTBEAT_SECONDS, LONGEST_WAIT, Tunnel

_BOARD = "the board"  # As a source of ports to forward.


def _take_environment(environment: dict[str, str]) -> None:
    """The latest client's variables count, such as those of its ssh agent and its MCP servers."""
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


class NearEnd:
    def __init__(self, address: str) -> None:
        host, self._background = RemoteHost(address), Background()
        self._dialer = Dialer(host.address, Tunnel(True, self._serve_far_side))
        self._state = NearState(host, self._dialer, self._background)
        self._uses = {"clients": 0, "sessions": 0}
        self._idle_seconds = 10.0  # Until it has been connected.

    async def run(self, listener: socket.socket) -> None:
        path, needed_at = listener.getsockname(), time.monotonic()
        server = await asyncio.start_unix_server(self._serve_client, sock=listener, limit=wire.MAX_LINE)
        async with in_background(self._dialer.run(self._is_needed)) as dialing:
            while time.monotonic() - needed_at < (LONGEST_WAIT if self._is_needed() else self._idle_seconds):
                if (await asyncio.wait([dialing], timeout=min(HEARTBEAT_SECONDS, self._idle_seconds)))[0]:
                    dialing.result()
                if self._uses["clients"] or (self._uses["sessions"] and not self._dialer.trouble):
                    needed_at = time.monotonic()
            server.close()
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        await self._background.cancel_all()

    def _is_needed(self) -> bool:
        return any(self._uses.values())

    @contextlib.contextmanager
    def _used_by(self, users: str) -> Iterator[None]:
        self._uses[users] += 1
        try:
            yield
        finally:
            self._uses[users] -= 1
            if not self._uses["clients"]:
                self._state.forwards.forward(_BOARD, ())

    async def _serve_far_side(self, session: Stream) -> None:
        """This is all that the far side can reach."""
        with self._used_by("sessions"), self._state.permissions.session_rules() as rules:
            await NearServices(self._state, rules).serve(session)

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with self._used_by("clients"), contextlib.closing(writer):
            try:
                request = msgspec.convert(wire.parse(await reader.readline()), tunnel.ClientRequest | tunnel.Reach)
                await self._answer(request, (reader, writer))
            except (HarnessError, OSError) as error:
                writer.write(tunnel.error_line(error))

    async def _answer(self, request: tunnel.ClientRequest | tunnel.Reach, client: Stream) -> None:
        def reply(value: object) -> None:
            client[1].write(wire.encode({"reply": value}))

        if isinstance(request, tunnel.Reach):
            _take_environment(request.environment)
            self._state.budget.renew()
        if isinstance(request, tunnel.Reach) or not self._dialer.has_been_up:
            await self._reach()
        match request:
            case tunnel.Reach():
                reply(None)
            case tunnel.OpenSession(launch=launch):
                async with self._dialer.while_up():
                    self._state.choose_default()
                    await self._state.copies.update()
                    launch = replace(launch, folder="", base_url=public_url(launch.base_url))
                    found, session = await self._dialer.open(replace(request, launch=launch))
                reply(found)
                await SessionFilter(self._state, self._dialer, request, found, client, session).run()
            case tunnel.ListCards(follows=True):
                async with in_background(self._follow_cards(request, client[1])):
                    await client[0].read()
            case tunnel.ListCards():
                async with self._dialer.while_up():
                    cards = await self._dialer.ask(request)
                reply(self._with_ports_here(cards))
            case tunnel.RunSubcommand():
                reply(await self._dialer.ask(request))  # It may change files, so its outcome is worth the wait.
            case _:
                async with self._dialer.while_up():
                    asked: requests.Request[Any] = request
                    reply(await self._dialer.ask(asked))

    async def _reach(self) -> None:
        self._state.choose_default()
        await self._dialer.reach()
        self._idle_seconds = self._state.permissions.project().settings.idle_minutes * 60
        async with self._dialer.while_up():
            await self._state.copies.update()

    async def _follow_cards(self, request: tunnel.ListCards, client: asyncio.StreamWriter) -> None:
        with contextlib.closing(client), contextlib.suppress(HarnessError):
            cards, (reader, writer) = await self._dialer.open(request)
            try:
                while True:
                    client.write(wire.encode({"reply": self._with_ports_here(cards)}))
                    cards = tunnel.reply_in(await reader.readline(), request)
            finally:
                writer.close()

    def _with_ports_here(self, cards: list[Card]) -> list[Card]:
        here = self._state.forwards.forward(_BOARD, (port for card in cards for port in card.ports))
        return [replace(card, ports=tuple(here[port] for port in card.ports if port in here)) for card in cards]
