"""Answers the requests that a `ModelConnection` sends."""

import asyncio
import contextlib
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from harness_tui.errors import HarnessError, explain
from harness_tui.model.base import Item, ModelError, ReplyListener
from harness_tui.model.process_protocol import AskModel
from harness_tui.protocol import wire

_BATCH_SECONDS, _CAUGHT_UP_SECONDS = 0.04, 0.005


def _idle_time() -> float:
    """A clock that runs only while this thread waits."""
    return time.monotonic() - time.thread_time()


class _Forwarder(ReplyListener):
    """Passes text on in batches, each within one frame of the screen. That halves the processor time."""

    def __init__(self, send: Callable[..., None]) -> None:
        self._send = send
        self._texts: list[str] = []
        self._is_thinking = False
        self._rested_at = 0.0

    def text(self, fragment: str, thinking: bool) -> None:
        if thinking != self._is_thinking:
            self.flush()
        if not self._texts:
            asyncio.get_running_loop().call_soon(self.flush)
        self._texts.append(fragment)
        self._is_thinking, self._rested_at = thinking, self._rested_at or _idle_time()

    def flush(self) -> None:
        if self._texts:
            self._send(piece=("text", "".join(self._texts), self._is_thinking))
            self._texts = []

    def arguments(self, fragment: str, tool: str = "") -> None:
        self.flush()
        self._send(piece=("arguments", fragment, tool))

    def notice(self, text: str) -> None:
        self._send(piece=("notice", text))

    async def rest(self) -> None:
        """Once this thread has had to wait for the provider, it has caught up, and lets more text gather."""
        if self._texts and _idle_time() - self._rested_at > _CAUGHT_UP_SECONDS:
            await asyncio.sleep(_BATCH_SECONDS)
            self._rested_at = _idle_time()


class RequestServer:
    """Serves one connection. `understood` is the union of the requests that `reply_to` takes."""

    def __init__(self, understood: object) -> None:
        self._understood = understood
        self._items: list[Item] = []

    async def reply_to(self, request: Any, listener: ReplyListener) -> object:
        """`request` is None if it was not understood."""
        raise NotImplementedError

    def encode(self, message: dict[str, object]) -> bytes:
        return wire.encode(message)

    async def answer_all(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        running: dict[int, asyncio.Task[None]] = {}

        def send(number: int, **fields: object) -> None:
            if not writer.is_closing():
                writer.write(self.encode({"id": number, **fields}))

        with contextlib.suppress(OSError, LookupError, TypeError, wire.WireError), contextlib.closing(writer):
            while (line := await reader.readline()).endswith(b"\n"):
                running = {number: task for number, task in running.items() if not task.done()}
                number = (message := wire.parse(line))["id"]
                if "request" in message:
                    request = self._read(message["request"])
                    running[number] = asyncio.create_task(self._answer(request, partial(send, number)))
                elif number in running:
                    running[number].cancel()
        for task in running.values():
            task.cancel()
        await asyncio.gather(*running.values(), return_exceptions=True)

    def _read(self, sent: object) -> object:
        """The request with its whole history."""
        try:
            request = msgspec.convert(sent, self._understood)
        except ValueError:
            return None
        if not isinstance(request, AskModel):
            return request
        self._items = [*(self._items if request.continues else ()), *request.items]
        return replace(request, items=self._items, continues=False)

    async def _answer(self, request: object, send: Callable[..., None]) -> None:
        listener = _Forwarder(send)
        try:
            outcome: dict[str, Any] = {"reply": await self.reply_to(request, listener)}
        except Exception as error:
            if not isinstance(error, HarnessError | OSError):
                traceback.print_exc()
            known = error if isinstance(error, ModelError) else ModelError(explain(error))
            outcome = {"kind": type(known).__name__, "error": str(known), "wait": known.wait}
        listener.flush()
        send(**outcome)
