"""Talks to a model through pydantic-ai, one request at a time.

The session runs the loop itself, so that each step is in the log before the next one starts. That also keeps out
pydantic-ai's start-up banner, which is where its version check makes a request.
"""

import os
import re
import warnings
from collections.abc import Sequence
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from harness_tui.errors import explain
from harness_tui.model.base import Item, ModelError, OnText, ToolSchema
from harness_tui.model.messages import Translator, from_response
from harness_tui.protocol.data import Effort
from harness_tui.protocol.events import Replied
from harness_tui.providers import PROVIDERS, SERVER_KEY
from harness_tui.text import bounded, encodable

DEFAULT_WINDOW = 128_000
_OVERFLOW = re.compile(r"context.{0,20}(length|window|size)|too many tokens|prompt is too long", re.IGNORECASE)
warnings.simplefilter("ignore", exceptions.UnsupportedSettingWarning)


def _on_server(name: str, base_url: str, key: str) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    profile = OpenAIModelProfile(
        openai_chat_supports_multiple_system_messages=False,
        openai_supports_strict_tool_definition=False,
        openai_chat_streaming_requires_finish_reason=True,
    )
    # Without a key of its own the client would send OPENAI_API_KEY to this server.
    provider = OpenAIProvider(base_url=base_url, api_key=key or "none")
    # Given as a model setting, this would make a copy of the client for each request, without the change below.
    provider.client.max_retries = 0
    completions = provider.client.chat.completions
    create: Any = completions.create

    def create_quickly(*, messages: object, extra_body: dict[str, object] | None = None, **rest: object) -> Any:
        """The SDK walks every message against its types at every request, but passes `extra_body` as it is."""
        return create(messages=[], extra_body={**(extra_body or {}), "messages": messages}, **rest)

    completions.create = create_quickly  # type: ignore[assignment]
    return OpenAIChatModel(re.sub(r"^(openai|openai-chat|ollama):", "", name), provider=provider, profile=profile)


def _hosted(name: str) -> Model:
    if not name.startswith("openrouter:"):
        return infer_model(name)
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile

    # Otherwise a stream that was cut midway would pass for a whole answer.
    profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
    return OpenRouterModel(name.removeprefix("openrouter:"), profile=profile)


class ProviderModel:
    def __init__(self, name: str, base_url: str, key: str, effort: Effort, window: int) -> None:
        self.name = name
        self._base_url = base_url
        self._translator = Translator()
        provider = PROVIDERS.get(name.partition(":")[0].partition("-")[0])
        self._variable = SERVER_KEY if base_url else provider.variables[0] if provider else "the provider's key"
        if provider and not base_url and not any(map(os.environ.get, provider.variables)):
            raise ModelError(f"{name} needs a key. Set {self._variable}, or type /connect in the workbench.")
        try:
            self._model = _on_server(name, base_url, key) if base_url else _hosted(name)
        except (exceptions.UserError, ImportError, ValueError) as error:
            raise ModelError(f"Cannot use the model {name!r}: {error} Name one as provider:model.") from error
        self.window = window or self._model.context_window or DEFAULT_WINDOW
        # The session retries, so that the wait can be shown and ended.
        self._settings = ModelSettings() if base_url else ModelSettings(max_retries=0, cache=True)
        if effort != "default":
            self._settings["thinking"] = effort
            if base_url:
                self._settings["extra_body"] = {"reasoning_effort": effort}

    async def reply(
        self, instructions: str, items: Sequence[Item], tools: Sequence[ToolSchema], on_text: OnText
    ) -> Replied:
        definitions = [
            ToolDefinition(name=name, description=text, parameters_json_schema=schema, strict=False)
            for name, text, schema in tools
        ]
        parts = [ai.InstructionPart(encodable(instructions))]
        parameters = ModelRequestParameters(function_tools=definitions, instruction_parts=parts)
        try:
            history = self._translator.to_messages(items)
            async with model_request_stream(
                self._model,
                history,
                model_settings=self._settings,
                model_request_parameters=parameters,
                instrument=False,
            ) as stream:
                async for event in stream:
                    if isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart | ai.ThinkingPart):
                        on_text(event.part.content, isinstance(event.part, ai.ThinkingPart))
                    elif isinstance(event, ai.PartDeltaEvent) and isinstance(
                        event.delta, ai.TextPartDelta | ai.ThinkingPartDelta
                    ):
                        on_text(event.delta.content_delta or "", isinstance(event.delta, ai.ThinkingPartDelta))
                response = stream.get()
        except (exceptions.AgentRunError, exceptions.UserError) as error:
            raise self._explained(error) from error
        if response.state == "incomplete" or response.finish_reason == "error":
            raise ModelError(f"The answer from {self.name} broke off.", passing=True)
        return from_response(response, priced=not self._base_url)

    def _explained(self, error: Exception) -> ModelError:
        where = self._base_url or self.name
        status = getattr(error, "status_code", 0)
        body = getattr(error, "body", None)
        while isinstance(body, dict) and (inner := body.get("message") or body.get("error")):
            body = inner
        detail = bounded(str(body or error), 400).rstrip(".")
        if isinstance(error, exceptions.ModelContextWindowExceededError) or (
            status in (400, 413, 422, 500) and _OVERFLOW.search(detail)
        ):
            return ModelError(
                f"The conversation overflows the context window of {self.name} ({detail}). "
                "Set context_window in the settings to the model's real size, or start anew with /new.",
                overflow=True,
            )
        if status in (401, 403):
            return ModelError(f"{where} refused the key ({status}: {detail}). Check {self._variable}, or use /connect.")
        if status == 404:
            return ModelError(f"{where} has no such model or path (404: {detail}). Check --model and --base-url.")
        if isinstance(error, exceptions.ModelConnectionError):
            cause = explain(error.__cause__ or error).rstrip(".")
            return ModelError(f"The connection to {where} failed ({cause}). Check that it is up.", passing=True)
        lasting = exceptions.ModelQuotaExceededError | exceptions.ModelRequestRejectedError
        passing = isinstance(error, exceptions.ModelAPIError) and not isinstance(error, lasting)
        return ModelError(
            f"{where} answered with an error ({f'{status}: ' if status else ''}{detail}).",
            passing=passing and (not status or status in (408, 409, 429) or status >= 500),
            wait=getattr(error, "retry_after", None),
        )
