"""Sends a session's requests to the model's process, and starts that process again if it has died."""

import asyncio
import contextlib
import itertools
import socket
from typing import Any, TypeVar

from msgspec.structs import replace

from harness_tui.host import model_socket
from harness_tui.model.base import Item, ModelError, ModelRequest, ReplyListener, TransientError
from harness_tui.model.process_protocol import ERRORS, MAX_LINE, AskModel, ModelSpec
from harness_tui.protocol import requests, wire
from harness_tui.protocol.events import AssistantMessage

T = TypeVar("T")


class ModelConnection:
    """Connects at the first request. The process lives at least as long as the connection is open."""

    def __init__(self, idle_minutes: float) -> None:
        self._idle_minutes = idle_minutes
        self._numbers = itertools.count(1)
        self._connecting = asyncio.Lock()
        self._writer: asyncio.StreamWriter | None = None
        self._is_closed = False
        self._waiting: dict[int, asyncio.Queue[dict[str, Any]]] = {}
        self._sent: list[Item] = []  # The items of the last request, which the process still has.

    async def _connect(self) -> socket.socket:
        return await asyncio.to_thread(model_socket.connect_or_start, self._idle_minutes)

    def _loss(self) -> str:
        return f"The model's process ended. If it failed, the cause is in {model_socket.error_log()}."

    async def _connected(self) -> asyncio.StreamWriter:
        async with self._connecting:
            if not self._writer:
                link = await self._connect()
                reader, self._writer = await asyncio.open_unix_connection(sock=link, limit=MAX_LINE)
                self._listening = asyncio.create_task(self._listen(reader, self._writer))
            if self._is_closed:
                self._writer.close()
            return self._writer

    async def _listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while (line := await reader.readline()).endswith(b"\n"):
                if answers := self._waiting.get((message := wire.parse(line))["id"]):
                    answers.put_nowait(message)
        self._writer, self._sent = None, []
        for answers in self._waiting.values():
            answers.put_nowait({})

    def close(self) -> None:
        """The process drops the requests that it is working on."""
        self._is_closed = True
        if self._writer:
            self._writer.close()

    async def call(self, request: requests.Request[T], listener: ReplyListener | None = None, tries: int = 2) -> T:
        """If the process dies, the request is sent again, unless the listener has heard part of the reply."""
        for _ in range(tries):
            writer, has_heard = await self._connected(), False
            answers = self._waiting[number := next(self._numbers)] = asyncio.Queue()
            try:
                writer.write(wire.encode({"id": number, "request": self._shortened(request)}))
                while "piece" in (message := await answers.get()):
                    if listener:
                        has_heard, (method, *arguments) = True, message["piece"]
                        getattr(listener, method)(*arguments)
            except asyncio.CancelledError:
                writer.write(wire.encode({"id": number, "cancel": True}))
                raise
            finally:
                del self._waiting[number]
            if "reply" in message:
                return wire.to_reply(request, message["reply"])
            if message:
                raise ERRORS.get(message["kind"], ModelError)(message["error"], message["wait"])
            if has_heard or self._is_closed:
                break
        raise TransientError(self._loss())

    def _shortened(self, request: requests.Request[Any]) -> requests.Request[Any]:
        """Leaves out the items that the process has, so that a step does not cost more as the history grows."""
        if not isinstance(request, AskModel):
            return request
        known, self._sent = self._sent, list(request.items)
        continues = bool(known) and self._sent[: len(known)] == known
        return replace(request, items=self._sent[len(known) :], continues=True) if continues else request


class ServedModel:
    def __init__(self, connection: ModelConnection, spec: ModelSpec, window: int) -> None:
        self.name = spec.name
        self.window = window
        self._connection = connection
        self._spec = spec

    async def reply(self, request: ModelRequest, listener: ReplyListener | None = None) -> AssistantMessage:
        asked = AskModel(self._spec, self.window, request.instructions, request.tools, request.items)
        reply, self.window = await self._connection.call(asked, listener)
        return reply
