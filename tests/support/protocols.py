"""A scripted reply as each provider streams it, and the tool results in each provider's requests."""

import base64
import itertools
import json
import re
import threading

from tests.support import provider_rules

_ids = itertools.count(1)


def pieces(reply):
    for piece in [reply.text] if isinstance(reply.text, str) else reply.text:
        if isinstance(piece, threading.Event):
            piece.wait(120)
        else:
            yield piece


def _argument_pieces(reply, arguments):
    yield arguments[:5]
    yield arguments[5:-2]
    if reply.held_in_call:
        reply.held_in_call.wait(120)
    yield arguments[5:][-2:]


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def chat_completions(reply, request):
    name = request.get("model")

    def chunk(delta, finish=None, **more):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        body = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": name, "choices": choices}
        return f"data: {json.dumps(body | more)}\n\n"

    yield chunk({"role": "assistant"})
    if reply.thinking:
        yield chunk({"reasoning_content": reply.thinking})
    yield from (chunk({"content": piece}) for piece in pieces(reply))
    for index, (tool, arguments) in enumerate(reply.calls):
        index = 0 if reply.same_index else index
        first = {"index": index, "id": reply.call_id or f"call_{next(_ids)}", "type": "function"}
        yield chunk({"tool_calls": [first | {"function": {"name": tool, "arguments": ""}}]})
        for piece in _argument_pieces(reply, arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    if not reply.cut:
        usage = {"prompt_tokens": reply.tokens, "completion_tokens": 0, "total_tokens": reply.tokens}
        usage["prompt_tokens_details"] = {"cached_tokens": reply.cached}
        reason = reply.finish_reason or ("length" if reply.too_long else "tool_calls" if reply.calls else "stop")
        yield chunk({}, "content_filter" if reply.refusal else reason, usage=usage)
        yield "data: [DONE]\n\n"


def anthropic(reply, request):
    name = request.get("model")

    usage = {"input_tokens": reply.tokens - reply.cached, "cache_read_input_tokens": reply.cached, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": name, "content": [], "usage": usage}
    if provider_rules.has_stale_thinking(request):
        dropped = {"type": "thinking_dropped", "reason": "prefix_binding_mismatch", "path": "messages.1.content.0"}
        message["input_transformations"] = [dropped]
    yield _event("message_start", message=message)
    if reply.error:
        yield _event("error", error=reply.error)
        return
    blocks = []
    if reply.thinking:
        is_shown = request.get("thinking", {}).get("display") == "summarized"
        deltas = [
            {"type": "thinking_delta", "thinking": reply.thinking if is_shown else ""},
            {"type": "signature_delta", "signature": provider_rules.signature(request)},
        ]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.search:
        start = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
        blocks.append((start, [{"type": "input_json_delta", "partial_json": json.dumps({"query": reply.search})}]))
        page = {
            "type": "web_search_result",
            "title": "Found",
            "url": "https://example.com",
            "encrypted_content": "page",
        }
        blocks.append(({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]}, []))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, ({"type": "text_delta", "text": text} for text in pieces(reply))))
    for tool, arguments in reply.calls:
        start = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": tool, "input": {}}
        blocks.append(
            (start, ({"type": "input_json_delta", "partial_json": p} for p in _argument_pieces(reply, arguments)))
        )
    for index, (start, deltas) in enumerate(blocks):
        yield _event("content_block_start", index=index, content_block=start)
        yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield _event("content_block_stop", index=index)
    if not reply.cut:
        reason = "max_tokens" if reply.too_long else "tool_use" if reply.calls else "end_turn"
        yield _event(
            "message_delta", delta={"stop_reason": "refusal" if reply.refusal else reason}, usage={"output_tokens": 1}
        )
        yield _event("message_stop")


