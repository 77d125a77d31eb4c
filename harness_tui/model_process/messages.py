"""Translates between the log's events and pydantic-ai's messages, so that the log does not depend on that library."""

import base64
import contextlib
import hashlib
import itertools
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace
from pydantic import TypeAdapter
from pydantic_ai import messages as ai
from pydantic_core import to_jsonable_python

from harness_tui.errors import ToolError
from harness_tui.model.base import Item, json_arguments
from harness_tui.protocol.data import Attachment, Part, Usage
from harness_tui.protocol.events import AssistantMessage, CallEnded, UserMessage
from harness_tui.text import encodable

_PROVIDER_FIELDS = ("id", "signature", "provider_name", "provider_details")
_DETAILS = ("input_transformations",)  # Tells pydantic-ai to go on dropping Claude's stale reasoning.
_VALID_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_BETWEEN = "I have the results."
_Search = ai.NativeToolCallPart | ai.NativeToolReturnPart


class HistoryTranslator:
    """Remembers the last history, since the next history nearly always just adds a step."""

    def __init__(self, model: str, takes_turns: bool) -> None:
        """With `takes_turns`, no user message follows a tool's result. Mistral's models refuse one, on any server."""
        self._model = model
        self._takes_turns = takes_turns
        self._items: Sequence[Item] = []
        self._messages: list[ai.ModelMessage] = []

    def to_messages(self, items: Sequence[Item]) -> list[ai.ModelMessage]:
        known = len(self._items)
        is_new_step = 0 < known < len(items) and isinstance(items[known], AssistantMessage)
        grows = is_new_step and not isinstance(items[known - 1], AssistantMessage) and items[:known] == self._items
        new = _to_messages(items[known:] if grows else items, self._model, self._takes_turns)
        self._messages = self._messages + new if grows else new
        self._items = list(items)
        return self._messages


def _to_messages(items: Sequence[Item], model: str, takes_turns: bool) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    calls: dict[str, ai.ToolCallPart] = {}
    for is_reply, group in itertools.groupby(items, lambda item: isinstance(item, AssistantMessage)):
        if not is_reply:
            messages += _to_requests(list(group), calls, takes_turns)
            continue
        replies = [item for item in group if isinstance(item, AssistantMessage)]
        reply = replace(replies[-1], parts=tuple(part for piece in replies for part in piece.parts))
        messages.append(response := _to_response(reply, is_own=bool(reply.model) and model.endswith(reply.model)))
        calls = dict(zip((call.call_id for call in reply.calls), response.tool_calls, strict=True))
    return messages


def _to_requests(items: Sequence[Item], calls: dict[str, ai.ToolCallPart], takes_turns: bool) -> list[ai.ModelMessage]:
    """Translates the items between two replies: the first reply's results, and then all else as one message."""
    results: list[ai.ModelRequestPart] = []
    texts, images = list[str](), list[Attachment]()
    for item in items:
        if isinstance(item, UserMessage):
            texts.append(item.text)
            images += item.attachments
        elif isinstance(item, CallEnded):
            # A result of this API holds only text, so its images go into the message.
            own, moved = ((), item.images) if takes_turns else (item.images, ())
            texts += (f"[The image {image.name}, from the call above]" for image in moved)
            images += moved
            call = calls[item.call_id]
            results.append(ai.ToolReturnPart(call.tool_name, _content(encodable(item.output), own), call.tool_call_id))
    message = [ai.UserPromptPart(_content(encodable("\n\n".join(texts)), images))] if texts else []
    if takes_turns and results and message:
        return [ai.ModelRequest(results), ai.ModelResponse([ai.TextPart(_BETWEEN)]), ai.ModelRequest(message)]
    return [ai.ModelRequest([*results, *message])]


def _content(text: str, images: Sequence[Attachment]) -> str | list[str | ai.BinaryContent]:
    files = [ai.BinaryContent(base64.b64decode(image.content), media_type=image.media_type) for image in images]
    return [text, *files] if files else text


