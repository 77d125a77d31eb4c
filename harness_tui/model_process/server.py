"""Answers one session's requests in the model's process."""

import asyncio
import contextlib
import socket
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from harness_tui import fast_import
from harness_tui.errors import HarnessError, explain
from harness_tui.model.base import Item, ModelError, ModelRequest, ReplyListener
from harness_tui.model.process_protocol import MAX_LINE, AskModel, LoadModel, ModelSpec, ProcessRequest
from harness_tui.model_process import provider
from harness_tui.model_process.openai_server import OpenAiServer
from harness_tui.protocol import requests, wire

if TYPE_CHECKING:
    from harness_tui.model_process.chatgpt import ChatGptSignIn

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


class ModelServer:
    def __init__(self) -> None:
        self._models: dict[ModelSpec, provider.ProviderModel] = {}
        self._items: list[Item] = []
        self._sign_in: ChatGptSignIn | None = None

    async def serve(self, session: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=session, limit=MAX_LINE)
        running: dict[int, asyncio.Task[None]] = {}

        def send(number: int, **fields: object) -> None:
            if not writer.is_closing():
                writer.write(wire.encode({"id": number, **fields}))

        with contextlib.suppress(OSError), contextlib.closing(writer):
            while (line := await reader.readline()).endswith(b"\n"):
                running = {number: task for number, task in running.items() if not task.done()}
                number = (message := wire.parse(line))["id"]
                if "request" in message:
                    request = self._read(message["request"])
                    running[number] = asyncio.create_task(self._answer(request, partial(send, number)))
                elif number in running:
                    running[number].cancel()
        if self._sign_in:
            self._sign_in.cancel()
        for task in running.values():
            task.cancel()
        await asyncio.gather(*running.values(), return_exceptions=True)
        for model in self._models.values():
            await model.close()

    def _read(self, sent: object) -> ProcessRequest | None:
        """The request with its whole history. None if it is from a version that this one cannot understand."""
        try:
            request: ProcessRequest = msgspec.convert(sent, ProcessRequest)
        except ValueError:
            return None
        if not isinstance(request, AskModel):
            return request
        self._items = [*(self._items if request.continues else ()), *request.items]
        return replace(request, items=self._items)

    async def _answer(self, request: ProcessRequest | None, send: Callable[..., None]) -> None:
        listener = _Forwarder(send)
        try:
            outcome: dict[str, Any] = {"reply": await self._reply_to(request, listener)}
        except Exception as error:
            if not isinstance(error, HarnessError | OSError):
                traceback.print_exc()
            known = error if isinstance(error, ModelError) else ModelError(explain(error))
            outcome = {"kind": type(known).__name__, "error": str(known), "wait": known.wait}
        listener.flush()
        send(**outcome)

    async def _reply_to(self, request: ProcessRequest | None, listener: ReplyListener) -> object:
        match request:
            case None:
                raise ModelError("harness-tui was upgraded since this session began. Quit, and go on with -c.")
            case LoadModel():
                model = await provider.load(request.spec)
                self._models[replace(request.spec, name=model.name)] = model
                return request.reply((model.name, model.window))
            case AskModel(spec=spec):
                model = self._models[spec] = self._models.get(spec) or await provider.load(spec)
                model.window = request.window
                reply = await model.reply(ModelRequest(request.instructions, request.items, request.tools), listener)
                return request.reply((reply, model.window))
            case requests.ListModels():
                return request.reply(await OpenAiServer(request.base_url, request.key).models())
        await asyncio.to_thread(fast_import.load, "harness_tui.model_process.chatgpt")
        from harness_tui.model_process import chatgpt

        match request:
            case requests.SignOut():
                return request.reply(await chatgpt.sign_out())
            case requests.BeginSignIn():
                self._sign_in = chatgpt.ChatGptSignIn()
                return request.reply(self._sign_in.url)
            case requests.AwaitBrowser() if self._sign_in:
                await self._sign_in.browser_returns()
                return None
            case requests.FinishSignIn() if self._sign_in:
                await self._sign_in.finish(request.address)
                return ""
        raise ModelError("That sign-in has ended. Start again with /connect.")
