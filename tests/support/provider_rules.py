"""What each provider refuses in a request. Each function returns its objection, or nothing."""

import base64
import hashlib
import io
import itertools
import json
import re

from PIL import Image

STALE = "The block is bound to a different conversation"


def objection(protocol, request):
    return {"chat_completions": _chat, "anthropic": _anthropic, "responses": _responses, "gemini": lambda _: ""}[
        protocol
    ](request)


def _chat(request):
    """What a strict server would refuse in an OpenAI-style history."""
    messages = request["messages"]
    if sum(message["role"] in ("system", "developer") for message in messages) > 1:
        return "only one system message is allowed"
    return unpaired_calls(request) or out_of_turn(request)


def unpaired_calls(request):
    waiting, used = [], set()
    for message in request["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a result without a call"
            waiting.remove(message["tool_call_id"])
            continue
        if waiting:
            return "a call without a result"
        if message["role"] == "assistant" and not (message.get("content") or message.get("tool_calls")):
            return "an empty assistant message"
        for made in message.get("tool_calls") or ():
            json.loads(made["function"]["arguments"])
            if made["id"] in used:
                return "a call id is used twice"
            used.add(made["id"])
            waiting.append(made["id"])
    return "a call without a result" if waiting else ""


def _responses(request):
    if request.get("store") is not False:
        return "this request would be stored"
    if request.get("previous_response_id") or any(item.get("type") == "item_reference" for item in request["input"]):
        return "nothing was stored that this could refer to"
    return ""


def _blocks(value):
    """Every object in it, however deep."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _blocks(inner)


def _anthropic(request):
    if any(tool.get("input_schema", {}).keys() & {"anyOf", "oneOf", "allOf"} for tool in request.get("tools", ())):
        return "input_schema does not support oneOf, allOf, or anyOf at the top level"
    if any(message["role"] != "user" for message in request["messages"][:1] + request["messages"][-1:]):
        return "the first and the last message must be the user's"
    blocks = list(_blocks(request["messages"]))
    calls = [block["id"] for block in blocks if block.get("type") == "tool_use"]
    if not all(re.fullmatch(r"[a-zA-Z0-9_-]+", call_id) for call_id in calls):
        return "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"
    if calls != [block["tool_use_id"] for block in blocks if block.get("type") == "tool_result"]:
        return "each tool_use needs its tool_result"
    if any(block.get("type") == "text" and not block["text"].strip() for block in blocks):
        return "text content blocks must be non-empty"
    images = [base64.b64decode(block["source"]["data"]) for block in blocks if block.get("type") == "image"]
    if any(max(Image.open(io.BytesIO(data)).size) > (2000 if len(images) > 20 else 8000) for data in images):
        return "image dimensions exceed max allowed size"
    drops = request.get("thinking", {}).get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block"
    return STALE if has_stale_thinking(request) and not drops else ""


def without_cache_marks(value):
    """They move with every request, and are no part of what is cached or signed."""
    if isinstance(value, list):
        return list(map(without_cache_marks, value))
    if isinstance(value, dict):
        return {key: without_cache_marks(inner) for key, inner in value.items() if key != "cache_control"}
    return value


def signature(request, upto=None):
    """Claude binds its thinking to the system prompt, the tools and the messages before it."""
    bound = without_cache_marks([request.get("system"), request.get("tools"), request["messages"][:upto]])
    return f"signed-{hashlib.sha256(json.dumps(bound).encode()).hexdigest()[:16]}"


def has_stale_thinking(request):
    return any(
        block.get("type") == "thinking" and block["signature"] != signature(request, index)
        for index, message in enumerate(request["messages"])
        for block in _blocks(message)
    )


def out_of_turn(request):
    """As Mistral's models have it: the two sides take turns, and only the model may speak after a result."""
    roles = [message["role"] for message in request["messages"] if message["role"] not in ("system", "developer")]
    for before, role in itertools.pairwise(["assistant", *roles, "assistant"]):
        if (before, role) in (("tool", "user"), ("user", "user"), ("assistant", "assistant")):
            return f"Unexpected role '{role}' after role '{before}'"
    return ""
