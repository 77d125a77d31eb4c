"""Carries many streams over one connection, and over the next one when that is cut. No byte is lost or repeated.

Each end counts the frames that it has received, and holds those that it has sent until the other acknowledges them.
"""

import asyncio
import contextlib
import itertools
import os
import struct
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from harness_tui.background import Background, in_background, wait_at_most
from harness_tui.confinement.network.relay import Stream
from harness_tui.protocol import wire

_OPEN, _DATA, _EOF, _CLOSE, _PAUSE, _RESUME, _ACK = range(7)
_HEADER = struct.Struct("!BQI")  # The kind; the stream's number, or the count to acknowledge; the length.
_HANDSHAKE = struct.Struct("!8s8sQ")  # The sender's id; the id that it knows of the receiver; its count.
_NOBODY = bytes(8)
_MAX_FRAME = 1 << 15
_WINDOW = 1 << 20  # With more unacknowledged, writers wait, so a download cannot hold up a key for long.
_MAX_STREAMS = 500
_ACK_SECONDS = 0.02
HEARTBEAT_SECONDS, SILENCE_SECONDS = 3.0, 10.0
LONGEST_WAIT = 24 * 3600  # For the other end to come back. After that, sessions are attached anew.


class _StreamTransport(asyncio.Transport):
    def __init__(
        self, number: int, limit: int, send: Callable[[int, int, bytes], None], forget: Callable[[int], object]
    ) -> None:
        super().__init__()
        self._number, self._send, self._forget = number, send, forget
        self._is_closed = self._is_window_full = self._is_reader_behind = False
        reader = asyncio.StreamReader(limit)
        self._protocol = asyncio.StreamReaderProtocol(reader)
        self._protocol.connection_made(self)
        self._reader: asyncio.StreamReader | None = reader  # None after the end of its input.
        self.stream = reader, asyncio.StreamWriter(self, self._protocol, reader, asyncio.get_running_loop())

    def receive(self, kind: int, data: bytes) -> None:
        if kind == _CLOSE:
            self.end()
        elif kind in (_PAUSE, _RESUME):
            self._hold_writer(self._is_window_full, kind == _PAUSE)
        elif kind == _EOF and self._reader:
            self._reader.feed_eof()
            self._reader = None
        elif self._reader:
            self._reader.feed_data(data)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        for start in range(0, 0 if self._is_closed else len(data), _MAX_FRAME):
            self._send(_DATA, self._number, bytes(data[start : start + _MAX_FRAME]))

    def set_window_full(self, is_full: bool) -> None:
        self._hold_writer(is_full, self._is_reader_behind)

    def _hold_writer(self, is_window_full: bool, is_reader_behind: bool) -> None:
        was_held, is_held = self._is_window_full or self._is_reader_behind, is_window_full or is_reader_behind
        self._is_window_full, self._is_reader_behind = is_window_full, is_reader_behind
        if is_held and not was_held:
            self._protocol.pause_writing()
        elif was_held and not is_held:
            self._protocol.resume_writing()

    def pause_reading(self) -> None:
        self._send(_PAUSE, self._number, b"")

    def resume_reading(self) -> None:
        self._send(_RESUME, self._number, b"")

    def can_write_eof(self) -> bool:
        return True

    def write_eof(self) -> None:
        self._send(_EOF, self._number, b"")

    def is_closing(self) -> bool:
        return self._is_closed

    def close(self) -> None:
        if not self._is_closed:
            self._send(_CLOSE, self._number, b"")
        self.end()

    def end(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._forget(self._number)
            self._protocol.connection_lost(None)


class Tunnel:
    def __init__(self, is_near: bool, serve: Callable[[Stream], Coroutine[Any, Any, None]]) -> None:
        """`serve` gets each stream that the other end opens."""
        self._serve = serve
        self._parity = int(is_near)  # Of the streams that this end opens.
        self._numbers = itertools.count(self._parity, 2)
        self._id, self.peer = os.urandom(8), _NOBODY
        self._streams: dict[int, _StreamTransport] = {}
        self._serving = Background()
        self._writer: asyncio.StreamWriter | None = None
        self._unacked: deque[bytes] = deque()
        self._backlog = self._acked = self._received = 0
        self._has_news = asyncio.Event()

    def open(self, limit: int = wire.MAX_LINE) -> Stream:
        """`limit` is the longest line. The other end's writer waits while twice that is unread."""
        stream = self._add(number := next(self._numbers), limit)
        self._send(_OPEN, number, b"")
        return stream

    def _add(self, number: int, limit: int = wire.MAX_LINE) -> Stream:
        self._streams[number] = _StreamTransport(number, limit, self._send, self._streams.pop)
        return self._streams[number].stream

    def _send(self, kind: int, number: int, data: bytes) -> None:
        self._unacked.append(frame := _HEADER.pack(kind, number, len(data)) + data)
        self._backlog += len(frame)
        if self._writer and not self._writer.is_closing():
            self._writer.write(frame)
        if self._backlog > _WINDOW and number in self._streams:
            self._streams[number].set_window_full(True)

    async def carry(self, connection: Stream, on_up: Callable[[], None]) -> None:
        """Returns once the connection has ended or fallen silent."""
        reader, writer = connection
        try:
            with contextlib.suppress(OSError, EOFError):
                writer.write(_HANDSHAKE.pack(self._id, self.peer, self._received))
                async with asyncio.timeout(6 * SILENCE_SECONDS):  # The far end may first have to load.
                    self._resume(*_HANDSHAKE.unpack(await reader.readexactly(_HANDSHAKE.size)))
                writer.write(b"".join(self._unacked))
                self._writer = writer
                on_up()
                async with in_background(self._send_acks(writer)):
                    await self._receive_all(reader)
        finally:
            self._writer = None
            writer.transport.abort()

    def _resume(self, peer: bytes, known: bytes, count: int) -> None:
        if self.peer not in (peer, _NOBODY):  # The other end is a new process, and has none of the streams.
            for stream in list(self._streams.values()):
                stream.end()
            self._unacked.clear()
            self._backlog = self._acked = self._received = 0
        self.peer = peer
        self._release(count if known == self._id else 0)

    def _release(self, count: int) -> None:
        while self._acked < count and self._unacked:
            self._backlog -= len(self._unacked.popleft())
            self._acked += 1
        for stream in self._streams.values() if self._backlog <= _WINDOW else ():
            stream.set_window_full(False)

    async def _send_acks(self, writer: asyncio.StreamWriter) -> None:
        while not writer.is_closing():
            self._has_news.clear()
            writer.write(_HEADER.pack(_ACK, self._received, 0))
            with contextlib.suppress(TimeoutError):
                await wait_at_most(self._has_news.wait(), HEARTBEAT_SECONDS)
            await asyncio.sleep(_ACK_SECONDS)

    async def _receive_all(self, reader: asyncio.StreamReader) -> None:
        while True:
            async with asyncio.timeout(SILENCE_SECONDS):
                kind, number, length = _HEADER.unpack(await reader.readexactly(_HEADER.size))
                if kind > _ACK or length > _MAX_FRAME:
                    return
                data = await reader.readexactly(length)
            if kind == _ACK:
                self._release(number)
                continue
            self._received += 1
            self._has_news.set()
            if kind != _OPEN:
                if number in self._streams:
                    self._streams[number].receive(kind, data)
            elif number in self._streams or number % 2 == self._parity:
                return
            elif len(self._streams) >= _MAX_STREAMS:
                self._send(_CLOSE, number, b"")
            else:
                self._serving.spawn(self._serve_and_close(self._add(number)))

    async def _serve_and_close(self, stream: Stream) -> None:
        with contextlib.closing(stream[1]), contextlib.suppress(OSError):
            await self._serve(stream)
