"""Translates between the log's events and pydantic-ai's messages, so that the log does not depend on that library."""

import base64
import contextlib
from collections.abc import Sequence

from pydantic_ai import messages as ai
from pydantic_core import to_jsonable_python

from harness_tui.errors import ToolError
from harness_tui.model.base import Item, json_arguments
from harness_tui.protocol.data import Part, Usage
from harness_tui.protocol.events import Replied, Said
from harness_tui.text import encodable

_PROVIDER_FIELDS = ("id", "signature", "provider_name", "provider_details")
_CUT_BY = {"length": "the output limit or the context window", "content_filter": "the provider's content filter"}


class Translator:
    """Remembers the last history, since the next one is nearly always that and a step more."""

    def __init__(self) -> None:
        self._items: Sequence[Item] = []
        self._messages: list[ai.ModelMessage] = []

    def to_messages(self, items: Sequence[Item]) -> list[ai.ModelMessage]:
        known = len(self._items)
        grows = known < len(items) and isinstance(items[known], Replied) and items[:known] == self._items
        self._messages = self._messages + _to_messages(items[known:]) if grows else _to_messages(items)
        self._items = list(items)
        return self._messages


def _to_messages(items: Sequence[Item]) -> list[ai.ModelMessage]:
    messages: list[ai.ModelMessage] = []
    names: dict[str, str] = {}
    pending: list[ai.ModelRequestPart] = []
    for item in items:
        if isinstance(item, Replied):
            names |= {call.call_id: call.name for call in item.calls}
            parts = [_to_part(part) for part in item.parts if part.kind != "text" or part.text.strip()]
            if pending:
                messages.append(ai.ModelRequest(pending))
            messages.append(ai.ModelResponse(parts, provider_name=item.provider or None, model_name=item.model or None))
            pending = []
        elif isinstance(item, Said):
            text = encodable(item.text)
            images = [ai.BinaryContent(base64.b64decode(a.content), media_type=a.media_type) for a in item.attachments]
            # Some local servers insist that the two sides take turns.
            if pending and isinstance(last := pending[-1], ai.UserPromptPart) and isinstance(last.content, str):
                pending.pop()
                text = f"{last.content}\n\n{text}"
            pending.append(ai.UserPromptPart([text, *images] if images else text))
        else:
            pending.append(ai.ToolReturnPart(names[item.call_id], encodable(item.output), item.call_id))
    return [*messages, ai.ModelRequest(pending)] if pending else messages


def _to_part(part: Part) -> ai.ModelResponsePart:
    text = encodable(part.text)
    if part.kind == "text":
        return ai.TextPart(text, **part.provider)
    if part.kind == "thinking":
        return ai.ThinkingPart(text, **part.provider)
    # Servers refuse a history that holds broken JSON or a lone surrogate.
    arguments = {}
    with contextlib.suppress(ToolError):
        arguments = {key: encodable(v) if isinstance(v, str) else v for key, v in json_arguments(text).items()}
    return ai.ToolCallPart(part.name or "unnamed", arguments, part.call_id, **part.provider)


def from_response(response: ai.ModelResponse, priced: bool) -> Replied:
    parts = []
    for part in response.parts:
        kept = {name: value for name in _PROVIDER_FIELDS if (value := getattr(part, name, None))}
        provider = to_jsonable_python(kept, bytes_mode="base64", serialize_unknown=True)
        if isinstance(part, ai.TextPart):
            parts.append(Part("text", part.content, provider=provider))
        elif isinstance(part, ai.ThinkingPart):
            parts.append(Part("thinking", part.content, provider=provider))
        elif isinstance(part, ai.ToolCallPart):
            text = part.args if isinstance(part.args, str) else part.args_as_json_str()
            parts.append(Part("call", text, part.tool_name, part.tool_call_id, provider))
    cost = response.usage.cost
    if cost is None and priced:
        with contextlib.suppress(LookupError, AssertionError, ValueError):
            cost = response.cost().total_price
    usage = Usage(response.usage.total_tokens, float(cost or 0))
    cut_by = _CUT_BY.get(response.finish_reason or "", "")
    return Replied(tuple(parts), usage, response.provider_name or "", response.model_name or "", cut_by)
