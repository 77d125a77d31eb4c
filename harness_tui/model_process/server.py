"""Answers one session's requests in the model's process."""

import asyncio
import socket
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness_tui import fast_import
from harness_tui.model.base import ModelError, ModelRequest, ReplyListener
from harness_tui.model.process_protocol import MAX_LINE, AskModel, LoadModel, ModelSpec, ProcessRequest
from harness_tui.model.serving import RequestServer
from harness_tui.model_process import provider
from harness_tui.model_process.openai_server import OpenAiServer
from harness_tui.protocol import requests

if TYPE_CHECKING:
    from harness_tui.model_process.chatgpt import ChatGptSignIn


class ModelServer(RequestServer):
    def __init__(self) -> None:
        super().__init__(ProcessRequest)
        self._models: dict[ModelSpec, provider.ProviderModel] = {}
        self._sign_in: ChatGptSignIn | None = None

    async def serve(self, session: socket.socket) -> None:
        await self.answer_all(*await asyncio.open_unix_connection(sock=session, limit=MAX_LINE))
        if self._sign_in:
            self._sign_in.cancel()
        for model in self._models.values():
            await model.close()

    async def reply_to(self, request: ProcessRequest | None, listener: ReplyListener) -> object:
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