def _to_response(reply: AssistantMessage, is_own: bool) -> ai.ModelResponse:
    """`is_own` says that the reply goes back to the model that wrote it."""
    parts = [_to_part(part) for part in reply.parts if part.kind != "text" or part.text.strip()]
    if not is_own:
        # Every server is "openai" to pydantic-ai, so OpenAI would be sent another's reasoning as its own.
        parts = [part for part in parts if not isinstance(part, ai.ThinkingPart) or _can_go_elsewhere(part)]
        for part in parts:
            if isinstance(part, ai.ToolCallPart) and not _VALID_ID.fullmatch(part.tool_call_id):
                part.tool_call_id = f"call_{hashlib.sha256(ascii(part.tool_call_id).encode()).hexdigest()[:24]}"
    return ai.ModelResponse(
        parts, provider_name=reply.provider or None, model_name=reply.model or None, **reply.details
    )


def _can_go_elsewhere(part: ai.ThinkingPart) -> bool:
    return part.provider_name != "openai" or (part.id or "").startswith("rs_")


@cache
def _search_parts() -> TypeAdapter[_Search]:
    return TypeAdapter(_Search)


def _to_part(part: Part) -> ai.ModelResponsePart:
    text = encodable(part.text)
    if part.kind == "text":
        return ai.TextPart(text, **part.provider)
    if part.kind == "thinking":
        return ai.ThinkingPart(text, **part.provider)
    if part.kind == "search":
        search = _search_parts().validate_python(part.provider)
        if isinstance(search, ai.NativeToolReturnPart):
            search.content = part.provider["content"]  # The library makes files of addresses, and may download them.
        return search
    # Servers refuse a history that holds broken JSON, a lone surrogate or a name that no tool could have.
    arguments = {}
    with contextlib.suppress(ToolError):
        arguments = {key: encodable(v) if isinstance(v, str) else v for key, v in json_arguments(text).items()}
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", part.name)[:64] or "unnamed"
    return ai.ToolCallPart(name, arguments, part.call_id, **part.provider)


def from_response(response: ai.ModelResponse, priced: bool) -> AssistantMessage:
    parts = []
    for part in response.parts:
        fields = {name: value for name in _PROVIDER_FIELDS if (value := getattr(part, name, None))}
        provider = to_jsonable_python(fields, bytes_mode="base64", serialize_unknown=True)
        if isinstance(part, ai.TextPart):
            parts.append(Part("text", part.content, provider=provider))
        elif isinstance(part, ai.ThinkingPart):
            parts.append(Part("thinking", part.content, provider=provider))
        elif isinstance(part, ai.ToolCallPart):
            text = part.args if isinstance(part.args, str) else part.args_as_json_str()
            parts.append(Part("call", text, part.tool_name, part.tool_call_id, provider))
        elif isinstance(part, _Search):
            query = part.args_as_dict().get("query", "") if isinstance(part, ai.NativeToolCallPart) else ""
            parts.append(Part("search", str(query), provider=_search_parts().dump_python(part, mode="json")))
    counted, cost = response.usage, response.usage.cost
    if cost is None and priced:
        with contextlib.suppress(LookupError, AssertionError, ValueError):
            cost = response.cost().total_price
    usage = Usage(counted.total_tokens, float(cost or 0), counted.input_tokens, counted.cache_read_tokens)
    return AssistantMessage(
        tuple(parts),
        usage,
        response.provider_name or "",
        response.model_name or "",
        _cut_by(response),
        refused=response.finish_reason == "content_filter",
        details=_details(response),
    )


def _cut_by(response: ai.ModelResponse) -> str:
    if response.finish_reason == "content_filter":
        reason = (response.provider_details or {}).get("refusal")
        return "the provider's refusal" + (f" ({str(reason).rstrip('.')})" if reason else "")
    return "the output limit or the context window" if response.finish_reason == "length" else ""


def _details(response: ai.ModelResponse) -> dict[str, Any]:
    fields = {name: value for name, value in (response.provider_details or {}).items() if name in _DETAILS}
    details = {"provider_details": to_jsonable_python(fields), "canonical_system": response.canonical_system}
    return {name: value for name, value in details.items() if value}
