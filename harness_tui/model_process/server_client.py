"""Makes pydantic-ai's client for an OpenAI-style server, and works around the quirks of such servers."""

from collections.abc import AsyncIterator
from typing import Any

from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from harness_tui.model_process.openai_server import OpenAiServer, served_name


class _ReindexedStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[Any]:
        """Some servers give every call the index 0, so a new id with a name is what starts a new call."""
        calls = 0
        latest: dict[int, tuple[str, int]] = {}  # By the server's index, the call's id and its real index.
        async for chunk in super().validate_chunks():
            for call in (chunk.choices and chunk.choices[0].delta and chunk.choices[0].delta.tool_calls) or ():
                known = latest.get(call.index)
                if not known or (call.id and call.id != known[0] and call.function and call.function.name):
                    known = latest[call.index] = call.id, calls
                    calls += 1
                call.index = known[1]
            yield chunk


class _ChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _ReindexedStream


def make(name: str, server: OpenAiServer, responses_api: bool) -> Model:
    # Without a key of its own the client would send OPENAI_API_KEY to this server.
    provider = OpenAIProvider(base_url=server.url, api_key=server.key or "none")
    # Given as a model setting, this would make a copy of the client for each request, without the change below.
    provider.client.max_retries = 0
    profile = OpenAIModelProfile(
        openai_chat_supports_multiple_system_messages=False,
        openai_supports_strict_tool_definition=False,
        openai_chat_streaming_requires_finish_reason=True,
    )
    model = _ChatModel(served_name(name), provider=provider, profile=profile)
    needs_responses = model.profile.get("openai_chat_function_tools_require_reasoning_off")
    if responses_api or name.startswith("openai-responses:") or (needs_responses and "openai-chat:" not in name):
        return OpenAIResponsesModel(served_name(name), provider=provider)
    completions = provider.client.chat.completions
    create: Any = completions.create

    def create_quickly(*, messages: object, extra_body: dict[str, object] | None = None, **rest: object) -> Any:
        """The SDK walks every message against its types at every request, but passes `extra_body` as it is."""
        return create(messages=[], extra_body={**(extra_body or {}), "messages": messages}, **rest)

    completions.create = create_quickly  # type: ignore[assignment]
    return model
