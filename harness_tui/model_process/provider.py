"""Sends requests to a model through pydantic-ai, one at a time.

The session runs the loop itself, so that each step is in the log before the next one starts. That also avoids
pydantic-ai's start-up banner, which is where its version check makes a request.
"""

import asyncio
import contextlib
import dataclasses
import importlib
import json
import sys
import warnings
from typing import Any, cast

from msgspec.structs import replace
from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from harness_tui.fast_import import uncollected
from harness_tui.model import context
from harness_tui.model.base import DEFAULT_WINDOW, ModelError, ModelRequest, ReplyListener, TransientError
from harness_tui.model.process_protocol import FIRST_ON_SERVER, ModelSpec
from harness_tui.model_process import clients, openai_server, provider_errors
from harness_tui.model_process.messages import HistoryTranslator, from_response
from harness_tui.protocol.data import Part
from harness_tui.protocol.events import AssistantMessage
from harness_tui.providers import CHATGPT, is_hosted
from harness_tui.text import encodable

_MAX_PAUSES = 10  # Claude pauses a reply that searches for long.
_OWN_APIS = ("anthropic", "google", "google-cloud")
_BROKE_OFF = {"error", "abort", "insufficient_system_resource"}  # The last two are vLLM's and DeepSeek's.
_imported: set[str] = set()  # The providers whose libraries have loaded, and which need not wait for another's.
warnings.simplefilter("ignore", exceptions.UnsupportedSettingWarning)
warnings.filterwarnings("ignore", ".*rejected a replayed thinking block")
GEMINI_WINDOW = 1_048_576  # The library knows the window of only some of these models.


async def load(spec: ModelSpec) -> "ProviderModel":
    server = openai_server.OpenAiServer(spec.base_url, spec.key) if spec.base_url else None
    if server and spec.name == FIRST_ON_SERVER:
        spec = replace(spec, name=next(iter(await server.models()), "default"))

    def build() -> ProviderModel:
        kind = "server" if server else spec.name.partition(":")[0]
        if kind in _imported:
            return ProviderModel(spec, server)
        with uncollected():
            model = ProviderModel(spec, server)
            for library in {"anthropic", "openai"} & sys.modules.keys():
                # Each would import this at its first request, where two sessions could get in each other's way.
                importlib.import_module(f"{library}.resources")
        _imported.add(kind)
        return model

    model = await asyncio.to_thread(build)
    if server and not spec.window:
        model.window = await server.window(spec.name) or model.window
    return model