def responses(reply, request):
    name = request.get("model")

    numbers, output = itertools.count(), []

    def event(kind, **fields):
        return _event(f"response.{kind}", sequence_number=next(numbers), **fields)

    def item(empty, filled, deltas=()):
        yield event("output_item.added", output_index=len(output), item=empty)
        yield from (event(kind, item_id=empty["id"], output_index=len(output), **more) for kind, more in deltas)
        output.append(empty | filled())
        yield event("output_item.done", output_index=len(output) - 1, item=output[-1])

    def text_deltas(sent):
        for piece in pieces(reply):
            sent.append(piece)
            yield "output_text.delta", {"content_index": 0, "delta": piece, "logprobs": []}

    response = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": name, "output": output}
    yield event("created", response=response | {"status": "in_progress"})
    if reply.error:
        yield event("failed", response=response | {"status": "failed", "error": reply.error})
        return
    if reply.thinking:
        shown = reply.thinking if request.get("reasoning", {}).get("summary") else ""
        thought = {"type": "reasoning", "id": f"rs_{next(_ids)}", "summary": []}
        summary = {"summary": [{"type": "summary_text", "text": shown}], "encrypted_content": "signed"}
        deltas = [("reasoning_summary_text.delta", {"summary_index": 0, "delta": shown})]
        yield from item(thought, lambda: summary, deltas)
    if reply.text:
        message, sent = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": []}, []
        yield from item(
            message,
            lambda: {"content": [{"type": "output_text", "text": "".join(sent), "annotations": []}]},
            text_deltas(sent),
        )
    for tool, arguments in reply.calls:
        number = next(_ids)
        made = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": tool}
        deltas = [("function_call_arguments.delta", {"delta": arguments})]
        yield from item(made | {"arguments": ""}, lambda arguments=arguments: {"arguments": arguments}, deltas)
    if not reply.cut:
        response["usage"] = {"input_tokens": reply.tokens, "output_tokens": 1, "total_tokens": reply.tokens + 1}
        response["usage"]["input_tokens_details"] = {"cached_tokens": reply.cached}
        response["status"] = "incomplete" if reply.too_long else "completed"
        response["incomplete_details"] = {"reason": "max_output_tokens"} if reply.too_long else None
        yield event(response["status"], response=response)


def gemini(reply, request):
    name = request.get("model")

    def chunk(parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, **more}
        usage = {
            "promptTokenCount": reply.tokens,
            "totalTokenCount": reply.tokens,
            "cachedContentTokenCount": reply.cached,
        }
        return f"data: {json.dumps({'candidates': [candidate], 'modelVersion': name, 'usageMetadata': usage})}\n\n"

    if reply.thinking and re.search(r'"include_?thoughts": true', json.dumps(request), re.IGNORECASE):
        yield chunk([{"text": reply.thinking, "thought": True}])
    yield from (chunk([{"text": piece}]) for piece in pieces(reply) if piece)
    for tool, arguments in reply.calls:
        signature = base64.b64encode(b"signed").decode()
        yield chunk([{"functionCall": {"name": tool, "args": json.loads(arguments)}, "thoughtSignature": signature}])
    if not reply.cut:
        yield chunk([], finishReason="MAX_TOKENS" if reply.too_long else "STOP")


def stream_for(path):
    known = {"/messages": anthropic, "/responses": responses, ":streamGenerateContent": gemini}
    return next((stream for mark, stream in known.items() if mark in path), chat_completions)


def results_in(request):
    """Without the lines that name a command's changed files, which few tests are about."""
    return [re.sub(r"\n\[It changed (?!no file).*\]", "", result) for result in whole_results_in(request)]


def whole_results_in(request):
    found = [item["output"] for item in request.get("input", ()) if item.get("type") == "function_call_output"]
    for content in request.get("contents", ()):
        answers = (part["functionResponse"]["response"] for part in content["parts"] if "functionResponse" in part)
        found += [text for answer in answers for text in answer.values()]
    for message in request.get("messages", ()):
        if message["role"] == "tool":
            found.append(message["content"])
        elif isinstance(message.get("content"), list):
            found += [block["content"] for block in message["content"] if block["type"] == "tool_result"]
    return [result if isinstance(result, str) else "".join(part.get("text", "") for part in result) for result in found]
