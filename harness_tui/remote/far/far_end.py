"""Answers the near side's requests on the far machine, and passes its sessions' requests back."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness_tui.background import in_background
from harness_tui.confinement.network.relay import Stream, join
from harness_tui.errors import HarnessError, UsageError
from harness_tui.host import tunnel_sockets
from harness_tui.host.host import Host
from harness_tui.paths import OWN_FILES, module_command, write_private
from harness_tui.project import settings_files
from harness_tui.protocol import requests, tunnel, wire
from harness_tui.remote.tunnel import LONGEST_WAIT, SILENCE_SECONDS, Tunnel


class FarEnd:
    def __init__(self, folder: str, tunnel_id: str, computer: str) -> None:
        self._folder = folder
        self._host = Host()
        self._tunnel = Tunnel(False, self._serve)
        self._up = tunnel_sockets.socket_to_near_side(folder, tunnel_id)
        self._down = self._up.with_name(f"down-{tunnel_id}.sock")
        self._launcher = *module_command("harness_tui.remote.far"), "run", computer, folder
        self._uses = 0  # The streams that are worth waiting for a lost connection.
        self._cut_at: float | None = time.monotonic()
        self._carrying: asyncio.Task[None] | None = None
        os.environ[requests.TUNNEL] = str(self._up)

    async def run(self, listener: socket.socket) -> None:
        """Ends soon after the connection, unless a session uses the tunnel. The sessions go on either way."""
        own_socket = Path(listener.getsockname())
        servers = [await asyncio.start_unix_server(self._to_near_side, self._down)]
        servers.append(await asyncio.start_unix_server(self._attach, sock=listener))
        while not self._cut_at or time.monotonic() < self._cut_at + (LONGEST_WAIT if self._uses else SILENCE_SECONDS):
            await asyncio.sleep(SILENCE_SECONDS / 2)
        for path in (own_socket, self._down):
            path.unlink(missing_ok=True)
        os._exit(0)

    def _attach(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._carrying = asyncio.create_task(self._carry((reader, writer), self._carrying))

    async def _carry(self, connection: Stream, earlier: "asyncio.Task[None] | None") -> None:
        """The earlier connection may not have been seen to end yet."""
        if earlier:
            earlier.cancel()
            await asyncio.wait([earlier])
        self._cut_at = None
        try:
            await self._tunnel.carry(connection, lambda: os.rename(self._down, self._up))
        finally:
            self._cut_at = time.monotonic()
            with contextlib.suppress(FileNotFoundError):
                self._up.rename(self._down)

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        self._uses += 1
        try:
            yield
        finally:
            self._uses -= 1

    async def _to_near_side(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with self._in_use(), contextlib.closing(writer):
            await join((reader, writer), self._tunnel.open())

    async def _serve(self, near: Stream) -> None:
        try:
            await self._answer(msgspec.convert(wire.parse(await near[0].readline()), tunnel.FarRequest), near)
        except (HarnessError, OSError) as error:
            near[1].write(tunnel.error_line(error))

    async def _answer(self, request: tunnel.FarRequest, near: Stream) -> None:
        def reply(value: object) -> None:
            near[1].write(wire.encode({"reply": value}))

        match request:
            case tunnel.OpenSession():
                connection, found = await asyncio.to_thread(self._open, request)
                reply(found)
                with self._in_use():
                    await join(near, await asyncio.open_unix_connection(sock=connection))
            case tunnel.DialPort():
                server = await asyncio.open_connection("localhost", request.port)
                reply(None)
                await join(near, server)
            case tunnel.ListSessions():
                reply(await asyncio.to_thread(self._host.sessions, self._folder))
            case tunnel.FindSession():
                if (row := await asyncio.to_thread(self._host.find, request.id_prefix)).folder != self._folder:
                    raise UsageError(f"Session {row.id} works in {row.folder}. Give that folder's address.")
                reply(row)
            case tunnel.ListCards(follows=False):
                reply(await asyncio.to_thread(self._host.cards, self._folder))
            case tunnel.ListCards():
                async with in_background(self._follow_cards(near[1])):
                    await near[0].read()
            case tunnel.DescribeSubcommand():
                reply([*self._launcher, *_program(request.words)])
            case tunnel.RunSubcommand():
                with self._in_use():
                    reply(await asyncio.to_thread(self._run, request.words))
            case tunnel.StoreOwnFiles():
                reply(await asyncio.to_thread(_store, request))

    def _open(self, request: tunnel.OpenSession) -> tuple[socket.socket, tunnel.FarSession]:
        if any(file.lists_servers for file in settings_files.find(self._folder)) and not _has_mcp():
            raise tunnel.NeedsMcpError("This project now lists MCP servers. Start harness-tui again to use them.")
        link = self._host.open(request.id, replace(request.launch, folder=self._folder))
        login = {name: os.environ.get(name, "") for name in requests.LOGIN_VARIABLES}
        return link.socket, tunnel.FarSession(link.started, str(link.error_log), login, self._launcher)

    async def _follow_cards(self, writer: asyncio.StreamWriter) -> None:
        async for cards in self._host.watch(self._folder):
            writer.write(wire.encode({"reply": cards}))
            await writer.drain()

    def _run(self, words: tuple[str, ...]) -> tuple[int, str, str]:
        done = subprocess.run(_program(words), cwd=self._folder, capture_output=True, text=True, errors="replace")
        return done.returncode, done.stdout, done.stderr


def _program(words: tuple[str, ...]) -> list[str]:
    return [*module_command("harness_tui"), *words]


def _has_mcp() -> bool:
    return os.path.isdir(f"{sys.prefix}/mcp")


def _store(request: tunnel.StoreOwnFiles) -> list[str]:
    folder = Path(os.environ[OWN_FILES])
    for path in sorted(folder.rglob("*"), reverse=True):  # A folder comes after its content.
        if path.is_dir():
            with contextlib.suppress(OSError):
                path.rmdir()
        elif str(path.relative_to(folder)) not in request.digests:
            path.unlink(missing_ok=True)
    for name, file in request.files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_private(path, file.data)
        path.chmod(0o700 if file.is_executable else 0o600)
    return [name for name, digest in request.digests.items() if _digest_of(folder / name) != digest]


def _digest_of(path: Path) -> str:
    return tunnel.OwnFile(path.read_bytes(), bool(path.stat().st_mode & 0o100)).digest if path.is_file() else ""