class ProviderModel:
    def __init__(self, spec: ModelSpec, server: openai_server.OpenAiServer | None) -> None:
        self.name = name = spec.name
        self._spec = spec
        self._server = server
        self._client = clients.make(spec, server)
        self._translator = HistoryTranslator(name, takes_turns=self._uses_chat_api)
        self._asks_for_summary = True
        self._searches = spec.searches and WebSearchTool in self._client.profile.get("supported_native_tools", ())
        self._notices: list[str] = []  # For the person, who hears each only once.
        self._told: set[str] = set()
        usual = GEMINI_WINDOW if "gemini-" in name else DEFAULT_WINDOW
        self.window = spec.window or self._client.context_window or usual
        if spec.searches and not self._searches:
            self._notices.append(f"web_search is on, but {name} has no search of its own.")
        if server and is_hosted(name) and openai_server.served_name(name) == name:
            self._notices.append(
                f"{name} is asked of the server at {server.url}. To reach its own provider, choose it with /model, "
                "or remove base_url from the settings and leave out --base-url."
            )

    @property
    def _uses_responses_api(self) -> bool:
        return "Responses" in type(self._client).__name__

    @property
    def _uses_chat_api(self) -> bool:
        """Whether the client uses OpenAI's older API, which nearly all other servers copy."""
        return not self._uses_responses_api and self._client.system not in _OWN_APIS

    def _settings(self) -> ModelSettings:
        """Each provider takes the settings with its own prefix, and ignores the others."""
        settings: dict[str, Any] = {} if (effort := self._spec.effort) == "default" else {"thinking": effort}
        if self._client.profile.get("default_framing_announcement") != "always":
            # Otherwise the announcement would join the system prompt midway, once a file holds a tag such as <system>.
            settings["framing_announcement"] = "never"
        if self._server and not self._uses_responses_api:
            if effort != "default":
                settings["extra_body"] = {"reasoning_effort": effort}
            return cast(ModelSettings, settings)
        # The session retries, so that the wait can be shown and ended.
        settings |= {"max_retries": 0, "cache": True, "anthropic_eager_input_streaming": True}
        if self._asks_for_summary:
            settings["thinking_summary"] = True
        settings["xai_store_messages"] = False
        if self._uses_responses_api:
            settings["openai_store"] = False
        if not self.name.endswith(":free"):  # Free models come only from providers that store requests.
            settings["openrouter_provider"] = {"data_collection": "deny"}
        return cast(ModelSettings, settings)

    async def reply(self, request: ModelRequest, listener: ReplyListener) -> AssistantMessage:
        self._tell(listener)
        try:
            response = await self._response(request, listener)
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            if call := _rejected_call(error):
                return AssistantMessage((call,))
            if self._adapt_to(provider_errors.cause(error)):
                return await self.reply(request, listener)
            raise self._explained(error) from error
        reasons = {response.finish_reason, (response.provider_details or {}).get("finish_reason")}
        if response.state == "incomplete" or reasons & _BROKE_OFF:
            raise TransientError(f"The answer from {self.name} broke off.")
        reply = from_response(response, priced=not self._server and not self.name.startswith(CHATGPT))
        if self._server:
            await self._learn_window(self._server, request, reply.usage.sent)
            self._tell(listener)
        return reply

    async def close(self) -> None:
        """Closes the client's connections, since the process outlives the session."""
        async with self._client:
            pass

    def _tell(self, listener: ReplyListener) -> None:
        for notice in self._notices:
            if notice not in self._told:
                self._told.add(notice)
                listener.notice(notice)
        self._notices.clear()

    async def _response(self, request: ModelRequest, listener: ReplyListener) -> ai.ModelResponse:
        tools = [
            ToolDefinition(name=t.name, description=t.description, parameters_json_schema=t.parameters, strict=False)
            for t in request.tools
        ]
        parameters = ModelRequestParameters(
            function_tools=tools,
            native_tools=[WebSearchTool()] if self._searches and request.tools else [],
            instruction_parts=[ai.InstructionPart(encodable(request.instructions))],
        )

        async def ask(history: list[ai.ModelMessage]) -> ai.ModelResponse:
            async with model_request_stream(
                self._client,
                history,
                model_settings=self._settings(),
                model_request_parameters=parameters,
                instrument=False,
            ) as stream:
                async for event in stream:
                    _pass_on(event, listener)
                    await listener.rest()
                return stream.get()

        history = self._translator.to_messages(request.items)
        response = await ask(history)
        for _ in range(_MAX_PAUSES):
            if response.state != "suspended":
                break
            rest = await ask([*history, response])
            response = dataclasses.replace(rest, parts=[*response.parts, *rest.parts])
        return response

    def _adapt_to(self, objection: str) -> bool:
        """Changes what the provider objected to, if possible. Returns whether anything changed."""
        if self._asks_for_summary and "verified" in objection and "summar" in objection:
            self._asks_for_summary = False
            self._notices.append("OpenAI shows reasoning only to verified organisations, so none is shown.")
            return True
        if self._server and not self._uses_responses_api and "v1/responses" in objection:
            self._client = clients.make(self._spec, self._server, responses_api=True)
            return True
        return False

    def _explained(self, error: Exception) -> ModelError:
        if self._server or not self.name.startswith(CHATGPT):
            variable = self._spec.key_variable
            about_key = f"Check {variable}, or use /connect." if variable else "Check it."
        elif "the grant was rejected" in str(error):
            return ModelError("The sign-in to ChatGPT has run out or was withdrawn. Sign in again with /connect.")
        else:
            about_key = "Sign in again with /connect."
        return provider_errors.explained(error, self._server.url if self._server else self.name, about_key)

    async def _learn_window(self, server: openai_server.OpenAiServer, request: ModelRequest, counted: int) -> None:
        if server.loads_on_demand:
            self.window = await server.window(self.name) or self.window
            server.loads_on_demand = False
        sent = " ".join([context.opening(request), *map(context.as_text, request.items)]) if counted else ""
        cut_at = openai_server.window_that_cut(sent, counted)
        self.window = min(self.window, cut_at or self.window)
        small = f"The server gives {self.name} a context window of only {self.window:,} tokens. {openai_server.WIDEN}"
        if cut_at:
            self._notices.append(
                f"The server cut that request without a word: it counted {counted:,} tokens of {len(sent):,} "
                f"characters. Requests now keep to a context window of {self.window:,} tokens. {openai_server.WIDEN}"
            )
            self._told.add(small)
        elif self.window < openai_server.SMALL_WINDOW and not self._spec.window:
            self._notices.append(small)


def _pass_on(event: object, listener: ReplyListener) -> None:
    match event:
        case ai.PartStartEvent(part=ai.TextPart() | ai.ThinkingPart() as part):
            listener.text(part.content, isinstance(part, ai.ThinkingPart))
        case ai.PartDeltaEvent(delta=ai.TextPartDelta() | ai.ThinkingPartDelta() as delta):
            listener.text(delta.content_delta or "", isinstance(delta, ai.ThinkingPartDelta))
        case ai.PartStartEvent(part=ai.ToolCallPart() | ai.NativeToolCallPart() as call):
            listener.arguments(call.args if isinstance(call.args, str) else "", call.tool_name)
        case ai.PartDeltaEvent(delta=ai.ToolCallPartDelta(args_delta=str(fragment))):
            listener.arguments(fragment)


def _rejected_call(error: Exception) -> Part | None:
    """Groq answers a call that misses its schema with an error. The tool can understand it, or say what is wrong."""
    body: Any = getattr(error, "body", None)
    with contextlib.suppress(LookupError, TypeError, ValueError):
        if body["code"] == "tool_use_failed":
            call = json.loads(body["failed_generation"])
            return Part("call", json.dumps(call["arguments"]), str(call["name"]))
    return None
