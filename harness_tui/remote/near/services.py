"""Answers a session on the far side: with a model's reply, a web page or the result of an MCP tool."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness_tui.config import Settings
from harness_tui.confinement.network.relay import Stream
from harness_tui.errors import HarnessError
from harness_tui.mcp.servers import McpServers
from harness_tui.model import selection
from harness_tui.model.base import ReplyListener
from harness_tui.model.connection import ModelConnection
from harness_tui.model.process_protocol import AskModel, LoadModel, ModelSpec
from harness_tui.model.serving import RequestServer
from harness_tui.protocol import tunnel
from harness_tui.protocol.data import Rule
from harness_tui.remote.near.state import NearState
from harness_tui.sandbox.base import ResultUnknownError
from harness_tui.tools import web_page

if TYPE_CHECKING:
    import httpx2

NearRequest = LoadModel | AskModel | tunnel.FetchPage | tunnel.ListOwnServers | tunnel.CallOwnTool
REFUSAL = "Your own machine does not do that for a session on another one."


class NearServices(RequestServer):
    def __init__(self, state: NearState, session_rules: list[Rule]) -> None:
        super().__init__(NearRequest)
        self._state = state
        self._permissions = state.permissions
        self._session_rules = session_rules
        self._models, self._sign_ins = ModelConnection(0), -1
        self._web: httpx2.AsyncClient | None = None

    async def serve(self, session: Stream) -> None:
        try:
            await self.answer_all(*session)
        finally:
            self._models.close()
            if self._web:
                await self._web.aclose()

    def encode(self, message: dict[str, object]) -> bytes:
        return self._state.redactor.blank(super().encode(message))

    async def reply_to(self, request: NearRequest | None, listener: ReplyListener) -> object:
        settings = self._permissions.project().settings
        match request:
            case LoadModel():
                spec = self._with_key(request.spec, settings)
                name, window = await self._connection(settings).call(LoadModel(spec))
                if name != spec.name:  # The server has named its first model.
                    self._state.choose(name, spec.base_url)
                return request.reply((name, window))
            case AskModel():
                async with self._state.budget.request(settings) as count_cost:
                    asked = replace(request, spec=self._with_key(request.spec, settings))
                    reply, window = await self._connection(settings).call(asked, listener)
                    count_cost(reply.usage.cost)
                return request.reply((reply, window))
            case tunnel.FetchPage():
                return request.reply(await self._fetch(request))
            case tunnel.ListOwnServers():
                servers = self._state.servers()
                if request.waits:
                    await servers.settle()
                return request.reply(servers.for_far_side())
            case tunnel.CallOwnTool():
                return request.reply(await self._call_tool(self._state.servers(), request))
        raise HarnessError(REFUSAL)

    def _connection(self, settings: Settings) -> ModelConnection:
        """The model's process holds the tokens of a sign-in for as long as a connection lasts."""
        if self._sign_ins != self._state.sign_ins:
            self._models.close()
            self._models, self._sign_ins = ModelConnection(settings.idle_minutes), self._state.sign_ins
        return self._models

    def _with_key(self, asked: ModelSpec, settings: Settings) -> ModelSpec:
        base_url = self._permissions.chosen_url(asked.name, asked.base_url)
        searches = asked.searches and settings.web_search
        spec = selection.with_key(ModelSpec(asked.name, base_url, "", "", asked.effort, asked.window, searches))
        self._state.forwards.refuse_forwarded(spec.base_url)
        return spec

    async def _fetch(self, asked: tunnel.FetchPage) -> tunnel.WebPage | None:
        request = web_page.request_for(asked.url)
        if not self._permissions.allows("fetch", request.host, request, self._session_rules):
            return None
        self._web = self._web or await asyncio.to_thread(web_page.new_client)
        page = await web_page.get(self._web, request.url)
        if not page.redirect:
            self._web.cookies.clear()
        with contextlib.suppress(HarnessError):
            if page.redirect and (following := web_page.request_for(page.redirect)).host == request.host:
                self._permissions.note_redirect(following)
        return page

    async def _call_tool(self, servers: McpServers, request: tunnel.CallOwnTool) -> tunnel.OwnToolResult | None:
        if servers.find(name := f"{request.server}.{request.tool}") != (request.server, request.tool):
            raise HarnessError(REFUSAL)
        if not self._permissions.allows("mcp", name, request, self._session_rules):
            return None
        await (server := servers.named(request.server)).revive()
        try:
            return tunnel.OwnToolResult(*await server.call(request.tool, request.arguments))
        except ResultUnknownError as error:
            return tunnel.OwnToolResult(str(error), is_unknown=True)
