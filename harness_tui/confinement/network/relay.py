"""Serves connections on a socket, and passes bytes between two of them."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable

from harness_tui.background import Background

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@contextlib.asynccontextmanager
async def serving(bound: socket.socket, serve: Callable[[Stream], Awaitable[None]]) -> AsyncIterator[int]:
    """Yields the port. Every connection ends with the block."""
    connections = Background()

    async def serve_one(stream: Stream) -> None:
        with contextlib.closing(stream[1]), contextlib.suppress(OSError):
            await serve(stream)

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.spawn(serve_one((reader, writer)))

    server = await asyncio.start_server(accept, sock=bound, backlog=1024)
    try:
        yield bound.getsockname()[1]
    finally:
        server.close()
        await connections.cancel_all()


def bind(made: socket.socket, address: str, port: int) -> socket.socket:
    try:
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind((address, port))
    except OSError:
        made.close()
        raise
    return made


async def join(near: Stream, far: Stream) -> None:
    """Passes bytes both ways until both streams end or one breaks, and then closes `far`."""

    async def copy(source: Stream, target: Stream) -> None:
        try:
            while chunk := await source[0].read(1 << 18):
                target[1].write(chunk)
                await target[1].drain()
            if target[1].can_write_eof():
                target[1].write_eof()
        except OSError:
            source[1].close()
            target[1].close()

    with contextlib.closing(far[1]):
        await asyncio.gather(copy(near, far), copy(far, near))
